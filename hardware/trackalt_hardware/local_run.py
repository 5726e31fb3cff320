"""Start `trackalt run` on this machine, with a pseudo-terminal for its serial port."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path
from typing import Any

from trackalt_bridge.ports.opening import require_ports

# Stands for a port's name in a command.
PORT = "{port}"


def run_command(model: Path, *options: str) -> list[str]:
    return [sys.executable, "-m", "trackalt", "run", str(model), "--in", PORT, "--out", PORT, *options]


class Pty:
    """A port for another program to open by `name`, and our end of it, which never blocks.

    With a `link`, that is the name, and it comes and goes as those in /dev/serial/by-id do.
    """

    def __init__(self, link: Path | None = None) -> None:
        require_ports()
        import tty

        self.ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)  # or it echoes what we send until the program has opened it
        os.set_blocking(self.ours, False)
        self._link, self.name = link, str(link or os.ttyname(self._theirs))
        if link:
            link.symlink_to(os.ttyname(self._theirs))

    def close(self) -> None:
        if self._link:
            self._link.unlink()
        os.close(self.ours)
        os.close(self._theirs)


class Started:
    """A running command, with our ends of its input and its output. Closing it kills the command."""

    to: int
    back: int
    datagram_updates = 0  # how many go in one write, where that matters

    def start(self, stack: ExitStack, command: Sequence[str], ports: Iterable[str], **streams: Any) -> None:
        """Each `PORT` in the command is replaced by the next of `ports`. From now on, `close` ends the stack."""
        self._log = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
        names = iter(ports)
        arguments = [next(names) if word == PORT else word for word in command]
        self.process = stack.enter_context(subprocess.Popen(arguments, stderr=self._log, **streams))
        stack.callback(self.process.kill)
        self.close = stack.pop_all().close

    @property
    def ended(self) -> bool:
        return self.process.poll() is not None

    def messages(self) -> str:
        """What it has written to standard error."""
        self._log.seek(0)
        return self._log.read().strip()


class LocalRun(Started):
    """On a `Pty`."""

    def __init__(self, command: Sequence[str], link: Path | None = None) -> None:
        with ExitStack() as stack:
            self.pty = Pty(link)
            self.to = self.back = self.pty.ours
            stack.callback(lambda: self.pty.close())  # it may have been replaced by then
            self.start(stack, command, repeat(self.pty.name))
