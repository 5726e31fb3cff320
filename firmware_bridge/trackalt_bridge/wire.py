"""What every wire format offers, so that the service and the harness depend on none of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from trackalt_bridge.feed import Feed
from trackalt_bridge.records import Answers, Updates


class Reset:
    """The sender asks the device to forget everything."""


class UpdateDecoder(Protocol):
    """Turns bytes, however they are split, into updates and resets."""

    unreadable: int

    def feed(self, data: bytes) -> Iterator[Updates | Reset]: ...

    def finish(self) -> Iterator[Updates | Reset]: ...


@dataclass(frozen=True)
class WireFormat:
    """Both directions of one format. Each record that a device writes ends in `terminator`, and holds no other."""

    terminator: bytes
    # The device's side. A status is a JSON object.
    decoder: Callable[[Feed], UpdateDecoder]
    encode_answers: Callable[[Answers], bytes]
    encode_status: Callable[[bytes], bytes]
    # The host's side. The decoders take one record without its terminator, and give None if it is something else.
    reset: bytes
    encode_updates: Callable[[Updates], bytes]
    decode_answer: Callable[[bytes], Answers | None]
    decode_status: Callable[[bytes], bytes | None]
