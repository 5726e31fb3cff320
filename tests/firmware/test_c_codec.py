"""The C codec, built with warnings as errors and the sanitizers, against ours and against a real `run`."""

import json
import os
import random
import re
import select
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from trackalt_bridge.records import Status
from trackalt_bridge.wire import frames
from trackalt_bridge.wire.cobs import body_of, frame_of
from trackalt_bridge.wire.formats import FORMATS
from trackalt_hardware.local_run import LocalRun, run_command

HERE = Path(__file__).parent
CODEC = HERE.parents[1] / "firmware_bridge/c"
EXAMPLE = CODEC / "examples/ask_altitude/ask_altitude.ino"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror", f"-I{CODEC}"]
SANITIZED = [*STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ANSWER_BYTES, NO_NUMBER = 118, -(2**31)
NUMBERS = ("correction_m", "corrected_alt_m", "bound95_m", "error_m", "window_error_m")
ANSWER = bytes.fromhex("02 12 18 c4 b3 8e b9 a0 68 b9 06 96 94 0e 80 0f 9e 08 c2 07 31 37 94 0e b2 fe 00")
ANSWER_LINE = "answer 17 1791061249250 0 -413 115979 960 527 481"


def require(*programs):
    if not all(map(shutil.which, programs)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(programs)}")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require("cc", "c++")
    folder = tmp_path_factory.mktemp("firmware")
    for command in (
        ["cc", "-std=c99", "-c", CODEC / "trackalt_frames.c", "-o", "codec.o"],
        ["cc", "-std=c99", "codec.o", HERE / "codec_filter.c", "-o", "filter"],
        ["c++", "-std=c++11", f"-I{HERE}", "codec.o", "-x", "c++", EXAMPLE, "-o", "example"],
    ):
        subprocess.run([*command, *SANITIZED], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def codec(built):
    def call(*words, given=b""):
        command, quiet = [built / "filter", *map(str, words)], {"ASAN_OPTIONS": "detect_leaks=0"}
        return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True, env=quiet).stdout

    return call


@pytest.fixture(scope="module")
def service(model_path):
    local = LocalRun(run_command(model_path, "--format", "frames"))
    try:
        heard_until(local.pty.ours, lambda heard: b"}" in heard and heard.endswith(b"\0"))
        yield local
    finally:
        local.close()


def heard_until(descriptor, enough):
    heard, deadline = b"", time.monotonic() + 150
    while not enough(heard):
        assert time.monotonic() < deadline, heard
        if select.select([descriptor], [], [], 1)[0]:
            heard += (piece := os.read(descriptor, 2**16))
            assert piece, heard
    return heard


def written(codec, rows):
    return codec("write", given="\n".join(" ".join(map(str, row)) for row in rows).encode())


def lines_read(codec, data, capacity=ANSWER_BYTES):
    return codec("read", capacity, given=data).decode(errors="replace").split("\n")[:-1]


def updates_of(data, format_name="frames"):
    return np.concatenate(list(FORMATS[format_name].decoder(frames.PLAIN_FEED).feed(data)))


def flight(count):
    """Every seventh update has no altitude."""
    rest = 8714080, 116392, 0, 2000, 0, 953, 3, 185, 117026, 750, 0
    return [
        ("17", 0x1FF if at % 7 else 0, 1791061249250 + 4000 * at, 55317270 + 7188 * at, *rest) for at in range(count)
    ]


def test_updates_are_written_as_the_manual_shows_and_as_python_writes_them(codec):
    row = "17", 0x1FF, 1791061249250, 55317270, 8714080, 116392, -2124, 875, 0, 953, 3, 185, 117026, 750, 0
    assert written(codec, [row]).hex(" ") in (HERE.parents[1] / "docs/reference/protocol.md").read_text()
    assert written(codec, [row]) and codec("reset") == frames.RESET
    rows = [(f"Å{flags}", flags, *row[2:-1], 2) for flags in range(1, 2**12, 2) if flags & 0x180 in (0, 0x180)]
    data = written(codec, rows)
    assert len(updates_of(data)) == len(rows) and frames.encode_updates(updates_of(data)) == data


def test_the_longest_update_fits_and_an_invalid_one_is_not_written(codec):
    longest = ["x" * 64, 0xFFF, -(2**55), -90_000_000, 360_000_000, *[NO_NUMBER] * 9, 255]
    assert body_of(written(codec, [longest])[:-1]).endswith(b"x" * 64)
    for at, wrong in [(0, "x" * 65), (0, "a\x01"), (1, 0x1000), (2, 2**55), (3, 90_000_001), (4, -180_000_001)]:
        assert written(codec, [[*longest[:at], wrong, *longest[at + 1 :]]]) == b""


def test_a_named_radar_gets_the_number_that_it_has_in_csv(codec):
    line = "1791061249.25,17,55.3,8.7,11639.2,0,0,0,95,Rømø\n".encode()
    assert int(codec("name", "Rømø")) == updates_of(line, "csv")["radar_id"][0]


def test_a_flipped_bit_never_gives_a_wrong_answer_or_costs_the_next(codec):
    whole = int.from_bytes(ANSWER[:-1])
    damaged = [(whole ^ 1 << bit).to_bytes(len(ANSWER) - 1) + b"\0" for bit in range(8 * len(ANSWER) - 8)]
    lines = lines_read(codec, b"".join(each + ANSWER for each in damaged))
    assert set(lines) == {ANSWER_LINE, "unreadable"} and lines.count(ANSWER_LINE) == len(damaged)


def test_odd_bodies_with_a_right_checksum_are_judged_as_python_judges_them(codec):
    chance = random.Random(1)
    odd = [
        frame_of(bytes([0x12, chance.randrange(7), *chance.choices(b"\0AAAAAAAz\x80\xff\xff", k=chance.randrange(90))]))
        for _ in range(2000)
    ]
    taken = [line != "unreadable" for line in lines_read(codec, b"".join(odd))]
    assert taken == [frames.decode_answer(frame[:-1]) is not None for frame in odd] and 50 < sum(taken) < 1950


def test_a_status_is_recognised_even_where_its_text_does_not_fit(codec):
    texts = [json.dumps("x" * length) for length in range(600)]
    data = b"".join(frames.encode_status(text.encode()) for text in texts)
    assert lines_read(codec, data, 520) == [f"status {text if len(text) <= 515 else 'null'}" for text in texts]


def test_a_real_run_answers_all_but_the_damaged_updates(codec, service, answer):
    sent = [frame + b"\0" for frame in written(codec, flight(40)).split(b"\0")[:-1]]
    sent[10] = sent[10][:9] + sent[10][10:]
    sent[20] = b"noise" + sent[20]
    os.write(service.pty.ours, codec("reset") + b"".join(sent) + codec("reset"))
    heard = heard_until(service.pty.ours, lambda heard: b'"unreadable":2' in heard and heard.endswith(b"\0"))
    lines = lines_read(codec, heard, 8192)
    expected = answer(updates_of(b"".join(sent)))
    got = np.array([line.split()[2:] for line in lines if line.startswith("answer 17 ")], np.int64)
    assert len(got) == 38 and "unreadable" not in lines and json.loads(lines[-1][7:])["unreadable"] == 2
    assert got[:, 0].tolist() == np.rint(expected["time"] * 1000).tolist()
    assert got[:, 1].tolist() == expected["status"].tolist() and Status.UNUSABLE in got[:, 1]
    for column, name in enumerate(NUMBERS, 2):
        np.testing.assert_allclose(got[:, column], np.nan_to_num(expected[name] * 10, nan=NO_NUMBER), atol=0.51, rtol=0)


def test_the_example_gets_answers_from_a_real_run(built, service):
    with subprocess.Popen([built / "example"], stdin=service.pty.ours, stderr=subprocess.PIPE) as example:
        try:
            shown = heard_until(example.stderr.fileno(), lambda heard: heard.count(b"\n") >= 20)
        finally:
            example.kill()
    assert all(re.fullmatch(rb"17 (is at 1\d{4} m|has status [13])", line) for line in shown.splitlines()[:20]), shown


def test_it_builds_for_an_8_bit_board_with_no_static_memory(tmp_path):
    require("avr-gcc", "avr-size")
    build = ["avr-gcc", "-std=c99", "-Os", "-mmcu=atmega2560", *STRICT, "-c", CODEC / "trackalt_frames.c", "-o", "a.o"]
    subprocess.run(build, cwd=tmp_path, check=True)
    code, data, zeroed = map(int, subprocess.check_output(["avr-size", tmp_path / "a.o"]).splitlines()[1].split()[:3])
    assert code < 4096 and data == zeroed == 0
