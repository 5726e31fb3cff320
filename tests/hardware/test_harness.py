"""The harness passes a true device, and says what is wrong with a faulty one."""

import json
import os
import select
import threading
import tty
import zlib
from contextlib import contextmanager

import pytest

from trackalt_bridge.csv_writer import UPDATE_HEADER, encode_updates
from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.formats import CSV
from trackalt_bridge.wire import Reset
from trackalt_edge.engine import Engine
from trackalt_edge.model_file import load_model
from trackalt_hardware.harness import run_harness

UPDATES = 200


@pytest.fixture
def recording(updates, tmp_path):
    path = tmp_path / "tracks.csv"
    path.write_bytes(UPDATE_HEADER + encode_updates(updates[:UPDATES]))
    return path


@contextmanager
def simulated_device(model_path, fault, model_id=None):
    """A port with the real engine behind it. `fault(number, line)` gives what is written in place of each answer."""
    model = load_model(model_path)
    engine, decoder, done = Engine(model), CSV.decoder(PLAIN_FEED), threading.Event()
    status = CSV.encode_status(json.dumps({"model_id": model_id or model.manifest.model_id, "tracks": 0}).encode())
    ours, theirs = os.openpty()

    def serve():
        number = 0
        while not done.is_set():
            for event in decoder.feed(os.read(ours, 4096) if select.select([ours], [], [], 0.02)[0] else b""):
                if isinstance(event, Reset):
                    os.write(ours, status)
                    continue
                for line in CSV.encode_answers(engine.answer(event)).splitlines(keepends=True):
                    os.write(ours, fault(number, line))
                    number += 1

    list(decoder.feed(b"\n"))  # compiles it, before the harness's clock runs
    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        done.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


def altered(line):
    cells = line[: line.index(b"*")].split(b",")
    cells[2] = b"4321.0"
    return b"%s*%08x\n" % (b",".join(cells), zlib.crc32(b",".join(cells)))


@pytest.mark.parametrize(
    ("fault", "counts", "reason"),
    [
        (altered, (0, 1, 0), "correction_m 4321.0 instead of"),
        (lambda line: b"", (1, 0, 0), "no answer: 1"),
        (lambda line: b"\xff" + line, (1, 0, 1), "Damaged records: 1"),
        (lambda line: line * 2, (0, 0, 0), "Answers to no update"),
    ],
    ids=["altered", "lost", "garbled", "repeated"],
)
def test_one_faulty_answer_fails_the_device_and_is_named(model_path, recording, fault, counts, reason):
    with simulated_device(model_path, lambda number, line: fault(line) if number == 50 else line) as port:
        report = run_harness(model_path, recording, port)
    assert (report.passed, report.sent) == (False, UPDATES)
    assert (report.lost, report.mismatched, report.garbled) == counts
    assert reason in report.summary()


def test_a_true_device_passes_with_either_line_end(model_path, recording):
    with simulated_device(
        model_path, lambda number, line: line.replace(b"\n", b"\r\n") if number % 2 else line
    ) as port:
        report = run_harness(model_path, recording, port)
    assert (report.passed, report.answered) == (True, UPDATES)


def test_a_device_with_another_model_is_sent_no_update(model_path, recording):
    with simulated_device(model_path, lambda number, line: line, model_id="other") as port:
        report = run_harness(model_path, recording, port)
    assert (report.passed, report.sent) == (False, 0)
    assert "runs model other" in report.summary()


def test_asterix_is_refused_for_a_device_that_has_already_read_updates(model, model_path, recording):
    status = json.dumps({"model_id": model.manifest.model_id, "tracks": 0, "updates": 5}).encode()
    ours, theirs = os.openpty()
    done = threading.Event()

    def report_now_and_then():
        while not done.wait(0.05):
            os.write(ours, CSV.encode_status(status))

    with os.fdopen(ours), os.fdopen(theirs):
        tty.setraw(theirs)
        thread = threading.Thread(target=report_now_and_then)
        thread.start()
        try:
            report = run_harness(model_path, recording, os.ttyname(theirs), format_name="asterix")
        finally:
            done.set()
            thread.join()
    assert (report.passed, report.sent) == (False, 0)
    assert "restart its service" in report.summary()


def test_a_device_that_falls_silent_times_out(model_path, recording):
    with simulated_device(model_path, lambda number, line: line if number < 50 else b"") as port:
        report = run_harness(model_path, recording, port, timeout_s=2)
    assert (report.passed, report.answered) == (False, 50)
    assert "no awaited answer" in report.summary()
