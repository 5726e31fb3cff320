"""When something happens at the simulated site, the answers do no harm, their bounds hold, and the cause is named."""

import dataclasses
from functools import partial

import numpy as np
import pytest

from trackalt_analysis.replay import Replay
from trackalt_analysis.scores import rms
from trackalt_analysis.simulator import Scenario, mishaps, simulate
from trackalt_analysis.simulator.mishaps import MISHAPS, in_unit
from trackalt_bridge.records import Status
from trackalt_bridge.units import FOOT_M

DAY = Scenario(seed=1, day=1, hours=1)
NIGHT = Scenario(seed=1, day=2, hours=3)
HEIGHTS, SPEEDS = ("alt_m", "plot_alt_m", "alt_sigma_m"), ("v_east_mps", "v_north_mps")


class Outcome:
    def __init__(self, model, simulation, touched=slice(None)):
        replay = Replay(model)
        answers, true_alt_m = replay.answer(simulation.updates)[touched], simulation.true_alt_m[touched]
        error_m, bound_m = abs(answers["corrected_alt_m"] - true_alt_m), answers["bound95_m"]
        tracker_m, ok = rms(simulation.updates["alt_m"][touched] - true_alt_m), answers["status"] == Status.OK
        assert len(answers) > 200
        self.ratio, self.coverage = rms(error_m) / tracker_m, np.mean(error_m <= bound_m)
        self.width = bound_m.mean() / max(tracker_m, rms(error_m))
        self.ok, self.ok_but_far_out = ok.mean(), np.mean(ok & (error_m > 3 * bound_m))
        self.warnings, self.health = replay.warnings, replay.engine.health()

    def assert_safe(self, coverage=0.9, ratio=1.01, far_out=0.01):
        assert self.coverage >= coverage
        assert self.ratio <= ratio
        assert self.width < 4
        assert self.ok_but_far_out <= far_out


@pytest.fixture(params=["bare_model", "model"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("step_m", [600, -350, 2000])
def test_a_track_that_passes_to_another_aircraft_is_followed(either, step_m):
    outcome = Outcome(either, *mishaps.swap(DAY, step_m))
    outcome.assert_safe()
    assert outcome.health.outside["jump"] > 20


@pytest.mark.parametrize("sink_mps", [12, 20, 35, -15])
def test_the_bound_holds_through_a_dive(either, sink_mps):
    outcome = Outcome(either, *mishaps.dive(NIGHT, sink_mps))
    outcome.assert_safe(0.85, 1.0 if either.site_model.site["uses_plots"] else 1.3, 0.06)
    assert outcome.warnings == []


def test_the_bound_holds_as_a_climb_begins(model):
    Outcome(model, *mishaps.onset(NIGHT)).assert_safe(0.85, far_out=0.03)


@pytest.mark.parametrize("mishap", [mishaps.frozen, mishaps.copied])
def test_plots_that_measure_nothing_are_left_out_and_named_and_no_radar_is_blamed(model, mishap):
    outcome = Outcome(model, *mishap(DAY))
    outcome.assert_safe()
    assert outcome.ok < 0.02
    (warning,) = outcome.warnings
    assert "plots" in warning


@pytest.mark.parametrize(
    ("mishap", "unit"),
    [
        (MISHAPS["knots"], "knots"),
        (partial(in_unit, columns=SPEEDS, unit=1 / 3.6), "km/h"),
        (MISHAPS["feet-a-minute"], "feet a minute"),
        (partial(in_unit, columns=("v_up_mps",), unit=FOOT_M), "feet a second"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_rate_in_another_unit_is_left_out_and_the_unit_is_named(either, mishap, unit):
    outcome = Outcome(either, *mishap(DAY))
    outcome.assert_safe(ratio=0.8)
    assert unit in outcome.warnings[-1]
    assert outcome.health.warnings == outcome.warnings[-1:]


@pytest.mark.parametrize("from_the_start", [False, True])
def test_heights_in_feet_are_not_ok_and_the_unit_is_named(either, from_the_start):
    simulation, later = MISHAPS["feet"](DAY)
    if from_the_start:
        simulation = dataclasses.replace(
            simulation, updates=simulation.updates[later], true_alt_m=simulation.true_alt_m[later]
        )
    outcome = Outcome(either, simulation, slice(None) if from_the_start else later)
    assert outcome.ok < 0.005
    (warning,) = outcome.health.warnings
    assert "feet" in warning


def test_plot_heights_alone_in_feet_are_named_and_no_radar_is_blamed(model):
    outcome = Outcome(model, *in_unit(DAY, ("plot_alt_m",), FOOT_M))
    outcome.assert_safe()
    (warning,) = outcome.health.warnings
    assert "plot_alt_m looks like feet" in warning


@pytest.mark.parametrize("name", ["feet", "knots", "feet-a-minute", "frozen"])
def test_a_feed_that_is_put_right_is_trusted_again(model, name):
    right, (wrong, _) = simulate(DAY), MISHAPS[name](DAY)
    since_s = right.updates["time"] - DAY.start
    mended = dataclasses.replace(right, updates=np.where(since_s < 1800, wrong.updates, right.updates))
    outcome = Outcome(model, mended, since_s > 3000)
    assert outcome.warnings
    assert outcome.health.warnings == []
    assert outcome.ok > 0.95
    assert outcome.ratio < 1.2 * Outcome(model, right, since_s > 3000).ratio


@pytest.mark.parametrize(("mishap", "said"), [(mishaps.weather, "refraction"), (mishaps.repair, "adar 1's")])
def test_a_changed_night_is_absorbed_with_no_truth_and_the_operator_is_told(either, mishap, said):
    simulation, later = mishap(NIGHT)
    outcome = Outcome(either, simulation, later)
    outcome.assert_safe(0.88)
    assert any(said in warning for warning in outcome.warnings)
    fixed = dataclasses.replace(either, site_model=either.site_model.copy())
    fixed.site_model.site["self_calibrates"] = fixed.site_model.site["compares_radars"] = False
    assert outcome.ratio < 0.95 * Outcome(fixed, simulation, later).ratio


@pytest.mark.parametrize("unusual_share", [0.1, 1.0])
def test_an_ordinary_night_without_plots_raises_no_alarm(bare_model, unusual_share):
    outcome = Outcome(bare_model, simulate(dataclasses.replace(NIGHT, unusual_share=unusual_share)))
    assert outcome.warnings == []
    assert outcome.ok > 0.97
    assert 0.92 < outcome.coverage < 0.985


@pytest.mark.parametrize("seed", [2, 3, 4, 6])
def test_level_flights_give_away_another_site_in_the_same_place(bare_model, seed):
    outcome = Outcome(bare_model, simulate(dataclasses.replace(NIGHT, seed=seed)))
    assert outcome.ratio < 1.08
    assert any("does not fit" in warning for warning in outcome.warnings)


def test_radars_that_disagree_from_the_start_are_named_with_those_that_are_silent(model):
    outcome = Outcome(model, simulate(dataclasses.replace(DAY, radars_down=(1, 2), bias_step=(3, 0, 0.15))))
    assert outcome.health.outside["radars_disagree"] > 500
    assert any("radars 3 and 4" in warning and "from radars 1 and 2" in warning for warning in outcome.warnings)
