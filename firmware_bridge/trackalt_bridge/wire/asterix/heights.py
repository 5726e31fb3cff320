"""Give each CAT021 position its geometric height.

A ground station puts both in one record. readsb writes a record for each ADS-B message, and an aircraft sends its
height with its velocity, never with its position. Such a position waits for the next height, and gets the value between
that and the one before. The result does not depend on how the records were split.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.truth_points import MAX_AIRCRAFT
from trackalt_bridge.units import DAY_S
from trackalt_bridge.wire.asterix.blocks import Reports

POSITION = np.dtype(
    [("target", "i8"), *((name, "f8") for name in ("time", "lat_deg", "lon_deg", "alt_m", "pressure_alt_m"))]
)
Positions: TypeAlias = NDArray[np.void]
_Position: TypeAlias = tuple[int, float, float, float, float, float]

# Between heights this far apart, a pull-up of a tenth of g strays 12 m from the straight line.
MAX_GAP_S = 10.0
# With a height on one side only. An airliner climbs up to 10 m in this time.
MAX_APART_S = 0.5
HEIGHT_ALONE = "a height for the positions around it"
# Positions come twice a second, perhaps from several stations.
_MAX_WAITING = 64
_MAX_WAITING_IN_ALL = 1 << 16


def aircraft_id(target: int) -> str:
    """An address that is not ICAO's may equal one that is."""
    address_type, address = divmod(target, 1 << 24)
    return f"{address:06x}-{address_type}" if address_type else f"{address:06x}"


@dataclass(slots=True)
class _Aircraft:
    height_time: float = math.nan
    alt_m: float = math.nan
    waiting: list[_Position] = field(default_factory=list)

    def release(self, time: float = math.nan, alt_m: float = math.nan) -> list[_Position]:
        """The positions that wait, given the next height, if there is one."""
        waiting, self.waiting = self.waiting, []
        return [(*each[:4], self._alt_m(each[1], time, alt_m), each[5]) for each in waiting]

    def _alt_m(self, time: float, next_time: float, next_alt_m: float) -> float:
        before_s, after_s = _seconds(self.height_time, time), _seconds(time, next_time)
        if before_s >= 0 and after_s >= 0 and 0 < before_s + after_s <= MAX_GAP_S:
            return self.alt_m + (next_alt_m - self.alt_m) * before_s / (before_s + after_s)
        return next_alt_m if abs(after_s) <= MAX_APART_S else self.alt_m if abs(before_s) <= MAX_APART_S else math.nan


def _seconds(start: float, end: float) -> float:
    """Between two times of day, across midnight too."""
    return (end - start + DAY_S / 2) % DAY_S - DAY_S / 2


class HeightPairing:
    """Every position comes out once, in the end, with a NaN height if it got none. `skipped` counts lone heights."""

    def __init__(self, skipped: Counter[str]) -> None:
        self.positions_before_any_height = 0  # back to 0 for good once a height has come
        self._skipped, self._had_height, self._waiting = skipped, False, 0
        self._aircraft: dict[int, _Aircraft] = {}

    def add(self, reports: Reports) -> Positions:
        """The positions that these records complete, in the order of the records that do."""
        records = np.empty(len(reports.updates), POSITION)
        for name in POSITION.names or ():
            records[name] = (reports.origins if name in ("target", "pressure_alt_m") else reports.updates)[name]
        heightless = np.isnan(records["alt_m"])
        self._had_height = self._had_height or not heightless.all()
        self.positions_before_any_height = 0 if self._had_height else self.positions_before_any_height + len(records)
        halves = heightless | np.isnan(records["lat_deg"])
        if not halves.any():
            return records
        rows, done = np.flatnonzero(~halves).tolist(), []
        for row, record in zip(np.flatnonzero(halves).tolist(), records[halves].tolist(), strict=True):
            released = self._take(record)
            rows += [row] * len(released)
            done += released
        return np.concatenate([records[~halves], np.array(done, POSITION)])[np.argsort(rows, kind="stable")]

    def finish(self) -> Positions:
        return np.array(self._forget(), POSITION)

    def _forget(self) -> list[_Position]:
        aircraft, self._aircraft, self._waiting = self._aircraft, {}, 0
        return [position for each in aircraft.values() for position in each.release()]

    def _take(self, record: _Position) -> list[_Position]:
        target, time, lat_deg, _, alt_m, _ = record
        full = len(self._aircraft) >= MAX_AIRCRAFT or self._waiting >= _MAX_WAITING_IN_ALL
        forgotten, released = self._forget() if full else [], []
        aircraft = self._aircraft.get(target) or self._aircraft.setdefault(target, _Aircraft())
        if math.isnan(lat_deg):
            self._skipped[HEIGHT_ALONE] += 1
            released = aircraft.release(time, alt_m)
            aircraft.height_time, aircraft.alt_m = time, alt_m
        else:
            waiting = aircraft.waiting
            if len(waiting) >= _MAX_WAITING or (waiting and abs(_seconds(waiting[0][1], time)) > MAX_GAP_S):
                released = aircraft.release()
            aircraft.waiting.append(record)
            self._waiting += 1
        self._waiting -= len(released)
        return forgotten + released
