"""A TCP connection that we make, and make again whenever it is lost. Nothing here ever waits."""

import errno
import os
import select
import socket
import time
from contextlib import suppress

from trackalt_bridge.ports.names import PortName
from trackalt_bridge.ports.port import Port, is_ready

# Linux tries for two minutes, at ever longer intervals. Starting again finds a peer that has come up sooner.
CONNECT_WITHIN_S = 5.0
# A peer that loses power says nothing. It is given up after this long with no reply, or with no room for any byte.
DEAD_AFTER_S = 30
_PROBE_EVERY_S = 5
# Linux would hold megabytes, all stale by the time that a slow reader gets them. The outbox drops the oldest instead.
_SEND_BUFFER_BYTES = 2**16


class TcpPort(Port):
    """It is `gone` until its peer is there."""

    def __init__(self, name: PortName) -> None:
        self.name, self._endpoint = name.address, name.endpoint
        self.gone, self.problem = True, f"{self.name} has not answered yet. Waiting for it."
        self._socket: socket.socket | None = None
        self._give_up_at = 0.0
        self.reopen()

    def reopen(self) -> bool:
        """Start connecting, or see how far that has come."""
        try:
            self._socket = self._socket or self._connecting()
            self.gone = not self._is_connected(self._socket)
        except OSError as error:
            self.close()
            self.problem = f"Cannot connect to {self.name}: {error.strerror or error}. Waiting for it."
        if not self.gone:
            self.problem = ""
        return not self.gone

    def _connecting(self) -> socket.socket:
        host, port = self._endpoint
        self._socket = made = socket.socket(socket.AF_INET6 if host.version == 6 else socket.AF_INET)
        made.setblocking(False)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _PROBE_EVERY_S)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _PROBE_EVERY_S)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * DEAD_AFTER_S)
        self._give_up_at = time.monotonic() + CONNECT_WITHIN_S
        with suppress(BlockingIOError):
            made.connect((str(host), port))
        return made

    def _is_connected(self, made: socket.socket) -> bool:
        if not is_ready(made.fileno(), select.POLLOUT):
            if time.monotonic() > self._give_up_at:
                raise TimeoutError("it does not answer")
            return False
        if code := made.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        # On this machine, an attempt may be given the very port that it aims at, and then reaches itself.
        if made.getsockname() == made.getpeername():
            raise OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))
        return True

    def fileno(self) -> int:
        return self._socket.fileno() if self._socket and not self.gone else -1

    def receive(self, limit: int) -> list[bytes]:
        try:
            if self._socket and not self.gone and (data := self._socket.recv(limit)):
                return [data]
        except BlockingIOError:
            return []
        except OSError:
            pass
        self.lose()
        return []

    def write(self, data: bytes | memoryview) -> int:
        try:
            return self._socket.send(data, socket.MSG_NOSIGNAL) if self._socket and not self.gone else 0
        except BlockingIOError:
            return 0
        except OSError:
            self.lose()
            return 0

    def lose(self) -> None:
        if not self.gone:
            self.problem = f"{self.name} has gone: it closed the connection, or stopped answering. Waiting for it."
            self.close()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self.gone, self._socket = True, None
