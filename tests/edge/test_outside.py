"""Knowing when not to correct, on simulated traffic."""

import gzip

import numpy as np
import pytest

from trackalt import api
from trackalt_analysis.scores import rms
from trackalt_analysis.simulator import Scenario, simulate, write_site
from trackalt_bridge.records import Status, track_ids
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import load_model

PLOT_COLUMNS = ["radar_id", "snr_db", "plot_alt_m", "plot_time"]
VELOCITY_COLUMNS = ["v_east_mps", "v_north_mps", "v_up_mps"]


@pytest.fixture(scope="module")
def day():
    return simulate(Scenario(seed=1, day=1, hours=0.7))


@pytest.fixture(scope="module")
def clean(answer, day):
    return answer(day.updates)


def assert_cautious(answers, clean, day, rows):
    """These rows are `outside`, with wider bounds that hold, and no worse than the tracker."""
    answers, true_alt_m = answers[rows], day.true_alt_m[rows]
    error_m = answers["corrected_alt_m"] - true_alt_m
    assert (answers["status"] == Status.OUTSIDE).all()
    assert np.median(answers["bound95_m"] / clean["bound95_m"][rows]) > 1.1
    assert np.mean(abs(error_m) <= answers["bound95_m"]) > 0.9
    assert rms(error_m) <= rms(day.updates["alt_m"][rows] - true_alt_m) + 0.1


@pytest.mark.parametrize("first_row", [0, 4000], ids=["from the start", "from mid-track"])
@pytest.mark.parametrize(
    "columns", [PLOT_COLUMNS, ["plot_alt_m"], ["radar_id"], ["snr_db"], VELOCITY_COLUMNS, ["alt_sigma_m"]], ids=" ".join
)
def test_a_feed_that_lacks_a_used_column_is_outside(engine, day, clean, columns, first_row):
    updates = day.updates.copy()
    for name in columns:
        updates[name][first_row:] = np.nan
    # For the first few updates, missing plots cannot be told from tracks that coast.
    assert_cautious(engine.answer(updates), clean, day, slice(first_row + 30, None))
    assert "lacks a column" in engine.health().warnings[0]


def test_a_new_radar_is_outside_and_its_plots_are_left_out(engine, day, clean):
    updates = day.updates.copy()
    new = updates["radar_id"] == 2
    updates["radar_id"][new] = 9
    updates["plot_alt_m"][new] += 300
    assert_cautious(engine.answer(updates), clean, day, new)
    assert "never saw" in engine.health().warnings[0]


@pytest.mark.parametrize(
    "changes",
    [{"alt_m": 16_000, "plot_alt_m": 16_000}, {"v_up_mps": 150}, {"lat_deg": 5}],
    ids=["height", "motion", "place"],
)
def test_a_flight_unlike_training_is_outside_and_the_others_are_not(answer, day, clean, changes):
    updates = day.updates.copy()
    odd = day.flight == day.flight[4000]
    for name, change in changes.items():
        updates[name][odd] += change
    answers = answer(updates)
    assert (answers["status"][odd] == Status.OUTSIDE).all()
    assert np.median(answers["bound95_m"][odd] / clean["bound95_m"][odd]) > 1.1
    assert np.mean(answers["status"][~odd] == Status.OUTSIDE) < 0.02


@pytest.mark.parametrize(
    ("seed", "centre"), [(2, (40.0, 10.0)), (2, (63.2, 25.0)), *((seed, Scenario.centre) for seed in (2, 3, 4, 6))]
)
def test_another_sites_tracks_come_to_no_harm(engine, seed, centre):
    other = simulate(Scenario(seed=seed, day=1, hours=1, centre=centre))
    error_m = engine.answer(other.updates)["corrected_alt_m"] - other.true_alt_m
    assert rms(error_m) < 1.02 * rms(other.updates["alt_m"] - other.true_alt_m)
    assert not engine.health().model_fits


@pytest.mark.parametrize(
    ("scenario", "said"),
    [
        (Scenario(seed=2, hours=0.2), "The model does not fit"),
        (Scenario(seed=1, day=1, hours=0.2, bias_step=(3, 300, 1.0)), "Radar 3 has changed"),
    ],
)
def test_run_logs_that_the_model_needs_retraining(trackalt, model_path, tmp_path, scenario, said):
    write_site(simulate(scenario), tmp_path, "feed")
    with gzip.open(tmp_path / "feed-tracks.csv.gz", "rt") as feed:
        log = trackalt("run", model_path, "--in", "-", input=feed.read(), check=True).stderr
    assert said in log
    assert "Retrain" in log


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *(("alt_m", 9000), ("lat_deg", 0.1), ("lon_deg", -1), ("time", 30), ("time", -30), ("time", 4000)),
        *(("snr_db", 80), ("radar_id", 70), ("plot_alt_m", 9000), ("plot_alt_m", 900_000)),
        *(("plot_time", 500), ("plot_time", -500)),
    ],
)
def test_one_damaged_value_is_not_ok_and_spoils_neither_track_nor_calibration(engine, day, clean, name, change):
    engine.answer(day.updates[:6000])
    shifts_deg = engine.health().radar_shift_deg
    for row in np.flatnonzero(clean["status"] == Status.OK)[3000:5500:500]:
        updates = day.updates[:6000].copy()
        updates[name][row] += change
        engine.reset()
        answers = engine.answer(updates)
        later = row + np.flatnonzero(track_ids(updates)[row:] == track_ids(updates)[row])[1:20]
        assert answers["status"][row] != Status.OK
        np.testing.assert_array_equal(answers["status"][later], clean["status"][later])
        assert (abs(answers["correction_m"] - clean["correction_m"][:6000]) < clean["bound95_m"][:6000])[later].all()
        assert engine.health().radar_shift_deg == pytest.approx(shifts_deg, abs=0.002)


def test_an_exact_tracker_with_noisy_truth_gets_no_correction(tmp_path):
    write_site(simulate(Scenario(seed=1, hours=0.4, exact_tracker=True)), tmp_path, "train")
    (tmp_path / "quick.toml").write_text("epochs = 1\nrepeats = 0")
    tracks, truth = [tmp_path / "train-tracks.csv.gz"], [tmp_path / "train-truth.csv.gz"]
    api.train(tracks, truth, tmp_path / "run", tmp_path / "radars.csv", tmp_path / "quick.toml")
    api.convert(tmp_path / "run", tmp_path / "exact.trackalt")
    model = load_model(tmp_path / "exact.trackalt")
    later = simulate(Scenario(seed=1, day=1, hours=0.2, exact_tracker=True))
    assert model.manifest.stages == "none"
    assert not Engine(model).answer(later.updates)["correction_m"].any()
