"""Queue what a port cannot take yet, and drop the oldest whole answers when a line falls too far behind."""

from collections import deque
from typing import NamedTuple

from trackalt_bridge.ports.batches import BATCH
from trackalt_bridge.ports.framing import Framing
from trackalt_bridge.ports.port import Port
from trackalt_bridge.ports.udp import DATAGRAM_BYTES, NotSent

MAX_QUEUED_ANSWERS = 10_000


class _Chunk(NamedTuple):
    data: bytes
    records: int
    are_answers: bool
    start: int = 0  # the bytes before it are done with


class Outbox:
    """Writes records in order and never waits. Call `flush` when the port has room again."""

    def __init__(self, port: Port, framing: Framing, may_drop: bool) -> None:
        self.dropped = 0
        self.queued = 0
        self.port = port
        self._framing = framing
        self.may_drop = may_drop
        self._chunks: deque[_Chunk] = deque()
        self._begun = False  # the first chunk is the rest of a record that is partly on the line
        framing.within(b"", 0, 0)  # loads any compiled code

    def send(self, data: bytes, records: int, are_answers: bool = True) -> None:
        """`data` is whole records."""
        written = 0 if self._chunks else self._write(data, 0, are_answers)
        if written == len(data):
            return
        self._chunks.append(_Chunk(data, records, are_answers))
        self.queued += records
        if written:
            self._forget_written(written)
        self.make_room(0)

    def make_room(self, records: int) -> None:
        """Drop now what sending that many more would drop."""
        if self.may_drop and self.queued + records > MAX_QUEUED_ANSWERS:
            self._drop_oldest(self.queued + records - MAX_QUEUED_ANSWERS)

    def start_afresh(self) -> None:
        """The port is back. Drop the rest of a record that was cut, and end what the reader holds of one."""
        if self._begun:
            self.dropped += self._chunks.popleft().are_answers
            self.queued -= 1
        self._begun = bool(self._framing.separator)
        if self._begun:
            self._chunks.appendleft(_Chunk(self._framing.separator, 1, are_answers=False))
            self.queued += 1

    def flush(self) -> None:
        """Write as much as the port takes."""
        while self._chunks:
            data, _, are_answers, start = self._chunks[0]
            if (written := self._write(data, start, are_answers)) == start:
                return
            self._forget_written(written)

    def unsent_answers(self) -> int:
        return sum(chunk.records for chunk in self._chunks if chunk.are_answers)

    def _write(self, data: bytes, at: int, are_answers: bool) -> int:
        """Write from `at` on, and return how far `data` is done with."""
        if not self.port.datagrams:
            return at + self.port.write(memoryview(data)[at:] if at else data)
        bounds = [at]
        while bounds[0] < len(data):
            while len(bounds) <= BATCH and bounds[-1] < len(data):
                bounds.append(self._datagram_end(data, bounds[-1]))
            try:
                if not (count := self.port.write_each(data, bounds)):
                    break
            except NotSent:
                count = 1
                self.dropped += self._framing.within(data, bounds[0], bounds[1])[0] * are_answers
            del bounds[:count]
        return bounds[0]

    def _datagram_end(self, data: bytes, start: int) -> int:
        """A datagram holds whole records. One that is too long goes by itself."""
        framing = self._framing
        if len(data) - start <= DATAGRAM_BYTES and not framing.alone:
            return len(data)
        end = start if framing.alone else framing.within(data, start, start + DATAGRAM_BYTES)[1]
        return end if end > start else framing.end_of(data, start, 1)

    def _forget_written(self, written: int) -> None:
        data, records, are_answers, start = self._chunks.popleft()
        if written == len(data):
            self.queued, self._begun = self.queued - records, False
            return
        finished, end = (0, start) if self._begun else self._framing.within(data, start, written)
        begun_end = len(data) if self._begun else self._framing.end_of(data, end, 1) if end < written else written
        self.queued, self._begun = self.queued - finished, end < written
        if begun_end < len(data):
            self._chunks.appendleft(_Chunk(data, records - finished - self._begun, are_answers, begun_end))
        if self._begun:
            self._chunks.appendleft(_Chunk(data[written:begun_end], 1, are_answers))

    def _drop_oldest(self, excess: int) -> None:
        kept = [self._chunks.popleft()] if self._begun else []
        self.queued -= excess
        while excess:
            data, records, are_answers, start = self._chunks.popleft()
            count = min(records, excess)
            if count < records:
                self._chunks.appendleft(
                    _Chunk(data[self._framing.end_of(data, start, count) :], records - count, are_answers)
                )
            self.dropped += count if are_answers else 0
            excess -= count
        self._chunks.extendleft(kept)
