"""The bytes of CAT062 records, kept from their reading until their answers pass them on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Bytes, Update, Updates

# More than a reader holds at once. Only records that are never answered, such as another tracker's, get so old.
_MOST_KEPT = 2**18
_NUMBERS = 2**32 - 1
_OFFSET_BYTES = 8
Offsets = NDArray[np.int64]


@entry_point
def _size_of(origins: Any) -> int:
    """It may be more than that of their data: a block that lost bytes ends in the first of the next."""
    size = 0
    for origin in origins:
        size += origin.end - origin.start
    return size


@entry_point
def _gather(updates: Updates, data: bytes, origins: Any, number: int, offset: int, out: Bytes, starts: Offsets) -> None:
    """Number the updates, and copy their records end to end."""
    size = 0
    for row in range(len(updates)):
        update: Update = updates[row]
        update.original, starts[row] = (number + row) % _NUMBERS + 1, offset + size
        start = origins[row].start
        for position in range(origins[row].end - start):
            out[np.uintp(size + position)] = data[np.uintp(start + position)]
        size += origins[row].end - start


@entry_point
def _find(updates: Updates, first: int, kept: Offsets, starts: Offsets) -> tuple[int, int]:
    """Returns the first and last index of their records, or -1 if one is not kept. `starts` count from the first."""
    low, high = len(kept), -1
    for row in range(len(updates)):
        update: Update = updates[row]
        index: int = (update.original - 1 - first) % _NUMBERS
        if not update.original or index >= len(kept):
            return -1, -1
        starts[row], low, high = kept[index], min(low, index), max(high, index)
    for row in range(len(updates)):
        starts[row] -= kept[low]
    return low, high


class Originals:
    """An update's `original` is its record's number here, or 0."""

    def __init__(self) -> None:
        self._data, self._starts = bytearray(), bytearray()
        self._first = self._offset = 0  # how many records and bytes have come before those
        self._done = 0  # how many of those will not be asked for again

    def add(self, updates: Updates, data: bytes, origins: NDArray[np.void]) -> None:
        """Each origin has the `start` and the `end` of its update's record in `data`."""
        self._forget(max(self._done, len(self._starts) // _OFFSET_BYTES - _MOST_KEPT))
        number, offset = self._first + len(self._starts) // _OFFSET_BYTES, self._offset + len(self._data)
        out, starts = np.empty(_size_of(origins), np.uint8), np.empty(len(updates), np.int64)
        _gather(updates, data, origins, number, offset, out, starts)
        self._data += out.data
        self._starts += starts.data

    def of(self, updates: Updates) -> tuple[Bytes, Offsets] | None:
        """Records, and where each update's starts, if all have one. Those of earlier updates are forgotten."""
        starts, kept = np.empty(len(updates), np.int64), np.frombuffer(self._starts, np.int64)
        low, high = _find(updates, self._first, kept, starts)
        if high < 0:
            return None
        self._done, end = low, kept[high + 1] - self._offset if high + 1 < len(kept) else None
        return np.frombuffer(self._data[kept[low] - self._offset : end], np.uint8), starts

    def _forget(self, count: int) -> None:
        if count > 0:
            offset = int(np.frombuffer(self._starts, np.int64, 1, count * _OFFSET_BYTES)[0])
            del self._data[: offset - self._offset], self._starts[: count * _OFFSET_BYTES]
            self._first, self._offset, self._done = self._first + count, offset, 0
