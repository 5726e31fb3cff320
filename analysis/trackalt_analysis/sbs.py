"""Read an SBS (BaseStation) log, as receivers serve it on port 30003.

MSG,kind,session,aircraft,address,flight,date,time,date logged,time logged,callsign,feet,knots,track,lat,lon,…

The altitude is pressure altitude, unless it ends in H. Times are the receiver's own, with no zone.
"""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

from trackalt_analysis.formats import open_bytes
from trackalt_analysis.site import Logged, Point, batched_points
from trackalt_analysis.tally import Tally
from trackalt_bridge.column_map import utc_offset_s
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.spellings import Clock, split_cells
from trackalt_bridge.units import FOOT_M, KNOT_MPS

MAX_LINE_CHARS = 4096
_ADDRESS, _DATE, _TIME, _LOGGED_DATE, _LOGGED_TIME, _FEET, _KNOTS, _LAT, _LON = 4, 6, 7, 8, 9, 11, 12, 14, 15
_MESSAGE = re.compile(r'^[\ufeff "]*MSG[ "]*([,;\t|])[ "]*[1-8][ "]*\1', re.MULTILINE | re.IGNORECASE)


def is_sbs(head: str) -> bool:
    return bool(_MESSAGE.search(head))


def sbs_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    return batched_points(_points(path, feed, tally))


def _points(path: Path, feed: Feed, tally: Tally) -> Iterator[Point]:
    clock = Clock(utc_offset_s=utc_offset_s(feed.columns.sbs_utc_offset if feed.columns else ""))
    speeds_mps: dict[str, float] = {}  # they come in messages of their own
    timed = untimed = 0
    with open_bytes(path) as content, io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace") as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS), ""), 1):
            if not line.strip(" ,;\t|\n"):
                continue
            message = _MESSAGE.match(line)
            cells = split_cells(line, message[1]) if message else []
            # A cell after the longitude shows that the line was not cut within it.
            if len(cells) <= _LON + 1:
                tally.skipped["line cut short" if message else "not a MSG line"] += 1
                continue
            address, feet = cells[_ADDRESS].lower(), cells[_FEET].upper()
            if cells[_KNOTS]:
                speeds_mps[address] = KNOT_MPS * _number(cells[_KNOTS].removesuffix("H"))
            if not cells[_LAT]:
                tally.skipped["a kind of message with no position"] += 1
                continue
            date, time = cells[_DATE] or cells[_LOGGED_DATE], cells[_TIME] or cells[_LOGGED_TIME]
            time_s = math.nan
            if date and time:
                try:
                    time_s = clock.time_s(f"{date.replace('/', '-')} {time}")
                except ValueError as cure:
                    if "could be" in str(cure):
                        raise InputError(
                            f'{path}, line {number}: the date "{date}" is ambiguous. Give it as 2026/03/01, '
                            "as the receiver wrote it."
                        ) from None
                timed += 1
            else:
                untimed += 1
            alt_m = FOOT_M * _number(feet.removesuffix("H"))
            altitudes = (alt_m, math.nan) if feet.endswith("H") else (math.nan, alt_m)
            speed_mps = speeds_mps.get(address, math.nan)
            yield Point(address, time_s, _number(cells[_LAT]), _number(cells[_LON]), *altitudes, speed_mps)
    if untimed and not timed:
        tally.refusal = (
            "its SBS messages carry no date or time (fields 7 to 10 are empty), so they cannot be matched to tracks. "
            "Log again with a receiver that fills them in, such as readsb or a current dump1090"
        )


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))  # SBS groups no thousands
    except ValueError:
        return math.nan
