"""Read a vendor's CSV lines by a column map, with no I/O. Lines in our own columns go on to `csv_reader`."""

import csv
import logging
import math
import re
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.checksum_watch import ChecksumWatch
from trackalt_bridge.column_map import ColumnMap, Layout
from trackalt_bridge.csv_parser import MAX_LINE_BYTES
from trackalt_bridge.csv_reader import CHECKED_LINE, Decoder
from trackalt_bridge.days import Calendar
from trackalt_bridge.feed import Feed
from trackalt_bridge.mapping import Mapping, update_faults
from trackalt_bridge.names import ABSENT
from trackalt_bridge.records import REQUIRED_COLUMNS, Floats, Updates
from trackalt_bridge.spellings import DECIMAL_COMMA, DELIMITERS, Clock, number_of, split_cells, split_names
from trackalt_bridge.wire import Reset, UpdateDecoder

log = logging.getLogger("trackalt")

Value = TypeVar("Value")

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\ufffd]")


def csv_decoder(feed: Feed) -> UpdateDecoder:
    return VendorDecoder(feed) if feed.date or (feed.columns and feed.columns.tracks) else Decoder(feed)


class _LineCells:
    """Lines as `mapping.Cells`. A cell that cannot be read marks its line as `bad`."""

    def __init__(self, rows: list[list[str]], layout: Layout) -> None:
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
                if _CONTROL.search(text):
                    raise ValueError
                values.append(read(text))
            except ValueError:
                self.bad[row] = True
                values.append(read(""))
        return values, np.arange(len(values), dtype=np.int32)

    def _floats(self, name: str, read: Callable[[str, bool], float]) -> Floats:
        return np.array(
            self.labels(name, lambda text: math.nan if text in ABSENT else read(text, self._decimal_comma))[0]
        )


class VendorDecoder:
    """A header says whose lines follow. Before one, a line is the vendor's if it reads as such, and else ours.

    Once a vendor's line has been read, no other is taken for ours: cut short, it could pass feet for metres.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed, self._columns = feed, feed.columns or ColumnMap()
        self._mapping = Mapping("tracks", self._columns.tracks)
        self._ours = Decoder(feed)
        self._unreadable = 0
        self._unfinished = b""
        self._rows: list[list[str]] = []
        self._checked: list[bool] = []
        self._warned = False
        self._restart()

    @property
    def unreadable(self) -> int:
        return self._unreadable + self._ours.unreadable

    @property
    def layout(self) -> Layout | None:
        """That of the vendor's lines, if it is those that are coming."""
        return self._layout if self._is_vendors else None

    @property
    def context(self) -> bytes:
        """What a new decoder must be fed to carry on from here. It holds the vendor's header, sent or not."""
        if self._is_vendors and self._layout:
            header = self._layout.delimiter.join(self._layout.names).encode() + b"\n"
            return header + self._watch.context + self._unfinished
        return self._ours.context + self._unfinished

    def feed(self, data: bytes) -> Iterator[Updates | Reset]:
        *lines, rest = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = rest[: MAX_LINE_BYTES + 1]
        for item in self._items(lines):
            yield item if isinstance(item, Reset) else self._calendar.date(item)

    def finish(self) -> Iterator[Updates | Reset]:
        return self.feed(b"\n")

    def _restart(self) -> None:
        self._layout = self._columns.layout
        self._is_vendors: bool | None = None if self._columns.tracks else False
        self._calendar = Calendar(self._feed.date)
        self._watch = ChecksumWatch()  # of the vendor's lines: the decoder of ours has its own

    def _items(self, lines: list[bytes]) -> Iterator[Updates | Reset]:
        for_ours: list[bytes] = []
        for line in lines:
            if not line.strip():
                continue
            text, checked = _text(line)
            header = self._header(text) if text else None
            if self._is_vendors is False and not header and text.strip() != "#reset":
                for_ours.append(line + b"\n")
                continue
            if for_ours:
                yield from self._ours.feed(b"".join(for_ours))
                for_ours.clear()
            if checked and text and self._feed.controls:
                self._watch.note_checked()
            present = self.layout
            if header and present and not checked and self._watch.holds_back(line, header.names, present.names):
                self._unreadable += 1
            elif header or text.lstrip().startswith("#"):
                yield from self._converted()
                if header and not self._feed.controls:
                    self._unreadable += not self._layout or header.names != self._layout.names
                elif header and self._mapping.is_for(header.names):
                    self._layout, self._is_vendors = header, True
                else:
                    self._is_vendors = False if header else self._is_vendors
                    for reset in self._ours.feed(line + b"\n"):
                        self._restart()
                        yield reset
            elif self._is_vendors:
                yield from self._vendors(text, checked)
            else:
                yield from self._first(line, text, checked)
        if for_ours:
            yield from self._ours.feed(b"".join(for_ours))
        yield from self._converted()

    def _vendors(self, text: str, checked: bool) -> Iterator[Updates | Reset]:
        cells = self._cells(text)
        if not self._keep(cells, checked):
            self._unreadable += 1
            if header := self._watch.note_refused(readable=bool(cells)):
                yield from self._items([header])

    def _first(self, line: bytes, text: str, checked: bool) -> Iterator[Updates | Reset]:
        """A line before any header, and before any of the vendor's."""
        unreadable = self._unreadable
        if self._keep(self._cells(text), checked) and (read := list(self._converted())):
            self._is_vendors = True
            yield from read
            return
        self._unreadable = unreadable
        if self._layout:
            yield from self._ours.feed(line + b"\n")
            return
        self._unreadable += 1
        if not self._warned:
            log.warning('The order of the columns is not known yet. Send a header, or put header = "…" in [tracks].')
        self._warned = True

    def _header(self, text: str) -> Layout | None:
        """The vendor's header or ours, if the line is one."""
        folded = text.lower()
        choices = (self._mapping.needed, REQUIRED_COLUMNS)
        if not any(all(name.partition("_")[0] in folded for name in needed) for needed in choices):
            return None
        for delimiter in DELIMITERS:
            try:
                names = split_names(text, delimiter)
            except csv.Error:
                continue
            if self._mapping.is_for(names):
                if all(names.count(name) == 1 for name in self._mapping.needed):
                    known = self._layout
                    return Layout(
                        names, delimiter, bool(known and known.delimiter == delimiter and known.decimal_comma)
                    )
            elif delimiter == "," and set(names).issuperset(REQUIRED_COLUMNS):
                return Layout(names)
        return None

    def _cells(self, text: str) -> list[str]:
        """Those of a line, if it has the vendor's number of them."""
        if not (layout := self._layout) or not text:
            return []
        try:
            cells = split_cells(text, layout.delimiter)
        except csv.Error:
            return []
        if len(cells) != len(layout.names):
            return []
        if layout.delimiter != "," and not layout.decimal_comma:
            # Each line is judged alone, so that the result does not depend on how the bytes were split.
            numeric = [at for at, name in enumerate(layout.names) if name in self._mapping.numeric]
            if any(DECIMAL_COMMA.fullmatch(cells[at]) for at in numeric):
                for at in numeric:
                    cells[at] = cells[at].replace(",", ".")
        return cells

    def _keep(self, cells: list[str], checked: bool) -> bool:
        """Keep a line for conversion, unless it is damaged."""
        if not cells or (self._watch.distrust and not checked):
            return False
        self._rows.append(cells)
        self._checked.append(checked)
        return True

    def _converted(self) -> Iterator[Updates]:
        if not self._rows or not self._layout:
            return
        cells = _LineCells(self._rows, self._layout)
        updates = self._mapping.updates(cells)
        updates["checked"] = self._checked
        self._rows, self._checked = [], []
        bad = np.logical_or.reduce([cells.bad, *(faulty for _, faulty in update_faults(updates))])
        self._unreadable += int(bad.sum())
        if not bad.all():
            yield updates[~bad]


def _text(line: bytes) -> tuple[str, bool]:
    """A line without its checksum, and whether it had one. A damaged line is empty."""
    if len(line) > MAX_LINE_BYTES:
        return "", False
    if checked := CHECKED_LINE.fullmatch(line.rstrip()) if b"*" in line else None:
        line = checked[1] if zlib.crc32(checked[1]) == int(checked[2], 16) else b""
    return line.decode("utf-8-sig", "replace"), bool(checked)
