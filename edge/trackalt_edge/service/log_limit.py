"""Keep a fault that comes and goes from filling the log."""

import logging
import time
from collections import Counter

REPEATS_PER_HOUR = 5


class LogLimit(logging.Filter):
    """Messages from one template count as repeats, whatever values they hold."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: Counter[str] = Counter()
        self._hour_ends_at = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if time.monotonic() >= self._hour_ends_at:
            self._counts, self._hour_ends_at = Counter(), time.monotonic() + 3600
        template = str(record.msg)
        self._counts[template] += 1
        if self._counts[template] == REPEATS_PER_HOUR:
            record.msg = f"{template} (More like this are left out for up to an hour.)"
        return self._counts[template] <= REPEATS_PER_HOUR
