"""Read a table's cells as numbers, times and ids."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_bridge.names import ABSENT
from trackalt_bridge.records import Floats

Value = TypeVar("Value")


_UNITS = {"m": "metres", "deg": "decimal degrees", "mps": "metres per second", "db": "decibels"}
_DATE_SPELLINGS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_DATE_AND_CLOCK = re.compile(r"(.+?),?[ T]+(\d\d?)(:\d\d[\d:.,]*) ?([AP]M)? ?(?:UTC|GMT|Z)?([+-][\d:]+)?")
_TIME_CURE = "Give Unix seconds, or ISO 8601 such as 2026-03-01T12:00:00Z."


@dataclass(frozen=True)
class Rows:
    """Some rows of a table. A column is text, or float64 where it could be parsed at once."""

    path: Path
    cells: pa.Table
    lines: NDArray[np.int64]
    decimal_comma: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.cells.column_names

    def numbers(self, name: str) -> Floats:
        """Correctly rounded, with NaN for an absent or infinite value."""
        column = self.cells[name]
        try:
            values = self._as_floats(column).to_numpy()
        except pa.ArrowInvalid:
            values = self._each(name, self._number, f"Give {_UNITS.get(name.rpartition('_')[2], 'it')}")
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values

    def times(self, name: str) -> Floats:
        """Unix seconds. A time with no zone is UTC, wherever the program runs."""
        column = self.cells[name]
        with suppress(pa.ArrowInvalid):
            self._as_floats(column.slice(0, 64))  # a cast that fails on every row is slow
            return self._as_floats(column).to_numpy()
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                stamps = _trimmed(column)
                stamps.slice(0, 64).cast(pa.timestamp("us", zone))
                return stamps.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy() / 1e6
        return self._each(name, self._time, "")

    def labels(self, name: str, read: Callable[[str], Value]) -> tuple[list[Value], NDArray[np.int32]]:
        """What `read` makes of each distinct text, and each row's index into that.

        `read` refuses a text by raising ValueError with the cure.
        """
        coded = self.cells[name].combine_chunks().dictionary_encode()
        indices = coded.indices.to_numpy()
        values = []
        for index, text in enumerate(coded.dictionary.to_pylist()):
            try:
                if "\ufffd" in text:
                    raise ValueError("Save the file as UTF-8.")
                values.append(read(text.strip()))
            except ValueError as cure:
                line = self.lines[np.argmax(indices == index)]
                raise InputError(f'{self.path}, line {line}: {name} is "{text.strip()[:80]}". {cure}') from None
        return values, indices

    def _as_floats(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if column.type == pa.float64():
            return column
        if self.decimal_comma:
            if pc.any(pc.match_substring(column, ".")).as_py():
                raise pa.ArrowInvalid("a point may group thousands")
            column = pc.replace_substring(column, ",", ".")
        return _trimmed(column).cast(pa.float64())

    def _each(self, name: str, read: Callable[[str, str], float], cure: str) -> Floats:
        """The slow way, which takes more spellings and can say which cell is wrong."""
        values, indices = self.labels(name, lambda text: np.nan if text in ABSENT else read(text, cure))
        return np.array(values, np.float64)[indices]

    def _number(self, text: str, cure: str) -> float:
        if self.decimal_comma:
            if re.fullmatch(r"[-+−]?\d{1,3}\.\d{3}", text):
                raise ValueError("The file has decimal commas, so this point is ambiguous. Use one decimal mark.")
            text = text.replace(",", ".")
        with suppress(ValueError):
            if "_" not in text:
                return float(text.replace("−", "-"))
        raise ValueError(f"{cure} as a plain number, with no unit or thousands separator, or leave it empty.")

    def _time(self, text: str, cure: str) -> float:
        with suppress(ValueError):
            return self._number(text, cure)
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _respelled(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(ABSENT)), None, column)


def _respelled(text: str) -> datetime:
    """A date and time of day that are not in ISO 8601."""
    if not (parts := _DATE_AND_CLOCK.fullmatch(text.upper())):
        raise ValueError(_TIME_CURE)
    date, hour, rest, half, offset = parts.groups("")
    hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
    day = _iso_date(date)
    try:
        return datetime.fromisoformat(f"{day}T{hours:02}{rest}{offset}")
    except ValueError:
        raise ValueError(_TIME_CURE) from None


@functools.lru_cache(maxsize=64)
def _iso_date(text: str) -> str:
    readings = set()
    for spelling in _DATE_SPELLINGS:
        with suppress(ValueError):
            readings.add(datetime.strptime(text, spelling).date().isoformat())
    if len(readings) > 1:
        raise ValueError(f"That could be {' or '.join(sorted(readings))}. {_TIME_CURE}")
    if not readings:
        raise ValueError(_TIME_CURE)
    return readings.pop()
