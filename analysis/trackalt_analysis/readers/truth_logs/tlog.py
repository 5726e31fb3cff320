"""Read the GNSS receivers' reports in a ground station's MAVLink telemetry log (.tlog).

Each packet follows the ground station's time, as 8 bytes of big-endian Unix microseconds. GPS_RAW_INT has the height
over mean sea level and, in MAVLink 2, over the ellipsoid. Its time usually counts from the autopilot's start, which
SYSTEM_TIME ties to UTC.
"""

import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.streams import found_in
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs.ardupilot import HEIGHT_PARAMETER, asks_for_ellipsoid, fault_of
from trackalt_bridge.feed import Feed
from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.values import UNDATED_BELOW_S

log = logging.getLogger("trackalt")

# The ground station's time, between 2005 and 2112.
_STAMP = rb"\x00[\x04-\x0f].{6}"
_STAMP_BYTES, _MAX_PACKET_BYTES = 8, 280
# The headers of MAVLink 1 and 2, up to the message's id. Version 1 has a fixed length for each id.
_POSITION = _STAMP + rb"(?:\xfe\x1e...\x18|\xfd.[\x00\x01]....\x18\x00\x00)"
_CLOCK = _STAMP + rb"(?:\xfe\x0c...\x02|\xfd.[\x00\x01]....\x02\x00\x00)"
_PARAMETER = _STAMP + rb"(?:\xfe\x19...\x16|\xfd.[\x00\x01]....\x16\x00\x00)"
_UNKNOWN_SPEED = 0xFFFF
# A ground station's time and the start of a MAVLink packet; and, a packet later, nearly that time and another start.
_TLOG = re.compile(rb"(\x00[\x04-\x0f]..)....[\xfd\xfe].{7,279}?\1....[\xfd\xfe]", re.DOTALL)

Sender = tuple[int, int]  # system and component


def is_tlog(head: Head) -> bool:
    return bool((packets := _TLOG.search(head.start)) and head.start.startswith(packets[1][:2]))


def tlog_points(path: Path, feed: Feed, tally: Tally) -> Iterator[Point | NoTruth]:
    """Each vehicle is an aircraft of its own."""
    start_times, ellipsoid = _first_settings(path)
    seen = by_station_clock = False
    for station_time, sender, message in _messages(path, _POSITION + b"|" + _CLOCK):
        if message is None:
            yield NoTruth.DAMAGED
        elif message.get_type() == "SYSTEM_TIME":
            if sender in start_times:
                start_times[sender] = _start_time(message)
        else:
            seen, time = True, message.time_usec / 1e6
            if not time or (time < UNDATED_BELOW_S and sender not in start_times):
                time, by_station_clock = station_time, by_station_clock or not fault_of(message.fix_type)
            elif time < UNDATED_BELOW_S:
                time += start_times[sender]
            yield fault_of(message.fix_type) or _point(f"{path}#{sender[0]}", time, message, sender in ellipsoid)
    if by_station_clock:
        log.warning("%s has no UTC time from the vehicle, so the ground station's clock is used.", path)
    if not seen:
        tally.refusal = "it has no GPS_RAW_INT message, or is cut short before the first. Give the on-board log"


def _first_settings(path: Path) -> tuple[dict[Sender, float], set[Sender]]:
    """When each sender first started, and those whose height has been set to be over the ellipsoid."""
    start_times: dict[Sender, float] = {}
    ellipsoid = set()
    for _, sender, message in _messages(path, _CLOCK + b"|" + _PARAMETER):
        if message is None:
            continue
        if message.get_type() == "SYSTEM_TIME":
            if math.isfinite(start_time := _start_time(message)):
                start_times.setdefault(sender, start_time)
        elif message.param_id == HEIGHT_PARAMETER and asks_for_ellipsoid(message.param_value):
            ellipsoid.add(sender)
    return start_times, ellipsoid


def _start_time(clock: Any) -> float:
    """NaN until the vehicle knows the date, as after it has started again."""
    start_time = clock.time_unix_usec / 1e6 - clock.time_boot_ms / 1e3
    return start_time if start_time > UNDATED_BELOW_S else math.nan


def _point(aircraft_id: str, time: float, gps: Any, ellipsoid: bool) -> Point:
    alt_m = (gps.alt if ellipsoid else gps.alt_ellipsoid or math.nan) / 1000
    speed_mps = math.nan if gps.vel == _UNKNOWN_SPEED else gps.vel / 100
    return Point(aircraft_id, time, gps.lat / 1e7, gps.lon / 1e7, alt_m, speed_mps=speed_mps, msl_alt_m=gps.alt / 1000)


def _messages(path: Path, start: bytes) -> Iterator[tuple[float, Sender, Any]]:
    """The ground station's time, the sender, and the message, which is None if it fails its checksum."""
    from pymavlink.dialects.v20 import common as mavlink

    decoder = mavlink.MAVLink(None)
    for data in found_in(path, start, _STAMP_BYTES + _MAX_PACKET_BYTES):
        station_time, packet = int.from_bytes(data[:_STAMP_BYTES]) / 1e6, bytearray(data[_STAMP_BYTES:])
        header_bytes = mavlink.HEADER_LEN_V1
        if packet[0] == mavlink.PROTOCOL_MARKER_V2:
            header_bytes = mavlink.HEADER_LEN_V2 + packet[2] * mavlink.MAVLINK_SIGNATURE_BLOCK_LEN
        try:
            message = decoder.decode(packet[: header_bytes + packet[1] + 2])
        except mavlink.MAVError:
            yield station_time, (0, 0), None
        else:
            yield station_time, (message.get_srcSystem(), message.get_srcComponent()), message
