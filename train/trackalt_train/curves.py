"""A training run's learning curves, as a picture."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trackalt_bridge.atomic import replacing
from trackalt_train.config import CURVES_FILE
from trackalt_train.run_folder import Run


def curves_figure(run: Run) -> Figure:
    """The CNN-LSTM's loss after each epoch: the model to ship in bold, and the folds that judge it faintly."""
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for fits, suffix, alpha in (([run.fit], "", 1.0), (run.fold_fits, ", each fold", 0.3)):
        for fit in fits:
            curves = [("training", "#0072b2", fit.curves.training), ("validation", "#d55e00", fit.curves.validation)]
            for name, colour, losses in curves:
                if losses:
                    label = name + suffix if fit is fits[0] else None
                    axes.plot(range(1, len(losses) + 1), losses, ".-", color=colour, alpha=alpha, label=label)
    axes.set(title="CNN-LSTM learning curves", xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(color="#e6e6e6")
    if axes.lines:
        axes.legend(frameon=False)
    return figure


def save_curves(run: Run, folder: Path) -> None:
    with replacing(folder / CURVES_FILE) as file:
        curves_figure(run).savefig(file, format="png", dpi=120)
