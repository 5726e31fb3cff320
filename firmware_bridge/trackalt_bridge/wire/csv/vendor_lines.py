"""Turn the cells of CSV lines into updates by a column map, a batch of lines at a time."""

import csv
import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.columns.column_map import LineLayout
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.columns.spellings import DECIMAL_COMMA, Clock, number_of, split_cells
from trackalt_bridge.faults import update_faults
from trackalt_bridge.records import Floats, Updates

Value = TypeVar("Value")

_NOT_UTF_8 = re.compile("[\ud800-\udfff]")


class VendorLines:
    """Lines of one layout, which are kept until they are converted."""

    def __init__(self, mapping: Mapping, layout: LineLayout) -> None:
        self.mapping, self.layout = mapping, layout
        self._numeric = [at for at, name in enumerate(layout.names) if name in mapping.numeric]
        self._rows: list[list[str]] = []
        self._checked: list[bool] = []

    def cells(self, text: str) -> list[str]:
        """Those of a line, if it has the right number of them."""
        layout = self.layout
        try:
            cells = split_cells(text, layout.delimiter)
        except csv.Error:
            return []
        if len(cells) != len(layout.names):
            return []
        # Each line is judged alone, so that the result does not depend on how the bytes were split.
        undecided = layout.delimiter != "," and not layout.decimal_comma
        if undecided and any(DECIMAL_COMMA.fullmatch(cells[at]) for at in self._numeric):
            for at in self._numeric:
                cells[at] = cells[at].replace(",", ".")
        return cells

    def keep(self, cells: list[str], checked: bool) -> None:
        self._rows.append(cells)
        self._checked.append(checked)

    def __len__(self) -> int:
        return len(self._rows)

    def converted(self) -> Updates:
        """The updates of those of the kept lines that can be read. There must be a line."""
        cells = _LineCells(self._rows, self.layout)
        updates = self.mapping.updates(cells)
        updates["checked"] = self._checked
        self._rows, self._checked = [], []
        return updates[~np.logical_or.reduce([cells.bad, *(faulty for _, faulty in update_faults(updates))])]


class _LineCells:
    """Lines as `mapping.Cells`. A cell that cannot be read marks its line as `bad`."""

    def __init__(self, rows: list[list[str]], layout: LineLayout) -> None:
        self._columns = dict(zip(layout.names, zip(*rows, strict=True), strict=True))
        self._decimal_comma = layout.decimal_comma
        self.bad = np.zeros(len(rows), bool)

    def __len__(self) -> int:
        return len(self.bad)

    def __contains__(self, name: str) -> bool:
        return bool(name) and name in self._columns

    def numbers(self, name: str, unit: str) -> Floats:
        return self._floats(name, number_of)

    def times(self, name: str, clock: Clock) -> Floats:
        return self._floats(name, clock.time_s)

    def labels(self, name: str, read: Callable[[str], Value]) -> tuple[list[Value], NDArray[np.int32]]:
        values = []
        for row, text in enumerate(self._columns[name]):
            try:
                if not text.isascii() and _NOT_UTF_8.search(text):
                    raise ValueError
                values.append(read(text))
            except ValueError:
                self.bad[row] = True
                values.append(read(""))
        return values, np.arange(len(values), dtype=np.int32)

    def _floats(self, name: str, read: Callable[[str, bool], float]) -> Floats:
        return np.array(self.labels(name, lambda text: read(text, self._decimal_comma))[0])
