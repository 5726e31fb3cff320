import datetime
import gzip
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_analysis.inspection import inspect_file
from trackalt_analysis.readers.labelled import read_labelled
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_bridge.columns.column_map import Column, ColumnMap
from trackalt_bridge.datums import datum_warning
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.truth_points import PRESSURE_ONLY, STALE

NOON = 1772366400  # 2026-03-01T12:00:00Z
# Each log holds these two points: 1,000 and -100 ft, either side of the 180° meridian. Pressure altitude is 500 ft.
POINTS = [(NOON, -17.5, 179.999, 304.8), (NOON + 1.5, -17.6, -179.999, -30.48)]
OURS = "time,aircraft_id,lat_deg,lon_deg,alt_m\n" + "".join(
    f"{t},a,{lat},{lon},{alt:.2f}\n" for t, lat, lon, alt in POINTS
)
OPENSKY = "time,icao24,lat,lon,velocity,baroaltitude,geoaltitude,lastposupdate\n" + "".join(
    f"{t + 4},abc123,{lat},{lon},100,152.4,{alt},{t:.1f}\n" for t, lat, lon, alt in POINTS
)
STATES = "".join(
    json.dumps({"time": t, "states": [["abc123", "X", "Y", t, t, lon, lat, 152.4, False, 9, 0, 0, None, alt, None]]})
    + "\n"
    for t, lat, lon, alt in POINTS
)
TRACE = {
    "icao": "abc123",
    "timestamp": NOON,
    "trace": [
        [0, -17.5, 179.999, 500, 200, 90, 1, 0, {"alt_geom": 1000}],
        [1.5, -17.6, -179.999, 500, 200, 90, 0, 0, None, "adsb_icao", -100, 0, None, None],
    ],
}
SBS = (
    "MSG,3,1,1,ABC123,1,2026/03/01,12:00:00.000,2026/03/01,12:00:09.000,,1000H,,,-17.5,179.999,,,0,0,0,0\n"
    "MSG,4,1,1,ABC123,1,2026/03/01,12:00:01.000,2026/03/01,12:00:09.000,,,200,90,,,0,,,,,\n"
    "MSG,3,1,1,ABC123,1,2026/03/01,12:00:01.500,2026/03/01,12:00:09.000,,-100H,,,-17.6,-179.999,,,0,0,0,0\n"
)
GPX = """<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">
<wpt lat="1" lon="1"><ele>5</ele><time>2026-03-01T11:00:00Z</time></wpt><trk><trkseg>
<trkpt lat="-17.5" lon="179.999"><ele>304.8</ele><time>2026-03-01T12:00:00Z</time></trkpt>
<trkpt lon="-179.999" lat="-17.6"><ele> -30.48 </ele><time>2026-03-01T14:00:01.5+02:00</time></trkpt>
</trkseg></trk></gpx>"""
LOGS = [
    ("csv", "unstated", OURS),
    ("opensky", "wgs84", OPENSKY),
    ("opensky", "wgs84", STATES),
    ("readsb", "wgs84", json.dumps(TRACE, indent=1)),
    ("sbs", "wgs84", SBS),
    ("gpx", "unstated", GPX),
]
each_log = pytest.mark.parametrize(("format", "datum", "text"), LOGS, ids=[log[0] for log in LOGS])


def values(truth):
    return np.array(truth.points[["time", "lat_deg", "lon_deg", "alt_m"]].tolist())


@each_log
@pytest.mark.parametrize("packed", [bytes, gzip.compress, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")])
def test_a_log_is_recognised_and_gives_its_geometric_altitude(saved, format, datum, text, packed):
    path = saved(packed(text.encode()))
    np.testing.assert_allclose(values(read_truth([path])), POINTS, rtol=1e-12)
    inspection = inspect_file(path)
    assert (inspection.kind, inspection.format, inspection.datum, inspection.tracks) == ("truth", format, datum, 1)


@each_log
def test_a_log_cut_at_any_byte_gives_no_wrong_value(saved, format, datum, text):
    for size in range(len(text) - 130, len(text)):
        try:
            read = values(read_truth([saved(text[:size])]))
        except InputError:
            continue
        np.testing.assert_allclose(read, POINTS[: len(read)], rtol=1e-12)


@each_log
@settings(derandomize=True, deadline=None, max_examples=60)
@given(data=st.data())
def test_a_damaged_log_is_read_or_refused_without_a_crash(saved, format, datum, text, data):
    content = bytearray(text.encode())
    junk = st.binary(max_size=3) | st.sampled_from(
        [b'"', b",", b"\n", b"1e999", b"nan", b"<", b"[", b"null", b"9" * 30]
    )
    for at, piece in data.draw(st.lists(st.tuples(st.integers(0, len(content)), junk), min_size=1, max_size=3)):
        content[at : at + 1] = piece
    try:
        read = values(read_truth([saved(bytes(content))]))
    except InputError:
        return
    assert np.isfinite(read).all() and (np.abs(read[:, 1]) <= 90).all()


def test_a_trace_flags_an_altitude_that_is_geometric(saved):
    entries = [
        [0, 1, 2, 1000, 9, 0, 8, 0, None],
        [1, 1.1, 2, 1000, 9, 0, 0, 0, None],
        [2, 1, 2, "ground", 9, 0, 0],
        [3],
    ]
    truth = read_truth([saved(json.dumps(TRACE | {"trace": entries}))], tally := Tally())
    assert truth.points["alt_m"].tolist() == [304.8]
    assert tally.skipped == {PRESSURE_ONLY: 1, "on the ground": 1, "damaged entry": 1}


@pytest.mark.parametrize("placeholder", ["9999999", "NaN", "-99999"])
def test_a_placeholder_altitude_is_skipped(saved, placeholder):
    for text in (
        OURS.replace("304.80", placeholder),
        GPX.replace("304.8", placeholder),
        SBS.replace("1000H", placeholder + "H"),
    ):
        assert len(read_truth([saved(text)], tally := Tally()).points) == tally.skipped["no altitude"] == 1


def test_pressure_altitude_is_refused_unless_asked_for(saved):
    path = saved(SBS.replace("H,", ","))
    with pytest.raises(InputError, match=r"only pressure altitude.*--truth-datum pressure"):
        read_truth([path])
    inspection = inspect_file(path)
    assert (inspection.records, inspection.can_train, inspection.tracks) == (3, False, 1)
    assert read_truth([path], datum="pressure").datum == "pressure"
    assert read_truth([saved(OPENSKY)], datum="pressure").points["alt_m"].tolist() == [152.4, 152.4]


def test_an_undated_sbs_log_is_refused_for_that(saved):
    with pytest.raises(InputError, match="no date or time"):
        read_truth([saved("MSG,3,,,ABC123,,,,,,,2525,,,33.9,-118.2,,,0,0,0,0\n")])


def test_an_sbs_log_in_local_time_takes_an_offset(saved):
    feed = Feed(columns=ColumnMap(sbs_utc_offset="+02:00"))
    assert read_truth([saved(SBS)], feed=feed).points["time"][0] == NOON - 7200


def test_stale_repeats_are_dropped_and_the_first_report_is_kept(saved):
    repeats = f"{NOON + 9},abc123,-17.5,179.999,100,1,2,{NOON}\n{NOON + 9},abc123,-17.6,-179.999,100,1,2,{NOON + 8}\n"
    np.testing.assert_allclose(values(read_truth([saved(OPENSKY + repeats)], tally := Tally())), POINTS, rtol=1e-12)
    assert (tally.skipped, tally.records) == ({STALE: 2}, 4)


def test_a_hovering_drone_keeps_every_point(saved):
    path = saved(
        "time,aircraft_id,lat_deg,lon_deg,alt_m,v\n1,a,5,5,10,0.3\n2,a,5,5,11,0.1\n3,a,5,5,12,\n4,a,5,5,12,9\n"
    )
    feed = Feed(columns=ColumnMap(truth={"speed_mps": Column("v")}))
    assert read_truth([path], feed=feed).points["time"].tolist() == [1, 2, 3]


def test_state_vectors_converted_to_feet_are_not_taken_for_metres(saved):
    with pytest.raises(InputError, match="--columns"):
        read_truth([saved("time,icao24,latitude,longitude,altitude,geoaltitude,groundspeed\n1,a,5,5,900,950,99\n")])


def test_datums_are_not_mixed(saved):
    adsb, gps = saved(OPENSKY), saved(GPX)
    with pytest.raises(InputError, match="--truth-datum wgs84"):
        read_truth([adsb, gps])
    with pytest.raises(InputError, match="wgs84, not msl"):
        read_truth([adsb, gps], datum="msl")
    assert read_truth([adsb, gps], datum="wgs84").datum == "wgs84"
    with pytest.raises(InputError, match="cannot be mixed"):
        datum_warning("msl", "wgs84")
    assert datum_warning("msl", "unstated") and not datum_warning("msl", "msl")


def test_a_folder_may_hold_a_log_with_nothing_usable(tmp_path):
    (tmp_path / "a").write_text(SBS)
    (tmp_path / "b").write_text(SBS.replace("H,", ","))
    assert len(read_truth([tmp_path]).points) == 2


def test_undated_tracks_with_dated_truth_ask_for_the_date(saved):
    files = [saved("time,track_id,lat_deg,lon_deg,alt_m\n43200,1,5,5,5\n")], [saved(OURS)]
    with pytest.raises(InputError, match="--date 2026-03-01"):
        read_labelled(*files, Tally())
    assert read_labelled(*files, Tally(), Feed(date=datetime.date(2026, 3, 1)))[0]["time"].tolist() == [NOON]


def test_tracks_with_no_altitude_cannot_train(saved):
    with pytest.raises(InputError, match="no update has an alt_m"):
        read_labelled([saved("time,track_id,lat_deg,lon_deg,alt_m\n1,1,5,5,\n")], [saved(OURS)], Tally())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE gpx [<!ENTITY a "aa">]><gpx>&a;</gpx>', "DOCTYPE"),
        ("<gpx>" + "<a>" * 100, "nests"),
        ('<gpx a="' + "x" * 2**21, "a tag of more"),
        ('<gpx><rte><rtept lat="1" lon="1"/></rte></gpx>', "no track point"),
        ('<?xml version="1.0"?><kml/>', "not GPX"),
        ("<gpx><trk></gpx>", "not well-formed"),
    ],
    ids=lambda value: value[:12],
)
def test_unsafe_or_useless_xml_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_truth([saved(text)])


def test_a_gpx_file_is_not_held_in_memory(saved):
    path = saved(GPX.replace("<trkseg>", "<trkseg>" + f"<desc>{'x' * 10_000}</desc>" * 2000))
    tracemalloc.start()
    points = read_truth([path]).points
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(points) == 2 and peak < path.stat().st_size / 4
