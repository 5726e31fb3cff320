"""Lines become updates, whatever their spelling and however they are split; damage is counted and skipped."""

import math
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lines import checked, decoded
from trackalt_bridge.records import OPTIONAL_COLUMNS, UPDATE, UPDATE_COLUMNS, joined, track_ids
from trackalt_bridge.values import radar_id
from trackalt_bridge.wire.csv.decoder import CsvDecoder
from trackalt_bridge.wire.protocol import Reset
from trackalt_bridge.wire.splitting import MAX_LINE_BYTES

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
LINE = b"100.5,A7,55.25,-8.5,1200"


def read(text):
    decoder = CsvDecoder()
    return decoded(decoder, text)[0], decoder.unreadable


def rows(updates):
    return [repr([update[name].tolist() for name in UPDATE.names]) for update in updates]


def assert_read_as_python_does(spellings):
    updates, unreadable = read("".join(f"1,a,0,0,0,{text}\n" for text in spellings).encode())
    expected = np.array([float(text) for text in spellings])
    expected[np.isinf(expected)] = np.nan
    assert unreadable == 0
    assert updates["v_east_mps"].tobytes() == expected.tobytes()


def test_columns_are_read_in_the_documented_order():
    (update,), _ = read(b"1,id,2,3,4,5,6,7,8,9,10,11,12\n")
    assert [update[name] for name in UPDATE_COLUMNS if name != "track_id"] == list(range(1, 13))


def test_trailing_columns_may_be_left_off():
    (update,), _ = read(LINE)
    assert update["alt_m"] == 1200
    assert all(math.isnan(update[name]) for name in OPTIONAL_COLUMNS)


@pytest.mark.parametrize(
    "text",
    [
        LINE + b"\r\n",
        b"\r\r" + LINE + b"\r",
        b"\xef\xbb\xbf" + LINE,
        b" 100.5 , A7 ,55.25,\t-8.5, 1200 ",
        b'"100.5","A7","55.25","-8.5","1200"',
        b"1.005e2,A7,+55.25,-85E-1,1200.,,,,,,,,,,,",
        b"# a remark, with commas\n" + LINE,
        b'\xef\xbb\xbfALT_M, "Track_ID",note,lon_deg,lat_deg,time\r\n1200,A7,"a, b",-8.5,55.25,100.5',
    ],
)
def test_other_spellings_give_the_same_update(text):
    updates, unreadable = read(text)
    assert (rows(updates), unreadable) == (rows(read(LINE)[0]), 0)


@pytest.mark.parametrize("altitude", [b"", b"nan", b"NaN", b"-nan", b"N/A", b"null", b"inf", b"1e999", b"9999999"])
def test_an_update_without_altitude_is_readable(altitude):
    (update,), _ = read(b"1,a,2,3," + altitude)
    assert math.isnan(update["alt_m"])


@pytest.mark.parametrize(
    "line",
    [
        b",a,2,3,4",
        b"nan,a,2,3,4",
        b"1791061249156,a,2,3,4",
        b"1,,2,3,4",
        b"1,a,,3,4",
        b"1,a,2",
        b"1,a,91,3,4",
        b"1,a,2,361,4",
        b"1,a,2,3,FL350",
        b"1,a,2,3,4e",
        b"1,a,2,3,1.2.3",
        b'1,"a,2,3,4',
        b'1,"a"b,2,3,4',
        b"1,a\x00b,2,3,4",
        b"1," + b"x" * 65 + b",2,3,4",
        b"1,a,2,3,4,5,6,7,8,9,10,11,12,13",
        b"2026-02-29T00:00:00Z,a,2,3,4",
        b"2026-02-28T24:00:00Z,a,2,3,4",
        b"2026-02-28T10:00:00+,a,2,3,4",
        LINE + b"*00000000",
        LINE + b" " * MAX_LINE_BYTES,
        b"#reset*00000000",
        b"time,track_id,lon_deg,lat_deg",
        b"time,track_id,lon_deg,lat_deg,alt_m,alt_m",
        b"time,track_id,lon_deg,lat_deg,alt_m,snr\xff",
        b"time,track_id,lon_deg,lat_deg,alt_m,snr_db" + LINE,
        b"time,track_id,lon_deg,lat_deg,alt_m*00000000",
    ],
    ids=lambda line: repr(line[:50]),
)
def test_an_unreadable_line_is_counted_and_changes_nothing(line):
    updates, unreadable = read(line + b"\n" + LINE)
    assert (rows(updates), unreadable) == (rows(read(LINE)[0]), 1)


def test_no_flipped_bit_gets_past_a_checksum():
    line = checked(LINE + b",1,2,3")
    assert read(line)[0]["checked"].tolist() == [True]
    for bit in range(8 * line.index(b"*")):
        damaged = bytearray(line)
        damaged[bit // 8] ^= 1 << bit % 8
        assert not read(bytes(damaged))[0]["checked"].any()


def test_a_reset_comes_in_order_and_forgets_the_header():
    text = b"time,track_id,lon_deg,lat_deg,alt_m\n1,a,2,3,4\n" + checked(b"#reset") + b"\n1,a,2,3,4\n"
    before, reset, after = CsvDecoder().feed(text)
    assert isinstance(reset, Reset)
    assert (before["lat_deg"][0], after["lat_deg"][0]) == (3, 2)


def test_a_quoted_id_keeps_its_commas_and_quotes():
    assert track_ids(read(b'1,"a,""b""*#",2,3,4')[0]).tolist() == [b'a,"b"*#']


@seeded
@given(st.from_regex(r"[+-]?([0-9]{1,22}\.?[0-9]{0,22}|\.[0-9]{1,30})([eE][+-]?[0-9]{1,3})?", fullmatch=True))
def test_any_decimal_is_read_as_python_does(text):
    assert_read_as_python_does([text])


def test_long_numbers_and_near_ties_are_correctly_rounded():
    random = np.random.default_rng(0)
    values = (random.normal(size=20_000) * 10.0 ** random.integers(-8, 19, 20_000)).tolist()
    ties = [(Decimal(value) + Decimal(math.nextafter(value, 0))) / 2 for value in values]
    spellings = [f"{tie:.{digits}e}" for tie in ties for digits in (16, 17, 19)]
    assert_read_as_python_does([*map(repr, values), *spellings, "9007199254740993", "4503599627370497.5", "5e-324"])


@seeded
@given(st.datetimes(datetime(1971, 1, 1), datetime(2400, 1, 1)), st.integers(-720, 840), st.sampled_from("T "))
def test_iso_times_are_read_as_python_does(moment, offset_minutes, separator):
    zoned, utc = moment.replace(tzinfo=timezone(timedelta(minutes=offset_minutes))), moment.replace(tzinfo=UTC)
    spellings = [zoned.isoformat(separator), moment.isoformat(separator), f"{moment:%Y%m%dT%H%M%S.%f}Z"]
    updates, _ = read("".join(f"{text},a,0,0,0,,,,,,,,{text}\n" for text in spellings).encode())
    expected = [zoned.timestamp(), utc.timestamp(), utc.timestamp()]
    assert updates["time"].tolist() == updates["plot_time"].tolist() == expected


@seeded
@given(st.text("0123456789.e-+ nNaAé_", max_size=4) | st.sampled_from(["north", "NaN", "inf", "Ærø 2"]))
def test_a_radar_gets_the_same_number_on_a_line_as_in_a_file(name):
    (update,), _ = read(f"1,a,0,0,0,,,,,{name}".encode())
    np.testing.assert_equal(update["radar_id"], radar_id(name))


def test_radar_names_are_hashed_with_fnv_1a_and_numbers_are_kept():
    assert radar_id("foobar") == 2**16 + 0xBF9CF968 % (2**31 - 2**16)
    assert radar_id(" 7 ") == 7
    assert math.isnan(radar_id(""))


PIECES = [
    LINE,
    checked(LINE),
    b"\n",
    b"\r\n",
    b"#reset",
    b'"',
    b",",
    b"track_id,time,lat_deg,lon_deg,alt_m",
    b"9" * 3000,
]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=6), max_size=30), st.integers(1, 50))
def test_the_result_does_not_depend_on_how_bytes_are_split(pieces, size):
    def decoded(parts):
        decoder = CsvDecoder()
        events = [event for part in parts for event in decoder.feed(part)]
        flat = [row for event in events for row in (["reset"] if isinstance(event, Reset) else rows(event))]
        return flat, decoder.unreadable

    text = b"".join(pieces) + b"\n"
    assert decoded(text[at : at + size] for at in range(0, len(text), size)) == decoded([text])


def test_updates_stay_valid_after_later_ones_are_read():
    updates, _ = read(b"".join(b"%d,a,0,0,0\n" % time for time in range(10_000)))
    assert updates["time"].tolist() == list(range(10_000))


def test_megabytes_without_a_line_end_are_not_kept():
    decoder = CsvDecoder()
    list(decoder.feed(b"\n"))
    tracemalloc.start()
    for _ in range(500):
        list(decoder.feed(b"x" * 10_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
    assert len(joined(decoder.feed(b"\n" + LINE + b"\n"), UPDATE)) == decoder.unreadable == 1
