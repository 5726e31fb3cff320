"""Standard input and output as ports."""

import os
import select
import stat
import sys

from trackalt_bridge.ports.port import Port, is_ready


class StandardStream(Port):
    """Standard input or output. Other processes may share it, so it is never made non-blocking."""

    patient = True

    def __init__(self, descriptor: int) -> None:
        self.name = "standard output" if descriptor else "standard input"
        self._descriptor = descriptor
        mode = os.fstat(descriptor).st_mode
        self._is_file, self._is_linux_pipe = stat.S_ISREG(mode), stat.S_ISFIFO(mode) and sys.platform == "linux"

    def fileno(self) -> int:
        return self._descriptor

    def receive(self, limit: int) -> list[bytes] | None:
        data = os.read(self._descriptor, limit)
        return [data] if data else None

    def write(self, data: bytes | memoryview) -> int:
        if self._is_file:
            return os.write(self._descriptor, data)
        written = 0
        # An empty pipe takes as much as it holds without blocking.
        if len(data) > select.PIPE_BUF and self._is_linux_pipe:
            import fcntl
            import termios

            if not any(fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4))):
                return os.write(self._descriptor, memoryview(data)[: fcntl.fcntl(self._descriptor, fcntl.F_GETPIPE_SZ)])
        # A pipe that is ready takes PIPE_BUF bytes without blocking.
        while written < len(data) and is_ready(self._descriptor, select.POLLOUT):
            written += os.write(self._descriptor, data[written : written + select.PIPE_BUF])
        return written

    def close(self) -> None:
        """It is the process's, and stays open."""
