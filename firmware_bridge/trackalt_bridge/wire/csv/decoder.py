"""Read the CSV line protocol, in our columns or a vendor's, with no I/O: bytes in, updates and resets out."""

import functools
import logging
from collections.abc import Iterator

import msgspec

from trackalt_bridge.columns.column_map import ColumnMap, LineLayout
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import UPDATE_COLUMNS, Updates
from trackalt_bridge.validity import keep_readable
from trackalt_bridge.wire.csv.checksum_watch import ChecksumWatch
from trackalt_bridge.wire.csv.lines import header_of, text_of, update_of
from trackalt_bridge.wire.csv.parser import parse_lines, slots_of
from trackalt_bridge.wire.csv.vendor_lines import VendorLines
from trackalt_bridge.wire.protocol import Reset, UpdateDecoder
from trackalt_bridge.wire.rows import BLOCK_ROWS, Block
from trackalt_bridge.wire.splitting import LINE_END, unfinished_line

log = logging.getLogger("trackalt")

_OUR_LAYOUT = LineLayout(list(UPDATE_COLUMNS))


@functools.cache
def _load_compiled_code(mapped: bool) -> None:
    """That which a sample in our own columns does not reach, so that no line waits for it."""
    vendors, block = VendorLines(Mapping("tracks"), _OUR_LAYOUT), Block()
    vendors.completed(block)
    if mapped:
        vendors.parse(b"", 0, block, needs_checksum=False, checksums_bind=False)


class CsvDecoder(UpdateDecoder):
    """A line that cannot be read is counted in `unreadable` and skipped.

    A header says whose lines follow. Until one arrives, the vendor's columns are tried first and then ours. Once a
    vendor's line has been read, no other is taken for ours: cut short, it could pass feet for metres.
    """

    def __init__(self, feed: Feed = PLAIN_FEED) -> None:
        self._controls, self._columns = feed.controls, feed.columns or ColumnMap()
        self._mapping = Mapping("tracks", self._columns.tracks)
        self._unfinished, self._last_warning = b"", ""
        self._block = Block()
        self._restart()
        _load_compiled_code(mapped=bool(self._columns.tracks))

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
            block, needs_checksum, any_checked = self._block, self._watch.distrust > 0, False
            if self._decided and self._vendors is None:
                at, block.row, any_checked = parse_lines(
                    text, at, self._order, block.updates, block.slots, block.row, needs_checksum, self._controls
                )
            # With no mapping, the vendors' parser would be compiled in mid-stream, for a header with another delimiter.
            elif self._decided and self._vendors and self._columns.tracks:
                at, any_checked = self._vendors.parse(text, at, block, needs_checksum, self._controls)
            if any_checked and self._controls:
                self._watch.note_checked()
            if block.row == BLOCK_ROWS:
                yield from self._updates()
                self._block = Block()
            elif at < len(text) and (end := LINE_END.search(text, at)):
                yield from self._take(text[at : end.start()])
                at = end.end()
            else:
                break
        yield from self._updates()
        self._unfinished = unfinished_line(text) if at < len(text) else b""

    def finish(self) -> Iterator[Updates | Reset]:
        return self.feed(b"\n")

    def _restart(self) -> None:
        columns = self._columns
        self._header: LineLayout | None = None
        self._order = slots_of(UPDATE_COLUMNS)
        self._vendors = VendorLines(self._mapping, columns.layout) if columns.tracks and columns.layout else None
        self._decided = not columns.tracks
        self._watch = ChecksumWatch()

    def _updates(self) -> list[Updates]:
        """Those that have been read since the last call, if any."""
        block = self._block
        if self._vendors is None or not self._decided:
            return [block.take()] if block.row > block.given else []
        if not (lines := block.row - block.given):
            return []
        updates = self._vendors.completed(block)
        self.unreadable += lines - len(updates)
        return [updates] if len(updates) else []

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
            yield from self._take_undecided(text, line, checked)
        elif self._vendors is None:
            yield from self._take_ours(text, checked)
        elif (cells := self._vendors.cells(text, line)) and (checked or not self._watch.distrust):
            self._vendors.keep(cells, checked, self._block)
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
            self._block.updates[self._block.row] = update[0]
            self._block.row += 1

    def _take_undecided(self, text: str, line: bytes, checked: bool) -> Iterator[Updates | Reset]:
        if self._vendors is None:
            self.unreadable += 1
            self._warn('The order of the columns is not known yet. Send a header, or put header = "…" in [tracks].')
            return
        cells = self._vendors.cells(text, line) if checked or not self._watch.distrust else []
        if cells and keep_readable(updates := self._vendors.converted([cells])):
            yield from self._updates()
            self._decided, updates["checked"] = True, checked
            yield updates
        else:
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
        if plain or header != known or not is_vendors or not self.layout:
            self._vendors = None if plain else VendorLines(self._mapping if is_vendors else Mapping("tracks"), header)
        if not is_vendors and (ignored := [name for name in header.names if name and name not in UPDATE_COLUMNS]):
            self._warn(f"Ignoring the header's columns {', '.join(ignored)}. Ours are {', '.join(UPDATE_COLUMNS)}.")

    def _warn(self, warning: str) -> None:
        if warning != self._last_warning:
            log.warning("%s", warning)
        self._last_warning = warning
