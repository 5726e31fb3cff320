"""What every wire format offers, so that the service and the harness depend on none of them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from trackalt_bridge.columns.column_map import LineLayout
from trackalt_bridge.feed import Feed
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.records import UPDATE, Answers, Updates, joined


class Reset:
    """The sender asks the device to forget everything."""


class UpdateDecoder(ABC):
    """Turns bytes, however they are split, into updates and resets. It holds at most one unfinished record."""

    unreadable = 0  # records that could not be read
    source: int | None = None  # the tracker that is served, where records name one

    @abstractmethod
    def feed(self, data: bytes) -> Iterator[Updates | Reset]:
        """The updates and resets that `data` completes, in order. Take them all; the arrays are yours to keep."""

    @abstractmethod
    def finish(self) -> Iterator[Updates | Reset]:
        """At the end of input or of a datagram: the last record needs no terminator, and the next byte starts one."""

    def datagrams(self, datagrams: list[bytes]) -> Iterator[Updates | Reset]:
        """Of several datagrams, each of which ends its records."""
        for datagram in datagrams:
            yield from self.feed(datagram)
            yield from self.finish()

    @property
    def skipped(self) -> Counter[str]:
        """Readable records that gave no update, by reason."""
        return Counter()

    @property
    def context(self) -> bytes:
        """What a new decoder must be fed to carry on from here. One that finds its step by itself needs nothing."""
        return b""

    @property
    def layout(self) -> LineLayout | None:
        """That of a vendor's lines, if it is those that are coming."""
        return None

    @property
    def pressure_only(self) -> bool:
        """Whether no update has had an altitude so far, though pressure altitude was there to be taken."""
        return False

    @property
    def awaits_next(self) -> bool:
        """Whether a whole record is held until the next one vouches for it. If the line falls silent, `finish`."""
        return False


@dataclass(frozen=True)
class AnswerFormat:
    """What a device writes. Each record ends in `terminator`, and holds no other. A status is a JSON object."""

    terminator: bytes
    encode: Callable[[Answers], bytes]
    encode_status: Callable[[bytes], bytes]
    # For the host. Each takes one record without its terminator, and gives None if it is something else.
    decode: Callable[[bytes], Answers | None]
    decode_status: Callable[[bytes], bytes | None]


@dataclass(frozen=True)
class UpdateFormat:
    """What a device reads, by the name that `--format` takes."""

    name: str
    terminator: bytes  # empty if records carry their length instead
    decoder: Callable[[Feed], UpdateDecoder]
    answers: AnswerFormat  # how it is answered
    # For the host.
    encode: Callable[[Updates], bytes]
    reset: bytes  # empty if the format has none
    dated: bool = True

    def decode(self, decoder: UpdateDecoder, pieces: list[bytes], datagrams: bool) -> Iterator[Updates | Reset]:
        """What a port gave."""
        if datagrams:
            return self._decode_datagrams(decoder, pieces)
        if self.terminator or BAD_BYTES not in pieces:
            return decoder.feed(b"".join(pieces))
        # Any filler could pass for a value, so the block is cut short instead.
        return (event for each in pieces for event in (decoder.finish() if each is BAD_BYTES else decoder.feed(each)))

    def _decode_datagrams(self, decoder: UpdateDecoder, datagrams: list[bytes]) -> Iterator[Updates | Reset]:
        """A datagram ends its records and cannot reset, and all of them give one array."""
        if self.terminator:  # it ends a record as `finish` does, at a fraction of the cost
            events = decoder.feed(self.terminator.join(datagrams) + self.terminator)
        else:
            events = decoder.datagrams(datagrams)
        chunks: list[Updates] = []
        for event in events:
            if not isinstance(event, Reset):
                chunks.append(event)
            elif not self.reset:  # no sender asked for it: the decoder has changed to another tracker
                yield from _as_one(chunks)
                chunks = []
                yield event
        yield from _as_one(chunks)


def _as_one(chunks: list[Updates]) -> list[Updates]:
    return [joined(chunks, UPDATE)] if len(chunks) > 1 else chunks
