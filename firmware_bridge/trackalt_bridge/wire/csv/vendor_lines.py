"""Turn CSV lines into updates by a column map: plain ones in compiled code, and the others a batch at a time."""

import csv
import functools
import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.columns.column_map import LineLayout
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.columns.spellings import DECIMAL_COMMA, Clock, number_of, split_cells
from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats, Update, Updates
from trackalt_bridge.validity import keep_readable
from trackalt_bridge.values import encoded_track_id, radar_id
from trackalt_bridge.wire.cells import ID, NAME, NUMBER, TIME, CellReader, Field, Fields, States, read_line, set_id
from trackalt_bridge.wire.checksum import SUFFIX_BYTES, judge_checksum
from trackalt_bridge.wire.rows import BLOCK_ROWS, SLOTS, Block, as_slots
from trackalt_bridge.wire.splitting import HASH, TAB, line_end, trimmed

Value = TypeVar("Value")

_NOT_UTF_8 = re.compile("[\ud800-\udfff]")


@entry_point
def _parse_lines(
    text: bytes,
    at: int,
    row: int,
    states: States,
    fields: Fields,
    blank: Floats,
    values: Floats,
    updates: Updates,
    slots: Floats,
    needs_checksum: bool,
    checksums_bind: bool,
) -> tuple[int, int, bool]:
    """As `parser.parse_lines` does, with each field's value in `values` too."""
    state, any_checked = states[0], False
    while row < len(updates):
        stop = line_end(text, at)
        if stop < 0:
            break
        first, end = trimmed(text, at, stop, TAB)
        if first < end:
            checked, sound = judge_checksum(text, at, end, needs_checksum)
            if not sound or text[first] == HASH:
                break
            if not read_line(text, at, end - SUFFIX_BYTES if checked else stop, state, fields, values[row]):
                break
            for slot in range(len(blank)):
                slots[row, slot] = blank[slot]
            update: Update = updates[row]
            for index in range(len(fields)):
                field = fields[index]
                if field.kind == ID:
                    set_id(update, text, state.starts[field.column], state.ends[field.column])
                elif field.slot >= 0:
                    slots[row, field.slot] = values[row, index]
            if not update.time >= 0:  # it may be a header
                break
            update.checked = checked
            any_checked |= checked
            needs_checksum |= checked and checksums_bind
            row += 1
        at = stop + 1
    return at, row, any_checked


class VendorLines:
    """Lines of one layout. Each takes a row of the decoder's block, which is not whole until `completed`."""

    def __init__(self, mapping: Mapping, layout: LineLayout) -> None:
        self.mapping, self.layout = mapping, layout
        self._numeric = [at for at, name in enumerate(layout.names) if name in mapping.numeric]
        self._kept: dict[int, list[str]] = {}  # by row
        places = {name: at for at, name in enumerate(layout.names) if name}
        fields = {name: self._field(name, places) for name, column in mapping.columns.items() if column in places}
        self._reader = CellReader(list(fields.values()), len(layout.names), layout.delimiter, layout.decimal_comma)
        # An empty line gives the constants.
        empty = _LineCells([[""] * len(layout.names)], layout)
        self._blank = as_slots(mapping.updates(empty))[0]
        self._polar = [name for name in mapping.mapped if name not in SLOTS]
        self._names = [*fields, *(name for name in self._polar if name not in fields)]
        self._values = np.zeros((BLOCK_ROWS, len(self._names)))
        for at, name in enumerate(self._names[len(fields) :], len(fields)):
            self._values[:, at] = mapping.numbers(name, empty)

    def _field(self, name: str, places: dict[str, int]) -> Field:
        mapping, comma = self.mapping, self.layout.decimal_comma
        column, slot = places[mapping.columns[name]], SLOTS.get(name, -1)
        if name.endswith("_id"):
            return Field(ID, column, encoded_track_id) if name == "track_id" else Field(NAME, column, radar_id, slot)
        if name.endswith("time"):
            clock, date = mapping.clock(name), places.get(mapping.dates.get(name, ""), -1)
            read = functools.partial(clock.time_s, decimal_comma=comma)
            return Field(TIME, column, read, slot, clock=clock, date_column=date, read_date=clock.midnight_s)
        return Field(NUMBER, column, number_of, slot, mapping.factor(name), mapping.has_codes(name))

    def parse(self, text: bytes, at: int, block: Block, needs_checksum: bool, checksums_bind: bool) -> tuple[int, bool]:
        """Read plain lines from `at` on. Returns where the first other one starts, and whether any had a checksum."""
        reader, any_checked = self._reader, False
        rows = reader.states, reader.fields, self._blank, self._values, block.updates, block.slots
        while True:
            needed = needs_checksum or (any_checked and checksums_bind)
            at, block.row, checked = _parse_lines(text, at, block.row, *rows, needed, checksums_bind)
            any_checked |= checked
            if at == len(text) or not reader.learn(text):
                return at, any_checked

    def cells(self, text: str, line: bytes) -> list[str]:
        """Those of a line's text, if it has the right number of them."""
        layout = self.layout
        try:
            cells = split_cells(text, layout.delimiter)
        except csv.Error:
            return []
        if layout.delimiter == "\t":  # the text has lost the tabs before empty cells at its end
            cells += [""] * min(len(layout.names) - len(cells), line.count(b"\t", len(line.rstrip())))
        if len(cells) != len(layout.names):
            return []
        # Each line is judged alone, so that the result does not depend on how the bytes were split.
        undecided = layout.delimiter != "," and not layout.decimal_comma
        if undecided and any(DECIMAL_COMMA.fullmatch(cells[at]) for at in self._numeric):
            for at in self._numeric:
                cells[at] = cells[at].replace(",", ".")
        return cells

    def keep(self, cells: list[str], checked: bool, block: Block) -> None:
        self._kept[block.row], block.updates["checked"][block.row] = cells, checked
        block.row += 1

    def converted(self, rows: list[list[str]]) -> Updates:
        """An update for each row of cells. One that cannot be read has no time."""
        cells = _LineCells(rows, self.layout)
        updates = self.mapping.updates(cells)
        updates["time"][cells.bad] = np.nan
        return updates

    def completed(self, block: Block) -> Updates:
        """The readable ones among the block's new rows."""
        rows, updates = slice(block.given, block.row), block.take()
        if self._polar and len(self._kept) < len(updates):
            self.mapping.derive(updates, lambda name: self._values[rows, self._names.index(name)])
        if self._kept:
            places, converted = list(self._kept), self.converted(list(self._kept.values()))
            converted["checked"] = block.updates["checked"][places]
            block.slots[places], self._kept = as_slots(converted), {}
        return updates[: keep_readable(updates)]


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
