"""The same cells mean the same in a file, on a line, on a vendor's line, in jsonl and in Python."""

import csv
import io
import json
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from trackalt.corrector import Corrector
from trackalt_analysis.readers.recordings import stream_tracks
from trackalt_bridge.columns.column_map import Column, ColumnMap
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import UPDATE_COLUMNS
from trackalt_bridge.validity import keep_readable
from trackalt_bridge.values import ABSENT
from trackalt_bridge.wire.formats import CSV, JSONL

PLAIN = dict.fromkeys(UPDATE_COLUMNS, "") | {"time": "5", "track_id": "a", "lat_deg": "1", "lon_deg": "2", "alt_m": "3"}
VENDORS = Feed(columns=ColumnMap(tracks={"lat_deg": Column("north")}))

absent = st.sampled_from([*ABSENT, "nan", "NaN", "-nan", "INF", "+inf", "-Infinity", "1e999", " N/A "])
numbers = st.floats(-1e4, 1e4).flatmap(lambda x: st.sampled_from([repr(x), f"{x:.18e}", f" {x:+.2f}", f"{x:.0f}."]))
words = st.sampled_from(["north", 'a "b"', "Ærø 2", "FL350", "1.2.3", "4e", "0x10", "1_0", "−5", "true", "1 2"])


@st.composite
def moments(draw):
    moment = draw(st.datetimes(datetime(1972, 1, 1), datetime(2200, 1, 1)))
    zone = moment.replace(tzinfo=timezone(timedelta(minutes=draw(st.integers(-720, 840)))))
    date = draw(st.sampled_from(["%Y-%m-%dT", "%Y-%m-%d ", "%Y-%m-%dt", "%Y/%m/%d ", "%d %b %Y "]))
    clock = draw(st.sampled_from(["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S.%f789", "%H:%M:60", "%H:59:60.5"]))
    form = draw(st.sampled_from([date + clock, date + clock, "%Y%m%dT%H%M%S", "%Y%m%dT%H%M60", "%Y-%m-%dT24:00:61"]))
    return f"{moment:{form}}" + draw(st.sampled_from(["", "Z", "z", f"{zone:%z}", zone.isoformat()[-6:], "+02"]))


cells = st.one_of(
    st.tuples(st.sampled_from(["time", "plot_time"]), moments() | absent | numbers | words),
    st.tuples(st.sampled_from(["radar_id", "alt_m", "snr_db", "lon_deg"]), absent | numbers | words),
    st.tuples(st.just("track_id"), st.sampled_from(["007", "null", "N/A", "-", "a,b", "x" * 65, ""])),
)


def table(row):
    text = io.StringIO()
    csv.writer(text).writerows([row, row.values()])
    return text.getvalue().encode()


def as_read(read):
    """The update's columns, or None if it is refused or skipped."""
    try:
        (updates,) = read()
    except (InputError, ValueError):
        return None
    return repr([updates[name].tolist() for name in UPDATE_COLUMNS]) if keep_readable(updates) else None


@pytest.fixture(scope="module")
def readings(tmp_path_factory, model):
    path, corrector = tmp_path_factory.mktemp("cells") / "tracks.csv", Corrector(model)

    def on_every_path(row):
        path.write_bytes(table(row))
        paths = {
            "file": lambda: stream_tracks(path),
            "line": lambda: CSV.decoder(Feed()).feed(table(row)),
            "vendor's line": lambda: CSV.decoder(VENDORS).feed(table(row).replace(b"lat_deg", b"north")),
            "jsonl": lambda: JSONL.decoder(Feed()).feed(json.dumps(row).encode() + b"\n"),
            "one update": lambda: [corrector._one(row)],
            "table": lambda: corrector._many({name: [cell] for name, cell in row.items()})[:1],
        }
        return {name: as_read(read) for name, read in paths.items()}

    return on_every_path


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(cell=cells)
@example(cell=("time", "2026-03-01"))
def test_a_cell_means_the_same_on_every_path(readings, cell):
    read = readings(PLAIN | dict([cell]))
    assert read == dict.fromkeys(read, read["file"])


@pytest.mark.parametrize(
    ("name", "text", "same"),
    [
        ("time", "2026-03-01T12:00Z", "1772366400"),
        ("time", "2016-12-31T23:59:60.25Z", "1483228800.25"),
        ("time", "2026-03-01 14:00:00.1234567+02:00", "1772366400.123456"),
        ("radar_id", "N/A", ""),
        ("radar_id", "-", ""),
    ],
)
def test_a_cell_means_what_it_says(readings, name, text, same):
    assert set(readings(PLAIN | {name: text}).values()) == {readings(PLAIN | {name: same})["file"]} != {None}


def test_a_line_and_a_file_take_our_header_in_the_same_spellings():
    (update,) = CSV.decoder(Feed()).feed(b"Time;Track ID;Lat (deg);Lon (deg);Alt (m)\n5;a;1,5;2;3\n")
    np.testing.assert_equal([update[name][0] for name in ("time", "lat_deg", "alt_m")], [5, 1.5, 3])
