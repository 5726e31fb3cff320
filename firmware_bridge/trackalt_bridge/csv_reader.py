"""Read the CSV line protocol, with no I/O: bytes in, updates and resets out."""

import csv
import logging
import re
import zlib
from collections.abc import Iterator

import numpy as np

from trackalt_bridge.checksum_watch import ChecksumWatch
from trackalt_bridge.csv_parser import (
    DAMAGED,
    DONE,
    FULL,
    MAX_LINE_BYTES,
    OTHER_CHECKED_LINE,
    OTHER_LINE,
    UNCHECKED,
    as_slots,
    layout_of,
    parse_lines,
)
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import (
    ANSWER,
    ANSWER_NUMBERS,
    REQUIRED_COLUMNS,
    UPDATE,
    UPDATE_COLUMNS,
    Answers,
    Status,
    Updates,
    track_ids,
)
from trackalt_bridge.wire import Reset

log = logging.getLogger("trackalt")

_BLOCK_ROWS = 4096
_DEFAULT_LAYOUT = layout_of(UPDATE_COLUMNS)
# A name does not start like a number, which tells a header from one that ran into an update.
_COLUMN_NAME = re.compile(r"([^\d+.-].*)?")
CHECKED_LINE = re.compile(rb"(.*)\*([0-9a-fA-F]{8})")


class Decoder:
    """Holds at most one unfinished line. A line that cannot be read is counted in `unreadable` and skipped."""

    def __init__(self, feed: Feed = PLAIN_FEED) -> None:
        self.unreadable = 0
        self._controls = feed.controls
        self._layout, self._header = _DEFAULT_LAYOUT, b""
        self._ignored_columns: list[str] = []
        self._watch = ChecksumWatch()
        self._unfinished = b""
        self._row = 0
        self._start_block()

    @property
    def context(self) -> bytes:
        """What a new decoder must be fed to carry on from here."""
        return self._header + self._watch.context + self._unfinished

    def feed(self, data: bytes) -> Iterator[Updates | Reset]:
        """The updates and resets that `data` completes, in order. Take them all; the arrays are yours to keep."""
        text, at, outcome = self._unfinished + data, 0, FULL
        first = self._row
        while outcome != DONE:
            outcome, self._row, at, start, end, any_checked = parse_lines(
                text, at, self._layout, self._block, self._slots, self._row, self._watch.distrust > 0
            )
            if any_checked and self._controls:
                self._watch.note_checked()
            reset = False
            if outcome in (OTHER_LINE, OTHER_CHECKED_LINE):
                reset = self._take_other_line(text[start:end].strip(), outcome == OTHER_CHECKED_LINE)
            elif outcome == UNCHECKED and not self._controls:
                self._row += 1  # datagrams arrive whole, and may come from several senders
            elif outcome in (DAMAGED, UNCHECKED):
                self._refuse(readable=outcome == UNCHECKED)
            if self._row > first and (reset or outcome in (DONE, FULL)):
                yield self._block[first : self._row]
                first = self._row
            if reset:
                yield Reset()
            if outcome == FULL:
                self._start_block()
                first = self._row = 0
        # One byte too many is enough to refuse an overlong line when its end comes.
        self._unfinished = text[at : at + MAX_LINE_BYTES + 1]

    def finish(self) -> Iterator[Updates | Reset]:
        """At the end of input: a last line needs no line end."""
        return self.feed(b"\n")

    def _start_block(self) -> None:
        # Updates are handed out as successive slices of a block, so none is copied and none is overwritten.
        self._block = np.zeros(_BLOCK_ROWS, UPDATE)
        self._slots = as_slots(self._block)

    def _refuse(self, readable: bool) -> None:
        self.unreadable += 1
        if header := self._watch.note_refused(readable):
            self._take_other_line(header, checked=False)

    def _take_other_line(self, line: bytes, checked: bool) -> bool:
        """Act on a line that is not an update. Returns whether it was a reset."""
        if line == b"#reset" and self._controls:
            self._layout, self._header = _DEFAULT_LAYOUT, b""
            self._watch = ChecksumWatch()
            return True
        if line.startswith(b"#"):
            return False
        columns = _header_columns(line)
        if not columns or not (self._controls or tuple(columns) == UPDATE_COLUMNS[: len(columns)]):
            self._refuse(readable=False)
            return False
        if not self._controls:
            return False
        if not checked and self._watch.holds_back(
            line, columns, _header_columns(self._header.strip()) or UPDATE_COLUMNS
        ):
            self.unreadable += 1
            return False
        self._layout, self._header = layout_of(columns), line + b"\n"
        ignored = [name for name in columns if name and name not in UPDATE_COLUMNS]
        if ignored and ignored != self._ignored_columns:
            log.warning("Ignoring the header's columns %s. Ours are %s.", ", ".join(ignored), ", ".join(UPDATE_COLUMNS))
        self._ignored_columns = ignored
        return False


def _fields(line: bytes) -> list[str]:
    return next(csv.reader([line.decode(errors="surrogateescape")], skipinitialspace=True))


def _header_columns(line: bytes) -> list[str]:
    """The names in a header, or none if the line is not beyond doubt a header."""
    if b"track_id" not in line.lower():
        return []
    names = [name.strip().lower() for name in _fields(line)]
    whole = all(names.count(name) == 1 for name in {*REQUIRED_COLUMNS, *(set(names) & set(UPDATE_COLUMNS))})
    return names if whole and all(name.isprintable() and _COLUMN_NAME.fullmatch(name) for name in names) else []


def decode_answer(line: bytes) -> Answers | None:
    """An array of one answer, with its id as the device wrote it, or None if the line is damaged or no answer."""
    line = line.strip()
    answer = np.zeros(1, ANSWER)
    if checked := CHECKED_LINE.fullmatch(line):
        line = checked[1]
        if zlib.crc32(line) != int(checked[2], 16):
            return None
        answer["checked"] = True
    try:
        time, track_id, *numbers, status = _fields(line)
        answer["time"] = float(time)
        for name, number in zip(ANSWER_NUMBERS, numbers, strict=True):
            answer[name] = float(number or "nan")
        answer["status"] = Status[status.upper()]
    except (ValueError, KeyError, csv.Error):
        return None
    track_ids(answer)[0] = track_id.encode(errors="surrogateescape")
    return answer
