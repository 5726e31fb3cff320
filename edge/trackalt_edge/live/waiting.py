"""Truth that has been heard, kept until the feed's time has passed it."""

import math
from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.days import on_nearest_day
from trackalt_bridge.heard import HEARD, Heard
from trackalt_bridge.records import Floats
from trackalt_bridge.values import UNDATED_BELOW_S

# Over three minutes of the busiest sky that one receiver hears, at 5 MB. A replay may send this much ahead of time.
MAX_WAITING = 2**17
_FORGOTTEN_S, _FORGET_EVERY_S = 3600.0, 600.0


class WaitingTruth:
    """If more comes than it can hold, the points that are farthest from the feed's time go."""

    def __init__(self, capacity: int = MAX_WAITING) -> None:
        self.heard = self.dropped = self._capacity = 0
        self._room = np.zeros(0, HEARD)
        self._count = self._in_order = 0  # of the points in the room, and of those at its start that are by time
        self._start = self._now = self._forgotten_until = math.nan
        self.reserve(capacity)

    def reserve(self, capacity: int) -> None:
        """Hold at least this many points from now on."""
        if capacity > self._capacity:
            points, self._capacity = self._room[: self._count], capacity
            self._room = np.empty(capacity + capacity // 8 + 1, HEARD)
            self._room[: self._count], self._times = points, self._room["time"]

    def add(self, points: Heard) -> None:
        self.heard += len(points)
        while len(points):
            taken = min(len(points), len(self._room) - self._count)
            self._room[self._count : self._count + taken], points = points[:taken], points[taken:]
            self._count += taken
            if self._count == len(self._room):
                self.forget(self._start)

    def between(self, start: float, end: float) -> Heard:
        """The points of a span of the feed's time, in order and on the feed's clock, until the next call."""
        self._start, self._now = start, end
        if self._in_order < self._count and not abs(start - self._forgotten_until) < _FORGET_EVERY_S:
            self.forget(start)
        self._settle()
        count, times = self._count, self._times
        if not count or min(times[0], end) >= UNDATED_BELOW_S:
            return self._room[bisect_left(times, start, 0, count) : bisect_left(times, end, 0, count)]
        times = on_nearest_day(times[:count], end)
        rows = np.flatnonzero((times >= start) & (times < end))
        points = self._room[rows := rows[np.argsort(times[rows], kind="stable")]]
        points["time"] = times[rows]
        return points

    def forget(self, until: float) -> None:
        """Drop what came shortly before a time. Not all of it, since a damaged time may lie far ahead."""
        self._settle()
        age_s, self._forgotten_until = self._ages_s(until), until
        self._keep(np.flatnonzero(~((age_s > 0) & (age_s < _FORGOTTEN_S))))
        if (excess := self._count - self._capacity) > 0:
            far_s = self._times[: self._count] if math.isnan(self._now) else abs(self._ages_s(self._now))
            self.dropped += excess
            self._keep(np.sort(np.argpartition(far_s, self._capacity)[: self._capacity]))

    def _settle(self) -> None:
        if self._in_order < self._count:
            first = bisect_right(self._times, self._times[self._in_order : self._count].min(), 0, self._in_order)
            self._keep(np.argsort(self._times[first : self._count], kind="stable"), first)

    def _ages_s(self, now: float) -> Floats:
        times = self._times[: self._count]
        if len(times) and min(times[0], now) < UNDATED_BELOW_S:
            times = np.where(np.minimum(times, now) < UNDATED_BELOW_S, on_nearest_day(times, now), times)
        return now - times

    def _keep(self, rows: NDArray[np.intp], first: int = 0) -> None:
        """From `first` on, keep these rows only. It goes by columns, so that a flood takes little more memory."""
        for column in self._room[first:].view(np.int64).reshape(-1, HEARD.itemsize // 8).T:
            column[: len(rows)] = column[rows]
        self._count = self._in_order = first + len(rows)
