"""What a truth log holds that is not true is left out and counted, and what merely looks so is kept."""

import gzip
import json
import time as clock
import tracemalloc

import numpy as np
import pytest

from trackalt_analysis.readers.truth_logs.rules import BEFORE_FIRST_FIX, PLACEHOLDER, require_same_calendar
from trackalt_bridge.errors import InputError
from trackalt_bridge.wire.truth.readsb import decode_aircraft
from trackalt_bridge.wire.truth.sbs import SbsDecoder

NOON = 1772366400
CLIMB = [1000 + 40 * k for k in range(30)]  # at a point every 4 s
AIRCRAFT = {
    "hex": "ABC123",
    "type": "adsb_icao",
    "alt_baro": 900,
    "alt_geom": 1000,
    "lat": 56,
    "lon": 11,
    "seen_pos": 2,
}
STATE = ["abc123", "X", "Y", NOON, NOON, 11, 56, 900, False, 9, 0, 0, None, 1000, None, False, 0]
SBS = "MSG,3,1,1,ABC123,1,2026/03/01,12:00:00.000,2026/03/01,12:00:00.000,,1000H,,,56,11,,,0,0,0,0\n"


@pytest.fixture
def read(read_log):
    def read(content):
        truth, skipped = read_log(content)
        return truth.points, skipped

    return read


def table(rows):
    return "time,aircraft_id,lat_deg,lon_deg,alt_m\n" + "".join(
        f"{t},a,{lat},{lon},{alt}\n" for t, lat, lon, alt in rows
    )


def flight(altitudes, period_s=4, speed_mps=100):
    degrees = period_s * speed_mps / 111_195
    return table((NOON + k * period_s, 56 + k * degrees, 11, alt) for k, alt in enumerate(altitudes))


def lines(*documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


@pytest.mark.parametrize("value", [0, -1, 500, 9999])
@pytest.mark.parametrize("rows", [range(10, 16), range(22), range(25, 30), [3, 4, 5, 12, 13, 14, 20, 21]])
@pytest.mark.parametrize("altitudes", [CLIMB, [3000] * 30], ids=["climbing", "level"])
def test_a_stuck_value_that_the_log_jumps_to_is_left_out(read, altitudes, rows, value):
    if value and len(rows) > 15 and altitudes is not CLIMB:
        rows = range(10)  # of two steady values, the rarer is the placeholder
    points, skipped = read(flight(value if k in rows else alt for k, alt in enumerate(altitudes)))
    assert points["alt_m"].tolist() == [alt for k, alt in enumerate(altitudes) if k not in rows]
    assert skipped == {PLACEHOLDER: len(rows)}


def test_a_low_drones_zeros_are_left_out(read):
    assert read(flight([30.1, 30.2, 30.0, 0, 0, 0, 30.3, 30.1], 1, 3))[1] == {PLACEHOLDER: 3}


@pytest.mark.parametrize("zeros", [1, 5])
def test_zeros_in_a_sparse_log_of_a_travelling_drone_are_left_out(read, zeros):
    assert read(flight([60, 62, 61, *[0] * zeros, 55, 57, 58], 10, 13))[1] == {PLACEHOLDER: zeros}


def test_an_altitude_that_freezes_in_a_climb_is_left_out(read):
    points, _ = read(flight(CLIMB[:10] + [CLIMB[9]] * 10 + CLIMB[20:]))
    assert points["alt_m"].tolist() == CLIMB[:10] + CLIMB[20:]


@pytest.mark.parametrize(
    "text",
    [
        flight([0] * 20 + [4, 9, 14, 20] + [20] * 30 + [15, 9, 3] + [0] * 20, 1, 0),
        flight([0, 0, 0, 60, 120, 120, 120, 60, 0, 0], 10, 0),
        flight([50] * 200, 1, 0),
        flight([10668] * 100, 4, 230),
        flight([10668] * 20 + [12000] + [10668] * 9 + [9000] + [10668] * 20, 4, 230),
        flight([30.48 * (20 + k // 6) for k in range(60)], 0.5),
        flight(CLIMB + [CLIMB[-1]] * 50 + CLIMB[::-1]),
    ],
    ids=["take-off", "sparse take-off", "hover", "cruise", "cruise with spikes", "100 ft steps", "level-off"],
)
def test_what_is_really_steady_is_kept(read, text):
    assert not read(text)[1]


@pytest.mark.parametrize(
    "text",
    [
        flight([0] * 50),
        flight([0] * 50, 1, 0),
        flight([120] * 99, 1, 8),
        flight([900] * 999),
        flight([0, 0.1] * 25, 1, 0),
    ],
    ids=range(5),
)
def test_a_log_with_no_real_altitude_is_refused(read, text):
    with pytest.raises(InputError, match="no real altitude"):
        read(text)


@pytest.mark.parametrize(("time", "place"), [(NOON, (0, 0)), (315964800, (56, 11)), (NOON, (55, 10))])
def test_rows_before_the_first_fix_are_left_out(read, time, place):
    rows = [(time + k, *place, 80) for k in range(3)] + [(NOON + 3 + k, 56, 11, 80 + k) for k in range(5)]
    points, skipped = read(table(rows))
    assert (points["time"][0], skipped) == (NOON + 3, {BEFORE_FIRST_FIX: 3})


def test_gpx_points_with_no_3d_fix_are_left_out(read):
    point = '<trkpt lat="1" lon="1"><ele>{}</ele><time>2026-03-01T12:00:00Z</time><fix>{}</fix></trkpt>'
    track = "".join(point.format(*each) for each in enumerate(["none", "2d", "dgps"]))
    points, skipped = read(f"<gpx><trk><trkseg>{track}</trkseg></trk></gpx>")
    assert (points["alt_m"].tolist(), skipped) == ([2], {"no fix": 1, "2D fix": 1})


def traced(*changes):
    entry = dict(enumerate([0, 56, 11, 900, 9, 0, 0, 0, None, "adsb_icao", 1000]))
    return json.dumps({"icao": "a", "timestamp": NOON, "trace": [list((entry | each).values()) for each in changes]})


def stated(*changes):
    return json.dumps({"time": NOON, "states": [list((dict(enumerate(STATE)) | each).values()) for each in changes]})


def heard(*changes):
    return lines(*({"now": NOON} | AIRCRAFT | each for each in changes))


@pytest.mark.parametrize(
    ("text", "others"),
    [
        (traced({}, {3: "ground"}, {9: "mlat"}, {9: "tisb_icao"}), {"TIS-B": 1}),
        (heard({}, {"alt_baro": "ground"}, {"type": "mlat"}, {"tisb": ["lat"]}), {"TIS-B": 1}),
        (heard({"mlat": ["gs"]}, {"alt_baro": "ground"}, {"mlat": ["lat", "lon"]}), {}),
        (stated({}, {8: True}, {16: 2}, {16: 1}), {"position from a radar": 1}),
        (
            "time,icao24,lat,lon,geoaltitude,onground,position_source\n"
            "1,a,5,5,9,False,0\n2,a,5,5,9,TRUE,0\n3,a,5,5,9,false,2\n",
            {},
        ),
        (SBS + SBS.replace("0,0\n", "0,-1\n") + SBS.replace("MSG", "MLAT"), {}),
    ],
    ids=["trace", "readsb's types", "readsb's lists", "states", "state table", "sbs"],
)
def test_the_ground_and_others_estimates_are_left_out(read, text, others):
    points, skipped = read(text)
    assert (len(points), skipped) == (1, {"on the ground": 1, "MLAT": 1} | others)


@pytest.mark.parametrize(
    "text",
    [
        heard({}),
        '"lon": 11, "seen": 0}\n' + heard({}) + '{"now": 17',
        json.dumps([{"now": NOON} | AIRCRAFT] * 2, indent=1),
        json.dumps({"now": NOON, "messages": 9, "aircraft": [AIRCRAFT, {"hex": "def456"}]}, indent=1) * 2,
        json.dumps({"ac": [AIRCRAFT], "now": 1000 * NOON}),
    ],
    ids=["line", "cut lines", "array", "snapshots", "web service"],
)
def test_readsbs_aircraft_are_dated_by_their_position(read, text):
    assert read(text)[0][["time", "lat_deg", "lon_deg", "alt_m"]].tolist() == [(NOON - 2, 56, 11, 304.8)]


def test_an_altitude_newer_than_its_position_is_taken_back_to_it():
    point = decode_aircraft(json.dumps(AIRCRAFT | {"seen_pos": 31, "seen": 1, "geom_rate": 1200}).encode(), NOON)
    assert (point.aircraft_id, point.time, point.alt_m) == ("abc123", NOON - 31, pytest.approx(400 * 0.3048))


def test_an_sbs_line_decodes_from_bytes():
    assert SbsDecoder().message_of(SBS.encode())[:5] == ("abc123", NOON, 56, 11, 304.8)


@pytest.mark.parametrize("after_cut", ["", "\n"])
def test_a_cut_json_line_costs_only_itself(read, after_cut):
    first, cut, last = (stated({3: NOON + k, 6: 56 + k / 1000}) + "\n" for k in range(3))
    points, skipped = read(first + cut[:50] + after_cut + last + cut[:5])
    assert (points["time"].tolist(), skipped) == ([NOON, NOON + 2], {"damaged entry": 2})


def test_many_json_documents_are_not_held_in_memory(read):
    text = heard(*({"now": NOON + k, "flight": "x" * 4000} for k in range(2000))).encode()
    tracemalloc.start()
    points, _ = read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(points) == 2000 and peak < len(text) / 3


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        (stated({}), "{}"),
        ("", stated({})),
        (stated({})[:-2], ",0"),
        (traced({})[:-2], ",[]"),
        ("<gpx>", "<a/>" + " " * 60),
    ],
    ids=["empty documents", "whole documents", "numbers", "entries", "elements"],
)
def test_a_small_gzip_of_one_thing_over_and_over_is_refused_quickly(read, start, repeated):
    packed = gzip.compress(start.encode()) + gzip.compress(repeated.encode() * (10**6 // len(repeated))) * 150
    began = clock.process_time()
    with pytest.raises(InputError, match="Check what wrote it"):
        read(packed)
    assert clock.process_time() - began < 10


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_rows_stamped_in_whole_seconds_are_spaced_out_in_their_order(read, order):
    tenths = np.arange(6, 43)
    points, skipped = read(table((NOON + k // 10, 56 - k / 1e5, 11, 50 + k / 2) for k in tenths[::order]))
    np.testing.assert_allclose(points["time"] - NOON, tenths / 10, atol=1e-6)
    assert points["alt_m"].tolist() == (50 + tenths / 2).tolist() and not skipped


def test_a_log_whose_seconds_were_lost_is_refused(read):
    with pytest.raises(InputError, match="seconds were lost"):
        read(table((NOON + k // 20 * 60, 56 + k / 1e3, 11, 50 + k) for k in range(60)))


def test_a_missed_rollover_of_the_gps_week_is_named():
    with pytest.raises(InputError, match="truth log's dates are 1,024 weeks early"):
        require_same_calendar(NOON, NOON - 1024 * 604800 + 500)
    with pytest.raises(InputError, match="tracks' dates are 1,024 weeks early"):
        require_same_calendar(NOON - 1024 * 604800, NOON)
    require_same_calendar(NOON, NOON - 900 * 604800)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x00\x07" + (b"\x1a3" + b"\x1a\x1a" + bytes(20) + b"\x1a2" + bytes(14)) * 2, "Beast.*readsb"),
        ("*8D4840D6202CC371C32CE0576098;\r\n", "raw receiver log.*readsb"),
        ("@016CE3671C74" + "5D4840D6202CC3;\n", "raw receiver log.*readsb"),
        ("1772366400.5,8D4840D6202CC371C32CE0576098\n", "raw receiver log.*readsb"),
        ("AXYZ001\r\nHFDTEDATE:010326,01\r\n", "IGC.*GPX"),
        ('"Timestamp";"UTC";"Callsign";"Position";"Altitude";"Speed"\n', "Flightradar24.*pressure altitude"),
        ("FMT, 128, 89, FMT, BBnNZ, Type,Length,Name,Format,Columns\n", r"ArduPilot.*\.bin"),
        ('{"result": {"response": {"altitudeFiltered": false, "data": {}}}}', "Flightradar24.*pressure altitude"),
        ('{"time":{"0":1,"1":2},"lat":{"0":56,"1":56}}', "pandas.*records"),
        ("time,aircraft_id,Lat,Lon,Alt\ns,-,deg,deg,ft\n1,a,56,11,80\n", "row of units"),
        ("$GPGGA,120000,5600.0,N".encode("utf-16"), "UTF-16.*Save it in UTF-8"),
        ('<gpx><trk><trkseg><trkpt lat="56" lon="11"/></trkseg></trk></gpx>', "no <time>"),
    ],
    ids=[
        "beast",
        "avr",
        "timed avr",
        "hex",
        "igc",
        "flightradar24",
        "ardupilot text",
        "flightradar24 json",
        "pandas",
        "units",
        "utf-16",
        "drawn gpx",
    ],
)
def test_a_log_that_must_be_converted_is_named(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)
