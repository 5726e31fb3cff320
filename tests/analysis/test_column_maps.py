import datetime
import io
import re
import zlib
from contextlib import suppress

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_analysis import replay
from trackalt_analysis.inspection import inspect_file
from trackalt_analysis.readers.radar_files import read_radars
from trackalt_analysis.readers.recordings import read_tracks, stream_tracks
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.map_file import load_column_map
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.recording import file
from trackalt_bridge.records import UPDATE, joined, track_ids
from trackalt_bridge.wire.formats import FORMATS
from trackalt_bridge.wire.protocol import Reset

NOON = 1772366400  # 2026-03-01T12:00:00Z
MAPPING = """[tracks]
time = { column = "Clock", date = "Day", date_format = "%d/%m/%Y", utc_offset = "+02:00" }
track_id = "No."
lat_deg = "Lat"
lon_deg = { column = "West", negate = true }
alt_m = { column = "Height", unit = "ft" }
speed_mps = { column = "GS", unit = "kt" }
heading_deg = "Course"
v_up_mps = { column = "Sink", unit = "ft/min", negate = true }
radar_id = { value = 7 }
"""
HEADER = "Day;Clock;No.;Lat;West;Height;GS;Course;Sink;Note\n"
LINES = "01/03/2026;14:00:00;A;55,5;180;1000;3600;90;600;x\n01/03/2026;14:00:00;A;55,6;-179,5;-100;0;0;;y\n"
FIELDS = ["time", "lat_deg", "lon_deg", "alt_m", "v_east_mps", "v_north_mps", "v_up_mps", "radar_id"]
VALUES = [(NOON, 55.5, -180, 304.8, 1852, 0, -3.048, 7), (NOON, 55.6, 179.5, -30.48, 0, 0, np.nan, 7)]
OUR_HEADER, OUR_LINE = "time,track_id,lat_deg,lon_deg,alt_m\n", "5,b,1,2,1000\n"


@pytest.fixture(scope="module")
def feed_of(saved):
    return lambda mapping, **more: Feed(columns=load_column_map(saved(mapping)), **more)


@pytest.fixture(scope="module")
def remembered(saved, feed_of):
    feed, tally = feed_of(MAPPING), Tally()
    read_tracks([saved(HEADER + LINES)], tally, feed)
    return Feed(columns=feed.columns.to_remember(tally.layout))


def from_line(feed, text, step=10**6):
    decoder, data = FORMATS["csv"].decoder(feed), text if isinstance(text, bytes) else text.encode()
    events = [event for at in range(0, len(data), step) for event in decoder.feed(data[at : at + step])]
    return joined((event for event in events if not isinstance(event, Reset)), UPDATE), decoder


def assert_vendors(updates):
    np.testing.assert_allclose(updates[FIELDS].tolist(), VALUES, rtol=1e-13, atol=1e-9)


@pytest.mark.parametrize("header", [HEADER, ""])
def test_a_file_and_a_line_give_the_same_converted_updates(saved, remembered, header):
    assert_vendors(in_file := joined(stream_tracks(saved(header + LINES), None, remembered), UPDATE))
    for step in (1, 7, 1000):
        on_line, decoder = from_line(remembered, header + LINES, step)
        np.testing.assert_equal(on_line[FIELDS].tolist(), in_file[FIELDS].tolist())
        assert (track_ids(on_line).tolist(), decoder.unreadable) == ([b"A", b"A"], 0)


def test_our_own_columns_still_work_with_a_remembered_mapping(saved, remembered):
    assert read_tracks([saved(OUR_HEADER + OUR_LINE)], None, remembered)["alt_m"].tolist() == [1000]
    updates, _ = from_line(remembered, OUR_LINE + LINES + OUR_HEADER + OUR_LINE + "#reset\n" + LINES)
    assert updates["alt_m"].round().tolist() == [1000, 305, -30, 1000, 305, -30]


def test_a_vendors_line_cut_short_is_not_taken_for_ours(feed_of):
    feed = feed_of('[tracks]\nheader = "time,track_id,lat_deg,lon_deg,h,n"\nalt_m = { column = "h", unit = "ft" }')
    updates, decoder = from_line(feed, "1,a,5,5,1000,0\n2,a,5,5,1000\n3,a,5,5,high,0\n4,a,5,5,99999,0\n")
    np.testing.assert_equal(updates["alt_m"], [304.8, np.nan])
    assert decoder.unreadable == 2


def test_a_vendors_line_may_carry_a_checksum(remembered):
    line = LINES.splitlines()[0]
    updates, decoder = from_line(remembered, f"{line}*{zlib.crc32(line.encode()):08x}\n{line}*00000000\n")
    assert (updates["checked"].tolist(), decoder.unreadable) == ([True], 1)


def test_a_new_decoder_carries_on_from_the_context(feed_of):
    _, first = from_line(feed_of(MAPPING), HEADER + LINES[:9])
    assert_vendors(from_line(feed_of(MAPPING), first.context + LINES[9:].encode())[0])


def test_a_model_applies_the_mapping_that_it_remembers(saved, model, remembered, monkeypatch):
    stored = msgspec.json.decode(msgspec.json.encode(remembered.columns), type=type(remembered.columns))
    monkeypatch.setattr(model.manifest.training, "columns", stored)
    replay.correct(model, saved(LINES), [(PortName("-"), out := io.BytesIO())])
    assert out.getvalue().count(b",A,") == 2


def test_a_folder_of_recordings_reads_as_one_and_tells_the_layout(tmp_path, feed_of):
    for name, line in zip("ab", LINES.splitlines(True), strict=True):
        entry = file.entry_bytes(file.EntryKind.STREAM, NOON, (HEADER + line).encode())
        (tmp_path / name).write_bytes(file.file_header("csv") + entry)
    (tmp_path / "c").write_bytes(file.file_header("csv"))
    assert_vendors(read_tracks([tmp_path], tally := Tally(), feed_of(MAPPING)))
    assert tally.layout.delimiter == ";"


@pytest.mark.parametrize("format", ["jsonl", "frames"])
def test_a_file_of_a_wire_format_is_recognised(saved, updates, format):
    inspection = inspect_file(saved(FORMATS[format].encode(updates[:50])))
    assert (inspection.format, inspection.records) == (format, 50)


@pytest.mark.parametrize(
    ("entry", "cell", "expected"),
    [
        ('alt_m = { column = "x", unit = "FL" }', "350", 10668),
        ('alt_m = { column = "x", unit = "feet" }', "9999999", np.nan),
        ('v_up_mps = { column = "x", unit = "km/h" }', "36", 10),
        ('lat_deg = { column = "x", unit = "rad" }', "0.5", np.degrees(0.5)),
        ('time = { column = "x", unit = "ms" }', f"{NOON}250", NOON + 0.25),
        ('time = { column = "x", utc_offset = "-05:30" }', "2026-03-01 06:30:00", NOON),
        ('time = { column = "x", utc_offset = "-05:30" }', "2026-03-01T12:00:00Z", NOON),
        ('time = { column = "x", utc_offset = "+02:00" }', "01:00:00", 23 * 3600),
    ],
)
def test_a_unit_is_converted_alike_in_a_file_and_on_a_line(saved, feed_of, entry, cell, expected):
    feed, text = feed_of(f"[tracks]\n{entry}"), f"x,{OUR_HEADER}{cell},{OUR_LINE}"
    for updates in (read_tracks([saved(text)], None, feed), from_line(feed, text)[0]):
        np.testing.assert_allclose(updates[entry.split()[0]], [expected], rtol=1e-14)


def test_radars_are_mapped_too(saved, feed_of):
    feed = feed_of('[radars]\nradar_id = "SIC"\nalt_m = { column = "Mast", unit = "ft" }')
    path = saved("SIC,lat_deg,lon_deg,Mast\n3,5,6,1000\n")
    assert read_radars(path, None, feed).tolist() == [(3, 5, 6, 304.8)]
    assert inspect_file(path, feed).kind == "radars"


def parquet_bytes():
    times = pa.array([NOON * 10**9 + 5 * 10**8, None], pa.timestamp("ns", "Europe/Helsinki"))
    table = pa.table({"Time": times, "track_id": [7, 8], "lat_deg": [1.5, 2], "lon_deg": [3, 4], "H": [1000, None]})
    pyarrow.parquet.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


def test_parquet_is_read_by_the_same_mapping(saved, feed_of):
    feed, tally = feed_of('[tracks]\nalt_m = { column = "H", unit = "ft" }'), Tally()
    updates = read_tracks([saved(parquet_bytes())], tally, feed)
    assert updates[FIELDS[:4]].tolist() == [(NOON + 0.5, 1.5, 3, 304.8)]
    assert (track_ids(updates).tolist(), tally.skipped) == ([b"7"], {"no time": 1})
    with pytest.raises(InputError, match="Parquet"):
        read_tracks([saved(parquet_bytes()[:-20])], None, feed)


def test_the_mapping_that_a_message_suggests_reads_the_file(saved, feed_of):
    path = saved("UTC,Latitude,Longitude,Height\n5,1,2,3\n")
    with pytest.raises(InputError, match="Columns found: UTC, Latitude, Longitude, Height") as refusal:
        read_tracks([path])
    feed = feed_of("[tracks]" + str(refusal.value).partition("\n[tracks]")[2])
    assert read_tracks([path], None, feed)[FIELDS[:4]].tolist() == [(5, 1, 2, 3)]


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ("", "maps nothing"),
        ('alt_m = "H"', "under one [tracks]"),
        ("[tracks]\nalt_m = H", "is not TOML"),
        ('[tracks]\nalt = "H"', "Did you mean alt_m?"),
        ('[tracks]\nalt_m = { column = "H", unit = "kt" }', "not a unit for alt_m"),
        ('[tracks]\nalt_m = { column = "H", units = "ft" }', "Did you mean unit?"),
        ('[tracks]\nalt_m = { unit = "ft" }', "either a column or a value"),
        ('[tracks]\nspeed_mps = "GS"', "speed_mps and heading_deg"),
        ('[tracks]\ntime = { column = "t", utc_offset = "2" }', "+02:00"),
        ('[truth]\ndatum = "sea"', "not a datum"),
    ],
)
def test_a_faulty_mapping_is_refused_with_the_cause(feed_of, mapping, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        feed_of(mapping)


@st.composite
def damaged(draw, content):
    content = bytearray(content)
    junk = st.binary(max_size=3) | st.sampled_from([b'"', b";", b"\n", b"1e999", b"%", b"{", b"9" * 30])
    for at, piece in draw(st.lists(st.tuples(st.integers(0, len(content)), junk), min_size=1, max_size=3)):
        content[at : at + len(piece)] = piece
    return bytes(content)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(damaged(MAPPING.encode()), damaged((HEADER + LINES).encode()), damaged(parquet_bytes()))
def test_damaged_mappings_tables_and_lines_never_crash(saved, feed_of, remembered, mapping, table, parquet):
    with suppress(InputError):
        feed = feed_of(mapping)
        from_line(feed, HEADER + LINES)
        read_tracks([saved(HEADER + LINES)], None, feed)
    with suppress(InputError):
        read_tracks([saved(table)], None, remembered)
    with suppress(InputError):
        read_tracks([saved(parquet)], None, feed_of('[tracks]\nalt_m = "H"'))
    whole, bytewise = (from_line(remembered, table, step)[0] for step in (10**6, 1))
    np.testing.assert_equal(whole[FIELDS].tolist(), bytewise[FIELDS].tolist())
    assert (np.abs(whole["lat_deg"]) <= 90).all()


def test_an_endless_line_is_not_kept(remembered):
    updates, decoder = from_line(remembered, "x" * 10**6, 1000)
    assert not len(updates) and len(decoder.context) < 5000


def cat062(updates, times_of_day):
    updates = updates[: len(times_of_day)].copy()
    updates["time"] = updates["plot_time"] = times_of_day
    return FORMATS["asterix"].encode(updates)


def test_a_folder_of_asterix_files_is_dated_across_midnight(tmp_path, updates):
    (tmp_path / "a").write_bytes(cat062(updates, [86_390, 86_395, 86_399]))
    (tmp_path / "b").write_bytes(cat062(updates, [1, 5, 9]))
    dated = read_tracks([tmp_path], tally := Tally(), Feed(date=datetime.date(2026, 3, 1)))
    assert (dated["time"] - NOON - 43_200).tolist() == [-10, -5, -1, 1, 5, 9]
    assert len(tally.sources) == 1


def test_files_from_two_trackers_are_not_mixed(saved, updates):
    path, earlier = saved(cat062(updates, [1, 2, 3])), Tally(sources={0xFFFE: "255/254"})
    with pytest.raises(InputError, match="another tracker"):
        read_tracks([path], earlier)


def test_a_vendors_line_or_header_without_a_checksum_amid_checked_ones_is_damage(feed_of):
    feed = feed_of('[tracks]\nheader = "time,track_id,lat_deg,lon_deg,h"\nalt_m = { column = "h", unit = "ft" }')
    good = f"1,a,5,6,1000*{zlib.crc32(b'1,a,5,6,1000'):08x}\n"
    header = "time,track_id,lon_deg,lat_deg,h,n\n"
    updates, decoder = from_line(feed, good + "1,a,5,6,10\n" + header + good + header + "1,a,5,6,10,0\n" * 101)
    assert (updates["lat_deg"].tolist(), decoder.unreadable) == ([5, 5, 6], 103)
