"""Keep what would not fit in memory in a temporary file, which has no name and goes with the process."""

import pickle
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trackalt_analysis.by_track import Ints
from trackalt_bridge.errors import InputError

Value = TypeVar("Value")

MINUTE_S = 60.0
# Up to this size, nothing is written to a disk.
IN_MEMORY_BYTES = 32 << 20
# Records are sorted in runs and packed in blocks, so that even a shuffled file gives blocks that span little time.
RUN_RECORDS, BLOCK_RECORDS = 1 << 17, 1 << 12


class Shelf:
    """Values that are put aside. Only this process can read or write the file, so a pickle is safe here."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)

    def put(self, value: Value) -> Callable[[], Value]:
        """Returns the function that fetches a copy."""
        plain = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        packed = pa.compress(plain, "lz4")
        start, size, plain_size = self._file.seek(0, 2), len(packed), len(plain)
        try:
            self._file.write(memoryview(packed))
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"A long recording needs working space in {tempfile.gettempdir()}, and that failed: {error.strerror}. "
                "Make room there, or set TMPDIR to a folder that has some."
            ) from None

        def fetch() -> Value:
            self._file.seek(start)
            return pickle.loads(pa.decompress(self._file.read(size), plain_size, "lz4"))

        return fetch


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing would try again to write what a full disk has refused
        file.close()


def minutes_of(records: NDArray[np.void]) -> Ints:
    return np.floor(records["time"] / MINUTE_S).astype(np.int64)


def around(minutes: Ints, margin: int) -> Ints:
    """These minutes, and so many before and after each."""
    return np.unique(minutes[:, None] + np.arange(-margin, margin + 1))


class Spool:
    """Records with a `time`, added in any order and fetched by their minutes."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self.first_time, self.last_time = dtype, np.inf, -np.inf
        self._shelf, self._count, self._by_minute = Shelf(), 0, Counter[int]()
        # NumPy copies records several times as fast if it does not know their fields.
        self._plain, self._waiting = np.dtype((np.void, dtype.itemsize)), bytearray()
        self._blocks: list[Callable[[], NDArray[np.void]]] = []
        self._spans: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return self._count

    def add(self, records: NDArray[np.void]) -> None:
        """They are copied, so a reader may use its array again."""
        if not len(records):
            return
        self._count += len(records)
        self.first_time = min(self.first_time, float(records["time"].min()))
        self.last_time = max(self.last_time, float(records["time"].max()))
        minutes, counts = np.unique(minutes_of(records), return_counts=True)
        self._by_minute.update(dict(zip(minutes.tolist(), counts.tolist(), strict=True)))
        self._waiting += records.view(np.uint8).data
        if len(self._waiting) >= RUN_RECORDS * self.dtype.itemsize:
            self._shelve()

    @property
    def minutes(self) -> Ints:
        """Those that have a record, in order."""
        return np.array(sorted(self._by_minute), np.int64)

    def counts(self, minutes: Ints) -> Ints:
        return np.array([self._by_minute[minute] for minute in minutes.tolist()], np.int64)

    @property
    def middle_time(self) -> float:
        """To the minute, the median."""
        minutes = self.minutes
        return float(minutes[np.searchsorted(np.cumsum(self.counts(minutes)), len(self) / 2)] * MINUTE_S)

    def chunks(self, minutes: Ints | None = None) -> Iterator[NDArray[np.void]]:
        """The records of these ascending minutes, or all, in no order. They are to be read, not changed."""
        blocks, (first, last) = self._blocks, np.array(self._spans, np.int64).reshape(-1, 2).T
        if minutes is not None:
            wanted = np.searchsorted(minutes, first) < np.searchsorted(minutes, last, "right")
            blocks = [blocks[at] for at in np.flatnonzero(wanted)]
        for fetch in (*blocks, lambda: np.frombuffer(self._waiting, self._plain)):
            plain = fetch()
            if minutes is not None and not (within := np.isin(minutes_of(plain.view(self.dtype)), minutes)).all():
                plain = plain[within]
            yield plain.view(self.dtype)

    def _shelve(self) -> None:
        plain, self._waiting = np.frombuffer(self._waiting, self._plain), bytearray()
        minutes = minutes_of(plain.view(self.dtype))
        order = np.argsort(minutes, kind="stable")
        for rows in np.split(order, range(BLOCK_RECORDS, len(order), BLOCK_RECORDS)):
            self._blocks.append(self._shelf.put(plain[rows]))
            self._spans.append((minutes[rows[0]], minutes[rows[-1]]))
