from types import SimpleNamespace

from matplotlib.image import imread

from trackalt_train.curves import curves_figure, save_curves
from trackalt_train.networks.fit import Curves


def run_with(*curves):
    fit, *fold_fits = (SimpleNamespace(curves=each) for each in curves)
    return SimpleNamespace(fit=fit, fold_fits=fold_fits)


def test_every_recorded_loss_is_drawn_and_each_kind_is_named_once():
    axes = curves_figure(run_with(Curves([3, 2], [], 2), Curves([4, 3], [5, 4], 2), Curves([6], [7], 1))).axes[0]
    assert [list(line.get_ydata()) for line in axes.lines] == [[3, 2], [4, 3], [5, 4], [6], [7]]
    assert axes.get_legend_handles_labels()[1] == ["training", "training, each fold", "validation, each fold"]


def test_run_with_a_loss_that_diverged_still_gets_its_picture(tmp_path):
    save_curves(run_with(Curves([1.0, float("nan"), float("inf")], [], 3)), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["learning-curves.png"]
    assert imread(tmp_path / "learning-curves.png").std() > 0
