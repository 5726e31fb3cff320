"""`trackalt run` through unplugging, wrong settings and restarts, on pseudo-terminals and sockets."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from trackalt_analysis.scores import rms
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_analysis.simulator.mishaps import weather
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS
from trackalt_bridge.wire.csv.encoder import encode_answers, encode_updates
from trackalt_bridge.wire.formats import JSONL
from trackalt_edge.engine import Engine
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.service import saved_calibration
from trackalt_edge.service.saved_calibration import SavedCalibration
from trackalt_hardware.harness.link import Link
from trackalt_hardware.local_run import Pty

PATIENCE_S = 180  # enough to compile the engine on a busy machine
# `trackalt run`, with a status ten times a second.
RUN = (
    "import trackalt_edge.service.loop as s; s.STATUS_EVERY_S = s.HOUSEKEEPING_EVERY_S = 0.1; import trackalt.__main__"
)


class Cable:
    """A pseudo-terminal behind a link, which comes and goes as udev's does."""

    def __init__(self, path):
        self.path, self.link, self.lines = path, None, []

    def plug(self):
        self.pty = Pty(self.path)
        self.link = Link(self.pty.ours, b"\n")

    def unplug(self):
        if self.link:
            self.pty.close()
            self.link = None

    @property
    def answers(self):
        return [line for line in self.lines if not line.startswith(b"#")]


class Cabinet:
    """A `run`, its cables and its log, and the status that systemd would hear."""

    def __init__(self, model_path, folder, stack):
        self.model_path, self.folder, self.stack = model_path, folder, stack
        self.cables = Cable(folder / "in"), Cable(folder / "out")
        for cable in self.cables:
            stack.callback(cable.unplug)
        self.systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.systemd.bind(str(folder / "notify"))
        self.systemd.setblocking(False)
        self.status, self.beats = {}, 0

    def start(self, *options):
        command = [sys.executable, "-c", RUN, "run", self.model_path, *options]
        with (self.folder / "log").open("w") as log:
            environment = os.environ | {"NOTIFY_SOCKET": self.systemd.getsockname()}
            self.process = self.stack.enter_context(subprocess.Popen(command, stderr=log, env=environment))
        self.stack.callback(self.process.kill)
        self.until(lambda: self.status)

    def until(self, condition):
        deadline = time.monotonic() + (20 if self.status else PATIENCE_S)
        while not condition():
            assert time.monotonic() < deadline and self.process.poll() is None, (self.status, self.log)
            for cable in self.cables:
                cable.lines += cable.link.exchange(0.001) if cable.link else []
            time.sleep(0.001)
            with suppress(BlockingIOError):
                self.status = json.loads(self.systemd.recv(4096).partition(b"STATUS=")[2])
                self.beats += 1

    def wait_beats(self, count):
        last = self.beats + count
        self.until(lambda: self.beats >= last)

    def warns(self, text):
        return any(text in warning for warning in self.status["warnings"])

    def stop(self):
        self.process.terminate()
        assert self.process.wait(20) == 0

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def sleeps(self):
        """How often it has given up the processor, and for how many ticks it has held it."""
        process = Path(f"/proc/{self.process.pid}")
        switches = re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", (process / "status").read_text())[1]
        return np.array([int(switches), sum(map(int, (process / "stat").read_text().split()[13:15]))])


@pytest.fixture
def cabinet(model_path, tmp_path):
    with ExitStack() as stack:
        yield Cabinet(model_path, tmp_path, stack)


@pytest.mark.parametrize("shared", [True, False])
def test_an_input_that_is_absent_or_unplugged_is_reopened_with_its_tracks_kept(cabinet, updates, answer, shared):
    source, sink = cabinet.cables[0], cabinet.cables[not shared]
    if not shared:
        sink.plug()
    cabinet.start("--in", source.path, "--out", sink.path, "--wait")
    assert cabinet.warns("no such port")
    before = cabinet.sleeps
    cabinet.wait_beats(10)
    assert (cabinet.sleeps - before < [200, 50]).all()
    for number in range(7):
        source.plug()
        cabinet.until(lambda number=number: cabinet.status["reopened"] == number + 1)
        # The cut line would pass for an update, alone or joined to the next.
        cut = b",".join(encode_updates(updates[:1]).split(b",")[:5])[:-3]
        source.link.send(encode_updates(updates[100 * number : 100 * number + 100]) + cut)
        cabinet.until(lambda number=number: len(sink.answers) == 100 * number + 100)
        cabinet.wait_beats(3)
        source.unplug()
        cabinet.until(lambda: cabinet.warns("no such port"))
    assert sink.answers == encode_answers(answer(updates[:700])).splitlines()
    assert cabinet.status["unreadable"] == 6
    cabinet.stop()
    assert cabinet.log.count("is open now") == 5 and "left out" in cabinet.log


def test_answers_wait_for_an_unplugged_output_up_to_the_limit_and_all_are_accounted_for(cabinet, updates, answer):
    source, sink = cabinet.cables
    source.plug()
    sink.plug()
    cabinet.start("--in", source.path, "--out", sink.path)
    sink.unplug()
    cabinet.until(lambda: cabinet.warns(str(sink.path)))
    flood = np.resize(updates, MAX_QUEUED_ANSWERS + 500)
    source.link.send(encode_updates(flood))
    cabinet.until(lambda: cabinet.status["updates"] == len(flood))
    assert [cabinet.status[key] for key in ("answered", "dropped", "queued")] == [0, 500, MAX_QUEUED_ANSWERS]
    sink.plug()
    cabinet.until(lambda: not cabinet.status["queued"] and len(sink.answers) == cabinet.status["answered"])
    assert sink.answers == encode_answers(answer(flood)).splitlines()[cabinet.status["dropped"] :]
    assert "Answers are being dropped" in cabinet.log


def test_a_wrong_format_is_named_in_the_log_until_an_update_is_read(cabinet, updates):
    cable = cabinet.cables[0]
    cable.plug()
    cabinet.start("--in", cable.path, "--out", cable.path)
    cable.link.send(JSONL.encode(updates[:20]))
    cabinet.until(lambda: "give --format jsonl" in cabinet.log)
    cabinet.until(lambda: cabinet.status["unreadable"] == 20)
    cable.link.send(encode_updates(updates[:1]))
    cabinet.until(lambda: cabinet.status["updates"])
    assert not cabinet.warns("--format")


def test_every_status_field_is_on_the_status_page(cabinet, pytestconfig):
    with socket.socket(type=socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        address = f"udp://127.0.0.1:{spare.getsockname()[1]}"
    cabinet.start("--in", address, "--state", cabinet.folder, "--record", cabinet.folder)
    page = (pytestconfig.rootpath / "docs/reference/status.md").read_text()
    assert {"lost_datagrams", "unrecorded_bytes", "calibration_resumed"} < cabinet.status.keys()
    assert [reason for reason in Reason if reason and f"`{reason.name.lower()}`" not in page] == []
    assert [key for key in cabinet.status if f"`{key}`" not in page] == []


def test_calibration_is_saved_at_sigterm_and_resumed_and_a_replay_after_a_reset_is_not(
    cabinet, updates, answer, trackalt
):
    cable, state = cabinet.cables[0], cabinet.folder / "state"
    cable.plug()
    cabinet.start("--in", cable.path, "--out", cable.path, "--state", state)
    cable.link.send(encode_updates(updates))
    cabinet.until(lambda: cabinet.status["answered"] == len(updates))
    cabinet.stop()
    (file,) = state.iterdir()
    saved, replay = file.read_bytes(), updates[:-200]

    text = "#reset\n" + encode_updates(replay).decode()
    lines = trackalt("run", cabinet.model_path, "--in", "-", "--state", state, input=text).stdout.splitlines()
    first = json.loads(lines[0][1:])
    assert first["calibration_resumed"] and not cabinet.status["calibration_resumed"]
    assert first["radar_shift_deg"] == cabinet.status["radar_shift_deg"] and any(first["radar_shift_deg"].values())
    assert [line for line in lines if line[0] != "#"] == encode_answers(answer(replay)).decode().splitlines()
    assert file.read_bytes() == saved


def test_calibration_is_saved_while_running_and_a_damaged_file_is_ignored(engine, updates, tmp_path, monkeypatch):
    monkeypatch.setattr(saved_calibration, "SAVE_EVERY_S", 0.0)
    saved = SavedCalibration(tmp_path, engine, live_only=False)
    engine.answer(updates)
    saved.save_if_due()
    deadline = time.monotonic() + 20
    while not (files := list(tmp_path.glob("calibration-*.json"))):
        assert time.monotonic() < deadline
    whole = files[0].read_bytes()
    for damaged in (b"", whole[:-1], bytes(len(whole)), whole.replace(b"0.0,", b"0.1,", 1), b"\xff" + whole):
        files[0].write_bytes(damaged)
        engine.reset()
        assert not SavedCalibration(tmp_path, engine, live_only=False).resumed
        assert not engine.calibration["shift_rad"].any()


@pytest.mark.parametrize("kind", ["model", "bare_model"])
def test_a_saved_calibration_is_resumed_after_a_short_stop_and_does_no_harm_after_other_weather(
    request, kind, tmp_path
):
    engine, (stormy, _) = Engine(request.getfixturevalue(kind)), weather(Scenario(seed=1, day=2, hours=3), 0.5)
    stop = np.searchsorted(stormy.updates["time"], stormy.updates["time"][-1] - 540)
    saved = SavedCalibration(tmp_path, engine, live_only=False)
    engine.answer(stormy.updates[:stop])
    saved.close()

    def resumed_over_fresh(updates, true_alt_m):
        engine.reset()
        fresh_m = rms(engine.answer(updates)["corrected_alt_m"] - true_alt_m)
        engine.reset()
        assert SavedCalibration(tmp_path, engine, live_only=False).resumed
        return rms(engine.answer(updates)["corrected_alt_m"] - true_alt_m) / fresh_m

    soon = stormy.updates["time"] > stormy.updates["time"][stop] + 60
    assert resumed_over_fresh(stormy.updates[soon], stormy.true_alt_m[soon]) < 0.9
    for day in (1, 3):  # the feed's time may run back, too
        calm = simulate(Scenario(seed=1, day=day, hours=1))
        first = calm.updates["time"] < calm.updates["time"][0] + 480
        assert resumed_over_fresh(calm.updates[first], calm.true_alt_m[first]) < 1.05


def test_a_hurried_replay_is_not_saved_and_a_failed_save_is_a_warning(engine, updates, tmp_path):
    (tmp_path / "file").touch()
    hurried, blocked = SavedCalibration(tmp_path, engine, True), SavedCalibration(tmp_path / "file", engine, False)
    engine.answer(updates)
    hurried.close()
    blocked.close()
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
    assert "cannot be saved" in blocked.warnings[0]
