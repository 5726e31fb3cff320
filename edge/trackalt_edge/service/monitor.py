"""Feed the live view of `run --monitor`, without ever waiting for it.

The view is a process of its own: a thread that drew would hold the interpreter's lock while an update waits.
"""

import logging
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from enum import IntEnum
from typing import BinaryIO

import msgspec

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.port import Port
from trackalt_bridge.records import Answers
from trackalt_edge.status import StatusRecord

log = logging.getLogger("trackalt")

# A view that is further behind than this misses answers until it has caught up.
MAX_UNSENT_BYTES = 2**20
# A stalled terminal delays the exit by no more than twice this. The view restores it when it moves again.
CLOSE_WITHIN_S = 1.5

_SEND_FROM_BYTES = 2**15
_HEADER = struct.Struct("=BI")
_STANDARD_ERROR = 2


class Message(IntEnum):
    ANSWERS = 0
    STATUS = 1
    LOG = 2


def can_show(sink: Port) -> bool:
    """Whether standard error can hold the view. Refuses to share a terminal with the answers."""
    if not os.isatty(_STANDARD_ERROR) or os.environ.get("TERM") in ("dumb", "unknown"):
        log.warning("Running without --monitor: standard error is not a terminal that can show it.")
        return False
    if not sink.gone and os.path.sameopenfile(sink.fileno(), _STANDARD_ERROR):
        raise InputError(
            "--monitor needs the terminal to itself, but the answers go there too. "
            "Add --out PORT, `> answers.csv` or `> /dev/null`."
        )
    return True


class Monitor(logging.Handler):
    """Until it is closed, log messages go to the view, which prints them again as it ends."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._unsent = bytearray()
        self._logged: deque[str] = deque(maxlen=1000)  # other threads log too
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        # The view inherits the mask, and so outlives Ctrl-C. It ends with its input, however the service ends.
        with theirs, _blocked(signal.SIGINT, signal.SIGTERM, signal.SIGQUIT):
            command = [sys.executable, "-P", "-m", f"{__name__}_view", title]
            self._view = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL)
        self._handlers, log.handlers = log.handlers, [self]

    def emit(self, record: logging.LogRecord) -> None:
        self._logged.append(record.getMessage())

    def note(self, answers: Answers) -> None:
        if len(self._unsent) < MAX_UNSENT_BYTES:
            self._add(Message.ANSWERS, answers.tobytes())
        if len(self._unsent) >= _SEND_FROM_BYTES:
            self._send()

    def show(self, status: StatusRecord) -> None:
        if len(self._unsent) < 2 * MAX_UNSENT_BYTES:
            self._add_logged()
            self._add(Message.STATUS, msgspec.msgpack.encode((time.monotonic(), status)))
        self._send()

    def close(self) -> None:
        if self in log.handlers:
            log.handlers = self._handlers
            self._add_logged()
            with closing(self._socket), suppress(OSError):
                self._socket.settimeout(CLOSE_WITHIN_S)
                self._socket.sendall(self._unsent)
            with suppress(subprocess.TimeoutExpired):
                self._view.wait(CLOSE_WITHIN_S)
        super().close()

    def _add(self, kind: Message, body: bytes) -> None:
        self._unsent += _HEADER.pack(kind, len(body))
        self._unsent += body

    def _add_logged(self) -> None:
        while self._logged:
            self._add(Message.LOG, self._logged.popleft().encode(errors="replace"))

    def _send(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
            if self in log.handlers:
                self.close()
                log.warning("The monitor has ended. Answers carry on.")


def messages(stream: BinaryIO) -> Iterator[tuple[Message, bytes]]:
    """What a `Monitor` has sent, up to the last whole message."""
    while len(header := stream.read(_HEADER.size)) == _HEADER.size:
        kind, length = _HEADER.unpack(header)
        if len(body := stream.read(length)) == length:
            yield Message(kind), body


@contextmanager
def _blocked(*signals: signal.Signals) -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
