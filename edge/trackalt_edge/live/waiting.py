"""Truth that has been heard, kept until the feed's time has passed it."""

import numpy as np

from trackalt_bridge.days import on_nearest_day
from trackalt_bridge.heard import HEARD, Heard
from trackalt_bridge.records import Floats
from trackalt_bridge.values import UNDATED_BELOW_S

# Over three minutes of the busiest sky that one receiver hears, at 5 MB. A replay may send this much ahead of time.
MAX_WAITING = 2**17
_FORGOTTEN_S = 3600.0


class WaitingTruth:
    """If more comes than it can hold, the points that are farthest from the feed's time go."""

    def __init__(self, capacity: int = MAX_WAITING) -> None:
        self.heard = self.dropped = 0
        self.capacity, self._now = capacity, np.nan
        self._points, self._new = np.zeros(0, HEARD), bytearray()
        self._times = np.zeros(0)

    def add(self, points: Heard) -> None:
        self.heard += len(points)
        self._new += points.tobytes()
        if len(self._new) > self.capacity // 8 * HEARD.itemsize:
            self._settle()

    def between(self, start: float, end: float) -> Heard:
        """The points of a span of the feed's time, with their times on the feed's clock."""
        self._now = end
        if self._new:
            self.forget(start)
        if not len(self._points) or min(self._times[0], end) >= UNDATED_BELOW_S:
            return self._points[slice(*np.searchsorted(self._times, (start, end)))]
        times = on_nearest_day(self._times, end)
        points = self._points[within := (times >= start) & (times < end)]
        points["time"] = times[within]
        return points

    def forget(self, until: float) -> None:
        """Drop what came shortly before a time. Not all of it, since a damaged time may lie far ahead."""
        self._settle()
        age_s = self._ages_s(until)
        self._keep(~((age_s > 0) & (age_s < _FORGOTTEN_S)))

    def _settle(self) -> None:
        if self._new:
            points = np.frombuffer(self._points.tobytes() + self._new, HEARD)
            self._points, self._new = points.take(np.argsort(points["time"], kind="stable")), bytearray()
            self._times = self._points["time"].copy()
        if (excess := len(self._points) - self.capacity) > 0:
            far_s = self._times if np.isnan(self._now) else abs(self._ages_s(self._now))
            self.dropped += excess
            self._keep(np.sort(np.argpartition(far_s, self.capacity)[: self.capacity]))

    def _ages_s(self, now: float) -> Floats:
        undated = np.minimum(self._times, now) < UNDATED_BELOW_S
        return now - np.where(undated, on_nearest_day(self._times, now), self._times)

    def _keep(self, rows: np.ndarray) -> None:
        self._points, self._times = self._points[rows], self._times[rows]
