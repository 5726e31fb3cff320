"""Queue what a port cannot take yet, and drop the oldest whole answers when a line falls too far behind."""

from collections import deque
from typing import NamedTuple

from trackalt_bridge.ports.framing import Framing
from trackalt_bridge.ports.port import Port
from trackalt_bridge.ports.udp import DATAGRAM_BYTES, NotSent

MAX_QUEUED_ANSWERS = 10_000


class _Chunk(NamedTuple):
    data: bytes
    records: int
    are_answers: bool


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

    def send(self, data: bytes, records: int, are_answers: bool = True) -> None:
        """`data` is whole records."""
        written = 0 if self._chunks else self._write(data, are_answers)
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
        while self._chunks and (written := self._write(self._chunks[0].data, self._chunks[0].are_answers)):
            self._forget_written(written)

    def unsent_answers(self) -> int:
        return sum(chunk.records for chunk in self._chunks if chunk.are_answers)

    def _write(self, data: bytes, are_answers: bool) -> int:
        """How much of `data` is done with. A datagram holds whole records; one that is too long goes by itself."""
        if not self.port.datagrams:
            return self.port.write(data)
        at, framing = 0, self._framing
        while at < len(data):
            count, end = (0, at) if framing.alone else framing.within(data, at, at + DATAGRAM_BYTES)
            end = end if count else framing.end_of(data, at, 1)
            try:
                if not self.port.write(data[at:end]):
                    break
            except NotSent:
                self.dropped += (count or 1) * are_answers
            at = end
        return at

    def _forget_written(self, written: int) -> None:
        data, records, are_answers = self._chunks.popleft()
        if written == len(data):
            self.queued, self._begun = self.queued - records, False
            return
        finished, end = (0, 0) if self._begun else self._framing.within(data, 0, written)
        begun_end = len(data) if self._begun else self._framing.end_of(data, end, 1) if end < written else written
        self.queued, self._begun = self.queued - finished, end < written
        if begun_end < len(data):
            self._chunks.appendleft(_Chunk(data[begun_end:], records - finished - self._begun, are_answers))
        if self._begun:
            self._chunks.appendleft(_Chunk(data[written:begun_end], 1, are_answers))

    def _drop_oldest(self, excess: int) -> None:
        kept = [self._chunks.popleft()] if self._begun else []
        self.queued -= excess
        while excess:
            data, records, are_answers = self._chunks.popleft()
            count = min(records, excess)
            if count < records:
                self._chunks.appendleft(
                    _Chunk(data[self._framing.end_of(data, 0, count) :], records - count, are_answers)
                )
            self.dropped += count if are_answers else 0
            excess -= count
        self._chunks.extendleft(kept)
