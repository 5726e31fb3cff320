"""Read the GNSS receiver's reports in an ArduPilot on-board log (DataFlash, .bin).

A message is A3 95, its type and its fields. Messages of the type FMT describe the others. GPS has the time as GPS
week and milliseconds, and the height over mean sea level. GPA's undulation would lead to the ellipsoid, but its sign
differs between ArduPilot's drivers.

pymavlink decodes the messages. Its file reader is not used, since it stops at the first unknown type, prints about
damage, and needs an unpacked file.
"""

import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.streams import found_in
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.feed import Feed
from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.units import DAY_S

_HEADER = b"\xa3\x95"
# A DataFlash log describes its messages first, in messages of 89 bytes.
_DATAFLASH = re.compile(rb"\xa3\x95\x80.{86}\xa3\x95", re.DOTALL)
_HEADER_BYTES, _MAX_MESSAGE_BYTES = 3, 255
_FMT = struct.Struct("<3xBB4s16s64s")
# Before version 4.1, the second receiver and the blend of both had types of their own.
_RECEIVERS = ("GPS", "GPS2", "GPSB")
FIX_2D = 2
_GPS_EPOCH_S = 315_964_800
# From which Unix time GPS time has been how many seconds ahead of UTC: 2017, July 2015, July 2012, and before.
_LEAP_SECONDS = ((1_483_228_800, 18), (1_435_708_800, 17), (1_341_100_800, 16), (-math.inf, 15))
# With this bit of this parameter, the receiver's height is over the ellipsoid, if its driver knows how.
HEIGHT_PARAMETER, _ELLIPSOID_BIT = "GPS_DRV_OPTIONS", 16


def is_dataflash(head: Head) -> bool:
    return bool(_DATAFLASH.search(head.start))


def asks_for_ellipsoid(parameter_value: float) -> bool:
    return math.isfinite(parameter_value) and bool(int(parameter_value) & _ELLIPSOID_BIT)


def fault_of(fix_type: int) -> NoTruth | None:
    """ArduPilot and MAVLink number their fixes alike."""
    return None if fix_type > FIX_2D else NoTruth.FIX_2D if fix_type == FIX_2D else NoTruth.NO_FIX


def dataflash_points(path: Path, feed: Feed, tally: Tally) -> Iterator[Point | NoTruth]:
    ellipsoid = seen = False
    for name, fields in _messages(path, (*_RECEIVERS, "PARM")):
        try:
            if name != "PARM":
                seen = True
                yield _point(str(path), name, fields, ellipsoid)
            elif fields.get("Name") == HEIGHT_PARAMETER:
                ellipsoid = asks_for_ellipsoid(fields["Value"])
        except (KeyError, TypeError):
            yield NoTruth.DAMAGED
    if not seen:
        tally.refusal = "it has no GPS message, or is cut short before the first. Log again with GPS in LOG_BITMASK"


def _point(aircraft_id: str, name: str, gps: dict[str, Any], ellipsoid: bool) -> Point | NoTruth:
    if fault := fault_of(gps["Status"]) if gps.get("U", name == "GPS") else NoTruth.SPARE_RECEIVER:
        return fault
    week, milliseconds = (gps["GWk"], gps["GMS"]) if "GWk" in gps else (gps["Week"], gps["TimeMS"])
    time = _GPS_EPOCH_S + week * 7 * DAY_S + milliseconds / 1000
    time -= next((leap_s for since, leap_s in _LEAP_SECONDS if time - leap_s >= since), math.nan) if week else math.nan
    # Giving one height as both says that its datum is not known.
    alt_m = gps["Alt"] if ellipsoid else math.nan
    return Point(aircraft_id, time, gps["Lat"], gps["Lng"], alt_m, speed_mps=gps["Spd"], msl_alt_m=gps["Alt"])


def _messages(path: Path, names: tuple[str, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The fields of each message of these names. There is no checksum, so one that no other follows has none."""
    from pymavlink.DFReader import DFMessage

    if not (formats := _formats(path, names)):
        return
    for data in found_in(path, _HEADER + b"[%s]" % re.escape(bytes(formats)), _MAX_MESSAGE_BYTES + len(_HEADER)):
        format = formats[data[2]]
        if len(data) >= format.len and _HEADER.startswith(data[format.len : format.len + len(_HEADER)]):
            values = struct.unpack_from(format.msg_struct, data, _HEADER_BYTES)
            yield format.name, DFMessage(format, values, True, None).to_dict()
        else:
            yield format.name, {}


def _formats(path: Path, names: tuple[str, ...]) -> dict[int, Any]:
    from pymavlink.DFReader import FORMAT_TO_STRUCT, DFFormat

    formats = {}
    for data in found_in(path, _HEADER + b"\x80", _FMT.size):
        number, length, *texts = _FMT.unpack(data.ljust(_FMT.size, b"\0"))
        name, codes, columns = (text.partition(b"\0")[0].decode(errors="replace") for text in texts)
        if name in names and set(codes) <= FORMAT_TO_STRUCT.keys() and len(codes) == columns.count(",") + 1:
            format = DFFormat(number, name, length, codes, columns)
            if struct.calcsize(format.msg_struct) + _HEADER_BYTES == length:
                formats[number] = format
    return formats
