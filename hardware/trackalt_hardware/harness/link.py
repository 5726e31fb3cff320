"""The harness's end of the line: a real device's ports, or a `trackalt run` started on a pseudo-terminal."""

import dataclasses
import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.names import STANDARD_STREAM
from trackalt_bridge.ports.opening import open_ports
from trackalt_bridge.ports.port import Port
from trackalt_bridge.ports.serial import LineSettings, PortLost, SerialPort
from trackalt_bridge.ports.udp import NotSent, is_udp
from trackalt_hardware.local_run import LocalRun, run_command

_READ_BYTES = 2**16
# Noise with no terminator in it must not fill the memory.
_MAX_RECORD_BYTES = 2**16
_GONE = "The device's port has gone: it was unplugged, or its far end was closed."


class DeviceFailed(Exception):
    """The device cannot be tested any further. The message says why."""


class Link:
    """Writes and reads side by side, since a device with a full output may stop reading."""

    def __init__(
        self,
        descriptor: int,
        terminator: bytes,
        check_alive: Callable[[], None] = lambda: None,
        sink: Port | None = None,
        source: Port | None = None,
    ) -> None:
        """Reads `descriptor`, and writes it too unless there is a `sink`. A `source` is the port that owns it."""
        self.unsent = bytearray()
        self.sent_bytes = self.received_bytes = 0
        self._reading, self._writing = descriptor, sink.fileno() if sink else descriptor
        self._datagram_sink = sink if sink and sink.datagrams else None
        self._serial_source = source if isinstance(source, SerialPort) else None
        self._terminator = terminator
        self._check_alive = check_alive
        self._unfinished = b""
        self._transcript: BinaryIO | None = None
        self._opened_at = time.monotonic()

    @contextmanager
    def transcribed(self, transcript: BinaryIO | None) -> Iterator[None]:
        """Within the block, note every record in both directions."""
        self._transcript = transcript
        yield
        self._note(b"<", self._unfinished)
        self._transcript = None

    def send(self, records: bytes) -> None:
        """Queue whole records. Over UDP they are one datagram."""
        self._note(b">", records)
        if not self._datagram_sink:
            self.unsent += records
        elif records:
            with suppress(NotSent):  # the port logs why, and the update counts as lost
                self.sent_bytes += self._datagram_sink.write(records)

    def exchange(self, wait_s: float) -> list[bytes]:
        """Write what fits of `unsent`, and return the records that have come, without their terminators."""
        wanted = {self._writing: 0, self._reading: select.POLLIN}
        wanted[self._writing] |= select.POLLOUT if self.unsent else 0
        poller = select.poll()
        for descriptor, events in wanted.items():
            poller.register(descriptor, events)
        ready = dict(poller.poll(max(wait_s, 0) * 1000))
        if not ready:
            self._check_alive()
        if any(events & (select.POLLHUP | select.POLLERR) for events in ready.values()):
            raise DeviceFailed(_GONE)
        try:
            if ready.get(self._writing, 0) & select.POLLOUT:
                written = os.write(self._writing, self.unsent)
                del self.unsent[:written]
                self.sent_bytes += written
            return self._read() if ready.get(self._reading, 0) & select.POLLIN else []
        except BlockingIOError:
            return []
        except (OSError, PortLost) as error:
            raise DeviceFailed(_GONE) from error

    def _read(self) -> list[bytes]:
        port = self._serial_source  # which takes out the marks of its parity check
        data = b"".join(port.receive(_READ_BYTES)) if port else os.read(self._reading, _READ_BYTES)
        self.received_bytes += len(data)
        *records, rest = (self._unfinished + data).split(self._terminator)
        self._unfinished = rest[:_MAX_RECORD_BYTES]
        if self._transcript:
            for record in records:
                self._note(b"<", record + self._terminator)
        return [record for record in records if record.strip()]

    def _note(self, direction: bytes, data: bytes) -> None:
        if self._transcript and data:
            text = data.decode("latin-1").encode("unicode_escape")
            self._transcript.write(b"%.6f %s %s\n" % (time.monotonic() - self._opened_at, direction, text))


@contextmanager
def device_on_port(name: str, answers: str | None, settings: LineSettings, terminator: bytes) -> Iterator[Link]:
    """A device that is already running. `settings` are the device's own, so its output is our input."""
    if STANDARD_STREAM in (name, answers):
        raise InputError("The harness cannot use `-`. Leave out --port to test a `trackalt run` on this machine.")
    if is_udp(name) and not answers:
        raise InputError("A UDP port carries one direction. Add --answers with the port that the device answers on.")
    ours = dataclasses.replace(settings, baud=settings.out_baud or settings.baud, out_baud=settings.baud)
    with open_ports(answers or name, name, ours) as (source, sink):
        yield Link(source.fileno(), terminator, sink=sink, source=source)


@contextmanager
def device_on_pty(model_path: Path, options: list[str], terminator: bytes) -> Iterator[Link]:
    """A `trackalt run` in a process of its own, which is stopped at the end of the block."""
    with closing(LocalRun(run_command(model_path.resolve(), *options))) as run:

        def check_alive() -> None:
            if run.ended:
                raise DeviceFailed(f"`trackalt run` ended with status {run.process.returncode}: {run.messages()}")

        yield Link(run.pty.ours, terminator, check_alive)
