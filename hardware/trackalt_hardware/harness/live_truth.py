"""Send a truth log to a device's truth port, ahead of the updates that will need it."""

import functools
import os
import select
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np

from trackalt_analysis.truth import Truth
from trackalt_bridge.days import on_nearest_day
from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.names import STANDARD_STREAM, PortName
from trackalt_bridge.ports.opening import open_port
from trackalt_bridge.ports.serial import LineSettings, PortLost
from trackalt_bridge.ports.udp import NotSent
from trackalt_bridge.wire.truth.formats import TRUTH_FORMATS
from trackalt_edge.engine import Engine
from trackalt_hardware.harness.link import DeviceFailed
from trackalt_hardware.local_run import Pty

# Far enough ahead that truth is never overtaken on its way, and near enough for the device to hold a busy sky's.
LEAD_S = 120.0
# Whole lines up to this size fit one Ethernet frame.
_PIECE_BYTES = 1400


class LiveTruth:
    """The host's engine hears the very lines that the device is sent."""

    def __init__(self, truth: Truth, engine: Engine) -> None:
        self._points = truth.points[np.argsort(truth.points["time"], kind="stable")]
        self._times, self._sent = self._points["time"].copy(), 0
        self._decoder, self._waiting = TRUTH_FORMATS["csv"](), engine.listen(max(len(truth.points), 1))
        self._time: float | None = None

    def lines_before(self, times: list[float]) -> list[bytes]:
        """What to send ahead of each of the next updates, by their recorded times."""
        lines = [self._lines_before(time) for time in times]
        self._waiting.add(self._decoder.decode([b"".join(lines)], datagrams=False))
        return lines

    def _lines_before(self, time: float) -> bytes:
        if not len(self._times):
            return b""
        first, self._time = self._time is None, float(on_nearest_day(time, self._time or self._times[0]))
        start = int(self._times.searchsorted(self._time - LEAD_S)) if first else self._sent
        self._sent = max(int(self._times.searchsorted(self._time + LEAD_S)), start)
        points = self._points[start : self._sent].tolist()
        return "".join(f"{t!r},{id},{lat!r},{lon!r},{alt!r}\n" for t, id, lat, lon, alt, _ in points).encode()


class TruthLine:
    """Our end of the device's truth port."""

    def __init__(self, name: str, descriptor: int, write: Callable[[bytes], int]) -> None:
        self.name, self._descriptor, self._write = name, descriptor, write

    def send(self, lines: bytes, timeout_s: float) -> None:
        """It waits until all is written, so that no update overtakes it."""
        while lines:
            if not select.select([], [self._descriptor], [], timeout_s)[1]:
                raise DeviceFailed(f"The device took no truth for {timeout_s:g} s. Check its --truth.")
            try:
                with suppress(BlockingIOError):
                    lines = lines[self._write(lines[: lines.rfind(b"\n", 0, _PIECE_BYTES) + 1]) :]
            except (OSError, PortLost, NotSent) as error:
                raise DeviceFailed(f"The truth cannot be sent to {self.name}. Check its cable or network.") from error


@contextmanager
def truth_line(name: str | None, settings: LineSettings) -> Iterator[TruthLine]:
    """With no name, a pseudo-terminal for a `run` on this machine."""
    if name == STANDARD_STREAM:
        raise InputError("The harness cannot use `-`. Give --truth-port a serial device or udp://ADDRESS:PORT.")
    if name:
        with open_port(
            PortName.parse(name, "link"),
            LineSettings(settings.baud, settings.parity, settings.stop_bits),
            reading=False,
        ) as port:
            yield TruthLine(name, port.fileno(), port.write)
    else:
        with closing(Pty()) as pty:
            yield TruthLine(pty.name, pty.ours, functools.partial(os.write, pty.ours))
