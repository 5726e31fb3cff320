import dataclasses
import json
import logging

import numpy as np
import pytest
from click.testing import CliRunner

from trackalt.cli.main import cli
from trackalt_analysis.matching.match import match
from trackalt_analysis.scores import score
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_bridge.records import OPTIONAL_COLUMNS, Status
from trackalt_bridge.values import radar_id
from trackalt_convert.conversion import convert
from trackalt_convert.edge_tpu import audit
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import save_model
from trackalt_hardware.harness.trial import run_harness
from trackalt_train.config import Config
from trackalt_train.examples import Examples
from trackalt_train.physics.radar_sites import radar_sites
from trackalt_train.training import train

QUICK = Config(epochs=3, repeats=1, filters=8, units=8)


def trained(simulation, config=QUICK, seed=0, radars=True):
    matching = match(simulation.updates, simulation.truth)
    model = convert(
        train(simulation.updates, matching, "unstated", simulation.radars[: None if radars else 0], config, seed)
    )
    assert not audit(model.cnn_lstm) + audit(model.svm)
    return model


def test_five_columns_and_no_radars_still_lower_the_error_and_the_cost_is_said(caplog):
    days = [
        simulate(Scenario(seed=2, day=day, hours=hours, centre=(-35.0, 179.9))) for day, hours in ((0, 2), (1, 0.5))
    ]
    for day in days:
        for name in OPTIONAL_COLUMNS:
            day.updates[name] = np.nan
    with caplog.at_level(logging.INFO, "trackalt"):
        model = trained(days[0], radars=False)
    scores = score(days[1].updates, Engine(model).answer(days[1].updates), days[1].true_alt_m)
    assert scores.corrected_rmse_m < 0.9 * scores.tracker_rmse_m
    assert "Without plot_alt_m" in caplog.text
    assert "give --radars" in caplog.text


def test_radars_are_located_from_their_plots():
    simulation = simulate(Scenario(seed=3, hours=1))
    found = radar_sites(simulation.radars[:0], Examples(simulation.updates, simulation.true_alt_m))
    np.testing.assert_allclose(found["lat_deg"], simulation.radars["lat_deg"], atol=0.15)
    np.testing.assert_allclose(found["lon_deg"], simulation.radars["lon_deg"], atol=0.3)


@pytest.fixture(scope="module")
def one_short_flight():
    simulation = simulate(Scenario(seed=4, hours=0.5))
    heard = np.isfinite(match(simulation.updates, simulation.truth).true_alt_m)
    rows = np.flatnonzero(simulation.flight == np.bincount(simulation.flight, heard).argmax())[:120]
    return type(simulation)(**vars(simulation) | {"updates": simulation.updates[rows]})


def test_too_little_data_gives_a_model_that_corrects_nothing(one_short_flight):
    model = trained(one_short_flight)
    answers = Engine(model).answer(one_short_flight.updates)
    assert (model.manifest.stages, model.manifest.int8_rmse_m) == ("none", None)
    assert (answers["status"] == Status.OUTSIDE).all()
    assert not answers["correction_m"].any()


def test_any_alt_source_can_be_learnt_and_radars_keep_their_names(one_short_flight, tmp_path):
    updates = one_short_flight.updates.copy()
    updates["alt_source"] = 255
    names = {number: f"Hill {number}" for number in range(1, 5)}
    updates["radar_id"] = [radar_id(names[number]) for number in updates["radar_id"]]
    radars = one_short_flight.radars.copy()
    radars["radar_id"] = [radar_id(name) for name in names.values()]
    model = trained(dataclasses.replace(one_short_flight, updates=updates, radars=radars))
    updates["alt_source"][-7:] = 63
    engine = Engine(model)
    engine.answer(updates)
    assert engine.health().outside["alt_source"] == 7
    assert [radar.radar_id for radar in model.manifest.training.radars] == list(names.values())
    assert engine.health().radar_shift_deg and set(engine.health().radar_shift_deg) <= set(names.values())


def test_a_seed_fixes_the_model_and_made_up_tracks_do_not_change_it(one_short_flight, tmp_path):
    made_up = one_short_flight.updates.copy()
    made_up["made_up"], made_up["track_id"], made_up["radar_id"] = True, ord("x"), 9
    made_up["alt_m"] += 20_000
    updates = np.sort(np.concatenate([one_short_flight.updates, made_up]), order="time", kind="stable")
    with_tests = dataclasses.replace(one_short_flight, updates=updates)
    models = [trained(each, seed=seed) for each, seed in ((one_short_flight, 7), (with_tests, 7), (with_tests, 8))]
    for model in models:
        save_model(model, tmp_path / "model.trackalt")
    assert models[0].manifest.model_id == models[1].manifest.model_id
    assert models[0].cnn_lstm != models[2].cnn_lstm


def test_the_plain_preset_learns_says_on_which_flights_and_passes_the_harness(site, tmp_path):
    def printed(*words):
        return json.loads(CliRunner().invoke(cli, [*map(str, words), "--json"], catch_exceptions=False).stdout)

    (config := tmp_path / "quick.toml").write_text("epochs = 6")
    files = site / "train-tracks.csv.gz", "--truth", site / "train-truth.csv.gz", "--radars", site / "radars.csv"
    training = printed("train", *files, "--config", config, "--preset", "plain", "-o", tmp_path / "run")
    manifest = printed("convert", tmp_path / "run", "-o", tmp_path / "plain.trackalt", "--stages", "cnn-lstm")
    assert manifest["int8_rmse_m"] < 0.9 * manifest["tracker_rmse_m"]
    folds = [fold["held_out"] for fold in training["folds"]]
    assert sum(fold["flights"] for fold in folds) == manifest["held_out"]["flights"] == training["flights"]
    squares_m2 = sum(fold["held_out"]["matched"] * fold["tracker_rmse_m"] ** 2 for fold in training["folds"])
    assert squares_m2 / manifest["held_out"]["matched"] == pytest.approx(manifest["tracker_rmse_m"] ** 2)
    assert run_harness(tmp_path / "plain.trackalt", site / "odd-tracks.csv.gz").passed
