"""Find the blocks of one ASTERIX category among other categories and damaged bytes.

A block is a category byte, a 16-bit length that counts these three bytes too, and records. There is no marker and no
checksum, so a block is believed only if its records fill its length exactly. The length of another category's block
cannot be checked in that way: it is counted, but the search goes on inside it, so a damaged one hides nothing.

A block that lost bytes may still be filled exactly, with the first bytes of the next. So one whose end could be the
start of a block is believed only if another block, or nothing, follows it.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.feed import PRESSURE, RADAR
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.originals import Originals
from trackalt_bridge.records import UPDATE, Updates
from trackalt_bridge.wire.asterix.fields import FAULTS, ORIGIN, USABLE, Origins, read_record, unsigned
from trackalt_bridge.wire.asterix.items import FOUND_SIZE, MAX_RECORD_BYTES, locate_items

_HEADER_BYTES = 3
# A block that lost bytes swallows as many of the next, whose start is then looked for this far back.
_LOOK_BACK_BYTES = 16
# A record has an FSPEC and /010 at the least.
_BLOCK_RECORDS = 0xFFFF // 3
_ROWS = 2 * _BLOCK_RECORDS
_NOWHERE = -(1 << 40)
_GOOD, _BAD, _UNFINISHED = range(3)
# Senders keep a block within a datagram, and even a jumbo frame holds less than this.
_LIKELY_BLOCK_BYTES = 0x2400
# Sensor status and service status come with a tracker's tracks.
_COMPANIONS = (63, 65)

# Where a datagram lies in a buffer, and its arrival as Unix time, or NaN.
DATAGRAM = np.dtype([("start", "i8"), ("end", "i8"), ("time", "f8")])
_STREAM = np.zeros(0, DATAGRAM)

_STATE = np.dtype(
    [
        ("category", "i8"),
        ("pressure", "i8"),  # whether tracks take their pressure altitude
        ("at", "i8"),  # the next byte to look at
        ("boundary", "i8"),  # where the lengths so far say that a block starts
        ("look_back", "i8"),  # where to search from if none of ours does
        ("passing", "i8"),  # the other category whose block ends at the boundary, or 0
        ("checked", "i8"),  # bytes of the block at `at` that hold sound records,
        ("last_record", "i8"),  # and where among them the last one starts
        ("awaits_next", "i8"),  # whether that block is whole, and only what follows it is missing
        ("row", "i8"),
        ("datagram", "i8"),
        ("damaged", "i8"),  # blocks of our category
        ("noise", "i8"),  # other stretches that are no block
        ("other_blocks", "i8", (256,)),
        ("found", "i8", (FOUND_SIZE,)),
    ]
)
_State: TypeAlias = Any


@compiled
def _could_start_block(data: bytes, at: int, end: int) -> bool:
    """By the header, and the bit that says that the first record has /010, as far as they lie before `end`."""
    if at + 1 < end and data[at + 1] >= _LIKELY_BLOCK_BYTES >> 8:
        return False
    if at + 2 < end and unsigned(data, at + 1, 2) <= _HEADER_BYTES:
        return False
    return data[at] != 0 and (at + _HEADER_BYTES >= end or data[at + _HEADER_BYTES] >= 0x80)


@compiled
def _judge_end(data: bytes, block_end: int, end: int, final: bool, state: _State) -> int:
    """Whether the last bytes of the block at `state.at` are its own."""
    followed = block_end + _HEADER_BYTES < end
    if (followed or final) and (block_end == end or _could_start_block(data, block_end, end)):
        return _GOOD
    for at in range(max(block_end - _LOOK_BACK_BYTES, state.at + _HEADER_BYTES), block_end):
        known = data[at] == state.category or data[at] in _COMPANIONS or state.other_blocks[data[at]] > 0
        if known and _could_start_block(data, at, end):
            state.awaits_next = block_end == end
            return _BAD if followed or final else _UNFINISHED
    return _GOOD


@compiled
def _read_block(data: bytes, end: int, final: bool, state: _State, updates: Updates, origins: Origins) -> int:
    """Judge the block at `state.at` by the bytes before `end`, and keep its records if it is whole and good."""
    start, row = state.at, state.row
    block_end = start + unsigned(data, start + 1, 2)
    expected, whole = start == state.boundary, block_end <= end
    if block_end < start + _HEADER_BYTES + (not expected):
        return _BAD
    if whole or not state.checked:
        state.checked, state.last_record = _HEADER_BYTES, 0
    at = start + state.checked
    while at < min(block_end, end):
        limit = min(block_end, at + MAX_RECORD_BYTES)
        record_end = locate_items(data, at, min(limit, end), state.category, state.found)
        if record_end > limit:
            return _BAD
        if record_end > end:
            return _UNFINISHED
        read_record(data, state.category, state.pressure != 0, state.found, updates[row], origins[row])
        # Where no block was due, chance must be ruled out: the first record has to make sense too.
        if not expected and row == state.row and state.checked == _HEADER_BYTES and origins[row].fault != USABLE:
            return _BAD
        origins[row].datagram, origins[row].start, origins[row].end = state.datagram, at, record_end
        state.last_record, state.checked, at, row = at - start, record_end - start, record_end, row + 1
    if not whole:
        return _UNFINISHED
    verdict = _judge_end(data, block_end, end, final, state)
    if verdict == _GOOD:
        state.row = row
    return verdict


@compiled
def _search(data: bytes, end: int, final: bool, state: _State, updates: Updates, origins: Origins) -> bool:
    """Read blocks up to `end`. Returns False if it stopped for want of rows. Work is linear in the bytes."""
    state.awaits_next = False
    while True:
        at = state.at
        expected = at == state.boundary
        if expected and state.passing:
            state.other_blocks[state.passing] += 1
            state.passing = 0
        if at >= end or (at + _HEADER_BYTES > end and not final):
            break
        if not expected and data[at] != state.category:
            state.at += 1
            continue
        length = unsigned(data, at + 1, 2) if at + _HEADER_BYTES <= end else 0
        resume = at + 1
        if data[at] == state.category and length:
            if state.row + length // 3 >= len(updates):
                return False
            verdict = _read_block(data, end, final, state, updates, origins)
            if verdict == _UNFINISHED and not final:
                break
            resume, state.checked, state.last_record = at + max(state.last_record, 1), 0, 0
            if verdict == _GOOD:
                state.noise += state.passing != 0
                state.at = state.boundary = at + length
                state.look_back, state.passing = max(at + _HEADER_BYTES, at + length - _LOOK_BACK_BYTES), 0
                continue
        if expected:
            state.boundary = _NOWHERE
            if data[at] == state.category:
                state.damaged += 1
            elif data[at] and length >= _HEADER_BYTES:
                state.boundary, state.passing = at + length, data[at]
            else:
                state.noise += 1
            if state.look_back >= 0:
                resume, state.look_back = state.look_back, _NOWHERE
        state.at = min(resume, state.boundary) if state.boundary > at else resume
    if final:
        state.noise += state.passing != 0
        state.at = state.boundary = end
        state.look_back, state.passing = _NOWHERE, 0
    return True


@compiled
def _common_source(origins: Origins, first: int, last: int) -> int:
    for row in range(first, last):
        if origins[row].fault != USABLE or origins[row].source != origins[first].source:
            return -1
    return origins[first].source if last > first else -1


@entry_point
def _scan(
    data: bytes, final: bool, datagrams: NDArray[np.void], states: NDArray[np.void], updates: Updates, origins: Origins
) -> tuple[int, int, int]:
    """Read the datagrams from `state.datagram` on or, if there are none, a stream.

    Returns the rows filled, their common source, and how many bytes are done with, or -1 for want of rows.
    """
    state = states[0]
    first, end, done = state.row, len(data), False
    while not done:
        if len(datagrams):
            datagram = datagrams[state.datagram]
            if state.row + (datagram.end - datagram.start) // 3 + _BLOCK_RECORDS >= len(updates) and state.row:
                break
            state.at = state.boundary = datagram.start
            end = datagram.end
        if not _search(data, end, final, state, updates, origins):
            break
        state.datagram += len(datagrams) > 0
        done = state.datagram >= len(datagrams)
    used = -1
    if done:
        used = state.look_back if state.look_back >= 0 else state.at
        state.at -= used
        state.boundary = max(state.boundary - used, _NOWHERE)
        state.look_back = 0 if state.look_back >= 0 else _NOWHERE
    return state.row, _common_source(origins, first, state.row), used


class Reports(NamedTuple):
    """Records with a time, a target, and a position or a height. `source` is theirs if they share one, or -1."""

    updates: Updates
    origins: NDArray[np.void]
    source: int

    def of(self, source: int | None) -> "Reports":
        if source == self.source:
            return self
        chosen = self.origins["source"] == source
        return Reports(self.updates[chosen], self.origins[chosen], -1 if source is None else source)


class Scanner:
    """Reads one category from a stream, of which it holds at most one block, or from datagrams."""

    def __init__(self, category: int, altitude: str = RADAR, originals: Originals | None = None) -> None:
        self._originals = originals
        self.faults: Counter[str] = Counter()
        self._states = np.zeros(1, _STATE)
        self._state = self._states[0]
        self._state["category"], self._state["look_back"] = category, _NOWHERE
        self._state["pressure"] = altitude == PRESSURE
        self._unfinished = b""
        self._start_rows()
        if originals:  # loads the compiled code
            originals.add(self._updates[:0], b"", self._origins[:0])

    @property
    def damaged(self) -> int:
        """Blocks of our category that were damaged or cut."""
        return int(self._state["damaged"])

    @property
    def awaits_next(self) -> bool:
        """Whether the stream ends with a whole block that is held until more bytes come, or `final` says none will."""
        return bool(self._state["awaits_next"])

    @property
    def noise(self) -> int:
        """Other stretches of bytes that were no block."""
        return int(self._state["noise"])

    @property
    def other_blocks(self) -> Counter[str]:
        counts = self._state["other_blocks"]
        return Counter({f"CAT{category:03}": int(counts[category]) for category in np.flatnonzero(counts)})

    def stream(self, data: bytes, final: bool = False) -> Iterator[Reports]:
        """The records that `data` completes. With `final`, the next byte starts a block. The arrays are yours."""
        return self._read(self._unfinished + data, final, _STREAM)

    def datagrams(self, data: bytes, datagrams: NDArray[np.void]) -> Iterator[Reports]:
        """The records in each DATAGRAM of `data`, which has at most 65,535 bytes."""
        self._state["datagram"] = 0
        return self._read(data, True, datagrams) if len(datagrams) else iter(())

    def each_of(self, datagrams: list[bytes]) -> Iterator[Reports]:
        """The records in these datagrams."""
        if len(datagrams) == 1:
            return self.stream(datagrams[0], final=True)
        where = np.zeros(len(datagrams), DATAGRAM)
        where["end"] = np.cumsum(list(map(len, datagrams)))
        where["start"][1:] = where["end"][:-1]
        return self.datagrams(b"".join(datagrams), where)

    def _read(self, data: bytes, final: bool, datagrams: NDArray[np.void]) -> Iterator[Reports]:
        used = -1
        while used < 0:
            row, source, used = _scan(data, final, datagrams, self._states, self._updates, self._origins)
            if row > self._row:
                yield self._take(data, row, source)
            if used < 0:
                self._start_rows()
        self._unfinished = b"" if final else data[used:]

    def _start_rows(self) -> None:
        # Records are handed out as successive slices, so none is copied and none is overwritten.
        self._updates, self._origins = np.zeros(_ROWS, UPDATE), np.zeros(_ROWS, ORIGIN)
        self._row = self._state["row"] = 0

    def _take(self, data: bytes, row: int, source: int) -> Reports:
        updates, origins = self._updates[self._row : row], self._origins[self._row : row]
        self._row = row
        if source < 0 and (faults := origins["fault"]).any():
            counts, usable = np.bincount(faults).tolist(), np.flatnonzero(faults == USABLE)
            self.faults.update({FAULTS[code]: count for code, count in enumerate(counts) if count and code != USABLE})
            updates, origins = updates.take(usable), origins.take(usable)
        if self._originals:
            self._originals.add(updates, data, origins)
        return Reports(updates, origins, source)
