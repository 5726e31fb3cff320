"""`trackalt run` as a process, on pseudo-terminals, pipes and files."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from trackalt_bridge.wire.asterix import encoder
from trackalt_bridge.wire.csv.encoder import encode_answers, encode_updates
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import load_model
from trackalt_hardware.harness.link import Link
from trackalt_hardware.local_run import LocalRun, run_command

RUN = [sys.executable, "-m", "trackalt", "run"]
PATIENCE_S = 180  # enough to compile the engine on a busy machine


class Device(LocalRun):
    """A `run` on one pseudo-terminal, and the lines that it has written."""

    def __init__(self, model_path, *options):
        super().__init__(run_command(model_path, *options))
        self.link = Link(self.pty.ours, b"\n")
        self.answers, self.statuses = [], []

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline and not self.ended, self.messages()
            for line in self.link.exchange(0.1):
                if line.startswith(b"#"):
                    self.statuses.append(json.loads(line[1:]))
                else:
                    self.answers.append(line)

    def send(self, data):
        self.link.unsent += data
        self.wait_until(lambda: not self.link.unsent)

    def send_without_reading(self, data):
        os.set_blocking(self.pty.ours, True)
        with open(self.pty.ours, "wb", closefd=False) as line:
            line.write(data)
        os.set_blocking(self.pty.ours, False)


@pytest.fixture
def device(model_path, request):
    with closing(Device(model_path, *getattr(request, "param", ()))) as device:
        device.wait_until(lambda: device.statuses)
        yield device


@pytest.fixture
def expected(model_path, updates):
    return encode_answers(Engine(load_model(model_path)).answer(updates)).splitlines()


def answers_in(output):
    return [line for line in output.splitlines() if not line.startswith(b"#")]


def test_answers_equal_the_engines_however_the_bytes_are_split_and_again_after_a_reset(device, updates, expected):
    text, chance, at = encode_updates(updates), random.Random(0), 0
    while at < len(text):
        size = chance.choice([1, 2, 7, 90, 1000])
        device.send(text[at : at + size])
        at += size
    device.send(b"#reset\n" + text)
    device.wait_until(lambda: len(device.answers) == 2 * len(updates))
    assert device.answers == expected * 2


def test_status_lines_keep_coming_and_count_unreadable_lines(device, model_path, updates):
    device.send(b"\xff\xfenoise\n" + encode_updates(updates[:1]))
    device.wait_until(lambda: device.statuses[-1]["updates"])
    manifest = load_model(model_path).manifest
    counts = {"updates": 1, "unreadable": 1, "dropped": 0, "tracks": 1}
    assert device.statuses[-1].items() >= {"model_id": manifest.model_id, "datum": manifest.datum, **counts}.items()
    assert len(device.answers) == 1


def test_a_stalled_reader_never_blocks_input_and_loses_the_oldest_answers(device, model_path, updates):
    flood = np.resize(updates, 20_000)
    device.send_without_reading(encode_updates(flood) + b"#reset\n")
    device.wait_until(lambda: device.statuses[-1]["updates"] == len(flood))
    dropped = device.statuses[-1]["dropped"]
    assert dropped > 0
    assert len(device.answers) + dropped == len(flood)
    assert device.answers[-9000:] == encode_answers(Engine(load_model(model_path)).answer(flood)).splitlines()[-9000:]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_flushes_queued_answers_and_exits_0(device, updates, expected, stop):
    # More blank lines than the terminal holds: once they are written, every update has been read.
    device.send_without_reading(encode_updates(updates) + b"\n" * 200_000)
    device.process.send_signal(stop)
    output = []
    while (lines := device.link.exchange(0.2)) or device.process.poll() is None:
        output += lines
    assert device.process.returncode == 0
    assert answers_in(b"\n".join(output)) == expected


def test_a_file_is_answered_to_its_end_without_the_hosts_libraries(model_path, updates, expected, tmp_path):
    absent = "dict.fromkeys(['tensorflow', 'keras', 'sklearn', 'scipy', 'pandas', 'pyarrow'])"
    program = f"import sys; sys.modules.update({absent}); import trackalt.__main__"
    (tmp_path / "in").write_bytes(encode_updates(updates).rstrip())
    with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as sink:
        command = [sys.executable, "-c", program, "run", model_path, "--in", "-"]
        subprocess.run(command, stdin=source, stdout=sink, check=True, timeout=PATIENCE_S)
    assert answers_in((tmp_path / "out").read_bytes()) == expected


def test_pipes_never_drop(model_path, updates):
    text = encode_updates(np.resize(updates, 30_000))
    done = subprocess.run([*RUN, model_path, "--in", "-"], input=text, capture_output=True, timeout=PATIENCE_S)
    assert (done.returncode, len(answers_in(done.stdout))) == (0, 30_000)


def test_a_closed_pipe_ends_it_quietly(model_path):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*RUN, model_path, "--in", "-"], **pipes) as process:
        process.stdout.close()
        assert process.wait(PATIENCE_S) == 0
        assert b"Broken" not in process.stderr.read()


@pytest.mark.parametrize("device", [("--format", "asterix")], indirect=True)
def test_an_asterix_block_that_ends_as_another_would_start_is_answered_when_the_line_falls_silent(device, updates):
    update = updates[:1].copy()
    update["radar_id"], update["plot_alt_m"] = encoder.TRACKS, np.nan
    device.send(encoder.encode_updates(update))
    device.wait_until(lambda: device.answers or len(device.statuses) > 1)
    assert len(device.answers) == 1
