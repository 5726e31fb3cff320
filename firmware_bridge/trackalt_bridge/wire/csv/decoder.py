"""Read the CSV line protocol, in our columns or a vendor's, with no I/O: bytes in, updates and resets out."""

import logging
import re
from collections.abc import Iterator

import msgspec
import numpy as np

from trackalt_bridge.columns.column_map import ColumnMap, LineLayout
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import UPDATE, UPDATE_COLUMNS, Updates
from trackalt_bridge.wire.csv.checksum_watch import ChecksumWatch
from trackalt_bridge.wire.csv.lines import header_of, text_of, update_of
from trackalt_bridge.wire.csv.parser import MAX_LINE_BYTES, as_slots, parse_lines, slots_of
from trackalt_bridge.wire.csv.vendor_lines import VendorLines
from trackalt_bridge.wire.protocol import Reset, UpdateDecoder

log = logging.getLogger("trackalt")

_BLOCK_ROWS = 4096
_OUR_LAYOUT = LineLayout(list(UPDATE_COLUMNS))
_LINE_END = re.compile(rb"[\r\n]")


class CsvDecoder(UpdateDecoder):
    """A line that cannot be read is counted in `unreadable` and skipped.

    A header says whose lines follow. Until one arrives, the vendor's columns are tried first and then ours. Once a
    vendor's line has been read, no other is taken for ours: cut short, it could pass feet for metres.
    """

    def __init__(self, feed: Feed = PLAIN_FEED) -> None:
        self._controls, self._columns = feed.controls, feed.columns or ColumnMap()
        self._mapping = Mapping("tracks", self._columns.tracks)
        self._unfinished, self._last_warning = b"", ""
        self._row = self._given = 0
        self._start_block()
        self._restart()

    @property
    def layout(self) -> LineLayout | None:
        vendors = self._vendors if self._decided else None
        return vendors.layout if vendors is not None and vendors.mapping.mapped else None

    @property
    def context(self) -> bytes:
        """What a new decoder must be fed to carry on from here. It holds the vendor's header, sent or not."""
        header = self.layout or self._header
        line = header.delimiter.join(header.names).encode() + b"\n" if header else b""
        return line + self._watch.context + self._unfinished

    def feed(self, data: bytes) -> Iterator[Updates | Reset]:
        text, at = self._unfinished + data, 0
        while True:
            if self._row == _BLOCK_ROWS:
                yield from self._updates()
                self._start_block()
            if self._decided and self._vendors is None:
                needs_checksum = self._watch.distrust > 0
                self._row, at, any_checked = parse_lines(
                    text, at, self._order, self._block, self._slots, self._row, needs_checksum, self._controls
                )
                if any_checked and self._controls:
                    self._watch.note_checked()
            if at == len(text) or not (end := _LINE_END.search(text, at)):
                break
            if self._row < _BLOCK_ROWS:
                yield from self._take(text[at : end.start()])
                at = end.end()
        yield from self._updates()
        # One byte too many is enough to refuse an overlong line when its end comes.
        self._unfinished = text[at : at + MAX_LINE_BYTES + 1]

    def finish(self) -> Iterator[Updates | Reset]:
        return self.feed(b"\n")

    def _start_block(self) -> None:
        # Updates are handed out as successive slices of a block, so none is copied and none is overwritten.
        self._block = np.zeros(_BLOCK_ROWS, UPDATE)
        self._slots, self._row, self._given = as_slots(self._block), 0, 0

    def _restart(self) -> None:
        columns = self._columns
        self._header: LineLayout | None = None
        self._order = slots_of(UPDATE_COLUMNS)
        self._vendors = VendorLines(self._mapping, columns.layout) if columns.tracks and columns.layout else None
        self._decided = not columns.tracks
        self._watch = ChecksumWatch()

    def _updates(self) -> Iterator[Updates]:
        """Those that have been read since the last call."""
        if self._row > self._given:
            given, self._given = self._given, self._row
            yield self._block[given : self._row]
        if self._vendors is not None and (lines := len(self._vendors)):
            updates = self._vendors.converted()
            self.unreadable += lines - len(updates)
            if len(updates):
                yield updates

    def _take(self, line: bytes) -> Iterator[Updates | Reset]:
        """Act on any line that the compiled parser has left."""
        text, checked = text_of(line)
        if checked and self._controls:  # datagrams arrive whole, and may come from several senders
            self._watch.note_checked()
        if text is None:
            yield from self._refuse(readable=False)
        elif text.strip() == "#reset" and self._controls:
            yield from self._updates()
            self._restart()
            yield Reset()
        elif not text.strip() or text.lstrip().startswith("#"):
            return
        elif header := header_of(text, self._mapping):
            yield from self._updates()
            self._take_header(header, line, checked)
        elif not self._decided:
            yield from self._take_undecided(text, checked)
        elif self._vendors is None:
            yield from self._take_ours(text, checked)
        elif (cells := self._vendors.cells(text)) and (checked or not self._watch.distrust):
            self._vendors.keep(cells, checked)
        else:
            yield from self._refuse(readable=bool(cells))

    def _refuse(self, readable: bool) -> Iterator[Updates | Reset]:
        self.unreadable += 1
        if header := self._watch.note_refused(readable):
            yield from self._take(header)

    def _take_ours(self, text: str, checked: bool) -> Iterator[Updates | Reset]:
        update = update_of(text, (self._header or _OUR_LAYOUT).names)
        if update is None or (self._watch.distrust and not checked):
            yield from self._refuse(readable=update is not None)
        else:
            update["checked"] = checked
            self._block[self._row] = update[0]
            self._row += 1

    def _take_undecided(self, text: str, checked: bool) -> Iterator[Updates | Reset]:
        if self._vendors is None:
            self.unreadable += 1
            self._warn('The order of the columns is not known yet. Send a header, or put header = "…" in [tracks].')
            return
        if (cells := self._vendors.cells(text)) and (checked or not self._watch.distrust):
            self._vendors.keep(cells, checked)
            if len(updates := self._vendors.converted()):
                self._decided = True
                yield from self._updates()
                yield updates
                return
        yield from self._take_ours(text, checked)

    def _take_header(self, header: LineLayout, line: bytes, checked: bool) -> None:
        is_vendors, known = self._mapping.is_for(header.names), None if self._vendors is None else self._vendors.layout
        if not self._controls:
            expected = known.names if is_vendors and known else _OUR_LAYOUT.names[: len(header.names)]
            self.unreadable += header.names != expected
            return
        if not checked and self._watch.holds_back(
            line, header.names, (self.layout or self._header or _OUR_LAYOUT).names
        ):
            self.unreadable += 1
            return
        if known and known.delimiter == header.delimiter:
            header = msgspec.structs.replace(header, decimal_comma=known.decimal_comma)
        self._header, self._order, self._decided = header, slots_of(header.names), True
        plain = not is_vendors and header.delimiter == ","
        self._vendors = None if plain else VendorLines(self._mapping if is_vendors else Mapping("tracks"), header)
        if not is_vendors and (ignored := [name for name in header.names if name and name not in UPDATE_COLUMNS]):
            self._warn(f"Ignoring the header's columns {', '.join(ignored)}. Ours are {', '.join(UPDATE_COLUMNS)}.")

    def _warn(self, warning: str) -> None:
        if warning != self._last_warning:
            log.warning("%s", warning)
        self._last_warning = warning
