import json
import sys
from contextlib import closing

import numpy as np
import pytest

from benchmarks.speed import runtimes
from benchmarks.speed.__main__ import ROOT, rewrite
from benchmarks.speed.peers import Tuned
from benchmarks.speed.setting import Setting
from benchmarks.speed.tables import TABLES
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Status, track_ids
from trackalt_bridge.wire.formats import CSV
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.estimation.tracks import NO_TRACK
from trackalt_hardware.bench import driver as bench_driver
from trackalt_hardware.bench.board import many_tracks
from trackalt_hardware.local_run import PORT


@pytest.fixture(scope="module")
def setting(model_path, pytestconfig):
    return Setting(model_path, pytestconfig.cache.mkdir("bench"), scale=0.001)


def test_the_stream_has_200_live_tracks_and_takes_the_full_path(setting, answer):
    stream = setting.stream(100_000)
    assert len(set(track_ids(stream[5_000:8_000]))) == 200
    assert np.mean(answer(stream)["status"] == Status.OK) > 0.9


def test_copies_of_the_self_test_reach_the_networks(model):
    stream = many_tracks(model.sample, 200, 20_000)
    assert len(set(track_ids(stream))) == 200
    assert np.mean(Estimator(model.site_model).estimate(stream)[0]["slot"] != NO_TRACK) > 0.9


def test_every_runtime_computes_the_same_network(setting):
    windows = np.random.default_rng(1).integers(-128, 128, (32, runtimes.WINDOW, runtimes.INPUTS), np.int8)
    expected = runtimes.open_network(setting.graphs, "ONNX Runtime float", 32)(windows).copy()
    for runtime in runtimes.FILES:
        error = runtimes.open_network(setting.graphs, runtime, 32)(windows) - expected
        assert error.std() < (0.2 if "int8" in runtime else 0.001) * expected.std(axis=0).min(), runtime


def test_the_tuned_peer_answers_alike_in_batches_and_alone(setting, updates):
    batched, alone = (Tuned(setting.model, setting.graphs, ["LiteRT int8"] * len(runtimes.SIZES)) for _ in range(2))
    lines = [CSV.answers.encode(alone.answer(updates[row : row + 1])) for row in range(300)]
    answers = batched.answer(updates[:300])
    assert CSV.answers.encode(answers) == b"".join(lines)
    assert answers["correction_m"].std() > 0


@pytest.mark.parametrize(
    "contestant",
    ["usual pty", "tuned pipe", "floor UDP", "csv UDP", "frames pty", "asterix pty", "vendor pipe", "jsonl pipe"],
)
def test_every_contestant_answers_a_burst_and_lone_updates(setting, contestant):
    stream = setting.stream(310)
    with closing(setting.start(*contestant.split())) as driver:
        assert driver.cost_us(stream[:300]) > 0
        assert len(driver.latencies_us(stream[300:])) == 10
        assert driver.memory_mb() > 10


def test_a_process_that_loses_an_answer_gets_no_timing(updates, monkeypatch):
    monkeypatch.setattr(bench_driver, "ANSWER_WITHIN_S", 0.5)
    loses_one = """
import serial, sys
port = serial.Serial(sys.argv[1])
port.write(b'#{"model_id":"","unreadable":0,"dropped":0}\\n')
for number, line in enumerate(line for line in port if line[:1].isdigit()):
    if number != 3:
        port.write(b",".join(line.split(b",")[:2]) + b",1,1,1,1,1,ok\\n")
"""
    with closing(bench_driver.Driver([sys.executable, "-c", loses_one, PORT], CSV)) as driver:
        driver.cost_us(updates[:3])
        with pytest.raises(InputError, match="No answer came"):
            driver.cost_us(updates[3:10])


@pytest.mark.parametrize("name", ["breakdown", "correct", "whole-site"])
def test_a_table_comes_out_whole(setting, name):
    header, *rows = TABLES[name](setting)
    assert rows and all(len(row) == len(header) and "nan" not in row for row in rows)


def test_each_table_replaces_only_its_own_part_of_the_page(tmp_path):
    page = tmp_path / "README.md"
    page.write_bytes((ROOT / "benchmarks/README.md").read_bytes())
    for name in [*TABLES, *TABLES]:
        rewrite(page, name, f"figures of {name}.")
    text = page.read_text()
    assert all(text.count(f"figures of {name}.") == 1 for name in TABLES)
    assert "trackalt bench" in text


def test_a_user_measures_a_board_with_the_model_alone(trackalt, model_path):
    done = trackalt("bench", model_path, "--updates", 50, "--json")
    speed = json.loads(done.stdout)
    assert speed["updates_per_s"] > 0 and speed["p99_latency_us"] >= speed["median_latency_us"] > 0


def test_measuring_without_a_model_names_the_cause(trackalt, tmp_path):
    done = trackalt("bench", tmp_path / "missing.trackalt")
    assert done.returncode == 2 and "There is no model file" in done.stderr
