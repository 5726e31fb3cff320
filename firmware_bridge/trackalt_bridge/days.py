"""Give times of day their date: from the date of the first record, or from when each arrived."""

import datetime
import logging
import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.records import Floats, track_ids
from trackalt_bridge.units import DAY_S
from trackalt_bridge.values import UNDATED_BELOW_S

log = logging.getLogger("trackalt")

Seconds = TypeVar("Seconds", float, Floats)

# No feed delivers a record later than this. A larger step, either way, is a jump.
LATE_S = 600.0
# Trackers report some seconds late. More than this is a recorder's clock that is wrong, or set to local time.
CLOCK_TOLERANCE_S = 30.0
# A feed that jumps and is back within this many records had damaged times, provided that they are few beside the rest.
_MOST_STRAYS, _STEADY_PER_STRAY = 64, 4
# A day may have a leap second. Larger times count on past midnight.
_LONGEST_DAY_S = DAY_S + 1


# The engine compiles this very function.
def on_nearest_day(time: Seconds, near: Seconds | float) -> Seconds:
    """The time, moved by whole days to within 12 hours of `near`."""
    return time + DAY_S * np.rint((near - time) / DAY_S)


class Calendar:
    """Follows the records of one feed, file or folder from day to day. With no date, it changes none of them.

    In a feed that runs in time order, a jump back starts the next day. A table may instead be shuffled, or hold one
    target after another. There, each record gets the day that is nearest to the record before it.
    """

    def __init__(self, date: datetime.date | None, in_order: bool = False, after: "Calendar | None" = None) -> None:
        """If the first record carries straight on from the last of `after`, so do the days."""
        self._first_midnight_s = (date - datetime.date(1970, 1, 1)).days * DAY_S if date else None
        self.interleaves_targets, self._shuffled, self._in_order, self._after = False, False, in_order, after
        self._handovers = 0  # changes of target with no step back, less those with one
        self._file_starts_at = -1
        # Seconds from the first midnight.
        self.first_s = self._before_jump_s = math.nan
        # Of the last record.
        self._time, self._day, self._target = math.nan, 0.0, b""
        self._count = self._jumps = self._may_return_until = 0

    @property
    def last_s(self) -> float:
        """Seconds from the first midnight to the latest record that can be believed."""
        return self._before_jump_s if self._count <= self._may_return_until else self._time + self._day * DAY_S

    @property
    def wraps(self) -> bool:
        """Whether a later day has come round to the hours of the first."""
        return bool(self._day > 0 and self.last_s - self.first_s > DAY_S)

    def note_next_file(self) -> None:
        """The files of one tracker follow each other in time, whatever order their rows are in."""
        self._file_starts_at = self._count

    def date(self, records: NDArray[np.void]) -> NDArray[np.void]:
        """Date, in place, those that have no date."""
        undated = (records["time"] >= 0) & (records["time"] < UNDATED_BELOW_S)
        if undated.any():
            named = "track_id" in (records.dtype.names or ())
            days = self._days(records["time"][undated], (track_ids(records) if named else records["aircraft"])[undated])
            if self._first_midnight_s is not None:
                _redate(records, undated, records["time"][undated] + (self._first_midnight_s + days * DAY_S))
        return records

    def _days(self, time: Floats, target: NDArray) -> Floats:
        """Each record's day, counted from the first."""
        if not self._count:
            self._start(float(time[0]))
        before = np.concatenate([[self._time], time[:-1]])
        step_s = np.where(np.maximum(time, before) < _LONGEST_DAY_S, on_nearest_day(time, before), time) - before
        turns = np.rint((before + step_s - time) / DAY_S)
        if not self._in_order:
            self._judge_order(step_s, target)
        day, counted = self._day, 0
        for row in [] if self._shuffled else np.flatnonzero(np.abs(step_s) > LATE_S).tolist():
            day, counted = day + turns[counted:row].sum(), row
            in_order = self._in_order or self.interleaves_targets or self._handovers > 0
            same_target = target[row] == (target[row - 1] if row else self._target)
            if in_order or same_target or self._count + row == self._file_starts_at:
                turns[row] = self._day_after_jump(self._count + row, time[row], before[row], day) - day
        days = self._day + np.cumsum(turns)
        self._time, self._day, self._target, self._count = time[-1], days[-1], target[-1], self._count + len(time)
        return days

    def _start(self, time: float) -> None:
        last_s = self._after.last_s if self._after else math.nan
        near_s = on_nearest_day(time, last_s)
        self._time, self.first_s = time, near_s if abs(near_s - last_s) <= LATE_S else time
        self._day = round((self.first_s - time) / DAY_S)

    def _judge_order(self, step_s: Floats, target: NDArray) -> None:
        """In a shuffled table half of the steps jump back, and in a reversed one all go back."""
        changes, steps_s = target[1:] != target[:-1], step_s[1:]
        if not self.interleaves_targets:
            self.interleaves_targets = int(np.count_nonzero(changes)) >= len(np.unique(target))
            self._handovers += int(np.sum(np.where(steps_s[changes] < 0, -1, 1)))
        reversed_ = np.count_nonzero(steps_s < 0) > 2 * np.count_nonzero(steps_s > 0)
        self._shuffled = bool(reversed_ or 3 * np.count_nonzero(steps_s < -LATE_S) > len(steps_s))

    def _day_after_jump(self, number: int, time: float, last_time: float, last_day: float) -> float:
        last_s, steady = last_time + last_day * DAY_S, number - 1 - self._jumps
        self._jumps += 1
        if number > self._may_return_until:
            self._before_jump_s = last_s
            self._may_return_until = number + min(math.ceil(steady / _STEADY_PER_STRAY), _MOST_STRAYS)
        elif abs((back_s := on_nearest_day(time, self._before_jump_s)) - self._before_jump_s) <= LATE_S:
            self._may_return_until = 0
            return round((back_s - time) / DAY_S)
        return max(last_day, math.ceil((last_s - LATE_S - time) / DAY_S))


class Arrivals:
    """Dates the records of a capture or a recording by the recorder's clock, and warns once if that looks wrong."""

    def __init__(self, name: object) -> None:
        self._name, self._warned = name, False

    def date(self, updates: NDArray[np.void], arrival_time: Floats | float) -> None:
        _redate(updates, slice(None), on_nearest_day(updates["time"], arrival_time))
        if not self._warned and abs(ahead_s := np.median((arrival_time - updates["time"])[:256])) > CLOCK_TOLERANCE_S:
            self._warned = True
            log.warning(
                "%s: the recorder's clock is %.0f s %s the records' time of day, so the date taken from it, %s, may be "
                "wrong. If so, give the right one with --date.",
                *(self._name, abs(ahead_s), "ahead of" if ahead_s > 0 else "behind"),
                np.datetime64(int(np.clip(updates["time"][0], 0, 1e11) // DAY_S), "D"),
            )


def _redate(records: NDArray[np.void], rows: NDArray[np.bool_] | slice, time: Floats) -> None:
    """A plot goes with its update, though midnight may lie between them."""
    records["time"][rows] = time
    if "plot_time" in (records.dtype.names or ()):
        plot_time = records["plot_time"][rows]
        records["plot_time"][rows] = np.where(plot_time < UNDATED_BELOW_S, on_nearest_day(plot_time, time), plot_time)
