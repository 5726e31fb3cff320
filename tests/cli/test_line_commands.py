"""Exit statuses and output of `record`, `run` and `harness`."""

import gzip
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest

from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.recording.file import EntryKind, RecordingReader
from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER, encode_updates
from trackalt_bridge.wire.formats import ASTERIX
from trackalt_hardware.local_run import Pty


def assert_refused(done, cause):
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_a_missing_port_exits_2(trackalt, model_path, site, tmp_path):
    port = tmp_path / "ttyUSB9"
    assert_refused(trackalt("run", model_path, "--in", port), "no such port")
    assert_refused(trackalt("harness", model_path, site / "test-tracks.csv.gz", "--port", port), "no such port")


def test_a_damaged_model_exits_2(trackalt, model_path, tmp_path):
    cut = tmp_path / "cut.trackalt"
    cut.write_bytes(model_path.read_bytes()[:1000])
    assert_refused(trackalt("run", cut, "--in", "-", input=""), "cut.trackalt")


def test_the_harness_passes_a_run_of_its_own(trackalt, model_path, site):
    tracks = site / "test-tracks.csv.gz"
    done = trackalt("harness", model_path, tracks, "--json", fresh=True)
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"], report["mismatched"]) == (0, True, 0)
    assert report["sent"] == report["answered"] == len(gzip.decompress(tracks.read_bytes()).splitlines()) - 1
    assert 0 < report["latency_p50_ms"] <= report["latency_p99_ms"]


def test_a_silent_device_exits_1_and_says_so(trackalt, model_path, site):
    with closing(Pty()) as pty:
        done = trackalt(
            "harness", model_path, site / "test-tracks.csv.gz", "--port", pty.name, "--timeout", "0.3", "--json"
        )
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, False)
    assert "silent" in done.stderr


@pytest.mark.parametrize("format_name", ["jsonl", "frames", "asterix"])
def test_the_harness_passes_in_formats_that_round(trackalt, model_path, updates, tmp_path, format_name):
    tracks = tmp_path / "tracks.csv"
    tracks.write_bytes(UPDATE_HEADER + encode_updates(updates))
    done = trackalt("harness", model_path, tracks, "--format", format_name, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["answered"] == len(updates)


def test_a_killed_record_keeps_every_byte_and_is_never_overwritten(trackalt, tmp_path):
    path, data = tmp_path / "new" / "night.rec", bytes(range(256)) * 9
    absent = "dict.fromkeys(['numba', 'pandas', 'pyarrow'])"
    program = f"import sys; sys.modules.update({absent}); import trackalt.__main__"
    command = [sys.executable, "-c", program, "record", "--in", "-", "-o", path, "--format", "frames"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(data)
        while not path.exists() or path.stat().st_size < len(data):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert_refused(trackalt("record", "--in", "-", "-o", path, input=""), "exists")
    with path.open("rb") as file:
        reader = RecordingReader(file)
        assert (reader.format_name, b"".join(entry.data for entry in reader)) == ("frames", data)


def test_asterix_over_udp_is_answered_and_recorded(model_path, updates, answer, tmp_path):
    datagrams = [ASTERIX.encode(updates[at : at + 10]) for at in range(0, 300, 10)]
    datagrams.insert(5, bytes([65, 0, 4, 0]))
    (carried,) = ASTERIX.decode(ASTERIX.decoder(PLAIN_FEED), datagrams, datagrams=True)
    with socket.socket(type=socket.SOCK_DGRAM) as ours, socket.socket(type=socket.SOCK_DGRAM) as spare:
        ours.bind(("127.0.0.1", 0))
        spare.bind(("127.0.0.1", 0))
        udp_port_number = spare.getsockname()[1]
        spare.close()
        ours.settimeout(180)
        ports = ["--in", f"udp://127.0.0.1:{udp_port_number}", "--out", f"udp://127.0.0.1:{ours.getsockname()[1]}"]
        command = [sys.executable, "-m", "trackalt", "run", model_path, *ports, "--format", "asterix"]
        with subprocess.Popen([*command, "--record", tmp_path]) as process:
            try:
                assert ours.recv(9000).startswith(b"#")
                for datagram in datagrams:
                    ours.sendto(datagram, ("127.0.0.1", udp_port_number))
                answers = b""
                while answers.count(b"\n") < 300:
                    answers += b"" if (datagram := ours.recv(9000)).startswith(b"#") else datagram
            finally:
                process.terminate()
        status = json.loads(ours.recv(9000)[1:])
    assert answers == ASTERIX.answers.encode(answer(carried))
    assert (process.returncode, sum(status["skipped"].values()), status["unrecorded_bytes"]) == (0, 1, 0)
    with (tmp_path / "trackalt-00000001.rec").open("rb") as file:
        assert [entry.data for entry in RecordingReader(file) if entry.kind == EntryKind.DATAGRAM] == datagrams


@pytest.mark.parametrize(
    "arguments", [["--help"], ["run", "--help"], ["train"], ["run", "m", "--in", "-", "--baud", "x"]]
)
def test_help_and_usage_errors_import_no_heavy_library(trackalt, arguments):
    imported = trackalt(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert " click\n" in imported
    assert not re.search(r" (numba|tensorflow|numpy)$", imported, re.MULTILINE)
