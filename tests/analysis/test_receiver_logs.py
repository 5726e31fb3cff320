"""NMEA, PX4 and ArduPilot logs, written here from their formats' descriptions."""

import datetime
import gzip
import random
import struct

import numpy as np
import pynmea2
import pytest
from pymavlink.dialects.v20 import common as mavlink

from trackalt_analysis.inspection import inspect_file
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed

NOON = 1772366400  # 2026-03-01T12:00:00Z
# Each log has a report a second at 33.5° S 70.25° W, from 500 m over sea level upwards. The geoid is 30 m high.
FIXES = [1, 2, 3, 3, 3]
GEOID_M = 30


def sentence(body):
    return f"${body}*{pynmea2.NMEASentence.checksum(body):02X}\r\n"


def gga(time, alt_m=500, quality=1, geoid_m=GEOID_M):
    return sentence(f"GNGGA,{time},3330.000,S,07015.000,W,{quality},09,0.9,{alt_m},M,{geoid_m},M,,")


def rmc(time, date="010326", status="A"):
    return sentence(f"GPRMC,{time},{status},3330.000,S,07015.000,W,0.0,0.0,{date},,,A")


def nmea(geoid_m=GEOID_M):
    return "".join(
        gga(f"12000{k}.00", 500 + k, int(fix > 1), geoid_m)
        + sentence(f"GNGSA,A,{fix},01,02,03,04,,,,,,,,,1.0,1.0,1.0")
        + sentence("GNGSA,A,1,,,,,,,,,,,,,,,")
        + rmc(f"12000{k}.00")
        for k, fix in enumerate(FIXES)
    ).encode()


def ulog(topic="vehicle_gps_position", names="lat lon alt alt_ellipsoid", geoid_m=GEOID_M, utc=True):
    def message(kind, body):
        return struct.pack("<Hc", len(body), kind) + body

    old = names.startswith("lat ")
    fields = "".join(f"{'int32_t' if old else 'double'} {name};" for name in names.split())
    content = b"ULog\x01\x12\x35\x01" + bytes(8)
    content += message(b"F", f"{topic}:uint64_t timestamp;uint64_t time_utc_usec;{fields}uint8_t fix_type;".encode())
    content += message(b"A", b"\0\0\0" + topic.encode())
    for k, fix in enumerate(FIXES):
        place = [-33.5, -70.25, 500 + k, 0 if geoid_m is None else 500 + k + geoid_m]
        place = [round(value * per) for value, per in zip(place, (1e7, 1e7, 1e3, 1e3), strict=True)] if old else place
        values = 0, k * 10**6, utc * (NOON + k) * 10**6, *place, fix
        content += message(b"D", struct.pack(f"<HQQ4{'i' if old else 'd'}B", *values))
    return content


def dataflash(options=0, time=NOON, leap_s=18):
    def described(number, length, *texts):
        return b"\xa3\x95\x80" + struct.pack("BB4s16s64s", number, length, *map(str.encode, texts))

    content = described(128, 89, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns")
    content += described(93, 28, "GPS", "BIHLLefBB", "Status,GMS,GWk,Lat,Lng,Alt,Spd,I,U")
    content += described(32, 23, "PARM", "Nf", "Name,Value")
    content += b"\xa3\x95\x20" + struct.pack("<16sf", b"GPS_DRV_OPTIONS", options)
    for k, fix in enumerate(FIXES):
        week, second = divmod(time + k + leap_s - 315964800, 604800)
        for spare in (0, 1) if k == 2 else (0,):
            values = fix, 1000 * second, week, -335000000, -702500000, 100 * (500 + k + 9 * spare), 0, spare, 1 - spare
            content += b"\xa3\x95\x5d" + struct.pack("<BIHiiifBB", *values)
    return content


def tlog(version=2, clock=True, system=1):
    """The ground station's clock is 7 s fast."""
    link, content = mavlink.MAVLink(None, system, 1), b""
    for k, fix in enumerate(FIXES):
        place = -335000000, -702500000, 1000 * (500 + k)
        messages = [link.gps_raw_int_encode((60 + k) * 10**6, fix, *place, 1, 1, 0, 0, 9, place[2] + 1000 * GEOID_M)]
        if clock and k == 3:
            messages.append(link.system_time_encode((NOON + k) * 10**6, (60 + k) * 1000))
        for message in messages:
            packet = message.pack(link)
            if version == 1:
                body = packet[10:-2].ljust(30, b"\0")[: 30 if message.id == 24 else 12]
                packet = message._pack(link, message.crc_extra, body, force_mavlink1=True)
            content += struct.pack(">Q", (NOON + 7 + k) * 10**6) + packet
    return content


NEW_NAMES = "latitude_deg longitude_deg altitude_msl_m altitude_ellipsoid_m"
LOGS = {
    "nmea": (nmea(), "wgs84"),
    "nmea with no geoid": (nmea(""), "msl"),
    "nmea with a geoid of zero": (nmea("0.0"), "unstated"),
    "nmea from a phone": (nmea().replace(b"$", b"NMEA,$").replace(b"\r\n", b",1772366400123\n"), "wgs84"),
    "ulog": (ulog(), "wgs84"),
    "ulog of 2023": (ulog("sensor_gps", NEW_NAMES), "wgs84"),
    "ulog of 2026": (ulog("sensor_gnss", "latitude longitude altitude_msl altitude_ellipsoid"), "wgs84"),
    "ulog with no ellipsoid": (ulog(geoid_m=None), "msl"),
    "dataflash": (dataflash(), "msl"),
    "dataflash set to the ellipsoid": (dataflash(options=16), "unstated"),
    "tlog": (tlog(), "wgs84"),
    "tlog in MAVLink 1": (tlog(1), "msl"),
}
each_format = pytest.mark.parametrize("name", ["nmea", "ulog", "dataflash", "tlog"])


def values(truth):
    return truth.points[["time", "lat_deg", "lon_deg", "alt_m"]].tolist()


def expected(datum):
    return [(NOON + k, -33.5, -70.25, 500 + k + GEOID_M * (datum == "wgs84")) for k in (2, 3, 4)]


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_its_3d_fixes_in_utc_and_names_its_datum(read_log, name, packed):
    content, datum = LOGS[name]
    truth, skipped = read_log(packed(content))
    assert (values(truth), truth.datum) == (expected(datum), datum)
    assert skipped.pop("from a receiver not in use", 0) == name.startswith("dataflash")
    assert skipped == {"no fix": 1, "2D fix": 1}
    assert inspect_file(truth.logs[0]).format == name.split()[0]


@pytest.mark.parametrize("name", ["nmea", "ulog", "tlog"])
def test_the_height_over_sea_level_can_be_asked_for(read_log, name):
    assert values(read_log(LOGS[name][0], datum="msl")[0]) == expected("msl")


def test_a_height_over_sea_level_is_not_taken_for_another(read_log):
    with pytest.raises(InputError, match="msl, not wgs84"):
        read_log(dataflash(), datum="wgs84")


@each_format
def test_a_log_cut_at_any_byte_gives_no_wrong_value(read_log, name):
    content, datum = LOGS[name]
    for size in range(len(content) - 28, len(content)):
        assert set(expected(datum)[:2]) <= set(values(read_log(content[:size])[0])) <= set(expected(datum))


@each_format
def test_a_message_cut_short_is_counted(read_log, name):
    assert read_log(LOGS[name][0][:-9])[1].keys() & {"damaged entry", "file cut short"}


@each_format
def test_a_damaged_log_is_read_or_refused_in_silence(read_log, capfd, name):
    chance = random.Random(1)
    for _ in range(100):
        content = bytearray(LOGS[name][0][: chance.choice([None, chance.randrange(20, 300)])])
        at = chance.randrange(len(content))
        content[at : at + chance.randrange(4)] = chance.randbytes(chance.randrange(4))
        try:
            assert np.isfinite(values(read_log(bytes(content))[0])).all()
        except InputError as error:
            assert "night1.csv" in str(error)
    assert capfd.readouterr().out == ""


def test_a_sentence_with_a_wrong_checksum_is_counted(read_log):
    truth, skipped = read_log(nmea().replace(b",504,", b",904,"))
    assert (values(truth), skipped["damaged entry"]) == (expected("wgs84")[:2], 1)


def test_nmea_is_dated_across_midnight_and_a_pause_of_days(read_log):
    text = rmc("235950", "060180", "V") + gga("235959") + rmc("000000", "020326") + gga("000000.5", 501)
    text += gga("100000", 502) + rmc("100000", "090326")
    midnight = NOON + 43200
    assert read_log(text)[0].points["time"].tolist() == [midnight - 1, midnight + 0.5, midnight + 7 * 86400 + 36000]


def test_nmea_takes_its_date_from_zda_or_else_from_the_user(read_log):
    assert read_log(gga("120000") + sentence("GPZDA,120001,01,03,2026,02,00"))[0].points["time"].tolist() == [NOON]
    assert read_log(gga("120000"), feed=Feed(date=datetime.date(2026, 3, 1)))[0].points["time"].tolist() == [NOON]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (rmc("120000"), "no whole GGA"),
        (gga("120000", quality=6), "never had a 3D fix"),
        (gga("120000", quality=8), "simulating"),
        (ulog(utc=False), "no UTC time"),
        (ulog("vehicle_attitude"), "no GNSS position"),
        (dataflash()[:267], "no GPS message"),
    ],
    ids=lambda value: value if value[:1] in ("n", "s") else "",
)
def test_a_log_that_cannot_serve_says_why(read_log, content, cause):
    with pytest.raises(InputError, match=cause):
        read_log(content)


def test_gps_time_is_brought_to_utc_with_the_leap_seconds_of_its_day(read_log):
    autumn_2015 = 1448000000
    assert read_log(dataflash(time=autumn_2015, leap_s=17))[0].points["time"][0] == autumn_2015 + 2


def test_a_tlog_with_no_time_from_the_vehicle_takes_the_ground_stations(read_log, caplog):
    assert read_log(tlog(clock=False))[0].points["time"][0] == NOON + 9
    assert "ground station's clock" in caplog.text


def test_each_vehicle_of_a_tlog_is_an_aircraft(read_log):
    assert len(read_log(tlog() + tlog(system=2))[0].aircraft_ids) == 2


@pytest.mark.parametrize("name", ["dataflash", "tlog"])
def test_messages_are_found_after_damage_and_across_the_ends_of_chunks(read_log, name):
    content, datum = LOGS[name]
    at = content.rindex(b"\xa3\x95" if name == "dataflash" else b"\x00\x06")
    for end in range(-40, 40, 7):
        junk = b"\xa3\x95\xee".ljust((1 << 16) - at + end, b"\x55")
        assert values(read_log(content[:at] + junk + content[at:])[0]) == expected(datum)
