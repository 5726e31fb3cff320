"""Give a date to times of day."""

import datetime

import numpy as np

from trackalt_bridge.mapping import Records
from trackalt_bridge.names import UNDATED_BELOW_S
from trackalt_bridge.units import DAY_S


class Calendar:
    """Adds the date to records that have only the time of day, and follows them past midnight."""

    def __init__(self, date: datetime.date | None) -> None:
        self._midnight_s = (date - datetime.date(1970, 1, 1)).days * DAY_S if date else None
        self._last_s: float | None = None

    def date(self, records: Records) -> Records:
        if self._midnight_s is None:
            return records
        undated = (records["time"] >= 0) & (records["time"] < UNDATED_BELOW_S)
        if undated.any():
            time = records["time"][undated]
            steps = np.diff(time, prepend=time[0] if self._last_s is None else self._last_s)
            of_the_day = (time < DAY_S) & (time - steps < DAY_S)
            midnights = self._midnight_s - DAY_S * np.cumsum(np.round(steps / DAY_S) * of_the_day)
            records["time"][undated] += midnights
            self._midnight_s, self._last_s = midnights[-1], time[-1]
            if "plot_time" in (records.dtype.names or ()):
                plot_time = records["plot_time"][undated]
                dated = plot_time + midnights + DAY_S * np.round((time - plot_time) / DAY_S)
                records["plot_time"][undated] = np.where(plot_time < UNDATED_BELOW_S, dated, plot_time)
        return records
