"""Where one record ends and the next begins, in the bytes that an output writes."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

# From this size on, NumPy counts a byte sooner than `bytes` does.
_MANY_BYTES = 2**13


class Framing(Protocol):
    """`start` is always the start of a record."""

    @property
    def separator(self) -> bytes:
        """What ends a record that was cut, for a reader that holds half of it."""

    @property
    def alone(self) -> bool:
        """Whether each record needs a datagram of its own."""

    def within(self, data: bytes, start: int, limit: int) -> tuple[int, int]:
        """How many whole records lie before `limit`, and where they end."""

    def end_of(self, data: bytes, start: int, count: int) -> int: ...


@dataclass(frozen=True)
class Terminated:
    """Each record ends in one byte, and holds no other such."""

    separator: bytes
    alone: bool = False

    def within(self, data: bytes, start: int, limit: int) -> tuple[int, int]:
        end = data.rfind(self.separator, start, limit) + 1 or start
        if end - start < _MANY_BYTES:
            return data.count(self.separator, start, end), end
        return int(np.count_nonzero(np.frombuffer(data, np.uint8, end - start, start) == self.separator[0])), end

    def end_of(self, data: bytes, start: int, count: int) -> int:
        if count == 1:
            return data.index(self.separator, start) + 1
        return len(data) - len(data[start:].split(self.separator, count)[-1])
