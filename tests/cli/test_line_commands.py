"""Exit statuses and output of `run` and `harness`."""

import gzip
import json
import os
import subprocess
import sys


def trackalt(*arguments):
    command = [sys.executable, "-m", "trackalt", *arguments]
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=400)


def assert_refused(done, cause):
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_a_missing_port_exits_2(model_path, site, tmp_path):
    port = tmp_path / "ttyUSB9"
    assert_refused(trackalt("run", model_path, "--in", port), "no such port")
    assert_refused(trackalt("harness", model_path, site / "test-tracks.csv.gz", "--port", port), "no such port")


def test_a_damaged_model_exits_2(model_path, tmp_path):
    cut = tmp_path / "cut.trackalt"
    cut.write_bytes(model_path.read_bytes()[:1000])
    assert_refused(trackalt("run", cut, "--in", "-"), "cut.trackalt")


def test_the_harness_passes_a_run_of_its_own(model_path, site):
    tracks = site / "test-tracks.csv.gz"
    done = trackalt("harness", model_path, tracks, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"], report["mismatched"]) == (0, True, 0)
    assert report["sent"] == report["answered"] == len(gzip.decompress(tracks.read_bytes()).splitlines()) - 1
    assert 0 < report["latency_p50_ms"] <= report["latency_p99_ms"]


def test_a_silent_device_exits_1_and_says_so(model_path, site):
    ours, theirs = os.openpty()
    with os.fdopen(ours), os.fdopen(theirs):
        port = os.ttyname(theirs)
        done = trackalt(
            "harness", model_path, site / "test-tracks.csv.gz", "--port", port, "--timeout", "0.3", "--json"
        )
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, False)
    assert "silent" in done.stderr
