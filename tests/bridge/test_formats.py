"""`frames` and `jsonl`: their documented bytes, and what they make of any others."""

import json
import math
import random
import re
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lines import decoded
from trackalt_bridge.feed import PLAIN_FEED
from trackalt_bridge.ports.names import FORMAT_NAMES
from trackalt_bridge.records import UPDATE, blank_updates, track_ids
from trackalt_bridge.values import radar_id
from trackalt_bridge.wire.cobs import body_of, frame_of
from trackalt_bridge.wire.formats import CSV, FORMATS, FRAMES, JSONL

PAGE = Path(__file__).parents[2] / "docs/reference/protocol.md"
each_format = pytest.mark.parametrize("wire", [FRAMES, JSONL], ids=lambda wire: wire.name)
quick = settings(derandomize=True, deadline=None, max_examples=150)


def read(wire, *pieces):
    """The updates, the places of the resets among them, and the unreadable count."""
    decoder = wire.decoder(PLAIN_FEED)
    return *decoded(decoder, *pieces), decoder.unreadable


def assert_same(records, expected):
    for name in set(expected.dtype.names) - {"checked"}:
        np.testing.assert_array_equal(records[name], expected[name], name)


def sample(count):
    """Updates in whole units of `frames`, each with its own choice of fields."""
    chance, updates = np.random.default_rng(0), blank_updates(count)
    track_ids(updates)[:] = [['a,"b', "=1", "é" * 32, str(row)][row % 4].encode() for row in range(count)]
    time_ms = chance.integers(10**6, 2 * 10**12, count)
    updates["time"], updates["plot_time"] = time_ms / 1000, (time_ms - chance.integers(-9, 9000, count)) / 1000
    for name in ("lat_deg", "lon_deg"):
        updates[name] = chance.integers(-(9 * 10**7), 9 * 10**7, count) / 1e6
    optional = ["alt_m", "v_east_mps", "v_north_mps", "v_up_mps", "alt_sigma_m", "snr_db", "plot_alt_m"]
    for name in optional:
        updates[name] = chance.integers(-9000, 90_000, count) / 10
    updates["radar_id"] = chance.choice([0, 3, radar_id("north")], count)
    for name in [*optional, "radar_id", "plot_time"]:
        updates[name][chance.random(count) < 0.3] = np.nan
    for name in ("coasting", "ended", "alt_source"):
        updates[name] = chance.integers(0, 3, count)
    return updates


def frame_by_the_page(body):
    frame = b""
    for part in (body + zlib.crc32(body).to_bytes(4, "little")).split(b"\0"):
        while len(part) >= 254:
            frame, part = frame + b"\xff" + part[:254], part[254:]
        frame += bytes([len(part) + 1]) + part
    return frame + b"\0"


def test_the_command_line_offers_every_format():
    assert set(FORMAT_NAMES["in"]) == set(FORMATS)


@each_format
def test_the_documented_examples_are_exact_both_ways(wire):
    page = PAGE.read_text().split(f"\n## The {wire.name} format\n")[1].split("\n## ")[0]
    examples = re.findall(r"^(update|answer|status|reset)  +(.+)\n(?:body +(.+)\n)?(?:frame|line) +(.+)", page, re.M)
    assert {kind for kind, *_ in examples} == {"update", "answer", "status", "reset"}
    for kind, text, body, written in examples:
        data = bytes.fromhex(written) if wire is FRAMES else written.encode() + b"\n"
        assert wire is JSONL or frame_by_the_page(bytes.fromhex(body)) == data
        if kind == "update":
            update = read(CSV, text.encode())[0]
            assert wire.encode(update) == data
            assert_same(read(wire, data)[0], update)
        elif kind == "answer":
            answer = CSV.answers.decode(text.encode())
            assert wire.answers.encode(answer) == data
            assert_same(wire.answers.decode(data[:-1]), answer)
            assert wire.answers.decode_status(data[:-1]) is None
        elif kind == "status":
            assert wire.answers.encode_status(text.encode()) == data
            assert json.loads(wire.answers.decode_status(data[:-1])).items() >= json.loads(text).items()
            assert wire.answers.decode(data[:-1]) is None
        else:
            assert (wire.reset, read(wire, data)[1:]) == (wire.terminator + data, ([0], 0))


@quick
@given(st.lists(st.sampled_from([b"\0", b"a", b"b" * 249, b"c" * 253, b"d" * 254]), min_size=1, max_size=8))
def test_long_bodies_are_stuffed_as_the_page_says(parts):
    body = b"".join(parts)
    assert frame_of(body) == frame_by_the_page(body)
    assert body_of(frame_of(body)[:-1]) == body


@each_format
def test_every_field_and_flag_comes_back(wire):
    updates = sample(9000)
    assert_same(read(wire, wire.encode(updates))[0], updates)


@each_format
@quick
@given(st.randoms(use_true_random=True))
def test_any_split_of_damaged_bytes_gives_the_same_updates(wire, chance):
    records = wire.encode(sample(20))
    data = bytearray(records + wire.reset + b"x" * chance.choice([0, 4096, 9000]) + records)
    for _ in range(chance.randrange(30)):
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
    cuts = sorted(chance.sample(range(len(data)), chance.choice([1, 10, 300])))
    whole = read(wire, bytes(data))
    split = read(wire, *(bytes(data[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)))
    assert_same(split[0], whole[0])
    assert split[1:] == whole[1:]


def test_a_flipped_bit_costs_its_own_frame_and_never_gives_a_wrong_update():
    updates = sample(3)
    first, second, third = (FRAMES.encode(updates[row : row + 1]) for row in range(3))
    for bit in range(8 * (len(second) - 1)):
        damaged = (int.from_bytes(second, "little") ^ 1 << bit).to_bytes(len(second), "little")
        found, _, unreadable = read(FRAMES, first + damaged + third)
        assert_same(found, updates[[0, 2]])
        assert unreadable


def test_nonsense_under_a_good_checksum_is_counted_or_valid():
    chance = random.Random(0)
    good = [body_of(frame) for frame in FRAMES.encode(sample(50)).split(b"\0")[:-1]]
    frames = []
    for _ in range(10_000):
        body, at = chance.choice(good), chance.randrange(1, 30)
        filling = chance.choice([b"", b"\xff" * 12, chance.randbytes(2), chance.randbytes(200)])
        frames.append(frame_of(body[:at] + filling + body[at + chance.choice([0, 2, 200]) :]))
        answer = FRAMES.answers.decode(frame_of(b"\x12" + chance.randbytes(chance.randrange(20)))[:-1])
        assert answer is None or answer["status"] <= 5
    found, _, unreadable = read(FRAMES, b"".join(frames))
    assert 0 < len(found) == len(frames) - unreadable < len(frames)
    assert (abs(found["lat_deg"]) <= 90).all() and not (abs(found["alt_m"]) > 99_000).any()


def test_a_frame_of_another_version_is_unreadable():
    body = body_of(FRAMES.encode(sample(1))[:-1])
    assert read(FRAMES, frame_of(b"\x21" + body[1:]))[2] == 1


@quick
@given(
    st.dictionaries(
        st.sampled_from(UPDATE.names),
        st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.lists(st.integers(), max_size=1),
        max_size=2,
    )
)
def test_any_json_value_is_read_or_counted(changes):
    line = json.dumps({"time": 5, "track_id": 1, "lat_deg": 1, "lon_deg": 2} | changes).encode()
    found, _, unreadable = read(JSONL, line)
    assert len(found) + unreadable == 1
    assert np.isfinite(found["time"]).all() and not np.isinf(found["snr_db"]).any()


def test_json_as_programs_write_it_equals_the_csv_line():
    fields = {"lon_deg": "8.5", "lat_deg": 55, "track_id": "NaN", "time": "2026-03-01T12:00:00.25", "type": "plane"}
    fields |= {"alt_m": 9999999, "snr_db": math.nan, "v_up_mps": None, "radar_id": "north"}
    found, _, unreadable = read(JSONL, b"\xef\xbb\xbf" + json.dumps(fields).encode() + b"\r\n \r\n" + b"[" * 4000)
    assert_same(found, read(CSV, b"2026-03-01T12:00:00.25Z,NaN,55,8.5,,,,,,north")[0])
    assert unreadable == 1


@each_format
def test_input_with_no_end_takes_no_memory_and_the_next_record_is_read(wire):
    decoder, record, noise = wire.decoder(PLAIN_FEED), wire.encode(sample(1)), b"\x7f" * 100_000
    list(decoder.feed(record))
    tracemalloc.start()
    assert not [event for _ in range(100) for event in decoder.feed(noise)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6
    assert (len(list(decoder.feed(wire.terminator + record))), decoder.unreadable) == (1, 1)
