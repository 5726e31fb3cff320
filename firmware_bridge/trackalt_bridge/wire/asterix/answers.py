"""Write answers as CAT062: the tracker's own record, or a minimal one, under our SAC/SIC and with our altitude."""

import math
import zlib

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.originals import Offsets, Originals
from trackalt_bridge.records import SIGMAS_95, TRACK_ID_BYTES, Answer, Answers, Floats, Status, Update, Updates
from trackalt_bridge.units import DAY_S
from trackalt_bridge.validity import within_180
from trackalt_bridge.wire.asterix import fields, items
from trackalt_bridge.wire.asterix.decoder import source_name
from trackalt_bridge.wire.decimals import Buffer, byte_at, put
from trackalt_bridge.wire.lookup import Keys, key_of, place_of, places_for, remember

# Items by their place in the FSPEC, from 0.
_SOURCE, _TIME, _POSITION, _VELOCITY, _TRACK_NUMBER, _STATUS, _ALTITUDE, _CLIMB, _ACCURACIES = (
    0,
    3,
    4,
    6,
    11,
    12,
    17,
    19,
    26,
)
_FSPEC_BYTES = 5
_CHANGED = 1 << _SOURCE | 1 << _ALTITUDE | 1 << _ACCURACIES
# An FSPEC counts its items from the highest bit.
_MIRRORED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)])
# Each of an FSPEC's 35 powers of two leaves another remainder by 37.
_BIT_NUMBERS = np.array([0, *np.argsort([2**bit % 37 for bit in range(36)])])
# MRH and SRC in the first byte of I062/080, and AGA in that of I062/500, whose earlier subitems have these sizes.
_MRH, _SRC, _AGA, _BEFORE_AGA = 0x20, 0x1C, 0x10, (4, 2, 4)
# I062/130's range, in its steps.
_LOWEST, _HIGHEST = -240, 24_000
_DAY_STEPS = round(DAY_S / fields.TIME_STEP_S)
# A minimal record's size, and what a block adds to a record, at the most.
_MINIMAL_BYTES, _ADDED_BYTES = 32, 16
# Numbers are handed out again once twice this many other ids have come, which is more than can be live.
_GENERATION = 24_000
_PLACES = places_for(2**13)


@compiled
def _put_number(out: Buffer, at: int, value: int, size: int) -> int:
    for place in range(size):
        at = put(out, at, value >> 8 * (size - 1 - place) & 0xFF)
    return at


@compiled
def _copy(data: Buffer, start: int, end: int, out: Buffer, at: int) -> int:
    for position in range(start, end):
        at = put(out, at, byte_at(data, position))
    return at


@compiled
def _put_fspec(out: Buffer, at: int, present: int) -> int:
    """`present` has a bit for each item, from the lowest."""
    while present:
        byte = _MIRRORED[present & 0x7F]
        present >>= 7
        at = put(out, at, byte | (present != 0))
    return at


@compiled
def _steps(value: float, step: float) -> int:
    return int(np.rint(value / step))


@compiled
def _fits(value: float, step: float) -> bool:
    return abs(value) / step < 2**15 - 1


@entry_point
def _write_minimal(updates: Updates, numbers: NDArray[np.int64], out: Buffer, starts: Offsets) -> None:
    """Records with no source and no altitude yet."""
    at = 0
    for row in range(len(updates)):
        update: Update = updates[row]
        starts[row] = at
        moves = _fits(update.v_east_mps, fields.VELOCITY_STEP_MPS) and _fits(
            update.v_north_mps, fields.VELOCITY_STEP_MPS
        )
        climbs = _fits(update.v_up_mps, fields.CLIMB_STEP_MPS)
        always = 1 << _SOURCE | 1 << _TIME | 1 << _POSITION | 1 << _TRACK_NUMBER | 1 << _STATUS
        at = _put_number(out, _put_fspec(out, at, always | moves << _VELOCITY | climbs << _CLIMB), 0, 2)
        at = _put_number(out, at, _steps(update.time, fields.TIME_STEP_S) % _DAY_STEPS, 3)
        for degrees in (update.lat_deg, within_180(update.lon_deg)):
            at = _put_number(out, at, _steps(degrees, fields.POSITION_STEP_DEG), 4)
        if moves:
            for speed_mps in (update.v_east_mps, update.v_north_mps):
                at = _put_number(out, at, _steps(speed_mps, fields.VELOCITY_STEP_MPS), 2)
        at = _put_number(out, at, numbers[row], 2)
        status, flags = max(update.alt_source - 1, 0) << 2 & _SRC, update.made_up << 7 | update.ended << 6
        if flags or update.coasting:
            at = _put_number(out, at, (status | 1) << 24 | (flags | 1) << 16 | 1 << 8 | update.coasting << 7, 4)
        else:
            at = put(out, at, status)
        if climbs:
            at = _put_number(out, at, _steps(update.v_up_mps, fields.CLIMB_STEP_MPS), 2)


@compiled
def _put_accuracies(data: Buffer, start: int, end: int, sigma_steps: int, out: Buffer, at: int) -> int:
    """I062/500 from `start` to `end`, which may be empty, with our AGA, or with none if that is negative."""
    first = data[start] if end > start else 0
    body = start + (end > start) + (first & 1)
    more = data[start + 1] if first & 1 else 0
    ours = first & ~_AGA | (_AGA if sigma_steps >= 0 else 0)
    if not (ours & ~1 or more):
        return at
    aga = body
    for bit in range(len(_BEFORE_AGA)):
        aga += _BEFORE_AGA[bit] * (first >> 7 - bit & 1)
    at = _copy(data, start + 1, aga, out, put(out, at, ours))
    if sigma_steps >= 0:
        at = put(out, at, sigma_steps)
    return _copy(data, aga + (first & _AGA != 0), end, out, at)


@entry_point
def _write_blocks(
    data: Buffer,
    starts: Offsets,
    answers: Answers,
    source: int,
    lift_m: float,
    cleared: int,
    found: NDArray[np.int64],
    out: Buffer,
) -> int:
    """`data` has a sound record at each of the `starts`. Returns the size, or -1 if one is from `source` itself."""
    size = 0
    for row in range(len(answers)):
        answer: Answer = answers[row]
        steps = (answer.corrected_alt_m + lift_m) / fields.ALTITUDE_STEP_M
        trusted = answer.status < Status.OUTSIDE.value and _LOWEST <= steps <= _HIGHEST
        sigma_steps = min(math.ceil(answer.bound95_m / SIGMAS_95 / fields.ALTITUDE_STEP_M), 255) if trusted else -1
        start, present, item = starts[row] + 1, _MIRRORED[data[starts[row]] & 0xFE], 7
        while data[start - 1] & 1:
            start, present, item = start + 1, present | _MIRRORED[data[start] & 0xFE] << item, item + 7
        at = body = size + 3 + _FSPEC_BYTES
        theirs, left, present = present, present | _CHANGED, 0
        while left:
            item = _BIT_NUMBERS[(left & -left) % len(_BIT_NUMBERS)]
            given, left = theirs >> item & 1 != 0, left & (left - 1)
            end, before = items.track_item_end(data, start, item, found) if given else start, at
            if item == _SOURCE:
                if source and data[start] << 8 | data[start + 1] == source:
                    return -1
                at = _put_number(out, at, source, 2)
            elif item == _ALTITUDE:
                at = _put_number(out, at, _steps(steps, 1.0), 2) if trusted else at
            elif item == _ACCURACIES:
                at = _put_accuracies(data, start, end, sigma_steps, out, at)
            else:
                at = _copy(data, start, end, out, at)
                if given and item == _STATUS:
                    out[before] &= 0xFF - cleared
            start, present = end, present | (at > before) << item
        end = _copy(out, body, at, out, _put_fspec(out, size + 3, present))
        _put_number(out, put(out, size, items.TRACKS), end - size, 2)
        size = end
    return size


@entry_point
def _recall_numbers(
    updates: Updates, row: int, keys: Keys, known: Floats, numbers: NDArray[np.int64]
) -> tuple[int, int]:
    """From `row` on, up to the first id that is not known. Returns its row and its key."""
    key = 0
    while row < len(updates):
        id, size = updates[row].track_id, 0
        while size < TRACK_ID_BYTES and id[size]:
            size += 1
        key = key_of(id, 0, size, 0)
        place = place_of(keys, key)
        if not keys[place]:
            break
        numbers[row], row = known[place], row + 1
    return row, key


class TrackNumbers:
    """A 16-bit number for each id: the id itself if it is one, or else its hash, or the next that is free."""

    def __init__(self) -> None:
        self._recent: dict[bytes, int] = {}
        self._older: dict[bytes, int] = {}
        self._taken: set[int] = set()
        self._keys, self._known = (
            np.zeros(_PLACES, np.int64),
            np.zeros(_PLACES),
        )  # some of the recent, for compiled code

    def of(self, updates: Updates) -> NDArray[np.int64]:
        numbers = np.empty(len(updates), np.int64)
        row, key = _recall_numbers(updates, 0, self._keys, self._known, numbers)
        while row < len(updates):
            id = updates["track_id"][row].tobytes().rstrip(b"\0")
            number = self._recent[id] if id in self._recent else self._new(id)
            remember(self._keys, self._known, key, float(number))
            row, key = _recall_numbers(updates, row, self._keys, self._known, numbers)
        return numbers

    def _new(self, id: bytes) -> int:
        if (number := self._older.pop(id, None)) is None:
            number = int(id) if id.isdigit() and int(id) <= 0xFFFF else zlib.crc32(id) & 0xFFFF
            while number in self._taken:
                number = (number + 1) & 0xFFFF
            self._taken.add(number)
        if len(self._recent) >= _GENERATION:
            self._taken.difference_update(self._older.values())
            self._recent, self._older = {}, self._recent
            self._keys[:] = 0
        self._recent[id] = number
        return number


class Cat062Writer:
    """One block for each answer. `lift_m` takes the model's datum to the ellipsoid."""

    def __init__(self, source: int, lift_m: float, from_pressure: bool, originals: Originals | None) -> None:
        self._source, self._lift_m, self._originals = source, lift_m, originals
        self._cleared = _MRH | _SRC * from_pressure
        self._numbers, self._found = TrackNumbers(), np.zeros(items.FOUND_SIZE, np.int64)

    def __call__(self, updates: Updates, answers: Answers) -> bytes:
        if not len(updates):
            return b""
        updates = np.ascontiguousarray(updates)
        if self._originals and (records := self._originals.of(updates)):
            data, starts = records
        else:
            data, starts = np.empty(len(updates) * _MINIMAL_BYTES, np.uint8), np.empty(len(updates), np.int64)
            _write_minimal(updates, self._numbers.of(updates), data, starts)
        out = np.empty(len(data) + len(updates) * _ADDED_BYTES, np.uint8)
        size = _write_blocks(data, starts, answers, self._source, self._lift_m, self._cleared, self._found, out)
        if size < 0:
            raise passes_for_tracker(self._source)
        return out[:size].tobytes()


@entry_point
def _count_blocks(data: bytes, start: int, limit: int, most: int) -> tuple[int, int]:
    count = 0
    while count < most and start + 2 < len(data) and start + fields.unsigned(data, start + 1, 2) <= limit:
        count, start = count + 1, start + fields.unsigned(data, start + 1, 2)
    return count, start


class Blocks:
    """The `Framing` of ASTERIX: a category, and then the block's length in two bytes."""

    separator, alone = b"", False

    def within(self, data: bytes, start: int, limit: int) -> tuple[int, int]:
        return _count_blocks(data, start, limit, len(data))

    def end_of(self, data: bytes, start: int, count: int) -> int:
        return _count_blocks(data, start, len(data), count)[1]


def passes_for_tracker(source: int) -> InputError:
    return InputError(
        f"The tracker's own SAC/SIC is {source_name(source)}, and our CAT062 must never pass for its. "
        "Give the output another source."
    )
