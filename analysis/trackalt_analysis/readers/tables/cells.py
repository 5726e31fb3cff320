"""What a table of any format offers, and its cells as numbers, times and ids."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.column_map import LineLayout
from trackalt_bridge.columns.spellings import Clock, number_of
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats
from trackalt_bridge.values import ABSENT

Value = TypeVar("Value")


@dataclass(frozen=True)
class Rows:
    """Some rows of a table. A column is text, or float64 where it could be parsed at once."""

    path: Path
    cells: pa.Table
    lines: NDArray[np.int64]
    decimal_comma: bool = False
    place: str = "line"  # what `lines` counts

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.cells.column_names

    def numbers(self, name: str, unit: str) -> Floats:
        """Correctly rounded, with NaN for an absent value."""
        try:
            return self._as_floats(self.cells[name]).to_numpy()
        except pa.ArrowInvalid:
            return self._each(name, lambda text: number_of(text, self.decimal_comma, unit))

    def times(self, name: str, clock: Clock) -> Floats:
        """Unix seconds."""
        column = self.cells[name]
        with suppress(pa.ArrowInvalid):
            self._as_floats(column.slice(0, 64))  # a cast that fails on every row is slow
            return clock.of_ticks(self._as_floats(column).to_numpy())
        for zone in () if clock.date_format else ("UTC", None):
            with suppress(pa.ArrowInvalid):
                stamps = _trimmed(column)
                stamps.slice(0, 64).cast(pa.timestamp("us", zone))
                time_us = stamps.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy()
                return (time_us - (0 if zone else clock.utc_offset_s * 10**6)) / 1e6
        return self._each(name, lambda text: clock.time_s(text, self.decimal_comma))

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
                raise InputError(f'{self.path}, {self.place} {line}: {name} is "{text.strip()[:80]}". {cure}') from None
        return values, indices

    def _as_floats(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if column.type == pa.float64():
            return column
        if self.decimal_comma:
            if pc.any(pc.match_substring(column, ".")).as_py():
                raise pa.ArrowInvalid("a point may group thousands")
            column = pc.replace_substring(column, ",", ".")
        return _trimmed(column).cast(pa.float64())

    def _each(self, name: str, read: Callable[[str], float]) -> Floats:
        """The slow way, which takes more spellings and can say which cell is wrong."""
        values, indices = self.labels(name, read)
        return np.array(values, np.float64)[indices]


class Wanted(NamedTuple):
    """What helps a format to find its table: the plain names that may be of use, and whether a set of them will do."""

    numeric: Collection[str]
    textual: Collection[str]
    fits: Callable[[list[str]], bool]
    layout: LineLayout | None  # stands in for a missing header


class Table(Protocol):
    """It can be read once. `titles` are its columns as written, and `names` their plain names."""

    path: Path
    titles: list[str]
    names: list[str]
    layout: LineLayout | None = None  # of delimited text
    first_row: Sequence[str] = ()  # likewise

    def rows(self, numbers: Sequence[str], texts: Sequence[str], tally: Tally, typed: bool = False) -> Iterator[Rows]:
        """Those of the named columns that exist. In a file `typed` by hand, a broken row is an error."""


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(ABSENT)), None, column)
