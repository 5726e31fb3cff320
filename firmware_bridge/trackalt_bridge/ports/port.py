"""What every port offers."""

import select
from typing import Protocol


class Port(Protocol):
    """Somewhere to read or write. Wait for it with `poll`."""

    name: str
    # Whether the far end waits for us, as a file or a pipe does. A line carries on regardless.
    patient: bool
    # Whether it carries datagrams, each of whole records, and not a stream of bytes.
    datagrams: bool
    # Whether it is closed until `SerialPort.reopen` succeeds. It has no descriptor then, and takes nothing.
    gone: bool

    def fileno(self) -> int: ...

    def receive(self, limit: int) -> list[bytes] | None:
        """What is waiting, once `poll` says that something is: datagrams, or a stream's next pieces.

        Among those, `parity.BAD_BYTES` stands for what arrived damaged. None at the end of input.
        """

    def write(self, data: bytes) -> int:
        """Write what fits now, and return how many bytes that was."""


def is_ready(descriptor: int, event: int) -> bool:
    """Whether the event, an error or a hang-up holds now."""
    poller = select.poll()
    poller.register(descriptor, event)
    return bool(poller.poll(0))
