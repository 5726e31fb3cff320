"""What an SBS (BaseStation) line means, as receivers serve them on port 30003. It loads no compiled code.

MSG,kind,session,aircraft,address,flight,date,time,date logged,time logged,callsign,feet,knots,track,lat,lon,
ft/min,squawk,alert,emergency,ident,on the ground

The altitude is pressure altitude, unless it ends in H. Times are the receiver's own, with no zone. A flag that is set
is -1. mlat-client writes MLAT for MSG.
"""

import csv
import math
import re

from trackalt_bridge.columns.spellings import Clock, split_cells
from trackalt_bridge.errors import InputError
from trackalt_bridge.truth_points import MAX_AIRCRAFT, NoTruth, Point
from trackalt_bridge.units import FOOT_M, KNOT_MPS

MESSAGE = re.compile(r'^[ "]*(MSG|MLAT)[ "]*([,;\t|])[ "]*[1-8][ "]*\2', re.MULTILINE | re.IGNORECASE)
_DRESSED = re.compile(r'[" ]')
KIND, ADDRESS, DATE, TIME, LOGGED_DATE, LOGGED_TIME = 1, 4, 6, 7, 8, 9
FEET, KNOTS, LAT, LON, GROUND = 11, 12, 14, 15, 21
SURFACE_POSITION = "2"


class SbsDecoder:
    """Remembers each aircraft's speed, which comes in messages of its own."""

    def __init__(self, utc_offset_s: int = 0) -> None:
        self._clock = Clock(utc_offset_s=utc_offset_s)
        self._speeds_mps: dict[str, float] = {}

    def _note_speed(self, address: str, speed_mps: float) -> None:
        if len(self._speeds_mps) >= MAX_AIRCRAFT:
            self._speeds_mps.clear()
        self._speeds_mps[address] = speed_mps

    def _speed_mps(self, address: str) -> float:
        return self._speeds_mps.get(address, math.nan)

    def message_of(self, line: bytes | str) -> Point | NoTruth:
        """Raises InputError for a date whose day and month could be either way round."""
        text = line if isinstance(line, str) else line.decode(errors="replace")
        if not (message := MESSAGE.match(text)):
            return NoTruth.NOT_SBS
        try:
            cells = split_cells(text, message[2]) if _DRESSED.search(text) else text.rstrip().split(message[2])
        except csv.Error:
            return NoTruth.DAMAGED
        # A cell after the longitude shows that the line was not cut within it.
        if len(cells) <= LON + 1:
            return NoTruth.CUT_LINE
        if message[1].upper() == "MLAT":
            return NoTruth.MLAT
        address, feet = cells[ADDRESS].lower(), cells[FEET].upper()
        if cells[KNOTS]:
            self._note_speed(address, KNOT_MPS * _number(cells[KNOTS].removesuffix("H")))
        if not cells[LAT]:
            return NoTruth.NO_POSITION
        if cells[KIND] == SURFACE_POSITION or cells[GROUND : GROUND + 1] in (["-1"], ["1"]):
            return NoTruth.GROUND
        alt_m = FOOT_M * _number(feet.removesuffix("H"))
        altitudes = (alt_m, math.nan) if feet.endswith("H") else (math.nan, alt_m)
        place = _number(cells[LAT]), _number(cells[LON])
        return Point(address, self._time_s(cells), *place, *altitudes, self._speed_mps(address))

    def _moment_s(self, date: str, time: str) -> float:
        return self._clock.time_s(f"{date.replace('/', '-')} {time}")

    def _time_s(self, cells: list[str]) -> float:
        date, time = cells[DATE] or cells[LOGGED_DATE], cells[TIME] or cells[LOGGED_TIME]
        try:
            return self._moment_s(date, time) if date and time else math.nan
        except ValueError as cure:
            if "could be" in str(cure):
                raise InputError(
                    f'the date "{date}" is ambiguous. Give it as 2026/03/01, as the receiver wrote it.'
                ) from None
            return math.nan


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))  # SBS groups no thousands
    except ValueError:
        return math.nan
