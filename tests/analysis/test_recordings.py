import gzip
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_analysis.readers.radar_files import read_radars
from trackalt_analysis.readers.recordings import read_tracks, stream_tracks
from trackalt_analysis.readers.tables import text as tables
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import TRACK_ID_BYTES, UPDATE_COLUMNS, track_ids
from trackalt_bridge.values import radar_id

HEADER = "time,track_id,lat_deg,lon_deg,alt_m\n"
CLEAN = HEADER + "1791061249.5,007,55.31727,8.71408,11639.2\n1791061250.25,NA,-55.3209,-180.0,-12.5\n"
VALUES = [(1791061249.5, b"007", 55.31727, 8.71408, 11639.2), (1791061250.25, b"NA", -55.3209, -180.0, -12.5)]
TRUTH_HEADER = "time,aircraft_id,lat_deg,lon_deg,alt_m\n"
RADAR_HEADER = "radar_id,lat_deg,lon_deg,alt_m\n"


def values(updates):
    columns = [track_ids(updates) if name == "track_id" else updates[name] for name in UPDATE_COLUMNS[:5]]
    return list(zip(*(column.tolist() for column in columns), strict=True))


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAVED_AS = {
    "clean": CLEAN,
    "gzipped under a plain name": gzip.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and a broken row": CLEAN.replace(",", ";").replace(".", ",") + "oops\n",
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Tracks, by time, from site 4, all radars, one night, raw\n\n" + CLEAN,
    "words": CLEAN.replace(HEADER, "Time,Track ID,LAT_DEG,lon deg,Alt (m)\n"),
    "spaces": CLEAN.replace(",", " , "),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,\n# note\n"),
    "reversed": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "extra columns": each_line(lambda line: f'"a, b",{line},,'),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "no last line break": CLEAN.rstrip(),
    "two files joined": CLEAN.replace("\n1791061250", "\n" + HEADER + "1791061250"),
    "latin-1 title": ("Tampereen lennonjohto, yö\n" + CLEAN).encode("latin-1"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_values(saved, form):
    tally = Tally()
    updates = read_tracks([saved(SAVED_AS[form])], tally)
    assert values(updates) == VALUES
    assert np.isnan(updates["snr_db"]).all()
    assert tally.records == 2 + ("broken" in form)


@pytest.mark.parametrize(
    "time",
    [
        "2026-10-23T21:00:49.5Z",
        "2026-10-23 21:00:49.500",
        "2026-10-24T02:30:49.5+05:30",
        "2026-10-23T21:00:49.500000000Z",
        "2026/10/23 21:00:49.5 UTC",
        "23.10.2026 21:00:49.5",
        "10/23/2026 9:00:49.5 PM",
        "23 Oct 2026 21:00:49.5",
    ],
)
def test_each_spelling_of_a_time_gives_the_same_instant(saved, time):
    updates = read_tracks([saved(f"{HEADER[:-1]},plot_time\n{time},1,55,8,100,{time}\n{time},2,55,8,100,\n")])
    assert updates["time"].tolist() == [1792789249.5] * 2
    np.testing.assert_equal(updates["plot_time"], [1792789249.5, np.nan])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.from_regex(r"-?[0-9]{1,6}\.[0-9]{1,30}(e-?[0-9]{1,2})?", fullmatch=True), min_size=1), st.booleans())
def test_numbers_equal_pythons_float(saved, numbers, as_text):
    rows = "".join(f"{at},1,55,8,100,{number}\n" for at, number in enumerate(numbers))
    updates = read_tracks([saved(f"{HEADER[:-1]},snr_db\n{rows}" + "# a comment\n" * as_text)])
    assert updates["snr_db"].tolist() == [float(number) for number in numbers]


def test_an_update_with_no_real_altitude_is_kept_without_one(saved):
    rows = "".join(f"1,{alt}x,55,8,{alt}\n" for alt in ("", "NaN", "n/a", "inf", "9999999", "-9999"))
    updates = read_tracks([saved(HEADER + rows)])
    assert len(updates) == 6 and np.isnan(updates["alt_m"]).all()


def test_skipped_rows_are_counted_by_reason_and_logged(saved, caplog):
    tally = Tally()
    path = saved(CLEAN + ",1,55,8,1\n5,,55,8,1\n5,1,91,8,1\n5,1,55,,1\n5,1,55\n")
    assert values(read_tracks([path], tally)) == VALUES
    assert tally.skipped == {"no time": 1, "no track id": 1, "no valid position": 2, tables.WRONG_WIDTH: 1}
    assert "skipped 5 of 7 rows" in caplog.text


def test_a_file_cut_at_any_byte_gives_no_wrong_value(saved):
    for size in range(CLEAN.index("\n1791061250") + 1, len(CLEAN) - 1):
        assert values(read_tracks([saved(CLEAN[:size])])) == VALUES[:1]
    packed = gzip.compress(CLEAN.encode())
    for size in range(2, len(packed), 5):
        with pytest.raises(InputError, match="cut short"):
            read_tracks([saved(packed[:size])])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "a header but no rows"),
        (CLEAN.replace("alt_m", "height"), "no column alt_m. Columns found: time, track_id, lat_deg, lon_deg, height"),
        (random.Random(1).randbytes(5000), "not UTF-8 text"),
        (CLEAN.encode("utf-16"), "not UTF-8 text"),
        ((HEADER + "1,Ä1,55,8,1\n").encode("latin-1"), "Save the file as UTF-8"),
        ("x" * 200_000, "has a line of"),
        ("Title\n" + CLEAN + "\n1,2\n9,1,55,8,FL350\n", 'night1.csv, line 7: alt_m is "FL350". Give metres'),
        (CLEAN + f"9,{'x' * (TRACK_ID_BYTES + 1)},55,8,1\n", "at most 64 bytes"),
        (HEADER + "01/02/2026 10:00:00,1,55,8,1\n", "could be 2026-01-02 or 2026-02-01"),
        (HEADER + "10:00:00,1,55,8,1\n", "Give Unix seconds"),
        (HEADER + "46298.87556,1,55,8,1\n46298.87562,1,55,8,1\n", "a spreadsheet's day numbers"),
        (HEADER + "1791061249500,1,55,8,1\n", "milliseconds"),
        (HEADER.replace(",", ";") + "1;1;55,5;8,5;1.234\n", "ambiguous"),
        (HEADER + '1,1,55.5,8.5,"1,234"\n', "thousands separator"),
        (CLEAN + '3,"a,55,8,1\n4,b,55,8,1\n', "line 4: a quote is not closed"),
        ("alt_m," + HEADER + "1,1,1,55,8,2\n", "more than one column alt_m"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_an_unusable_file_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_tracks([saved(content)])


def test_seconds_of_the_day_are_not_taken_for_a_spreadsheets_dates(saved):
    updates = read_tracks([saved(HEADER + "46298.5,1,55,8,1\n46298.5001,2,55,8,1\n46298.6,1,55,8,1\n")])
    assert updates["time"].tolist() == [46298.5, 46298.5001, 46298.6]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv cannot be read"):
        read_tracks([tmp_path / "gone.csv"])


def test_a_long_file_streams_in_order_and_keeps_its_line_numbers(saved, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_CHARS", 1000)
    rows = "".join(f"{1000 - at},1,55,8,100\n" for at in range(1000))
    chunks = list(stream_tracks(saved(HEADER + rows)))
    assert max(map(len, chunks)) < 200
    assert np.concatenate(chunks)["time"].tolist() == list(range(1000, 0, -1))
    with pytest.raises(InputError, match="line 1002"):
        list(stream_tracks(saved(HEADER + rows + "1,1,55,8,high\n")))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.permutations([(time, id, alt) for time in (1, 2) for id in ("a", "b") for alt in (10, 20)]))
def test_the_sorted_order_does_not_depend_on_the_order_of_rows_or_files(saved, rows):
    paths = [saved(HEADER + "".join(f"{t},{id},55,8,{alt}\n" for t, id, alt in part)) for part in (rows[:3], rows[3:])]
    assert values(read_tracks(paths)) == [(time, id.encode(), 55, 8, alt) for time, id, alt in sorted(rows)]


def test_an_aircraft_keeps_one_number_across_truth_logs(saved):
    first = saved(TRUTH_HEADER + "3,7e10,55,8,30\n1,007,55,8,10\n4,lost,55,8,\n5,,55,8,1\n")
    tally = Tally()
    truth = read_truth([first, saved(TRUTH_HEADER + "2,7e10,55,8,20\n")], tally)
    assert truth.aircraft_ids == ["007", "7e10"]
    assert truth.points[["time", "aircraft", "alt_m"]].tolist() == [(1, 0, 10), (2, 1, 20), (3, 1, 30)]
    assert tally.skipped == {"no altitude": 1, "no aircraft id": 1}


def test_a_named_radar_has_one_number_in_tracks_and_in_the_radar_file(saved):
    sites = read_radars(saved(RADAR_HEADER + "North,56,9,180\n2,57,10,95"))
    updates = read_tracks([saved(f"{HEADER[:-1]},radar_id\n1,1,55,8,1,North\n2,1,55,8,1,2\n3,1,55,8,1,\n")])
    assert set(sites.tolist()) == {(radar_id("North"), 56, 9, 180), (2, 57, 10, 95)}
    np.testing.assert_equal(updates["radar_id"], [radar_id("North"), 2, np.nan])


@pytest.mark.parametrize(("row", "message"), [("1,57,10,95", "radar 1 in two places"), ("2,57,10,", "no altitude")])
def test_a_faulty_radar_is_refused_not_skipped(saved, row, message):
    with pytest.raises(InputError, match=message):
        read_radars(saved(f"{RADAR_HEADER}1,56,9,180\n{row}\n"))
