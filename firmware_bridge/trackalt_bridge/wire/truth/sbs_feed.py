"""Decode a feed of SBS lines: plain ones in compiled code, and the others by the rule in `sbs`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_bridge.heard import aircraft_key
from trackalt_bridge.jit import compiled, entry_point, uncompiled
from trackalt_bridge.records import TRACK_ID_BYTES
from trackalt_bridge.truth_points import MAX_AIRCRAFT, NoTruth, Point
from trackalt_bridge.units import FOOT_M, KNOT_MPS
from trackalt_bridge.wire.cells import (
    DATE,
    TIME,
    CellReader,
    Field,
    Fields,
    State,
    States,
    find_cells,
    is_plain_id,
    recall,
)
from trackalt_bridge.wire.decimals import COMMA, LOWER_CASE_BIT, POINT, ZERO, read_number
from trackalt_bridge.wire.iso_time import read_clock
from trackalt_bridge.wire.lookup import claim, key_of, place_of, places_for, remember
from trackalt_bridge.wire.splitting import line_end
from trackalt_bridge.wire.truth import sbs
from trackalt_bridge.wire.truth.decoder import LineTruthDecoder, Parsed, Rows

_REASONS = (NoTruth.NO_POSITION.value, NoTruth.GROUND.value)
_NO_POSITION, _ON_GROUND, _POINT, _NOT_PLAIN = range(4)
_A, _G, _H, _M, _S, _Z = b"AGHMSZ"
_SURFACE = ord(sbs.SURFACE_POSITION)
_PLACES = places_for(MAX_AIRCRAFT)
_MEMORY = np.dtype(
    [
        ("skipped", "i8", (len(_REASONS),)),
        ("address", "u1", (TRACK_ID_BYTES,)),
        ("keys", "i8", (_PLACES,)),
        ("speeds_mps", "f8", (_PLACES,)),
    ]
)


@compiled
def _is_empty(state: State, column: int) -> bool:
    return bool(state.starts[column] == state.ends[column])


@compiled
def _number(text: bytes, state: State, column: int, suffix: int) -> tuple[float, bool]:
    """NaN if the cell is empty, or infinite if it is not plain. Also whether it ends in the suffix."""
    start, end = state.starts[column], state.ends[column]
    marked = end > start and text[end - 1] == suffix
    value, after = read_number(text, start, end - marked, POINT)
    return value if after == end - marked else math.inf, marked


@compiled
def _time_s(text: bytes, state: State, utc_offset_s: float) -> float:
    """Infinite if it is not plain."""
    date = sbs.LOGGED_DATE if _is_empty(state, sbs.DATE) else sbs.DATE
    time = sbs.LOGGED_TIME if _is_empty(state, sbs.TIME) else sbs.TIME
    if _is_empty(state, date) or _is_empty(state, time):
        return math.nan
    midnight_s, known = recall(text, state.starts[date], state.ends[date], state, 0, DATE)
    time_s = read_clock(text, state.starts[time], state.ends[time], midnight_s, utc_offset_s)
    return time_s if known and not math.isnan(time_s) else math.inf


@compiled
def _read_position(text: bytes, state: State, cells: int, kind: int, utc_offset_s: float, point: Any) -> int:
    if _is_empty(state, sbs.LAT):
        return _NO_POSITION
    if cells > sbs.GROUND and not _is_empty(state, sbs.GROUND):
        flag, size = _number(text, state, sbs.GROUND, 0)[0], state.ends[sbs.GROUND] - state.starts[sbs.GROUND]
        if flag != 0:
            return _ON_GROUND if (flag == 1 and size == 1) or (flag == -1 and size == 2) else _NOT_PLAIN
    feet, geometric = _number(text, state, sbs.FEET, _H)
    point.alt_m, point.pressure_alt_m = (FOOT_M * feet, math.nan) if geometric else (math.nan, FOOT_M * feet)
    point.lat_deg, point.lon_deg = _number(text, state, sbs.LAT, 0)[0], _number(text, state, sbs.LON, 0)[0]
    point.time = _time_s(text, state, utc_offset_s)
    if math.inf in (feet, point.lat_deg, point.lon_deg, point.time):
        return _NOT_PLAIN
    return _ON_GROUND if kind == _SURFACE else _POINT


@compiled
def _read_message(text: bytes, at: int, end: int, state: State, utc_offset_s: float, memory: Any, point: Any) -> int:
    cells = find_cells(text, at, end, state)
    if cells <= sbs.LON + 1 or (text[at], text[at + 1], text[at + 2]) != (_M, _S, _G):
        return _NOT_PLAIN
    kind, knots = text[at + 4], _number(text, state, sbs.KNOTS, _H)[0]
    point.start, point.end = state.starts[sbs.ADDRESS], state.ends[sbs.ADDRESS]
    plain = text[at + 3] == text[at + 5] == COMMA and ZERO < kind < ZERO + 9 and knots != math.inf
    if not (plain and is_plain_id(text, point.start, point.end)):
        return _NOT_PLAIN
    verdict = _read_position(text, state, cells, kind, utc_offset_s, point)
    if verdict == _POINT or (verdict != _NOT_PLAIN and not _is_empty(state, sbs.KNOTS)):
        for position in range(point.start, point.end):
            letter = text[position]
            memory.address[position - point.start] = letter | LOWER_CASE_BIT * (_A <= letter <= _Z)
        point.aircraft = key_of(memory.address, 0, point.end - point.start, 0)
        if not _is_empty(state, sbs.KNOTS):
            memory.speeds_mps[claim(memory.keys, point.aircraft)[0]] = KNOT_MPS * knots
        place = place_of(memory.keys, point.aircraft)
        point.speed_mps = memory.speeds_mps[place] if memory.keys[place] else math.nan
    return verdict


@entry_point
def _parse_lines(
    text: bytes, at: int, row: int, states: States, fields: Fields, rows: Rows, memories: NDArray[np.void]
) -> tuple[int, int]:
    memory: Any = memories[0]
    while row < len(rows):
        end = line_end(text, at)
        if end < 0:
            break
        if end > at:
            verdict = _read_message(text, at, end, states[0], fields[0].utc_offset_s, memory, rows[row])
            if verdict == _NOT_PLAIN:
                break
            if verdict == _POINT:
                row += 1
            else:
                memory.skipped[verdict] += 1
        at = end + 1
    return at, row


class SbsFeedDecoder(sbs.SbsDecoder, LineTruthDecoder):
    """It keeps the speeds where the compiled code finds them."""

    name = "sbs"
    how_to_get_heights = "Start readsb with --gnss, or take its --net-json-port with ?format=readsb"

    def __init__(self, utc_offset_s: int = 0) -> None:
        sbs.SbsDecoder.__init__(self, utc_offset_s)
        time = Field(TIME, 0, float, clock=self._clock, read_date=lambda date: self._moment_s(date, "00:00:00Z"))
        self._reader, self._memories = CellReader([time]), np.zeros(1, _MEMORY)
        self._skipped, self._keys, self._speeds = (
            self._memories[0][name] for name in ("skipped", "keys", "speeds_mps")
        )
        LineTruthDecoder.__init__(self)

    def _parse(self, text: bytes, at: int, rows: Rows) -> tuple[int, Parsed | None]:
        at, count = self._reader.parse(_parse_lines, text, at, 0, rows, self._memories)
        self._count(_REASONS, skipped := self._skipped.tolist())
        self._skipped[:] = 0
        parsed = Parsed(rows[:count], lambda start, end: text[start:end].decode().lower())
        return at, parsed if count or any(skipped) else None

    def _message(self, line: bytes) -> Point | NoTruth:
        try:
            return self.message_of(line)
        except InputError:
            return NoTruth.DAMAGED

    def _note_speed(self, address: str, speed_mps: float) -> None:
        remember(self._keys, self._speeds, aircraft_key(address), speed_mps)

    def _speed_mps(self, address: str) -> float:
        place = uncompiled(place_of)(self._keys, aircraft_key(address))
        return float(self._speeds[place]) if self._keys[place] else math.nan
