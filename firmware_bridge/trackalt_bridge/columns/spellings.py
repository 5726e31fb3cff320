"""Read one cell of a table or of a vendor's line, however people and spreadsheets spell it.

A text that cannot be read raises ValueError with the cure.
"""

import csv
import functools
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from trackalt_bridge.records import UPDATE_COLUMNS, Floats
from trackalt_bridge.values import ABSENT, encoded_track_id, radar_id

Seconds = TypeVar("Seconds", float, Floats)

DELIMITERS = ",;\t|"
# Three digits after a comma could be thousands, so they prove nothing.
DECIMAL_COMMA = re.compile(r"[-+]?\d+,(\d\d?|\d{4,})")
# BaseStation writes true as -1.
ON_GROUND = ("true", "t", "yes", "y", "1", "1.0", "-1", "ground")
IN_THE_AIR = ("false", "f", "no", "n", "0", "0.0", "air", "airborne")

_DATE_SPELLINGS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%Y%m%d"),
)
_CLOCK = re.compile(r"(\d\d?)(:\d\d[\d:.,]*) ?([AP]M)? ?(UTC|GMT|Z)?([+-][\d:]+)?")
_DATE_AND_CLOCK = re.compile(rf"(.+?),?[ T]+({_CLOCK.pattern})")
_LEAP_SECOND = re.compile(r"(?:(?<=\d:\d\d:)|(?<=[T ]\d{4}))60")
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
LONGEST_TIME = 80
_TIME_CURE = "Give Unix seconds, or ISO 8601 such as 2026-03-01T12:00:00Z, or map the column with --columns."


def split_cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def plain_name(name: str) -> str:
    """A column's name in lower case with underscores, which is how names are compared."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def split_names(line: str, delimiter: str) -> list[str]:
    return [plain_name(cell) for cell in split_cells(line, delimiter)]


def number_of(text: str, decimal_comma: bool = False, unit: str = "it") -> float:
    """NaN if absent."""
    if text in ABSENT:
        return math.nan
    if decimal_comma:
        if re.fullmatch(r"[-+−]?\d{1,3}\.\d{3}", text):
            raise ValueError("The file has decimal commas, so this point is ambiguous. Use one decimal mark.")
        text = text.replace(",", ".")
    try:
        if "_" not in text:
            return math.nan if math.isinf(number := float(text.replace("−", "-"))) else number
    except ValueError:
        pass
    raise ValueError(f"Give {unit} as a plain number, with no unit or thousands separator, or leave it empty.")


def is_on_ground(text: str) -> bool:
    if text not in ABSENT and text.lower() not in (*ON_GROUND, *IN_THE_AIR):
        raise ValueError("Give true or 1 on the ground, and false or 0 in the air.")
    return text.lower() in ON_GROUND


@dataclass(frozen=True)
class Clock:
    """How a column tells the time. A time with no zone is at `utc_offset_s`, wherever the program runs."""

    ticks_per_s: float = 1.0
    utc_offset_s: int = 0
    date_format: str = ""
    time_of_day: bool = False  # whether a time needs no date

    def of_ticks(self, ticks: Seconds) -> Seconds:
        return ticks / self.ticks_per_s - self.utc_offset_s

    def time_s(self, text: str, decimal_comma: bool = False) -> float:
        """Unix seconds, or NaN if absent. A date and time is cut to microseconds, and second 60 is the next one."""
        if len(text) > LONGEST_TIME:
            raise ValueError(_TIME_CURE)
        if ":" not in text:
            with suppress(ValueError):
                return self.of_ticks(number_of(text, decimal_comma))
        text, leap_s = _LEAP_SECOND.subn("59", text.upper(), 1) if "60" in text else (text.upper(), 0)
        return self.of_moment(self._moment(text), leap_s)

    def of_moment(self, moment: datetime, later_s: int = 0) -> float:
        if moment.utcoffset() is None:
            moment, later_s = moment.replace(tzinfo=UTC), later_s - self.utc_offset_s
        return ((moment - _EPOCH) // _MICROSECOND + later_s * 10**6) / 10**6

    def midnight_s(self, date: str) -> float:
        if date in ABSENT:
            return math.nan
        return datetime.fromisoformat(_iso_date(date, self.date_format)).replace(tzinfo=UTC).timestamp()

    def _moment(self, text: str) -> datetime:
        if not self.date_format:
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        if self.time_of_day and (clock := _CLOCK.fullmatch(text)):
            day, parts = "1970-01-01", clock.groups("")
        elif both := _DATE_AND_CLOCK.fullmatch(text):
            day, parts = _iso_date(both[1], self.date_format), both.groups("")[2:]
        else:
            raise ValueError(_TIME_CURE)
        hour, rest, half, utc, offset = parts
        hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
        try:
            return datetime.fromisoformat(f"{day}T{hours:02}{rest}{offset or (utc and 'Z')}")
        except ValueError:
            raise ValueError(_TIME_CURE) from None


@functools.lru_cache(maxsize=64)
def _iso_date(text: str, date_format: str) -> str:
    readings = set()
    for spelling in [date_format] if date_format else _DATE_SPELLINGS:
        with suppress(ValueError, re.error):
            readings.add(datetime.strptime(text, spelling).date().isoformat())
    if len(readings) > 1:
        raise ValueError(
            f"That could be {' or '.join(sorted(readings))}. Give ISO 8601, or say which in a --columns file: "
            'time = { column = "…", date_format = "%d/%m/%Y" }.'
        )
    if not readings:
        spelling = f'as "{date_format}"' if date_format else "as 2026-03-01"
        raise ValueError(f"Write the date {spelling}, or give its date_format in a --columns file.")
    return readings.pop()


# What the text in each column of an update means.
CELL_READERS: dict[str, Callable[[str], Any]] = {
    **{name: Clock().time_s if name.endswith("time") else number_of for name in UPDATE_COLUMNS},
    "track_id": encoded_track_id,
    "radar_id": radar_id,
}
