"""The harness passes a true device, and says what is wrong with a faulty one."""

import json
import os
import select
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from xml.etree import ElementTree

import pytest

from tests.lines import checked
from trackalt import api
from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.ports.serial import LineSettings
from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER, encode_updates
from trackalt_bridge.wire.formats import CSV, FORMATS
from trackalt_bridge.wire.protocol import Reset
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import load_model
from trackalt_hardware.harness.trial import HarnessSettings, run_harness
from trackalt_hardware.local_run import Pty

UPDATES = 200


def tried(model_path, tracks, port=None, **settings):
    return run_harness(model_path, tracks, HarnessSettings(port, **settings))


def written(path, updates):
    path.write_bytes(UPDATE_HEADER + encode_updates(updates))
    return path


@pytest.fixture
def recording(updates, tmp_path):
    return written(tmp_path / "tracks.csv", updates[:UPDATES])


@contextmanager
def pty():
    with closing(Pty()) as line:
        os.set_blocking(line.ours, True)
        yield line.ours, line.name


def at(place, fault):
    return lambda number, record: fault(record) if number == place else record


@contextmanager
def simulated_device(model_path, fault=lambda _, record: record, model_id=None, wire=CSV, write=None, hear=bytes):
    """A port with the real engine behind it. `fault(number, record)` gives what is written in place of each answer."""
    model = load_model(model_path)
    engine, decoder, done = Engine(model), wire.decoder(PLAIN_FEED), threading.Event()

    def serve():
        number, send = 0, write or (lambda data: os.write(ours, data))
        while not done.is_set():
            data = hear(os.read(ours, 4096)) if select.select([ours], [], [], 0.02)[0] else b""
            for event in decoder.feed(data):
                if isinstance(event, Reset):
                    engine.reset()
                    status = {"model_id": model_id or model.manifest.model_id, "unreadable": decoder.unreadable}
                    send(wire.answers.encode_status(json.dumps(status | {"tracks": 0}).encode()))
                    continue
                for record in wire.answers.encode(engine.answer(event)).split(wire.terminator)[:-1]:
                    send(fault(number, record + wire.terminator))
                    number += 1

    list(decoder.feed(wire.terminator))  # compiles it, before the harness's clock runs
    with pty() as (ours, port):
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield port
        finally:
            done.set()
            thread.join()


def with_cell(line, column, change):
    cells = line[: line.index(b"*")].split(b",")
    cells[column] = change(cells[column])
    return checked(b",".join(cells)) + b"\n"


def altered(line):
    return with_cell(line, 2, lambda _: b"4321.0")


def shifted(by_m):
    return lambda _, line: with_cell(line, 2, lambda cell: b"%.1f" % (float(cell) + by_m))


def failed(report):
    return [check.name for check in report.checks if check.failure]


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize(
    ("fault", "counts", "reason"),
    [
        (altered, (0, 1, 0), "correction_m 4321.0 instead of"),
        (lambda line: with_cell(line, 7, lambda _: b"late"), (0, 1, 0), "status late instead of"),
        (lambda line: line[:-10] + b"\n", (0, 1, 0), "no checksum"),
        (lambda line: line[:-1], (2, 0, 1), "Damaged records: 1"),
        (lambda line: b"", (1, 0, 0), "no answer: 1"),
        (lambda line: b"\xff" + line, (1, 0, 1), "Damaged records: 1"),
        (lambda line: line * 2, (0, 0, 0), "Answers to no update"),
    ],
    ids=["altered", "status", "unchecked", "joined", "lost", "garbled", "repeated"],
)
def test_one_faulty_answer_fails_the_device_and_is_named(model_path, recording, fault, counts, reason):
    with simulated_device(model_path, at(50, fault)) as port:
        report = tried(model_path, recording, port)
    assert (report.passed, report.sent) == (False, UPDATES)
    assert (report.lost, report.mismatched, report.garbled) == counts
    assert report.identical == UPDATES - report.lost - report.mismatched
    assert reason in report.summary()


def test_a_true_device_passes_with_either_line_end(model_path, recording):
    with simulated_device(
        model_path, lambda number, line: line.replace(b"\n", b"\r\n") if number % 2 else line
    ) as port:
        report = tried(model_path, recording, port)
    assert (report.passed, report.answered) == (True, UPDATES)


def test_a_device_with_another_model_is_sent_no_update(model_path, recording):
    with simulated_device(model_path, lambda number, line: line, model_id="other") as port:
        report = tried(model_path, recording, port)
    assert (report.passed, report.sent) == (False, 0)
    assert "runs model other" in report.summary()


def test_asterix_is_refused_for_a_device_that_has_already_read_updates(model, model_path, recording):
    status = json.dumps({"model_id": model.manifest.model_id, "tracks": 0, "updates": 5}).encode()
    done = threading.Event()

    def report_now_and_then():
        while not done.wait(0.05):
            os.write(ours, CSV.answers.encode_status(status))

    with pty() as (ours, port):
        thread = threading.Thread(target=report_now_and_then)
        thread.start()
        try:
            report = tried(model_path, recording, port, format_name="asterix")
        finally:
            done.set()
            thread.join()
    assert (report.passed, report.sent) == (False, 0)
    assert "restart its service" in report.summary()


def test_a_device_that_falls_silent_times_out(model_path, recording):
    with simulated_device(model_path, lambda number, line: line if number < 50 else b"") as port:
        report = tried(model_path, recording, port, timeout_s=2)
    assert (report.passed, report.answered) == (False, 50)
    assert "no awaited answer" in report.summary()


@pytest.mark.parametrize("format_name", ["jsonl", "frames"])
def test_a_garbled_answer_costs_one_answer_in_other_formats_too(model_path, recording, format_name):
    fault = at(50, lambda record: record[:5] + b"\xff\xfe" + record[5:])
    with simulated_device(model_path, fault, wire=FORMATS[format_name]) as port:
        report = tried(model_path, recording, port, format_name=format_name)
    assert (failed(report), report.lost, report.identical) == (["loss", "damage"], 1, UPDATES - 1)


def test_noise_is_told_from_silence_and_kept_in_the_transcript(model_path, recording, tmp_path):
    with pty() as (back, answers), simulated_device(model_path, write=lambda _: os.write(back, b"\xf8\x80")) as port:
        report = tried(model_path, recording, port, timeout_s=1, answers=answers, transcript=tmp_path / "log")
    assert failed(report) == ["responds"]
    assert "garbled" in report.summary() and "silent" not in report.summary()
    assert r"< \xf8\x80" in (tmp_path / "log").read_text()


def test_an_update_damaged_on_its_way_in_is_blamed_on_that_line(model_path, recording, updates):
    start = encode_updates(updates[:1])[:24]
    with simulated_device(model_path, hear=lambda data: data.replace(start, b"x" + start)) as port:
        report = tried(model_path, recording, port)
    assert report.lost == 1
    assert "could not read 1," in report.summary()


def test_another_runtimes_rounding_passes_unless_exact_and_is_not_called_identical(model_path, recording):
    with simulated_device(model_path, shifted(0.1)) as port:
        lenient, exact = (tried(model_path, recording, port, exact=exact) for exact in (False, True))
    assert (lenient.passed, lenient.identical, lenient.largest_difference_m) == (True, 0, 0.1)
    assert (failed(exact), exact.mismatched) == (["answers"], UPDATES)


def test_losing_the_first_of_two_answers_for_one_time_and_track_is_no_mismatch(model_path, updates, tmp_path):
    twins = updates[[*range(51), *range(50, 100)]]
    twins["alt_m"][51] += 3000
    with simulated_device(model_path, at(50, lambda line: b"")) as port:
        report = tried(model_path, written(tmp_path / "twins.csv", twins), port)
    assert (failed(report), report.lost) == (["loss"], 1)


def test_answers_may_come_on_a_second_line_with_its_own_baud_rate(model_path, recording, tmp_path):
    settings, log = LineSettings(baud=9600, stop_bits=2, out_baud=19200), tmp_path / "log"
    with pty() as (back, answers), simulated_device(model_path, write=lambda data: os.write(back, data)) as port:
        report = tried(model_path, recording, port, line=settings, answers=answers, pace=500, transcript=log)
    assert (report.passed, report.identical) == (True, UPDATES)
    lines = [line.split(b" ", 2) for line in log.read_bytes().splitlines()]
    for way, baud, share in ((b">", 9600, report.line_share_updates), (b"<", 19200, report.line_share_answers)):
        records = [text.decode("unicode_escape") for _, its_way, text in lines if its_way == way and b"*" in text]
        assert len(records) == UPDATES
        assert share == pytest.approx(len("".join(records)) * 11 / baud / report.duration_s, rel=0.05)
    assert [text for _, way, text in lines if way == b">"][-1] == rb"\n#reset\n"


def test_answers_may_come_by_udp(model_path, recording):
    address = "127.0.0.1", free_udp_port()
    with (
        socket.socket(type=socket.SOCK_DGRAM) as sender,
        simulated_device(model_path, write=lambda data: sender.sendto(data, address)) as port,
    ):
        report = tried(model_path, recording, port, answers=f"udp://127.0.0.1:{address[1]}")
    assert (report.passed, report.identical, report.line_share_answers) == (True, UPDATES, None)


def test_a_real_run_passes_with_asterix_over_udp(model_path, recording):
    port, answers = (f"udp://127.0.0.1:{free_udp_port()}" for _ in range(2))
    command = [sys.executable, "-m", "trackalt", "run", model_path, "--format", "asterix", "--in", port]
    with subprocess.Popen([*command, "--out", answers]) as device:
        try:
            report = tried(model_path, recording, port, format_name="asterix", timeout_s=120, answers=answers)
        finally:
            device.terminate()
    assert (report.passed, report.identical) == (True, UPDATES)


def test_a_pace_waits_out_pauses_even_after_a_loss_and_skips_jumps_of_the_clock(model_path, updates, tmp_path):
    paused = updates[:6].copy()
    paused["time"] = paused["time"][0] + [0, 1, 2, 52, 86400, 86410]
    with simulated_device(model_path, at(2, lambda line: b"")) as port:
        report = tried(model_path, written(tmp_path / "paused.csv", paused), port, timeout_s=1.5, pace=25)
    assert (failed(report), report.answered) == (["loss"], 5)
    assert report.duration_s >= 62 / 25


def test_accuracy_is_of_the_devices_own_answers(model_path, updates, site, tmp_path):
    tracks, truth = written(tmp_path / "tracks.csv", updates), [site / "test-truth.csv.gz"]
    scores = api.evaluate(model_path, [tracks], truth).scores
    with simulated_device(model_path, shifted(500)) as port:
        wrong = tried(model_path, tracks, port, truth=truth).accuracy
    assert wrong.corrected_bias_m == pytest.approx(scores.corrected_bias_m - 500, abs=1)
    undated = tried(model_path, tracks, format_name="asterix", truth=truth)
    assert (undated.passed, undated.tolerance) == (True, 0)
    assert undated.accuracy.tracker_rmse_m == pytest.approx(scores.tracker_rmse_m, rel=0.02)


def test_the_reports_name_the_failed_check_and_keep_text_as_text(model_path, recording, trackalt, tmp_path):
    tracks = recording.rename(tmp_path / 'a&b <"1">\x01.csv')
    files = ["-o", tmp_path / "report.json", "--junit", tmp_path / "report.xml"]
    with simulated_device(model_path, model_id="]]><b>\x1b[2J") as port:
        done = trackalt("harness", model_path, tracks, "--port", port, "--pace", "10x", "--json", *files)
    assert (done.returncode, done.stdout) == (1, (tmp_path / "report.json").read_text())
    assert json.loads(done.stdout)["pace"] == 10
    suite = ElementTree.parse(tmp_path / "report.xml").find("testsuite")
    assert suite.get("name").startswith(r'a&b <"1">\x01.csv')
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("6", "1", "4")
    assert r"model ]]><b>\x1b[2J," in suite.find("testcase[@name='model']/failure").text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--pace", "0"], "no pace"),
        (["--pace", "nan"], "no pace"),
        (["--junit", "tracks.csv"], "also an input"),
        (["--junit", "out", "--transcript", "./out"], "two outputs"),
        (["--answers", "ttyUSB1"], "needs --port"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_written(model_path, recording, trackalt, options, cause):
    done = trackalt("harness", model_path, recording, *options, cwd=recording.parent)
    assert (done.returncode, list(recording.parent.iterdir())) == (2, [recording])
    assert cause in done.stderr


@pytest.mark.parametrize("format_name", ["csv", "frames", "jsonl"])
def test_a_real_run_skips_and_counts_every_fault(model_path, recording, trackalt, format_name):
    result = trackalt("harness", model_path, recording, "--faults", "--format", format_name, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["identical"], report["faults_sent"]) == (0, UPDATES, UPDATES // 5)
    assert report["device_unreadable"] >= report["faults_sent"]


def hearing_lines(change):
    unfinished = b""

    def hear(data):
        nonlocal unfinished
        *lines, unfinished = (unfinished + data).split(b"\n")
        return b"".join(change(line) + b"\n" for line in lines)

    return hear


def is_sound(line):
    return line.startswith((b"#reset", b"time")) or line == checked(line[:-9])


def trusting(line):
    return checked(line.partition(b"*")[0]) if line else line


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (trusting, "faults_refused"),
        (lambda line: line if is_sound(line) else b"", "faults_counted"),
    ],
    ids=["answers damage", "hides damage"],
)
def test_a_device_that_mishandles_damage_fails_only_with_faults(model_path, recording, change, check):
    with simulated_device(model_path, hear=hearing_lines(change)) as port:
        assert tried(model_path, recording, port).passed
        assert check in failed(tried(model_path, recording, port, timeout_s=2, faults=True))


def test_a_device_that_stays_out_of_step_after_damage_fails(model_path, recording):
    soundness = [True]

    def slow_to_recover(line):
        soundness.append(not line or is_sound(line))
        return line if soundness[-2] else b"?"

    with simulated_device(model_path, hear=hearing_lines(slow_to_recover)) as port:
        report = tried(model_path, recording, port, timeout_s=1, faults=True)
    assert "loss" in failed(report)
    assert "back in step" in report.summary()


def test_a_pressure_model_is_sent_flight_levels_and_wants_live_truth(pressure_model_path, recording, tmp_path):
    report = tried(pressure_model_path, recording, format_name="asterix", transcript=tmp_path / "transcript")
    assert (report.passed, report.identical) == (True, UPDATES)
    assert ",unusable" not in (tmp_path / "transcript").read_text()
    assert any("--live-truth" in warning for warning in report.warnings)
