"""A serial port, which may go and come back."""

import errno
import logging
import os
import select
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.holders import holders_of
from trackalt_bridge.ports.parity import BAD_BYTES, MarkedStream, turn_on_marks
from trackalt_bridge.ports.port import Port, is_ready

log = logging.getLogger("trackalt")

_MISSING = "there is no such port. Check the cable, and list the ports with `python -m serial.tools.list_ports`"
_IN_USE = "another program has it open. Find it with `fuser -v`, and stop it"
_CURES = {
    errno.ENOENT: _MISSING,
    errno.ENODEV: _MISSING,
    errno.ENXIO: _MISSING,
    errno.EACCES: "permission denied. Join the port's group (`sudo usermod -aG dialout $USER`) and log in again",
    errno.EBUSY: _IN_USE,
    errno.EAGAIN: _IN_USE,
}
# Linux hands over a terminal's input in pieces of at most this.
_TERMINAL_READ_BYTES = 4095


@dataclass(frozen=True)
class LineSettings:
    """How a serial line is set up. There are always 8 data bits, and no flow control."""

    baud: int = 115200
    parity: str = "none"
    stop_bits: int = 1
    out_baud: int | None = None


class PortLost(InputError):
    """A port went away while it was open."""


class SerialPort(Port):
    """pyserial opens and configures it. Its own reads are slow and its writes can block, so we use the descriptor.

    One that is `lasting` becomes `gone` where another raises `PortLost`. With `wait`, it may be gone from the start.
    """

    serial = True

    def __init__(self, name: str, baud: int, settings: LineSettings, lasting: bool = False, wait: bool = False) -> None:
        self.name, self._baud, self._settings, self._lasting = name, baud, settings, lasting
        self.gone, self.problem = True, ""
        self._descriptor = -1
        self._marked: MarkedStream | None = None
        self._terminal_link: tuple[int, int] | None = None
        if wait:
            self.reopen()
        else:
            self._open()

    def reopen(self) -> bool:
        """Try once. If it fails, `problem` says why."""
        try:
            self._open()
        except InputError as error:
            self.problem = f"{error} Waiting for it."
        return not self.gone

    def _open(self) -> None:
        import fcntl
        import termios

        import serial

        parities = {"none": serial.PARITY_NONE, "even": serial.PARITY_EVEN, "odd": serial.PARITY_ODD}
        name, settings, device = self.name, self._settings, Path(os.path.realpath(self.name))
        # A closed pseudo-terminal's number goes to the next one made, which may be somebody's login.
        link = _link_identity(name) if device.parent == Path("/dev/pts") else None
        if link and link == self._terminal_link:
            raise InputError(f"Cannot open {name}: it still links to the pseudo-terminal that was closed.")
        try:
            self._serial = serial.Serial(
                name, self._baud, parity=parities[settings.parity], stopbits=settings.stop_bits, exclusive=True
            )
            if settings.parity != "none":
                turn_on_marks(self._serial.fileno())
                self._marked = MarkedStream()
        except OSError as error:
            other = f"it is not a working serial port ({error}). Name one, or give `-` and redirect a file or pipe"
            cure = _CURES.get(error.errno or 0, other)
            if cure == _IN_USE and (holders := holders_of(device)):
                cure = f"another program has it open. Stop {', '.join(holders)}"
            raise InputError(f"Cannot open {name}: {cure}.") from error
        except (ValueError, OverflowError, termios.error) as error:
            raise InputError(f"{name} refuses these settings ({error}). Check --baud and --parity.") from error
        self._descriptor, self._terminal_link = self._serial.fileno(), link
        self.gone, self.problem = False, ""
        if device.parent == Path("/dev/pts") and not link:
            self._lasting = False
        # pyserial's lock binds only programs that ask for it. This refuses every later open, except root's.
        with suppress(OSError):
            fcntl.ioctl(self._descriptor, termios.TIOCEXCL)
        if holders := holders_of(device):
            log.warning("%s is also open in %s, which may take some of its bytes. Stop that.", name, ", ".join(holders))

    def fileno(self) -> int:
        return self._descriptor

    def receive(self, limit: int) -> list[bytes]:
        if not self._marked:
            return [data] if (data := self._read(limit)) else []
        import termios

        data = self._read(min(limit, _TERMINAL_READ_BYTES))  # noise grows a thousandfold as its marks are replaced
        with suppress(termios.error):  # the port has gone, and the next read will say so
            if data and not self.gone and turn_on_marks(self._descriptor):
                self._marked = MarkedStream()
                return [BAD_BYTES]
        return self._marked.pieces(data)

    def _read(self, limit: int) -> bytes:
        data = b""
        try:
            data = piece = os.read(self._descriptor, limit)
            while len(piece) >= _TERMINAL_READ_BYTES and len(data) < limit:
                piece = os.read(self._descriptor, limit - len(data))
                data += piece
        except BlockingIOError:
            return data
        except OSError:
            self.lose()
        if not (data or self.gone) and is_ready(self._descriptor, select.POLLHUP):
            self.lose()
        return data

    def write(self, data: bytes | memoryview) -> int:
        try:
            return os.write(self._descriptor, data)
        except BlockingIOError:
            return 0
        except OSError:
            self.lose()
            return 0

    def lose(self) -> None:
        """It has failed. Closing it at once lets a USB adapter come back under the same name."""
        if self.gone:
            return
        what = f"{self.name} has gone: it was unplugged, or its far end was closed."
        if not self._lasting:
            raise PortLost(f"{what} Reconnect it and restart.")
        self.problem = f"{what} Waiting for it."
        self.close()

    def close(self) -> None:
        import fcntl
        import termios

        if self.gone:
            return
        with suppress(OSError):  # the claim would outlive us while anything else holds the port
            fcntl.ioctl(self._descriptor, termios.TIOCNXCL)
        with suppress(OSError):
            self._serial.close()
        self.gone, self._descriptor = True, -1


def _link_identity(name: str) -> tuple[int, int] | None:
    """What changes when a symbolic link is made anew. None for anything else."""
    with suppress(OSError):
        if stat.S_ISLNK((link := os.lstat(name)).st_mode):
            return link.st_ino, link.st_ctime_ns
    return None
