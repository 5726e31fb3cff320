import re
from functools import reduce
from operator import xor
from pathlib import Path

import msgspec
import pytest

from trackalt_analysis.readers.recordings import read_tracks
from trackalt_analysis.readers.sources import require_mappings_used
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.columns.column_map import ColumnMap
from trackalt_bridge.columns.map_file import load_column_map
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed

POINT = '<trkpt lat="5" lon="6"><ele>100</ele><time>2026-03-01T12:00:00Z</time></trkpt>'
FILES = {
    "feet.csv": "time,lat_deg,lon_deg,Up\n1772366400,5,6,1000\n",
    "metres[1].csv": "time,lat_deg,lon_deg,H,sats\n1772366400,5,6,50,9\n1772366401,5,6,51,3\n1772366402,5,6,52,\n",
    "ours.csv": "time,aircraft_id,lat_deg,lon_deg,alt_m\n1772366400,c,5,6,7\n",
    "heli.gpx": f"<gpx><trk><trkseg>{POINT}</trkseg></trk></gpx>",
    "tracks.csv": "time,track_id,lat_deg,lon_deg,alt_m\n1772366400,c,5,6,7\n",
    "drone.csv": "datetime(utc),latitude,longitude,altitude(feet),satellites\n2026-03-01 12:00:00,5,6,7,9\n",
}
FEET = '[[truth]]\naircraft_id = { value = "a" }\nalt_m = { column = "Up", unit = "ft" }\n'
METRES = '[[truth]]\naircraft_id = { value = "b" }\nalt_m = "H"\nfix = { column = "sats", at_least = 4 }\n'


@pytest.fixture(autouse=True)
def in_a_folder_of_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def columns_of(*texts):
    for number, text in enumerate(texts):
        Path(f"{number}.toml").write_text(text)
    return load_column_map(*(Path(f"{number}.toml") for number in range(len(texts))))


def altitudes(columns, *names, tally=None):
    require_mappings_used(paths := list(map(Path, names)), Feed(columns=columns))
    points = read_truth(paths, tally, Feed(columns=columns)).points
    return [points["alt_m"][points["log"] == log].item() for log in range(len(names))]


def remembered(columns):
    return msgspec.json.decode(msgspec.json.encode(columns.to_remember(None)), type=ColumnMap)


def test_each_log_gets_its_own_columns_and_offset():
    offsets = '[[truth]]\nfiles = "*.GPX"\nalt_offset_m = -30\n[[truth]]\nfiles = "metres[1].csv"\nalt_offset_m = 5'
    columns, tally = columns_of(FEET + "alt_offset_m = 10", METRES, offsets), Tally()
    found = altitudes(columns, "feet.csv", "metres[1].csv", "ours.csv", "heli.gpx", tally=tally)
    assert (found, tally.skipped) == ([314.8, 55, 7, 70], {"no fix": 2})


def test_each_log_has_its_own_datum():
    columns = columns_of(FEET + 'datum = "takeoff"\n[[truth]]\nfiles = "*.gpx"\ndatum = "msl"')
    with pytest.raises(InputError, match=re.escape("feet.csv (takeoff), heli.gpx (msl)")):
        altitudes(columns, "feet.csv", "heli.gpx")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (['[tracks]\nalt_m = "a"', '[tracks]\nalt_m = "b"'], "0.toml, [tracks] and 1.toml, [tracks] differ"),
        ([FEET, FEET.replace('"ft"', '"m"')], "feet.csv fits both"),
        ([FEET + "alt_offset_m = 1", '[truth]\nfiles = "f*"\nalt_offset_m = 2'], "differ in alt_offset_m"),
        ([FEET, '[truth]\nfiles = "helo.gpx"\nalt_offset_m = 2'], "no name matches helo.gpx"),
        ([FEET, "[truth]\nalt_offset_m = 2"], "for which of the 2 truth logs"),
        ([METRES + 'files = "feet.csv"'], "feet.csv has no column h"),
        (['[truth]\nfix = "sats"'], "at_least"),
        (['[truth]\nalt_offset_m = "5"'], "without quotes"),
        (['[truth]\nalt_m = "a"\n[truth]\nalt_m = "b"'], "[[truth]]"),
    ],
)
def test_mappings_that_clash_or_miss_their_log_are_refused(texts, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        altitudes(columns_of(*texts), "feet.csv", "heli.gpx")


def test_a_mapping_that_no_log_uses_is_named(caplog):
    assert altitudes(columns_of(FEET, METRES), "feet.csv") == [304.8]
    assert "1.toml, [[truth]] no. 1 is used by no truth log" in caplog.text


def test_a_model_remembers_every_mapping_but_asks_for_the_offset_again():
    known = remembered(columns_of(FEET + "alt_offset_m = 10", METRES))
    assert altitudes(known, "metres[1].csv", "ours.csv") == [50, 7]
    with pytest.raises(InputError, match="needs its altitude offset"):
        altitudes(known, "feet.csv")
    assert altitudes(columns_of("[truth]\nalt_offset_m = 0").over(known), "feet.csv") == [304.8]


def test_the_one_mapping_of_an_earlier_model_is_still_used():
    stored = '{"truth": {"aircraft_id": {"value": "a"}, "alt_m": {"column": "Up", "unit": "ft"}}, "datum": "msl"}'
    truth = read_truth([Path("feet.csv")], None, Feed(columns=msgspec.json.decode(stored, type=ColumnMap)))
    assert (truth.points["alt_m"].tolist(), truth.datum) == ([304.8], "msl")


@pytest.mark.parametrize("name", ["ours.csv", "feet.csv", "heli.gpx", "drone.csv"])
def test_a_truth_log_among_the_tracks_is_told_to_take_its_own_option(name):
    with pytest.raises(InputError, match=rf"{name} (is|looks like) a truth log.*its own --truth"):
        read_tracks([Path(name)], None, Feed(columns=columns_of(FEET)))


def test_tracks_given_as_truth_are_named():
    with pytest.raises(InputError, match="is a track recording, where a truth log is wanted"):
        read_truth([Path("tracks.csv")])


def test_an_offset_does_not_hide_a_log_of_zeros():
    Path("zeros.csv").write_text(FILES["ours.csv"].replace(",7", ",0") + "1772366401,c,5,6,0\n")
    with pytest.raises(InputError, match="no real altitude"):
        altitudes(columns_of("[truth]\nalt_offset_m = 200"), "zeros.csv")


@pytest.mark.parametrize(
    ("settings", "alt_m", "datum"),
    [
        ("alt_offset_m = -2", 536, "wgs84"),
        ('datum = "msl"', 500, "msl"),
        ('datum = "msl"\nalt_offset_m = -2', 498, "msl"),
    ],
)
def test_a_log_with_two_heights_gives_the_one_that_its_section_names(settings, alt_m, datum):
    bodies = ["GPRMC,120000,A,5600.0,N,01100.0,E,9,0,010326,,", "GPGGA,120000,5600.0,N,01100.0,E,1,9,1.0,500,M,38,M,,"]
    Path("log.nmea").write_text("".join(f"${body}*{reduce(xor, body.encode()):02X}\r\n" for body in bodies))
    truth = read_truth([Path("log.nmea")], None, Feed(columns=columns_of(f"[truth]\n{settings}")))
    assert (truth.points["alt_m"].tolist(), truth.datum) == ([alt_m], datum)


def test_a_model_takes_an_offset_on_top_of_the_columns_that_it_remembers(model, monkeypatch):
    monkeypatch.setattr(model.manifest.training, "columns", remembered(columns_of(FEET + "alt_offset_m = 10")))
    feed = model.manifest.training.feed(Feed(columns=columns_of("[truth]\nalt_offset_m = 1")))
    assert altitudes(feed.columns, "feet.csv") == [305.8]
