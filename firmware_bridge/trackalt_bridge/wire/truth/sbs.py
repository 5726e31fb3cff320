"""Decode SBS (BaseStation) lines, as receivers serve them on port 30003.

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
from trackalt_bridge.wire.truth.decoder import LineTruthDecoder

MESSAGE = re.compile(r'^[ "]*(MSG|MLAT)[ "]*([,;\t|])[ "]*[1-8][ "]*\2', re.MULTILINE | re.IGNORECASE)
_DRESSED = re.compile(r'[" ]')
_KIND, _ADDRESS, _DATE, _TIME, _LOGGED_DATE, _LOGGED_TIME = 1, 4, 6, 7, 8, 9
_FEET, _KNOTS, _LAT, _LON, _GROUND = 11, 12, 14, 15, 21
_SURFACE_POSITION = "2"


class SbsDecoder(LineTruthDecoder):
    """Remembers each aircraft's speed, which comes in messages of its own."""

    name = "sbs"
    how_to_get_heights = "Start readsb with --gnss, or take its --net-json-port with ?format=readsb"

    def __init__(self, utc_offset_s: int = 0) -> None:
        super().__init__()
        self._clock = Clock(utc_offset_s=utc_offset_s)
        self._speeds_mps: dict[str, float] = {}

    def _message(self, line: bytes) -> Point | NoTruth | None:
        try:
            return self.message_of(line)
        except InputError:
            return NoTruth.DAMAGED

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
        if len(cells) <= _LON + 1:
            return NoTruth.CUT_LINE
        if message[1].upper() == "MLAT":
            return NoTruth.MLAT
        address, feet = cells[_ADDRESS].lower(), cells[_FEET].upper()
        if cells[_KNOTS]:
            if len(self._speeds_mps) >= MAX_AIRCRAFT:
                self._speeds_mps.clear()
            self._speeds_mps[address] = KNOT_MPS * _number(cells[_KNOTS].removesuffix("H"))
        if not cells[_LAT]:
            return NoTruth.NO_POSITION
        if cells[_KIND] == _SURFACE_POSITION or cells[_GROUND : _GROUND + 1] in (["-1"], ["1"]):
            return NoTruth.GROUND
        alt_m = FOOT_M * _number(feet.removesuffix("H"))
        altitudes = (alt_m, math.nan) if feet.endswith("H") else (math.nan, alt_m)
        place = _number(cells[_LAT]), _number(cells[_LON])
        return Point(address, self._time_s(cells), *place, *altitudes, self._speeds_mps.get(address, math.nan))

    def _time_s(self, cells: list[str]) -> float:
        date, time = cells[_DATE] or cells[_LOGGED_DATE], cells[_TIME] or cells[_LOGGED_TIME]
        try:
            return self._clock.time_s(f"{date.replace('/', '-')} {time}") if date and time else math.nan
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
