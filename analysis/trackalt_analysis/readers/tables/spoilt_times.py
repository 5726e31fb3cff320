"""Refuse times that a spreadsheet has spoilt. It saves a cell as it shows it, and what it did not show is gone."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.columns.mapping import Records
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats

# The years 2000 to 2099, as a spreadsheet counts days.
SPREADSHEET_DAYS = (36_526, 73_051)
# No tracker or log reports one target 1,000 times a second. As days, this is 86 s.
MIN_REPORT_INTERVAL_S = 0.001
# Times in whole minutes may be true ones. They are not if this many rows, and this share of them, put a target in a
# second place at one time.
MIN_CLASHES, MIN_CLASH_SHARE = 4, 0.1

# What Excel makes of a time with a fraction of a second.
_MINUTES_AND_SECONDS = re.compile(r"\s*[0-5]?\d:[0-5]\d[.,]\d+\s*")
_CURE = "Use the file as it was first exported, or set the column's format to yyyy-mm-dd hh:mm:ss.000 before saving."


def refuse_lost_hours(where: object, name: str, cells: Iterable[str]) -> None:
    """Given the first cells of the time column `name`."""
    if spoilt := next(filter(_MINUTES_AND_SECONDS.fullmatch, cells), None):
        raise InputError(
            f'{where}: {name} is "{spoilt.strip()}", which is only minutes and seconds. The hours were lost in saving, '
            f"as from a spreadsheet. {_CURE}"
        )


def refuse_spoilt_times(where: object, records: Records, target: NDArray) -> None:
    """Given updates or truth points, and the id of each."""
    time = records["time"]
    if not len(time):
        return
    # A spreadsheet's dates look like seconds of the day, except that each target then reports impossibly often.
    if SPREADSHEET_DAYS[0] < np.fmin.reduce(time) and np.fmax.reduce(time) < SPREADSHEET_DAYS[1]:
        steps = _steps(records, target)[0]
        if (steps > 0).any() and np.median(steps[steps > 0]) < MIN_REPORT_INTERVAL_S:
            raise InputError(
                f"{where}: times such as {np.nanmin(time)} look like a spreadsheet's day numbers. "
                "Give Unix seconds or ISO 8601."
            )
    # Unix seconds that were shown as 1.77237E+09 end in zeros.
    for step_s, shown in ((60, "whole minutes"), (100, "rounded, as in 1.77237E+09")):
        if not (time[:16] % step_s > 0).any() and not (time % step_s > 0).any():
            steps_s, north_deg, east_deg = _steps(records, target)
            clashes = np.count_nonzero((steps_s == 0) & (north_deg + east_deg > 0))
            if clashes >= max(MIN_CLASHES, MIN_CLASH_SHARE * len(time)):
                raise InputError(
                    f"{where}: the seconds were lost in saving, as from a spreadsheet. The times are {shown}, and "
                    f"{clashes:,} rows put a target in a second place at one time. {_CURE}"
                )


def _steps(records: Records, target: NDArray) -> list[Floats]:
    """How much time, latitude and longitude change from each record to its target's next."""
    order = np.lexsort((records["time"], target))
    same = target[order][1:] == target[order][:-1]
    return [np.abs(np.diff(records[name][order]))[same] for name in ("time", "lat_deg", "lon_deg")]
