"""Live self-calibration, on simulated traffic from a later day than training's."""

from functools import cache

import numpy as np
import pytest

from trackalt_analysis.scores import rms
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_bridge.records import Status
from trackalt_edge.engine import Engine

STEP_S, RECOVERY_S = 600, 1200


@cache
def traffic(bias_step=None):
    return simulate(Scenario(seed=1, day=1, hours=0.7, bias_step=bias_step))


def seconds(simulation):
    return simulation.updates["time"] - Scenario(day=1).start


@pytest.fixture(scope="module")
def watched(model):
    """The answers to a feed, and the engine's health about once a minute."""
    engine = Engine(model)

    def watch(updates):
        engine.reset()
        minutes = np.split(updates, np.flatnonzero(np.diff(updates["time"] // 60)) + 1)
        answers, healths = zip(*((engine.answer(minute), engine.health()) for minute in minutes), strict=True)
        return np.concatenate(answers), healths

    return watch


@pytest.fixture(scope="module")
def late_rmse_ratio(answer):
    """RMSE from 20 minutes after the step on, over that of the same traffic with no step."""
    late = seconds(traffic()) > STEP_S + RECOVERY_S

    def rmse_m(answers):
        return rms((answers["corrected_alt_m"] - traffic().true_alt_m)[late])

    usual_m = rmse_m(answer(traffic().updates))
    return lambda answers: rmse_m(answers) / usual_m


@pytest.mark.parametrize("step_deg", [0.1, -0.1])
@pytest.mark.parametrize("radar", [1, 2, 3, 4])
def test_a_small_step_is_absorbed_and_only_its_radar_is_named(watched, late_rmse_ratio, radar, step_deg):
    answers, healths = watched(traffic((radar, STEP_S, step_deg)).updates)
    assert late_rmse_ratio(answers) < 1.15
    assert {name for health in healths for name in health.drifted_radars + health.unfit_radars} == {str(radar)}
    assert healths[-1].radar_shift_deg[str(radar)] == pytest.approx(step_deg, abs=0.02)
    assert healths[-1].unfit_radars == []


@pytest.mark.parametrize(("day", "unusual_share", "flights_per_hour"), [(2, 0.1, 40), (3, 1.0, 40), (4, 0.1, 4)])
def test_hours_of_ordinary_traffic_raise_no_alarm(watched, day, unusual_share, flights_per_hour):
    scenario = Scenario(seed=1, day=day, hours=3, unusual_share=unusual_share, flights_per_hour=flights_per_hour)
    answers, healths = watched(simulate(scenario).updates)
    assert [health for health in healths if health.warnings or health.drifted_radars or health.unfit_radars] == []
    assert np.mean(answers["status"] == Status.OUTSIDE) < 0.02


@pytest.mark.parametrize(("radar", "step_deg"), [(1, 0.5), (2, -0.5), (3, 1.0), (4, -1.0), (2, 3.0), (1, -3.0)])
def test_a_step_too_large_to_absorb_is_outside_harmless_and_blamed_on_its_radar(watched, radar, step_deg):
    stepped = traffic((radar, STEP_S, step_deg))
    answers, healths = watched(stepped.updates)
    after = seconds(stepped) > STEP_S + 60
    error_m = (answers["corrected_alt_m"] - stepped.true_alt_m)[after]
    assert (answers["status"][after & (stepped.updates["radar_id"] == radar)] == Status.OUTSIDE).all()
    assert rms(error_m) < rms((stepped.updates["alt_m"] - stepped.true_alt_m)[after])
    assert np.mean(abs(error_m) <= answers["bound95_m"][after]) > 0.9
    assert {name for health in healths for name in health.unfit_radars} == {str(radar)}
    (warning,) = healths[-1].warnings
    assert f"Radar {radar} " in warning
    assert "Retrain" in warning


@pytest.mark.parametrize("step_deg", [0.5, -3.0])
def test_a_radar_that_is_put_right_is_trusted_again(watched, late_rmse_ratio, step_deg):
    repaired = seconds(traffic()) > STEP_S + 600
    answers, healths = watched(np.where(repaired, traffic().updates, traffic((2, STEP_S, step_deg)).updates))
    assert any(health.unfit_radars == ["2"] for health in healths)
    assert healths[-1].warnings == []
    assert late_rmse_ratio(answers) < 1.15


def test_a_radar_that_moved_before_the_start_is_absorbed_too(watched, late_rmse_ratio):
    answers, healths = watched(traffic((3, 0, 0.1)).updates)
    assert late_rmse_ratio(answers) < 1.15
    assert healths[-1].drifted_radars == ["3"]


def test_a_track_that_one_radar_sees_alone_moves_no_calibration(model, updates):
    engine, alone = Engine(model), updates[updates["radar_id"] == updates["radar_id"][-1]]
    alone["plot_alt_m"] += 3 * (alone["time"] % 200)
    engine.answer(alone)
    assert not any(engine.health().radar_shift_deg.values())
    assert not engine.health().warnings


def test_made_up_tracks_are_answered_and_teach_nothing(answer, updates):
    made_up = updates.copy()
    made_up["track_id"][:, 8:] = made_up["track_id"][:, :-8]
    made_up["track_id"][:, :8] = ord("x")
    made_up["plot_alt_m"] += 150 * (made_up["radar_id"] == made_up["radar_id"][0])
    mixed = np.repeat(updates, 2)
    mixed[1::2] = made_up
    alone = answer(updates)["corrected_alt_m"]
    assert rms(answer(mixed)["corrected_alt_m"][::2] - alone) > 3
    mixed["made_up"][1::2] = True
    answers = answer(mixed)
    np.testing.assert_array_equal(answers["corrected_alt_m"][::2], alone)
    assert np.mean(answers["status"][1::2] == Status.OK) > 0.7
