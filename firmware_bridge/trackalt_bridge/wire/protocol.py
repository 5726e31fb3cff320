"""What every wire format offers, so that the service and the harness depend on none of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from trackalt_bridge.feed import Feed
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.records import UPDATE, Answers, Updates, joined


class Reset:
    """The sender asks the device to forget everything."""


class UpdateDecoder(Protocol):
    """Turns bytes, however they are split, into updates and resets."""

    @property
    def unreadable(self) -> int: ...

    def feed(self, data: bytes) -> Iterator[Updates | Reset]: ...

    def finish(self) -> Iterator[Updates | Reset]: ...


def skipped_by(decoder: UpdateDecoder | None) -> dict[str, int]:
    """Readable records that gave no update, by reason. Only some formats have any."""
    return dict(getattr(decoder, "skipped", {}))


def awaits_next(decoder: UpdateDecoder | None) -> bool:
    """Whether a whole record is held until the next one vouches for it. If the line falls silent, call `finish`."""
    return getattr(decoder, "awaits_next", False)


def context_of(decoder: UpdateDecoder) -> bytes:
    """What a new decoder must be fed to carry on from here. One that finds its step by itself needs nothing."""
    return getattr(decoder, "context", b"")


@dataclass(frozen=True)
class WireFormat:
    """Both directions of one format. Each record that a device writes ends in `terminator`, and holds no other."""

    name: str
    terminator: bytes
    # The device's side. A status is a JSON object.
    decoder: Callable[[Feed], UpdateDecoder]
    encode_answers: Callable[[Answers], bytes]
    encode_status: Callable[[bytes], bytes]
    # The host's side. The decoders take one record without its terminator, and give None if it is something else.
    reset: bytes  # empty if the format has none
    encode_updates: Callable[[Updates], bytes]
    decode_answer: Callable[[bytes], Answers | None]
    decode_status: Callable[[bytes], bytes | None]
    # Whether updates end in the terminator too, and whether their times have a date.
    delimited: bool = True
    dated: bool = True

    def decode(self, decoder: UpdateDecoder, pieces: list[bytes], datagrams: bool) -> Iterator[Updates | Reset]:
        """What a port gave. A datagram ends its records and cannot reset, and all of them give one array."""
        if not (datagrams or self.delimited) and BAD_BYTES in pieces:
            for piece in pieces:  # any filler could pass for a value, so the block is cut short instead
                yield from decoder.finish() if piece is BAD_BYTES else decoder.feed(piece)
            return
        if not datagrams:
            yield from decoder.feed(b"".join(pieces))
            return
        if self.delimited:  # a terminator ends a record as `finish` does, at a fraction of the cost
            events = decoder.feed(self.terminator.join(pieces) + self.terminator)
        else:
            events = (event for data in pieces for event in _ended(decoder, data))
        chunks: list[Updates] = []
        for event in events:
            if not isinstance(event, Reset):
                chunks.append(event)
            elif not self.reset:  # no sender asked for it: the decoder has changed to another tracker
                yield from _as_one(chunks)
                chunks = []
                yield event
        yield from _as_one(chunks)


def _ended(decoder: UpdateDecoder, datagram: bytes) -> Iterator[Updates | Reset]:
    yield from decoder.feed(datagram)
    yield from decoder.finish()


def _as_one(chunks: list[Updates]) -> list[Updates]:
    return [joined(chunks, UPDATE)] if len(chunks) > 1 else chunks
