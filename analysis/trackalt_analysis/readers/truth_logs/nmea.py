"""Read a GNSS receiver's NMEA 0183 log, whatever a logger has put before and after each sentence.

GGA (or GNS) has the time of day, the position, the height over mean sea level, and the geoid's height over the
ellipsoid. RMC and ZDA have the date. GSA says whether the fix is 3D, and has no time: it goes with the fix before it.
"""

import datetime
import math
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.logged import Logged, logged_columns
from trackalt_analysis.readers.streams import lines_of
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.mapping import Records
from trackalt_bridge.columns.spellings import Clock
from trackalt_bridge.days import Calendar
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import Floats
from trackalt_bridge.truth_points import NoTruth

_NMEA = re.compile(r"\$[A-OQ-Z][A-Z](GGA|GNS|RMC|GSA|GSV),[\w.]*,")
_SENTENCE = re.compile(r"\$[A-OQ-Z][A-Z](GGA|GNS|RMC|ZDA|GSA),[-\w.,+ ]*(\*[0-9A-Fa-f]{0,2})?", re.ASCII)
# How many fields a whole sentence has. That is all the check there is for one with no checksum.
_FIELDS = {"GGA": (14,), "GNS": (12, 13), "RMC": (11, 12, 13), "ZDA": (6,), "GSA": (17, 18)}
# GGA's qualities 6 and 7 are dead reckoning and a position typed in. GNS has a letter for each constellation.
_GGA_FAULTS = dict.fromkeys((None, 0, 6, 7), NoTruth.NO_FIX) | {8: NoTruth.SIMULATED}
_GNS_FIXES = frozenset("ADPRF")
_SATELLITES_FOR_3D, _MODE_3D = 4, 3
_FIX, _RMC, _ZDA = range(3)
# A fix, or a date with its `midnight`.
_ROW = np.dtype(
    [(name, "f8") for name in ("kind", "time", "midnight", "lat_deg", "lon_deg", "msl_m", "geoid_m", "mode")]
)
_ANY_DATE = datetime.date(2000, 1, 1)


def is_nmea(head: Head) -> bool:
    return bool(_NMEA.search(head.text))


def nmea_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    import pynmea2

    log = _Log(tally)
    for line in lines_of(path):
        for match in _SENTENCE.finditer(line):
            try:
                sentence = pynmea2.parse(match[0])
                if not match[2] and len(sentence.data) not in _FIELDS[match[1]]:
                    raise ValueError("cut short")
                log.add(match[1], sentence)
            except (ValueError, TypeError):
                tally.skip(NoTruth.DAMAGED)
    if not log.fixes:
        tally.refusal = "it has no whole GGA or GNS sentence, and only those have an altitude. Log again with GGA on"
    rows = np.frombuffer(log.rows, _ROW)
    time, fix = _dated(rows), rows["kind"] == _FIX
    tally.skip(NoTruth.FIX_2D, np.count_nonzero(fix & (rows["mode"] < _MODE_3D)))
    fix &= ~(rows["mode"] < _MODE_3D)
    lat_deg, lon_deg, msl_m, geoid_m = (rows[name][fix] for name in ("lat_deg", "lon_deg", "msl_m", "geoid_m"))
    yield logged_columns(
        [str(path)], time=time[fix], lat_deg=lat_deg, lon_deg=lon_deg, alt_m=msl_m + geoid_m, msl_alt_m=msl_m
    )


class _Log:
    """Collects _ROW values. pynmea2 gives a field that it cannot convert as text, which raises here."""

    def __init__(self, tally: Tally) -> None:
        self.rows, self.fixes, self._tally = array("d"), 0, tally
        self._mode, self._fresh_mode = math.nan, False
        self._mode_at: int | None = None  # where the last fix's mode is in `rows`
        self._last_fix: tuple[object, str] = (None, "")
        self._fault: NoTruth | None = None

    def add(self, kind: str, sentence: Any) -> None:
        if kind == "GSA":
            # There is one for each constellation, and one that is not in use may report no fix.
            mode = float(sentence.mode_fix_type or math.nan)
            self._mode, self._fresh_mode = max(self._mode, mode) if self._fresh_mode else mode, True
            if self._mode_at is not None:
                self.rows[self._mode_at] = self._mode
        elif kind in ("GGA", "GNS"):
            self._add_fix(kind, sentence)
        # Until it has a fix, a receiver's date is a guess.
        elif sentence.status == "A" if kind == "RMC" else not self._fault and sentence.year:
            midnight = Clock().time_s(f"{sentence.datestamp}T00:00:00Z")
            self.rows.extend((_RMC if kind == "RMC" else _ZDA, _time_of_day_s(sentence), midnight, *[math.nan] * 5))

    def _add_fix(self, kind: str, sentence: Any) -> None:
        last_time, last_name = self._last_fix
        if sentence.timestamp == last_time and sentence.identifier() != last_name and not self._fault:
            return  # the same fix, in another sentence
        self._last_fix, self._fresh_mode, self._mode_at = (sentence.timestamp, sentence.identifier()), False, None
        self.fixes += 1
        self._fault = _fault_of(kind, sentence)
        if self._fault:
            self._tally.skip(self._fault)
            return
        units = {sentence.altitude_units, sentence.geo_sep_units} if kind == "GGA" else set()
        if sentence.lat_dir not in ("N", "S") or sentence.lon_dir not in ("E", "W") or units - {"M", "m", ""}:
            raise ValueError("not a position in metres")
        heights_m = (math.nan if text in (None, "") else float(text) for text in (sentence.altitude, sentence.geo_sep))
        place = sentence.latitude, sentence.longitude
        self.rows.extend((_FIX, _time_of_day_s(sentence), math.nan, *place, *heights_m, self._mode))
        self._mode_at = len(self.rows) - 1


def _fault_of(kind: str, sentence: Any) -> NoTruth | None:
    if not sentence.lat or (kind == "GNS" and _GNS_FIXES.isdisjoint(sentence.mode_indicator)):
        return NoTruth.NO_FIX
    if kind == "GGA" and sentence.gps_qual in _GGA_FAULTS:
        return _GGA_FAULTS[sentence.gps_qual]
    return NoTruth.FIX_2D if 0 < int(sentence.num_sats or 0) < _SATELLITES_FOR_3D else None


def _time_of_day_s(sentence: Any) -> float:
    if not isinstance(time := sentence.timestamp, datetime.time):
        raise ValueError("no time")
    return 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6


def _dated(rows: Records) -> Floats:
    """Each row's time, counted from the nearer date before or after it. In a log with no date, its time of day."""
    dates = np.flatnonzero(rows["kind"] == (_RMC if _RMC in rows["kind"] else _ZDA))
    if not len(dates):
        return rows["time"]
    running = Calendar(_ANY_DATE).date(logged_columns([], time=rows["time"]).points)["time"]
    following = np.searchsorted(dates, np.arange(len(rows)))
    before, after = dates[np.maximum(following - 1, 0)], dates[np.minimum(following, len(dates) - 1)]
    nearer = np.where(np.abs(running - running[before]) <= np.abs(running - running[after]), before, after)
    return rows["midnight"][nearer] + rows["time"][nearer] + (running - running[nearer])
