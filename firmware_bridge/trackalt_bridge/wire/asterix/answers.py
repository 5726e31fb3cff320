"""Write answers as CAT062: the tracker's own record, or a minimal one, under our SAC/SIC and with our altitude."""

import math
import zlib

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.originals import Originals
from trackalt_bridge.records import SIGMAS_95, Answer, Answers, Status, Update, Updates, track_ids
from trackalt_bridge.units import DAY_S
from trackalt_bridge.wire.asterix import fields, items
from trackalt_bridge.wire.asterix.decoder import source_name
from trackalt_bridge.wire.decimals import Buffer, put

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
# MRH and SRC in the first byte of I062/080, and AGA in that of I062/500, whose earlier subitems have these sizes.
_MRH, _SRC, _AGA, _BEFORE_AGA = 0x20, 0x1C, 0x10, (4, 2, 4)
# I062/130's range, in its steps.
_LOWEST, _HIGHEST = -240, 24_000
_DAY_STEPS = round(DAY_S / fields.TIME_STEP_S)
# A minimal record's size, and what a block adds to a record, at the most.
_MINIMAL_BYTES, _ADDED_BYTES = 32, 16
# Numbers are handed out again once twice this many other ids have come, which is more than can be live.
_GENERATION = 24_000


@compiled
def _put_number(out: Buffer, at: int, value: int, size: int) -> int:
    for place in range(size):
        at = put(out, at, value >> 8 * (size - 1 - place) & 0xFF)
    return at


@compiled
def _copy(data: Buffer, start: int, end: int, out: Buffer, at: int) -> int:
    for position in range(start, end):
        at = put(out, at, data[position])
    return at


@compiled
def _put_fspec(out: Buffer, at: int, present: int) -> int:
    """`present` has a bit for each item, from the lowest."""
    while present:
        byte = 0
        for bit in range(7):
            byte |= (present >> bit & 1) << 7 - bit
        present >>= 7
        at = put(out, at, byte | (present != 0))
    return at


@compiled
def _fits(value: float, step: float) -> bool:
    return abs(value) / step < 2**15 - 1


@entry_point
def _write_minimal(updates: Updates, numbers: NDArray[np.int64], out: Buffer) -> int:
    """Records with no source and no altitude yet."""
    at = 0
    for row in range(len(updates)):
        update: Update = updates[row]
        moves = _fits(update.v_east_mps, fields.VELOCITY_STEP_MPS) and _fits(
            update.v_north_mps, fields.VELOCITY_STEP_MPS
        )
        climbs = _fits(update.v_up_mps, fields.CLIMB_STEP_MPS)
        always = 1 << _SOURCE | 1 << _TIME | 1 << _POSITION | 1 << _TRACK_NUMBER | 1 << _STATUS
        at = _put_number(out, _put_fspec(out, at, always | moves << _VELOCITY | climbs << _CLIMB), 0, 2)
        at = _put_number(out, at, round(update.time / fields.TIME_STEP_S) % _DAY_STEPS, 3)
        for degrees in (update.lat_deg, (update.lon_deg + 180) % 360 - 180):
            at = _put_number(out, at, round(degrees / fields.POSITION_STEP_DEG), 4)
        if moves:
            for speed_mps in (update.v_east_mps, update.v_north_mps):
                at = _put_number(out, at, round(speed_mps / fields.VELOCITY_STEP_MPS), 2)
        at = _put_number(out, at, numbers[row], 2)
        status, flags = max(update.alt_source - 1, 0) << 2 & _SRC, update.made_up << 7 | update.ended << 6
        if flags or update.coasting:
            at = _put_number(out, at, (status | 1) << 24 | (flags | 1) << 16 | 1 << 8 | update.coasting << 7, 4)
        else:
            at = put(out, at, status)
        if climbs:
            at = _put_number(out, at, round(update.v_up_mps / fields.CLIMB_STEP_MPS), 2)
    return at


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
    data: Buffer, answers: Answers, source: int, lift_m: float, cleared: int, found: NDArray[np.int64], out: Buffer
) -> int:
    """`data` holds a sound record for each answer. Returns the size, or -1 if one of them is from `source` itself."""
    start = size = 0
    for row in range(len(answers)):
        answer: Answer = answers[row]
        steps = (answer.corrected_alt_m + lift_m) / fields.ALTITUDE_STEP_M
        trusted = answer.status < Status.OUTSIDE.value and _LOWEST <= steps <= _HIGHEST
        sigma_steps = min(math.ceil(answer.bound95_m / SIGMAS_95 / fields.ALTITUDE_STEP_M), 255) if trusted else -1
        fspec, fspec_bytes, present = start, 1, 0
        while data[fspec + fspec_bytes - 1] & 1:
            fspec_bytes += 1
        start, body = fspec + fspec_bytes, size + 3 + _FSPEC_BYTES
        at = body
        for item in range(7 * _FSPEC_BYTES):
            given = item < 7 * fspec_bytes and data[fspec + item // 7] >> 7 - item % 7 & 1 != 0
            end, before = items.track_item_end(data, start, item, found) if given else start, at
            if item == _SOURCE:
                if source and data[start] << 8 | data[start + 1] == source:
                    return -1
                at = _put_number(out, at, source, 2)
            elif item == _ALTITUDE:
                at = _put_number(out, at, round(steps), 2) if trusted else at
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


class TrackNumbers:
    """A 16-bit number for each id: the id itself if it is one, or else its hash, or the next that is free."""

    def __init__(self) -> None:
        self._recent: dict[bytes, int] = {}
        self._older: dict[bytes, int] = {}
        self._taken: set[int] = set()

    def of(self, ids: list[bytes]) -> NDArray[np.int64]:
        return np.array([number if (number := self._recent.get(id)) is not None else self._new(id) for id in ids])

    def _new(self, id: bytes) -> int:
        if (number := self._older.pop(id, None)) is None:
            number = int(id) if id.isdigit() and int(id) <= 0xFFFF else zlib.crc32(id) & 0xFFFF
            while number in self._taken:
                number = (number + 1) & 0xFFFF
            self._taken.add(number)
        if len(self._recent) >= _GENERATION:
            self._taken.difference_update(self._older.values())
            self._recent, self._older = {}, self._recent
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
        if self._originals and (records := self._originals.of(updates)):
            data = np.frombuffer(bytearray(records), np.uint8)
        else:
            data = np.empty(len(updates) * _MINIMAL_BYTES, np.uint8)
            _write_minimal(np.ascontiguousarray(updates), self._numbers.of(track_ids(updates).tolist()), data)
        out = np.empty(len(data) + len(updates) * _ADDED_BYTES, np.uint8)
        size = _write_blocks(data, answers, self._source, self._lift_m, self._cleared, self._found, out)
        if size < 0:
            raise passes_for_tracker(self._source)
        return out[:size].tobytes()


def passes_for_tracker(source: int) -> InputError:
    return InputError(
        f"The tracker's own SAC/SIC is {source_name(source)}, and our CAT062 must never pass for its. "
        "Give the output another source."
    )
