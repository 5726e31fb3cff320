"""Read the ports that are being recorded, and never write to them. Importing this loads no compiled code."""

import logging
import math
import select
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.ports.port import Port

log = logging.getLogger("trackalt")

_TICK_S = 0.25
_READ_BYTES = 2**18
# What ends a record in the formats that are not lines. ASTERIX has lengths instead.
_TERMINATORS = {"frames": b"\0", "asterix": b""}


class Stop(Protocol):
    made: bool

    def fileno(self) -> int: ...


@dataclass
class Tap:
    """One feed that is being recorded."""

    port: Port
    format_name: str
    truth: bool = False
    received_bytes: int = 0
    ended: bool = False
    _last: bytes = b""
    _problem: str = ""

    def read(self) -> list[bytes] | None:
        """As `Port.receive`. If the port has just gone, a record that it cut is marked as damaged, and ended."""
        pieces = self.port.receive(_READ_BYTES)
        self.ended = pieces is None
        if pieces:
            self.received_bytes += sum(len(piece) for piece in pieces if piece is not BAD_BYTES)
            self._last = pieces[-1]
        if self.port.gone:
            terminator, last, self._last = _TERMINATORS.get(self.format_name, b"\n"), self._last, b""
            if last and not (terminator and last.replace(b"\r", b"\n").endswith(terminator)):
                return [*(pieces or ()), BAD_BYTES, *filter(None, [terminator])]
        return pieces

    def tend(self) -> None:
        """Try to get back a port that has gone, and say what has changed."""
        if self.port.gone and not self._problem:
            log.warning("%s", self.port.problem)
            self._problem = self.port.problem
        if self.port.gone and self.port.reopen():
            log.info("%s is open now.", self.port.name)
            self._problem = ""


def capture(
    taps: Sequence[Tap], stop: Stop, duration_s: float = math.inf
) -> Iterator[list[tuple[Tap, list[bytes] | None]]]:
    """What came, several times a second if only nothing, until the first tap ends, `stop` is made or the time is up."""
    end_at, tick_at = time.monotonic() + duration_s, 0.0
    while not (stop.made or taps[0].ended) and (now := time.monotonic()) < end_at:
        if now >= tick_at:
            tick_at = now + _TICK_S
            for tap in taps:
                tap.tend()
        poller, open_taps = select.poll(), [tap for tap in taps if not (tap.ended or tap.port.gone)]
        for descriptor in (stop.fileno(), *(tap.port.fileno() for tap in open_taps)):
            poller.register(descriptor, select.POLLIN)
        ready = dict(poller.poll(1000 * (min(tick_at, end_at) - now)))
        yield [(tap, tap.read()) for tap in open_taps if tap.port.fileno() in ready]
