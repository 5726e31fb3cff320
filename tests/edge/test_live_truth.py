"""The engine with live truth, on the simulated site: what it gains, and what it must not be talked into."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt import Corrector, api
from trackalt_analysis.recovery import recovery_table
from trackalt_analysis.scores import rms
from trackalt_analysis.simulator import Scenario, mishaps, simulate
from trackalt_bridge.heard import heard_points
from trackalt_bridge.records import Status
from trackalt_bridge.units import DAY_S, FOOT_M
from trackalt_bridge.wire.csv.encoder import encode_answers
from trackalt_edge.engine import Engine
from trackalt_edge.health import WarningLog
from trackalt_edge.live import verdicts
from trackalt_edge.live.waiting import WaitingTruth

NIGHT = Scenario(seed=1, day=2, hours=3)


@pytest.fixture(scope="module")
def night():
    return simulate(NIGHT)


@pytest.fixture(params=["bare_model", "model"])
def either(request):
    return request.getfixturevalue(request.param)


class Lived:
    """A night through an engine, which hears this truth."""

    def __init__(self, model, night, heard=None, updates=None):
        engine, self.warnings, self.night = Engine(model), WarningLog(), night
        if heard is not None:
            engine.listen().add(heard)
        parts = []
        for part in np.array_split(night.updates if updates is None else updates, 180):
            parts.append(engine.answer(part))
            self.warnings.once(*engine.health().warnings)
        self.answers, self.health = np.concatenate(parts), engine.health()
        self.errors_m = self.answers["corrected_alt_m"] - night.true_alt_m

    def rmse_m(self, rows=slice(None)):
        return rms(self.errors_m[rows])

    def coverage(self, rows=slice(None)):
        return np.mean((abs(self.errors_m) <= self.answers["bound95_m"])[rows])

    def said(self, words):
        return any(words in warning for warning in self.warnings)


def after(night, seconds):
    return night.updates["time"] > NIGHT.start + seconds


def changed(heard, name, change, rows=slice(None)):
    heard = heard.copy()
    heard[name][rows] = change(heard[name][rows])
    return heard


def test_on_an_ordinary_night_truth_costs_little_and_the_score_is_the_real_one(either, night):
    deaf, lived = Lived(either, night), Lived(either, night, night.truth.heard())
    assert lived.rmse_m() < 1.015 * deaf.rmse_m()
    assert 0.92 < lived.coverage() < 0.985
    assert not deaf.health.live
    live, last_hour = lived.health.live, after(night, 7200)
    assert live.aircraft > 25
    assert live.corrected_rmse_m == pytest.approx(lived.rmse_m(last_hour), rel=0.2)
    assert live.tracker_rmse_m == pytest.approx(rms((night.updates["alt_m"] - night.true_alt_m)[last_hour]), rel=0.2)
    assert live.coverage95 == pytest.approx(lived.coverage(last_hour), abs=0.03)
    assert set(lived.warnings) <= set(deaf.warnings)


@pytest.mark.parametrize("mishap", [mishaps.weather, mishaps.repair])
def test_truth_helps_a_feed_without_plots_through_a_change(bare_model, mishap):
    night, later = mishap(NIGHT)
    deaf, lived = Lived(bare_model, night), Lived(bare_model, night, night.truth.heard())
    assert lived.rmse_m(later) < deaf.rmse_m(later)
    assert lived.coverage(later) > 0.92


def test_a_shift_of_the_datum_is_absorbed_and_named_with_both_causes(model, night):
    updates = night.updates.copy()
    for name in ("alt_m", "plot_alt_m"):
        updates[name][after(night, 3600)] += 45
    deaf, lived = (Lived(model, night, heard, updates) for heard in (None, night.truth.heard()))
    soon = after(night, 4500) & ~after(night, 6300)
    assert np.mean(deaf.errors_m[soon]) > 35
    assert abs(np.mean(lived.errors_m[soon])) < 12
    assert lived.coverage(soon) > 0.92
    assert lived.said("the tracker's datum has changed since training, or the truth's datum")


def test_a_twentieth_of_the_aircraft_far_off_change_little(either, night):
    heard = night.truth.heard()
    liars = np.isin(heard["aircraft"], np.unique(heard["aircraft"])[::20])
    misled = Lived(either, night, changed(heard, "alt_m", lambda alt_m: alt_m + 300, liars))
    assert misled.rmse_m() == pytest.approx(Lived(either, night, heard).rmse_m(), rel=0.03)


@pytest.mark.parametrize("lie_m", [40, 300])
def test_no_track_follows_its_own_truth(model, night, lie_m):
    flight = np.argmax(np.bincount(night.flight[after(night, 3600)]))
    own, heard = night.flight == flight, night.truth.heard()
    true_lat_deg = np.interp(heard["time"], night.updates["time"][own], night.updates["lat_deg"][own], 0, 0)
    true_lon_deg = np.interp(heard["time"], night.updates["time"][own], night.updates["lon_deg"][own], 0, 0)
    near = np.hypot(heard["lat_deg"] - true_lat_deg, heard["lon_deg"] - true_lon_deg) < 0.02
    liar = heard["aircraft"] == pd.Series(heard["aircraft"][near]).mode()[0]
    assert liar.sum() > 100
    honest = Lived(model, night, heard)
    misled = Lived(model, night, changed(heard, "alt_m", lambda alt_m: alt_m + lie_m, liar))
    assert abs(np.mean((misled.errors_m - honest.errors_m)[own])) < 1.0


def test_one_made_up_aircraft_alone_moves_nothing(model, night):
    own = night.updates[night.flight == np.argmax(np.bincount(night.flight))]
    lived = Lived(model, night, heard_points(7, own["time"], own["lat_deg"], own["lon_deg"], own["alt_m"] + 500))
    deaf = Lived(model, night)
    for name in ("corrected_alt_m", "bound95_m", "status"):
        assert np.array_equal(lived.answers[name], deaf.answers[name])


@pytest.mark.parametrize(("factor", "warning"), [(1 / FOOT_M, verdicts.FEET), (0, verdicts.IMPOSSIBLE)])
def test_truth_in_feet_or_of_zeros_is_set_aside_and_named(model, night, factor, warning):
    lived = Lived(model, night, changed(night.truth.heard(), "alt_m", lambda alt_m: alt_m * factor))
    assert warning in lived.warnings
    assert lived.rmse_m() < 1.01 * Lived(model, night).rmse_m()


def test_bounds_that_do_not_hold_are_widened_until_they_do(bare_model, night):
    """Each flight gains an error of its own, which no shift of the site can take off."""
    updates = night.updates.copy()
    updates["alt_m"] += np.random.default_rng(0).normal(0, 120, night.flight.max() + 1)[night.flight]
    deaf, lived = (Lived(bare_model, night, heard, updates) for heard in (None, night.truth.heard()))
    assert deaf.coverage(after(night, 3600)) < 0.85
    assert lived.coverage(after(night, 3600)) > 0.89
    assert verdicts.WIDENED in lived.warnings


def test_where_correcting_does_harm_it_stops(bare_model):
    night = simulate(dataclasses.replace(NIGHT, exact_tracker=True))
    lived, later = Lived(bare_model, night, night.truth.heard()), after(night, 1800)
    assert verdicts.HARM in lived.warnings
    assert np.mean(lived.answers["correction_m"][later] == 0) > 0.95
    assert np.mean(lived.answers["status"][later] == Status.OK) < 0.05


def test_without_truth_what_it_taught_fades_smoothly_and_that_is_said(model, night):
    heard = changed(night.truth.heard(), "alt_m", lambda alt_m: alt_m + 40)
    lived, deaf = Lived(model, night, heard[heard["time"] < NIGHT.start + 2400]), Lived(model, night)
    minute = (night.updates["time"] - NIGHT.start) // 60
    lift_m = pd.Series(lived.errors_m - deaf.errors_m).groupby(minute).mean()
    assert lift_m[40] > 25
    assert abs(lift_m[110]) < 3
    assert lift_m[42:175].diff().abs().max() < 3
    assert verdicts.NO_TRUTH in lived.health.warnings


@pytest.mark.parametrize("ahead_s", [-25, 18])
def test_a_receiver_with_another_clock_is_matched_all_the_same(model, night, ahead_s):
    heard = night.truth.heard()
    usual, live = (
        Lived(model, night, each).health.live for each in (heard, changed(heard, "time", lambda time: time + ahead_s))
    )
    assert live.aircraft >= 0.9 * usual.aircraft
    assert live.corrected_rmse_m == pytest.approx(usual.corrected_rmse_m, rel=0.1)


def test_a_clock_that_is_an_hour_out_teaches_nothing_and_is_named(model, night):
    lived = Lived(model, night, changed(night.truth.heard(), "time", lambda time: time - 3600))
    assert lived.said("clock")
    assert lived.rmse_m() < 1.01 * Lived(model, night).rmse_m()


@pytest.mark.parametrize("undated", ["truth", "tracks"])
def test_either_feed_may_have_only_the_time_of_day(model, night, undated):
    updates, heard = night.updates.copy(), night.truth.heard()
    usual = Lived(model, night, heard).health.live
    for times in [heard["time"]] if undated == "truth" else [updates["time"], updates["plot_time"]]:
        times %= DAY_S
    live = Lived(model, night, heard, updates).health.live
    assert (live.aircraft, live.corrected_rmse_m) == pytest.approx((usual.aircraft, usual.corrected_rmse_m), rel=0.02)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(1, 300), st.floats(-29, 3000), st.booleans())
def test_answers_do_not_depend_on_how_the_feeds_interleave(model, night, step, ahead_s, twice):
    updates, heard = night.updates[:8000], changed(night.truth.heard(), "alt_m", lambda alt_m: alt_m + 30)
    whole, stepwise = Engine(model), Engine(model)
    whole.listen().add(heard)
    answers, given_so_far = [], 0
    for start in range(0, len(updates), step):
        part = updates[start : start + step]
        due = np.searchsorted(heard["time"], part["time"][-1] + ahead_s)
        stepwise.listen().add(np.tile(heard[given_so_far:due], 1 + twice))
        answers.append(stepwise.answer(part))
        given_so_far = due
    assert encode_answers(np.concatenate(answers)) == encode_answers(whole.answer(updates))
    assert whole.health().live.aircraft > 10


def test_a_flood_is_held_to_the_capacity_and_costs_the_points_farthest_in_time():
    waiting = WaitingTruth(1000)
    waiting.between(1e9 - 100, 1e9)
    for day in range(20):
        waiting.add(heard_points(day, 1e9 + day * DAY_S + np.arange(500), 0.0, 0.0, 0.0))
    assert len(waiting.between(1e9, 1e9 + 500)) == 500
    waiting.forget(1e9)
    assert waiting.dropped == 9000


def test_a_program_gives_truth_to_the_python_api_and_correct_agrees(model, model_path, site, trackalt, tmp_path):
    tracks, truth = site / "test-tracks.csv.gz", site / "test-truth.csv.gz"
    trackalt("correct", model_path, tracks, "--live-truth", truth, "-o", tmp_path / "answers.csv", check=True)
    corrector, table = Corrector(model), pd.read_csv(tracks, dtype={"track_id": str}, float_precision="round_trip")
    deaf = corrector.correct_table(table)
    corrector.reset()
    points = pd.read_csv(truth, dtype={"aircraft_id": str}, float_precision="round_trip")
    corrector.hear(points[1:])
    corrector.hear(**points.iloc[0])
    answers = corrector.correct_table(table)
    assert answers["corrected_alt_m"].tolist() == pd.read_csv(tmp_path / "answers.csv")["corrected_alt_m"].tolist()
    assert not answers.equals(deaf)


def test_evaluate_live_scores_only_the_aircraft_that_were_not_heard(model_path, site):
    files = site / "test-tracks.csv.gz", site / "test-truth.csv.gz"
    plain, live = api.evaluate(model_path, *files), api.evaluate(model_path, *files, live=True)
    assert 0.2 < live.scores.matched / plain.scores.matched < 0.45
    assert live.without_live.matched == live.scores.matched
    assert "no receiver" in live.table()


def test_the_demos_night_ends_with_the_move_found_and_the_error_low_again(model):
    *_, last = recovery_table(model, seed=1).splitlines()
    *_, tracker_m, _, corrected_m, _, held, shift = last.split()
    assert float(corrected_m) < 0.6 * float(tracker_m)
    assert float(held.rstrip("%")) > 90
    assert float(shift.rstrip("°")) == pytest.approx(0.2, abs=0.06)
