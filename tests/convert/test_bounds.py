import numpy as np

from trackalt_analysis.matching.match import match
from trackalt_analysis.scores import score
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_convert.conversion import convert
from trackalt_edge.engine import Engine
from trackalt_train.config import Config
from trackalt_train.training import train


def test_where_nothing_can_be_learnt_the_bound_is_the_size_of_the_error():
    """Each flight's truth is off by its own amount, which surfaces and networks can only learn by heart."""
    days = [simulate(Scenario(seed=1, day=day, hours=0.5, exact_tracker=True)) for day in (0, 1)]
    offsets_m = [np.random.default_rng(day).normal(0, 200, 100)[each.flight] for day, each in enumerate(days)]
    matching = match(days[0].updates, days[0].truth)
    matching.true_alt_m[:] += offsets_m[0]
    config = Config(epochs=1, repeats=0, filters=8, units=8)
    model = convert(train(days[0].updates, matching, "unstated", days[0].radars, config, 0))
    scores = score(days[1].updates, Engine(model).answer(days[1].updates), days[1].true_alt_m + offsets_m[1])
    assert model.manifest.stages == "none"
    assert scores.coverage95 > 0.8
    assert scores.mean_bound95_m < 3.5 * scores.tracker_rmse_m
