"""What every port offers."""

import select
from abc import ABC, abstractmethod


class Port(ABC):
    """Somewhere to read or write. Wait for it with `poll`."""

    name: str
    # Whether the far end waits for us, as a file or a pipe does. A line carries on regardless.
    patient = False
    # Whether it carries datagrams, each of whole records, and not a stream of bytes.
    datagrams = False
    # Whether it has a baud rate and a parity, which may be wrong.
    serial = False
    # Whether it is closed until `reopen` succeeds. Its descriptor is -1 then, it takes nothing, and `problem` says why.
    gone = False
    problem = ""

    @property
    def may_go(self) -> bool:
        """Whether it is a line with a far end, whose hang-up `poll` reports."""
        return not (self.patient or self.datagrams)

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def receive(self, limit: int) -> list[bytes] | None:
        """What is waiting, once `poll` says that something is: datagrams, or a stream's next pieces.

        Among those, `parity.BAD_BYTES` stands for what arrived damaged. None at the end of input.
        """

    @abstractmethod
    def write(self, data: bytes | memoryview) -> int:
        """Write what fits now, and return how many bytes that was."""

    def write_each(self, data: bytes, bounds: list[int]) -> int:
        """Write the bytes from each bound to the next as a datagram, or only the first few. Returns how many."""
        return int(self.write(data[bounds[0] : bounds[1]]) > 0)

    @abstractmethod
    def close(self) -> None: ...

    def reopen(self) -> bool:
        """Try once, without waiting, to get back a port that is `gone`. Returns whether it is open now."""
        return not self.gone

    def lose(self) -> None:
        """`poll` has reported an error or a hang-up. A port that `may_go` is `gone` after this."""
        return

    def lost_datagrams(self) -> int | None:
        """How many this machine received and had to discard, mostly for a full buffer. None if it does not say."""
        return None


def is_ready(descriptor: int, event: int) -> bool:
    """Whether the event, an error or a hang-up holds now."""
    poller = select.poll()
    poller.register(descriptor, event)
    return bool(poller.poll(0))
