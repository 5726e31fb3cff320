"""What every decoder of truth does: bytes in, points out, with no I/O and in bounded memory."""

import struct
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.heard import HEARD, Heard, aircraft_key
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.wire.splitting import MAX_LINE_BYTES, lines_left, unfinished_line, whole_lines_end
from trackalt_bridge.wire.truth.news import NEWS, REASONS, keep_news
from trackalt_bridge.wire.truth.sniffing import what_to_give

# An aircraft's first position or two come before its first height, so a sound feed starts with a few that have none.
FIRST_POSITIONS = 5
# Once heights have come, this many in a row without one are no longer a few aircraft that send none.
LATER_POSITIONS = 500
# A connection may start in mid-record, so one unreadable record proves nothing.
_UNREADABLE_IN_A_ROW = 3
_SAMPLE_BYTES = 4096
_UNREADABLE = frozenset({NoTruth.DAMAGED, NoTruth.NOT_SBS, NoTruth.CUT_LINE})
# Shorter lines leave a parser short of rows, and Python then reads some of them.
_SHORT_LINE_BYTES = 24

# A point as compiled code holds it. `start` and `end` say where its id is.
_VALUES = Point._fields[1:7]
ROW = np.dtype([("aircraft", "i8"), *((name, "f8") for name in _VALUES), ("start", "i8"), ("end", "i8")])
Rows: TypeAlias = NDArray[np.void]
_PACKED_ROW = struct.Struct(f"=q{len(_VALUES)}d16x")


class Parsed(NamedTuple):
    """Messages that compiled code has read. It has counted those that are no point."""

    rows: Rows
    id_at: Callable[[int, int], str]


Message: TypeAlias = Point | NoTruth | Parsed


class TruthDecoder(ABC):
    """`decode` is for a port. A file's reader takes `points` instead, and judges them with the whole log in view."""

    name: str  # as `format=` takes it
    datum: str | None = "wgs84"
    how_to_get_heights = "Aircraft send it, so set the receiver to pass it on. For SBS, start readsb with --gnss"

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self._sample = b""  # the latest bytes, while nothing is readable
        self._unreadable = 0  # in a row
        self._states = np.zeros(1, NEWS)
        self._news = self._states[0]
        keep_news(np.zeros(0, ROW), self._states, np.zeros(0, HEARD))  # loads the compiled code

    @abstractmethod
    def _messages(self, pieces: list[bytes] | None, datagrams: bool) -> Iterable[Message]:
        """Of what a port gave, or with None, of what is still held."""

    @property
    def context(self) -> bytes:
        """What a new decoder must be fed to carry on from here."""
        return b""

    @property
    def break_pieces(self) -> list[bytes]:
        """To decode and to record when a port is back, so that a cut record is not joined to the next."""
        return [BAD_BYTES]

    def points(self, pieces: list[bytes] | None, datagrams: bool = False) -> list[Point]:
        """Every position, with or without a time and a height. None is the end of input."""
        points = []
        for message in self._readable(pieces, datagrams):
            if isinstance(message, Point):
                points.append(message)
            else:
                ids = map(message.id_at, message.rows["start"].tolist(), message.rows["end"].tolist())
                points += map(Point, ids, *(message.rows[name].tolist() for name in _VALUES))
        return points

    def decode(self, pieces: list[bytes] | None, datagrams: bool) -> Heard:
        """The truth that these pieces complete."""
        messages = self._readable(pieces, datagrams)
        if len(messages) == 1 and isinstance(messages[0], Parsed):
            rows = messages[0].rows
        else:
            packed = [
                _PACKED_ROW.pack(aircraft_key(each[0]), *each[1:7]) if isinstance(each, Point) else each.rows.tobytes()
                for each in messages
            ]
            rows = np.frombuffer(bytearray().join(packed), ROW)
        heard = np.empty(len(rows), HEARD)
        if (count := keep_news(rows, self._states, heard)) < len(rows):
            self._count(REASONS, self._news["skipped"].tolist())
        return heard[:count]

    def _readable(self, pieces: list[bytes] | None, datagrams: bool) -> list[Point | Parsed]:
        readable = []
        for message in self._messages(pieces, datagrams):
            if isinstance(message, tuple):
                readable.append(message)
                self._unreadable = 0
            else:
                self.skipped[message.value] += 1
                self._unreadable = self._unreadable + 1 if message in _UNREADABLE else 0
        if self._unreadable and pieces:
            self._sample = (self._sample + b"\n"[:datagrams].join(pieces))[-_SAMPLE_BYTES:]
        return readable

    def _count(self, reasons: Iterable[str], counts: Iterable[int]) -> None:
        for reason, count in zip(reasons, counts, strict=True):
            if count:
                self.skipped[reason] += count

    def finish(self) -> Heard:
        """At the end of input: the last record needs no terminator."""
        return self.decode(None, False)

    def warnings(self) -> list[str]:
        """What is wrong with the feed now."""
        if self._unreadable >= _UNREADABLE_IN_A_ROW:
            return [f"Nothing of the truth feed reads as {self.name}. {what_to_give(self._sample, self.name)}."]
        if self._lacks_heights():
            return [f"The truth feed has only pressure altitude, and no geometric height. {self.how_to_get_heights}."]
        if self._news["untimed"] >= FIRST_POSITIONS:
            return ["The truth feed's positions have no time. Use a receiver that gives one, such as readsb."]
        return []

    def _lacks_heights(self) -> bool:
        enough = LATER_POSITIONS if self._news["had_height"] else FIRST_POSITIONS
        return bool(self.datum and self._news["heightless"] >= enough)


class LineTruthDecoder(TruthDecoder):
    """A format with one message on each line."""

    def __init__(self) -> None:
        super().__init__()
        self._unfinished = b""
        self._parse(b"", 0, np.zeros(0, ROW))  # loads the compiled code, so that the first line is as quick as any

    def _parse(self, text: bytes, at: int, rows: Rows) -> tuple[int, Parsed | None]:
        """Read plain lines from `at` on into the rows, as `_message` would. Returns where the next line starts too."""
        return at, None

    @abstractmethod
    def _message(self, line: bytes) -> Point | NoTruth | None:
        """None for a line that is no message, such as a header."""

    @property
    def context(self) -> bytes:
        return self._unfinished

    @property
    def break_pieces(self) -> list[bytes]:
        return [BAD_BYTES, b"\n"] if self._unfinished else []

    def _messages(self, pieces: list[bytes] | None, datagrams: bool) -> list[Message]:
        data = b"\n".join([*pieces, b""]) if pieces and datagrams else b"\n" if pieces is None else b"".join(pieces)
        text = self._unfinished + data
        self._unfinished = unfinished_line(text)
        # Bytes that end no line must show in the warnings.
        if len(self._unfinished) > MAX_LINE_BYTES and BAD_BYTES not in text[whole_lines_end(text) :]:
            self._unreadable = max(self._unreadable, _UNREADABLE_IN_A_ROW)
        messages: list[Message] = []
        rows = np.empty(len(text) // _SHORT_LINE_BYTES + 1, ROW)

        def parse(text: bytes, at: int) -> int:
            nonlocal rows
            at, parsed = self._parse(text, at, rows)
            if parsed:
                messages.append(parsed)
                rows = rows[len(parsed.rows) :]
            return at

        for line in lines_left(text, parse):
            if (message := NoTruth.DAMAGED if len(line) > MAX_LINE_BYTES else self._message(line)) is not None:
                messages.append(message)
        return messages
