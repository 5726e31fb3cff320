"""`trackalt run --truth`, and the harness's live truth, on sockets and pseudo-terminals."""

import gzip
import json
import socket
import threading
from contextlib import closing, suppress

import pytest

from tests.edge.test_service import PATIENCE_S, Device
from trackalt_analysis.readers.recordings import read_tracks, stream_tracks
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import UPDATE, joined
from trackalt_bridge.wire.csv.encoder import encode_updates
from trackalt_edge.service.truth_inlet import datum_shift_m
from trackalt_hardware.harness.trial import HarnessSettings, run_harness


@pytest.fixture
def receiver():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        yield server


def device_hearing(model_path, receiver, *options, settings=""):
    device = Device(model_path, "--truth", f"tcp://127.0.0.1:{receiver.getsockname()[1]}{settings}", *options)
    device.wait_until(lambda: device.statuses)
    return closing(device)


def test_run_answers_as_correct_does_and_records_both_feeds(model_path, site, receiver, trackalt, tmp_path):
    tracks, truth = site / "test-tracks.csv.gz", site / "test-truth.csv.gz"
    status_file, updates = tmp_path / "status.json", joined(stream_tracks(tracks), UPDATE)
    corrected = trackalt("correct", model_path, tracks, "--live-truth", truth, "--status", status_file, check=True)
    with device_hearing(model_path, receiver, "--record", str(tmp_path / "feed")) as device:
        with receiver.accept()[0] as client:
            client.sendall(gzip.decompress(truth.read_bytes()))
            device.send(encode_updates(updates))
            device.wait_until(lambda: len(device.answers) == len(updates))
        device.wait_until(lambda: any("has gone" in warning for warning in device.statuses[-1]["warnings"]))
        device.process.terminate()
        device.process.wait(PATIENCE_S)
    assert device.answers == corrected.stdout.encode().splitlines()[1:]
    assert device.statuses[-1]["live"] == json.loads(status_file.read_text())["live"]
    assert device.statuses[-1]["live"]["aircraft"] > 20
    assert len(read_tracks([tmp_path / "feed"])) == len(updates)
    assert len(read_truth([tmp_path / "feed"]).points) == pytest.approx(
        device.statuses[-1]["truth"]["points"], rel=0.02
    )


def test_a_feed_of_pressure_altitude_is_named_and_a_flood_of_it_loses_no_answer(model_path, updates, receiver):
    line = b"MSG,3,1,1,4CA2D6,1,2026/03/01,22:00:01.000,2026/03/01,22:00:01.000,,37000,,,61.5,23.8,,,0,0,0,0\r\n"

    def flood(client):
        with client, suppress(OSError):
            while True:
                client.sendall(line * 1000)

    with device_hearing(model_path, receiver, settings="?format=sbs") as device:
        threading.Thread(target=flood, args=[receiver.accept()[0]], daemon=True).start()
        device.wait_until(lambda: "--gnss" in device.messages())
        device.send(encode_updates(updates))
        device.wait_until(lambda: len(device.answers) == len(updates))


@pytest.mark.parametrize(
    ("model_datum", "truth_datum", "geoid_m", "shift_m"),
    [
        ("wgs84", "wgs84", None, 0),
        ("takeoff", None, None, 0),
        ("unstated", "wgs84", None, 0),
        ("msl", "wgs84", 47.0, -47),
        ("wgs84", None, 47.0, 47),
        ("wgs84", "wgs84", 47.0, 0),
        ("msl", None, 47.0, 0),
    ],
)
def test_truth_is_brought_to_the_models_datum(model_datum, truth_datum, geoid_m, shift_m):
    assert datum_shift_m(model_datum, truth_datum, geoid_m) == shift_m


@pytest.mark.parametrize(
    ("model_datum", "geoid_m", "cure"),
    [("msl", None, "geoid="), ("takeoff", 47.0, "mixed"), ("pressure", None, "mixed")],
)
def test_truth_in_another_datum_is_refused(model_datum, geoid_m, cure):
    with pytest.raises(InputError, match=cure):
        datum_shift_m(model_datum, "wgs84", geoid_m)


@pytest.mark.parametrize("format_name", ["csv", "asterix"])
def test_the_harness_sends_live_truth_and_gets_identical_answers(model_path, site, format_name):
    settings = HarnessSettings(format_name=format_name, live_truth=[site / "test-truth.csv.gz"])
    report = run_harness(model_path, site / "test-tracks.csv.gz", settings)
    assert report.passed, report.failures
    assert report.identical == report.sent > 5000
