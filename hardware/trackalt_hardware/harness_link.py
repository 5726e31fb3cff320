"""The harness's end of the line: a real device's port, or a `trackalt run` started on a pseudo-terminal."""

import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports import STANDARD_STREAM, LineSettings, open_ports
from trackalt_bridge.udp import is_udp

_READ_BYTES = 2**16
# Noise with no terminator in it must not fill the memory.
_MAX_RECORD_BYTES = 2**16
_EXIT_WITHIN_S = 10.0


class DeviceFailed(Exception):
    """The device cannot be tested any further. The message says why."""


class Link:
    """Writes and reads side by side, since a device with a full output may stop reading."""

    def __init__(self, descriptor: int, terminator: bytes, check_alive: Callable[[], None] = lambda: None) -> None:
        self.unsent = bytearray()
        self._descriptor = descriptor
        self._terminator = terminator
        self._check_alive = check_alive
        self._unfinished = b""
        self._poller = select.poll()

    def exchange(self, wait_s: float) -> list[bytes]:
        """Write what fits of `unsent`, and return the records that have come, without their terminators."""
        self._poller.register(self._descriptor, select.POLLIN | (select.POLLOUT if self.unsent else 0))
        ready = self._poller.poll(wait_s * 1000)
        if not ready:
            self._check_alive()
            return []
        events = ready[0][1]
        if events & (select.POLLHUP | select.POLLERR):
            raise DeviceFailed("The device's port has gone: it was unplugged, or its far end was closed.")
        if events & select.POLLOUT:
            with suppress(BlockingIOError):
                del self.unsent[: os.write(self._descriptor, self.unsent)]
        if not events & select.POLLIN:
            return []
        *records, rest = (self._unfinished + os.read(self._descriptor, _READ_BYTES)).split(self._terminator)
        self._unfinished = rest[:_MAX_RECORD_BYTES]
        return [record for record in records if record.strip()]


@contextmanager
def device_on_port(name: str, settings: LineSettings, terminator: bytes) -> Iterator[Link]:
    """A device that is already running, and answers on the port that it reads."""
    if name == STANDARD_STREAM or is_udp(name):
        raise InputError("--port must be a serial port. Leave it out to test a `trackalt run` on this machine.")
    with open_ports(name, name, settings) as (port, _):
        yield Link(port.fileno(), terminator)


@contextmanager
def device_on_pty(model_path: Path, options: list[str], terminator: bytes) -> Iterator[Link]:
    """A `trackalt run` in a process of its own, which is stopped at the end of the block."""
    if os.name != "posix":
        raise InputError("The harness needs Linux. On this system, use `trackalt correct` on a recording.")
    import tty

    ours, theirs = os.openpty()
    with os.fdopen(ours, "rb", 0), os.fdopen(theirs, "rb", 0), tempfile.TemporaryFile("w+") as messages:
        tty.setraw(theirs)  # or it echoes what we send until `run` has opened it
        os.set_blocking(ours, False)
        port = os.ttyname(theirs)
        arguments = ["run", str(model_path.resolve()), "--in", port, "--out", port, *options]
        process = subprocess.Popen([sys.executable, "-m", "trackalt", *arguments], stderr=messages)

        def check_alive() -> None:
            if process.poll() is not None:
                messages.seek(0)
                raise DeviceFailed(f"`trackalt run` ended with status {process.returncode}: {messages.read().strip()}")

        try:
            yield Link(ours, terminator, check_alive)
        finally:
            process.terminate()
            try:
                process.wait(_EXIT_WITHIN_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
