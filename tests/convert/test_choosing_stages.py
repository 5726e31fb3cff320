import numpy as np
import pytest

from trackalt_convert.conversion import STAGE_NAMES, choose_stage
from trackalt_edge.site_model import Stage


@pytest.mark.parametrize(
    ("spreads_m", "chosen"),
    [
        ((100, 100, 100, 100), Stage.NONE),
        ((100, 50, 50, 80), Stage.CONSTANT),
        ((100, 110, 50, 50), Stage.PHYSICS),
        ((100, 90, 50, 40), Stage.NETWORK),
    ],
)
def test_the_simplest_stage_that_nothing_clearly_beats_is_kept(spreads_m, chosen):
    noise, flight = np.random.default_rng(0).normal(size=3000), np.arange(3000) // 100
    errors_m = {stage: spread_m * noise for stage, spread_m in zip(Stage, spreads_m, strict=True)}
    assert choose_stage(errors_m, flight, flight, STAGE_NAMES)[0] == chosen


def test_a_gain_on_one_flight_alone_is_not_clear():
    flight = np.arange(1000) // 100
    errors_m = {Stage.NONE: np.where(flight == 0, 300.0, 50.0), Stage.CONSTANT: np.full(1000, 55.0)}
    assert choose_stage(errors_m, flight, flight, STAGE_NAMES)[0] == Stage.NONE


def test_a_gain_on_every_stretch_of_one_long_flight_among_three_chooses_nothing():
    stretch = np.arange(1200) // 100
    flight = np.maximum(stretch - 9, 0)
    errors_m = {Stage.NONE: np.where(flight == 0, 50.0, 10.0), Stage.CONSTANT: np.where(flight == 0, 12.0, 40.0)}
    assert choose_stage(errors_m, stretch, stretch, STAGE_NAMES)[0] == Stage.CONSTANT
    assert choose_stage(errors_m, stretch, flight, STAGE_NAMES)[0] == Stage.NONE
