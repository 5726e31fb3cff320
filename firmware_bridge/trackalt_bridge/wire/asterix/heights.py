"""Give each CAT021 position its geometric height.

A ground station puts both in one record. readsb writes a record for each ADS-B message, and an aircraft sends its
height with its velocity, never with its position. Such a position waits for the next height, and gets the value between
that and the one before. The result does not depend on how the records were split.
"""

import math
from collections import Counter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import UPDATE, Updates
from trackalt_bridge.truth_points import MAX_AIRCRAFT
from trackalt_bridge.units import DAY_S
from trackalt_bridge.wire.asterix.blocks import Reports
from trackalt_bridge.wire.asterix.fields import ORIGIN, Origins
from trackalt_bridge.wire.lookup import claim, forget_all, places_for

POSITION = np.dtype(
    [("target", "i8"), *((name, "f8") for name in ("time", "lat_deg", "lon_deg", "alt_m", "pressure_alt_m"))]
)
Positions: TypeAlias = NDArray[np.void]

# Between heights this far apart, a pull-up of a tenth of g strays 12 m from the straight line.
MAX_GAP_S = 10.0
# With a height on one side only. An airliner climbs up to 10 m in this time.
MAX_APART_S = 0.5
HEIGHT_ALONE = "a height for the positions around it"
# Positions come twice a second, perhaps from several stations.
_MAX_WAITING = 64
# Odd, so that addresses in a row get distinct keys that lie far apart.
_SCATTER = 0x9E3779B1
_MAX_WAITING_IN_ALL = 1 << 16

# The positions that wait are a chain for each aircraft, from `first` to `last`. Free links are a chain too.
_LINK = np.dtype([("next", "i8"), *POSITION.descr])
_AIRCRAFT = np.dtype([("height_time", "f8"), ("alt_m", "f8"), *((name, "i4") for name in ("waiting", "first", "last"))])
_STATE = np.dtype(
    [
        *(
            (name, "i8")
            for name in ("waiting", "used_links", "free_link", "lone_heights", "had_height", "before_height")
        ),
        ("keys", "i8", (places_for(MAX_AIRCRAFT),)),
        ("rows", "i4", (places_for(MAX_AIRCRAFT),)),  # aircraft are kept in the order in which they came
    ]
)


def aircraft_id(target: int) -> str:
    """An address that is not ICAO's may equal one that is."""
    address_type, address = divmod(target, 1 << 24)
    return f"{address:06x}-{address_type}" if address_type else f"{address:06x}"


@compiled
def _seconds(start: float, end: float) -> float:
    """Between two times of day, across midnight too."""
    return (end - start + DAY_S / 2) % DAY_S - DAY_S / 2


@compiled
def _alt_m(aircraft: Any, time: float, next_time: float, next_alt_m: float) -> float:
    before_s, after_s, alt_m = _seconds(aircraft.height_time, time), _seconds(time, next_time), aircraft.alt_m
    if before_s >= 0 and after_s >= 0 and 0 < before_s + after_s <= MAX_GAP_S:
        return float(alt_m + (next_alt_m - alt_m) * before_s / (before_s + after_s))
    return next_alt_m if abs(after_s) <= MAX_APART_S else alt_m if abs(before_s) <= MAX_APART_S else math.nan


@compiled
def _set(position: Any, place: Any, origin: Any, alt_m: float) -> None:
    position.time, position.lat_deg, position.lon_deg = place.time, place.lat_deg, place.lon_deg
    position.target, position.pressure_alt_m, position.alt_m = origin.target, origin.pressure_alt_m, alt_m


@compiled
def _release(state: Any, aircraft: Any, links: Any, time: float, alt_m: float, out: Positions, count: int) -> int:
    """Put out the positions that wait, given the next height or NaN. Returns the new count."""
    while aircraft.waiting:
        link = links[aircraft.first]
        _set(out[count], link, link, _alt_m(aircraft, link.time, time, alt_m))
        aircraft.first, link.next, state.free_link = link.next, state.free_link, aircraft.first
        aircraft.waiting, state.waiting, count = aircraft.waiting - 1, state.waiting - 1, count + 1
    return count


@compiled
def _hold(state: Any, aircraft: Any, links: Any, update: Any, origin: Any) -> None:
    at = state.free_link if state.waiting < state.used_links else state.used_links
    state.free_link, state.used_links = links[at].next, max(state.used_links, at + 1)
    _set(links[at], update, origin, math.nan)
    if aircraft.waiting:
        links[aircraft.last].next = at
    else:
        aircraft.first = at
    aircraft.last, aircraft.waiting, state.waiting = at, aircraft.waiting + 1, state.waiting + 1


@compiled
def _forget(state: Any, fleet: Any, links: Any, out: Positions, count: int) -> int:
    for row in range(state.keys[-1]):
        count = _release(state, fleet[row], links, math.nan, math.nan, out, count)
    forget_all(state.keys)
    return count


@entry_point
def _pair(updates: Updates, origins: Origins, final: bool, states: Any, fleet: Any, links: Any, out: Positions) -> int:
    """Returns how many positions it has put out."""
    state, count = states[0], 0
    for row in range(len(updates)):
        update, origin = updates[row], origins[row]
        heightless, unplaced = math.isnan(update.alt_m), math.isnan(update.lat_deg)
        state.had_height |= not heightless
        state.before_height = 0 if state.had_height else state.before_height + 1
        if not (heightless or unplaced):
            _set(out[count], update, origin, update.alt_m)
            count += 1
            continue
        if state.keys[-1] >= MAX_AIRCRAFT or state.waiting >= _MAX_WAITING_IN_ALL:
            count = _forget(state, fleet, links, out, count)
        place, known = claim(state.keys, (origin.target + 1) * _SCATTER)
        if not known:
            state.rows[place] = state.keys[-1] - 1
        aircraft = fleet[state.rows[place]]
        if not known:
            aircraft.height_time = aircraft.alt_m = math.nan
        if unplaced:
            count = _release(state, aircraft, links, update.time, update.alt_m, out, count)
            aircraft.height_time, aircraft.alt_m, state.lone_heights = update.time, update.alt_m, state.lone_heights + 1
            continue
        overdue = aircraft.waiting > 0 and abs(_seconds(links[aircraft.first].time, update.time)) > MAX_GAP_S
        if overdue or aircraft.waiting >= _MAX_WAITING:
            count = _release(state, aircraft, links, math.nan, math.nan, out, count)
        _hold(state, aircraft, links, update, origin)
    return _forget(state, fleet, links, out, count) if final else count


class HeightPairing:
    """Every position comes out once, in the end, with a NaN height if it got none. `skipped` counts lone heights."""

    def __init__(self, skipped: Counter[str]) -> None:
        self._skipped, states = skipped, np.zeros(1, _STATE)
        self._state = states[0]
        self._memory = states, np.zeros(MAX_AIRCRAFT, _AIRCRAFT), np.zeros(_MAX_WAITING_IN_ALL, _LINK)

    @property
    def positions_before_any_height(self) -> int:
        """Back to 0 for good once a height has come."""
        return int(self._state["before_height"])

    def add(self, reports: Reports) -> Positions:
        """The positions that these records complete, in the order of the records that do."""
        return self._paired(reports.updates, reports.origins, final=False)

    def finish(self) -> Positions:
        return self._paired(np.zeros(0, UPDATE), np.zeros(0, ORIGIN), final=True)

    def _paired(self, updates: Updates, origins: Origins, final: bool) -> Positions:
        out = np.empty(len(updates) + self._state["waiting"], POSITION)
        count = _pair(updates, origins, final, *self._memory, out)
        if lone_heights := int(self._state["lone_heights"]):
            self._skipped[HEIGHT_ALONE] += lone_heights
            self._state["lone_heights"] = 0
        return out[:count]
