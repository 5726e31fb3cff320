"""A model of pressure altitude, trained on a simulated winter day, in other air and with or without a receiver."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from trackalt import api
from trackalt_analysis.replay import Replay
from trackalt_analysis.simulator import SUMMER, WINTER, Scenario, simulate, simulate_site
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Status
from trackalt_bridge.units import DAY_S, FOOT_M
from trackalt_edge.engine import Engine
from trackalt_edge.live import verdicts
from trackalt_edge.model.file import load_model
from trackalt_hardware.harness.trial import HarnessSettings, run_harness

EVENING = Scenario(seed=1, day=180, hours=1.5, air=SUMMER, centre=(62.5, 26.0))


@pytest.fixture(scope="module")
def civil(tmp_path_factory):
    folder = tmp_path_factory.mktemp("civil")
    simulate_site(folder, seed=1, hours=2, altitude="pressure")
    (folder / "quick.toml").write_text("epochs = 6")
    files = folder / "train-tracks.csv.gz", folder / "train-truth.csv.gz"
    api.train(*files, folder / "run", config=folder / "quick.toml", altitude="pressure")
    api.convert(folder / "run", folder / "civil.trackalt")
    return folder


@pytest.fixture(scope="module")
def winter_model(civil):
    return load_model(civil / "civil.trackalt")


@pytest.fixture(scope="module")
def evening():
    return simulate(EVENING)


class Answered:
    def __init__(self, model, recording, points=None):
        replay = Replay(model, None if points is None else dataclasses.replace(recording.truth, points=points))
        self.answers, self.warnings = replay.answer(recording.updates), replay.warnings
        self.error_m = abs(self.answers["corrected_alt_m"] - recording.true_alt_m)
        self.held, self.ok = self.error_m <= self.answers["bound95_m"], self.answers["status"] == Status.OK


def test_the_model_remembers_its_altitude_and_has_no_radars(winter_model):
    manifest = winter_model.manifest
    assert (manifest.training.altitude, manifest.training.radars) == ("pressure", [])
    assert manifest.tracker_rmse_m > 20 * manifest.int8_rmse_m


def test_in_summer_and_elsewhere_it_corrects_from_a_cold_start(winter_model, evening):
    answered = Answered(winter_model, evening, evening.truth.points)
    assert np.median(answered.error_m) < 12
    assert 0.9 < answered.held.mean() < 0.99
    assert answered.ok.mean() > 0.9
    assert not np.any(answered.ok & (answered.error_m > 3 * answered.answers["bound95_m"]))
    assert answered.warnings == []


@pytest.mark.parametrize("air", [SUMMER, WINTER])
def test_with_no_truth_nothing_is_corrected_or_ok_and_the_bound_holds(winter_model, air):
    answered = Answered(winter_model, simulate(dataclasses.replace(EVENING, air=air, hours=0.5)))
    assert not answered.answers["correction_m"].any()
    assert not answered.ok.any()
    assert answered.held.all()
    assert answered.answers["bound95_m"].max() < 1500
    assert answered.warnings == [verdicts.NO_RECEIVER]


def test_one_aircraft_gives_no_ok_and_three_give_a_fair_field(winter_model, evening):
    points = evening.truth.points
    longest = np.argsort(-np.bincount(points["aircraft"][points["time"] < EVENING.start + 1800]))
    one, three = (Answered(winter_model, evening, points[np.isin(points["aircraft"], longest[:n])]) for n in (1, 3))
    soon = abs(evening.updates["time"] - EVENING.start - 1500) < 300
    assert not one.ok.any()
    assert np.median(three.error_m[soon]) < 50
    assert min(one.held.mean(), three.held.mean()) > 0.93


def test_the_bound_grows_at_heights_where_nothing_is_heard(winter_model, evening):
    points, alt_m = evening.truth.points, evening.updates["alt_m"]
    answered = Answered(winter_model, evening, points[points["alt_m"] < 4000])
    later, bound_m = evening.updates["time"] > EVENING.start + 2400, answered.answers["bound95_m"]
    assert np.median(bound_m[later & (alt_m > 10_000)]) > 4 * np.median(bound_m[later & (alt_m < 3500)])
    assert not answered.ok[alt_m > 10_000].any()
    assert answered.held.mean() > 0.92


def test_aircraft_that_report_a_wrong_height_change_little(winter_model, evening):
    points = evening.truth.points.copy()
    points["alt_m"] += 400 * (points["aircraft"] % 12 == 5)
    honest, misled = (Answered(winter_model, evening, each) for each in (evening.truth.points, points))
    assert np.median(misled.error_m) < np.median(honest.error_m) + 1.5
    assert misled.held.mean() > 0.9


@pytest.mark.parametrize(
    ("factor", "warning"), [(1 / FOOT_M, verdicts.FEET), (FOOT_M, verdicts.IMPOSSIBLE), (0, verdicts.IMPOSSIBLE)]
)
def test_truth_that_cannot_be_true_is_set_aside_even_near_the_ground(winter_model, factor, warning):
    evening = simulate(dataclasses.replace(EVENING, unusual_share=0.5))
    points = evening.truth.points.copy()
    points["alt_m"] *= factor
    answered = Answered(winter_model, evening, points)
    assert warning in answered.warnings
    assert not answered.ok.any()
    assert answered.held.mean() > 0.95


def test_the_counts_start_at_zero(winter_model):
    assert not any(Engine(winter_model).health().answers.values())


def test_when_truth_stops_the_correction_fades_and_the_bound_holds(winter_model):
    day = simulate(dataclasses.replace(EVENING, hours=14, flights_per_hour=6))
    hours, points = (day.updates["time"] - EVENING.start) / 3600, day.truth.points
    answered = Answered(winter_model, day, points[points["time"] < EVENING.start + 3600])
    assert not answered.ok[hours > 4.5].any()
    assert not answered.answers["correction_m"][hours > 13.2].any()
    assert answered.held[hours > 1].mean() > 0.93
    assert verdicts.NO_TRUTH in answered.warnings


def test_not_one_update_of_another_day_gets_this_days_field(winter_model, evening):
    engine, tomorrow = Engine(winter_model), evening.updates[:500].copy()
    engine.listen().add(evening.truth.heard())
    assert abs(engine.answer(evening.updates)["correction_m"][-100:]).mean() > 200
    tomorrow["time"] += DAY_S
    answers = engine.answer(tomorrow)
    assert not answers["correction_m"].any()
    assert (answers["status"] != Status.OK).all()


def test_evaluate_reports_on_it_and_the_harness_passes(civil, trackalt, tmp_path):
    model, tracks, truth = civil / "civil.trackalt", civil / "test-tracks.csv.gz", civil / "test-truth.csv.gz"
    done = trackalt("evaluate", model, tracks, "--truth", truth, "--report", tmp_path / "report.html", check=True)
    assert "from the others" in done.stdout
    assert "atmosphere" in (tmp_path / "report.html").read_text()
    report = run_harness(model, tracks, HarnessSettings(format_name="asterix", live_truth=[truth], truth=[truth]))
    assert report.passed, report.failures
    assert report.accuracy.corrected_p95_m < report.accuracy.tracker_p95_m / 4


def test_training_refuses_truth_that_is_the_pressure_altitude_again(civil, tmp_path):
    tracks = pd.read_csv(civil / "train-tracks.csv.gz")
    truth = tracks[["time", "track_id", "lat_deg", "lon_deg", "alt_m"]].rename(columns={"track_id": "aircraft_id"})
    with pytest.raises(InputError, match="geometric"):
        api.train(tracks, truth, tmp_path, altitude="pressure")
