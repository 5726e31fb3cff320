"""Where one record ends and the next begins, in the bytes that an output writes."""

from dataclasses import dataclass
from typing import Protocol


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
        return data.count(self.separator, start, limit), data.rfind(self.separator, start, limit) + 1 or start

    def end_of(self, data: bytes, start: int, count: int) -> int:
        if count == 1:
            return data.index(self.separator, start) + 1
        return len(data) - len(data[start:].split(self.separator, count)[-1])


class _Blocks:
    """ASTERIX: a category, and then the block's length in two bytes."""

    separator, alone = b"", False

    def within(self, data: bytes, start: int, limit: int) -> tuple[int, int]:
        count = 0
        while start < len(data) and (end := start + (data[start + 1] << 8 | data[start + 2])) <= limit:
            count, start = count + 1, end
        return count, start

    def end_of(self, data: bytes, start: int, count: int) -> int:
        for _ in range(count):
            start += data[start + 1] << 8 | data[start + 2]
        return start


BLOCKS = _Blocks()
