"""What every decoder of truth does: bytes in, points out, with no I/O and in bounded memory."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from trackalt_bridge.heard import HEARD, Heard, aircraft_keys, heard_points
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.truth_points import MAX_AIRCRAFT, MOVING_MPS, PRESSURE_ONLY, STALE, NoTruth, Point
from trackalt_bridge.wire.truth.sniffing import what_to_give

# An aircraft's first position or two come before its first height, so a sound feed starts with a few that have none.
FIRST_POSITIONS = 5
# Once heights have come, this many in a row without one are no longer a few aircraft that send none.
LATER_POSITIONS = 500
# readsb's longest lines have about 1,500 bytes. This is less than BAD_BYTES, which so spoils its line.
MAX_LINE_BYTES = 4096
# A connection may start in mid-record, so one unreadable record proves nothing.
_UNREADABLE_IN_A_ROW = 3
_SAMPLE_BYTES = 4096
_UNREADABLE = frozenset({NoTruth.DAMAGED, NoTruth.NOT_SBS, NoTruth.CUT_LINE})


class TruthDecoder(ABC):
    """`decode` is for a port. A file's reader takes `points` instead, and judges them with the whole log in view."""

    name: str  # as `format=` takes it
    datum: str | None = "wgs84"
    how_to_get_heights = "Aircraft send it, so set the receiver to pass it on. For SBS, start readsb with --gnss"

    def __init__(self) -> None:
        self.skipped: Counter[str] = Counter()
        self._sample = b""  # the latest bytes, while nothing is readable
        self._unreadable = self._untimed = self._heightless = 0  # each in a row
        self._had_height = False
        self._last: dict[str, Point] = {}

    @abstractmethod
    def _messages(self, pieces: list[bytes] | None, datagrams: bool) -> Iterable[Point | NoTruth]:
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
        for message in self._messages(pieces, datagrams):
            if isinstance(message, Point):
                points.append(message)
                self._unreadable = 0
            else:
                self.skipped[message.value] += 1
                self._unreadable = self._unreadable + 1 if message in _UNREADABLE else 0
        if self._unreadable and pieces:
            self._sample = (self._sample + b"\n"[:datagrams].join(pieces))[-_SAMPLE_BYTES:]
        return points

    def decode(self, pieces: list[bytes] | None, datagrams: bool) -> Heard:
        """The truth that these pieces complete."""
        if not (points := [point for point in self.points(pieces, datagrams) if self._is_news(point)]):
            return np.empty(0, HEARD)
        ids, time, lat_deg, lon_deg, alt_m, *_ = zip(*points, strict=True)
        heard = heard_points(aircraft_keys(ids), time, lat_deg, lon_deg, alt_m)
        if len(heard) < len(points):
            self.skipped["value absent or out of range"] += len(points) - len(heard)
        return heard

    def finish(self) -> Heard:
        """At the end of input: the last record needs no terminator."""
        return self.decode(None, False)

    def warnings(self) -> list[str]:
        """What is wrong with the feed now."""
        if self._unreadable >= _UNREADABLE_IN_A_ROW:
            return [f"Nothing of the truth feed reads as {self.name}. {what_to_give(self._sample, self.name)}."]
        if self._lacks_heights():
            return [f"The truth feed has only pressure altitude, and no geometric height. {self.how_to_get_heights}."]
        if self._untimed >= FIRST_POSITIONS:
            return ["The truth feed's positions have no time. Use a receiver that gives one, such as readsb."]
        return []

    def _lacks_heights(self) -> bool:
        return self._heightless >= (LATER_POSITIONS if self._had_height else FIRST_POSITIONS)

    def _note_height(self, has_height: bool) -> None:
        self._had_height |= has_height
        self._heightless = 0 if has_height else self._heightless + 1

    def _is_news(self, point: Point) -> bool:
        self._untimed = self._untimed + 1 if math.isnan(point.time) else 0
        if self.datum:
            self._note_height(not math.isnan(point.alt_m))
        if math.isnan(point.alt_m):
            self.skipped["no altitude" if math.isnan(point.pressure_alt_m) else PRESSURE_ONLY] += 1
            return False
        if len(self._last) >= MAX_AIRCRAFT:
            self._last.clear()
        last, self._last[point.aircraft_id] = self._last.get(point.aircraft_id), point
        in_place = last and (last.lat_deg, last.lon_deg) == (point.lat_deg, point.lon_deg)
        if last and in_place and (last.time == point.time or point.speed_mps > MOVING_MPS):
            self.skipped[STALE] += 1
            return False
        return True


class LineTruthDecoder(TruthDecoder):
    """A format with one message on each line."""

    def __init__(self) -> None:
        super().__init__()
        self._unfinished = b""

    @abstractmethod
    def _message(self, line: bytes) -> Point | NoTruth | None:
        """None for a line that is no message, such as a header."""

    @property
    def context(self) -> bytes:
        return self._unfinished

    @property
    def break_pieces(self) -> list[bytes]:
        return [BAD_BYTES, b"\n"] if self._unfinished else []

    def _messages(self, pieces: list[bytes] | None, datagrams: bool) -> Iterator[Point | NoTruth]:
        data = b"\n".join([*pieces, b""]) if pieces and datagrams else b"\n" if pieces is None else b"".join(pieces)
        *lines, rest = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = rest[: MAX_LINE_BYTES + 1]
        if len(rest) > MAX_LINE_BYTES and BAD_BYTES not in rest:  # bytes that end no line must show in the warnings
            self._unreadable = max(self._unreadable, _UNREADABLE_IN_A_ROW)
        for line in filter(None, lines):
            if (message := NoTruth.DAMAGED if len(line) > MAX_LINE_BYTES else self._message(line)) is not None:
                yield message
