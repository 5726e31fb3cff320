"""Where the items of a CAT062 or CAT021 record lie.

A record opens with its FSPEC: seven bits in each byte say which items follow, and the lowest bit, FX, says that another
such byte does. A compound item holds its subitems in the same way. Sizes are the same in CAT062 editions 1.16 to 1.21,
and in CAT021 editions 2.1 to 2.7.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled

TRACKS, ADSB = 62, 21
# What one Ethernet frame carries. It limits the wait for a record that damaged bytes only seem to begin.
MAX_RECORD_BYTES = 1472

# The items that we read, as indices into `found`. The others all go to the first.
(
    _IGNORED,
    SOURCE,
    TIME,
    RECEPTION_TIME,
    POSITION,
    COARSE_POSITION,
    TARGET,
    ALTITUDE,
    VELOCITY,
    CLIMB,
    STATUS,
    ALTITUDE_SIGMA,
    RADAR,
    PLOT_HEIGHT,
    PLOT_TYPE,
    PSR_AGE,
    SSR_AGE,
    MODE_S_AGE,
    VELOCITY_TIME,
    FLIGHT_LEVEL,
    TRACKED_LEVEL,
    FOUND_SIZE,
) = range(22)

_SPARE, _FIXED, _EXTENDED, _REPEATED, _EXPLICIT, _COMPOUND = range(6)
_KINDS = {"-": _SPARE, "": _FIXED, "x": _EXTENDED, "n": _REPEATED, "length": _EXPLICIT}
_ITEM = np.dtype([("kind", "u1"), ("size", "u1"), ("slot", "u1"), ("first", "u1")])
_Item: TypeAlias = Any
_Items: TypeAlias = NDArray[np.void]

# Items in FSPEC order, a line for each of its bytes. After the name comes a size in bytes, "3x" for parts of 3 bytes
# that end in FX, "8n" for a count and then that many times 8 bytes, or "length" for an item that starts with its own.
# A compound item lists its subitems, and "-" is a spare bit.
_CAT062 = f"""
    010:2 - 015:1 070:3 105:8 100:6 185:4
    210:2 060:2 245:7 380:3,6,2,2,2,2,2,1x,15n,2,2,7,2,2,2,2,2,2,1,8,1,6,2,1,8n,2,2,2 040:2 080:1x
        290:1,1,1,1,2,1,1,1,1,1
    200:1 295:1{",1" * 30} 136:2 130:2 135:2 220:2 390:2,7,4,1,4,1,4,4,3,2,2,4n,6,1,7,7,2,7
    270:1x 300:1 110:1,4,6,2,2,1,1 120:2 510:3x 500:4,2,4,1,1,2,2,1 340:2,4,2,2,2,1
    - - - - - RE:length SP:length
"""
_CAT021 = f"""
    010:2 040:1x 161:2 015:1 071:3 130:6 131:8
    072:3 150:2 151:2 080:3 073:3 074:4 075:3
    076:4 140:2 090:1x 210:1 070:2 230:2 145:2
    152:2 200:1 155:2 157:2 160:4 165:2 077:3
    170:6 020:1 220:2,2,2,1 146:2 148:2 110:1x,15n 016:1
    008:1 271:1x 132:1 250:8n 260:7 400:1 295:1{",1" * 22}
    - - - - - RE:length SP:length
"""
# Subitems are numbered from 1, as in the specifications.
_CAT062_SLOTS = {
    **{"010": SOURCE, "070": TIME, "105": POSITION, "185": VELOCITY, "040": TARGET, "080": STATUS},
    **{"290/2": PSR_AGE, "290/3": SSR_AGE, "290/4": MODE_S_AGE, "130": ALTITUDE, "220": CLIMB},
    **{"500/4": ALTITUDE_SIGMA, "340/1": RADAR, "340/3": PLOT_HEIGHT, "340/6": PLOT_TYPE},
    **{"136": FLIGHT_LEVEL, "135": TRACKED_LEVEL},
}
_CAT021_SLOTS = {
    **{"010": SOURCE, "040": STATUS, "071": TIME, "073": RECEPTION_TIME, "130": COARSE_POSITION, "131": POSITION},
    **{"080": TARGET, "140": ALTITUDE, "072": VELOCITY_TIME, "075": VELOCITY_TIME, "145": FLIGHT_LEVEL},
}


def _table(layout: str, slots: dict[str, int]) -> NDArray[np.void]:
    """Row 0 is the record itself. A compound's `size` subitems start at row `first`."""

    def simple(name: str, form: str) -> tuple[int, int, int, int]:
        kind = form.lstrip("0123456789")
        return _KINDS[kind], int(form.removesuffix(kind) or 0), slots.get(name, _IGNORED), 0

    entries = [entry.rpartition(":") for entry in layout.split()]
    items = [(_COMPOUND, len(entries), _IGNORED, 1)]
    subitems: list[tuple[int, int, int, int]] = []
    for name, _, form in entries:
        if len(parts := form.split(",")) == 1:
            items.append(simple(name, form))
        else:
            items.append((_COMPOUND, len(parts), _IGNORED, 1 + len(entries) + len(subitems)))
            subitems += [simple(f"{name}/{number}", part) for number, part in enumerate(parts, 1)]
    return np.array(items + subitems, _ITEM)


_TRACK_ITEMS, _ADSB_ITEMS = _table(_CAT062, _CAT062_SLOTS), _table(_CAT021, _CAT021_SLOTS)
# For a byte of an FSPEC, which of its items comes first.
_FIRST_BIT = np.array([8 - byte.bit_length() for byte in range(256)], np.int64)
# Further than any block reaches, so that it passes every limit.
IMPOSSIBLE = 1 << 40


@compiled
def _fspec_end(data: bytes, at: int, limit: int, items: int) -> int:
    for position in range(at, at + (items + 6) // 7):
        if position >= limit or not data[position] & 1:
            return position + 1
    return IMPOSSIBLE


@compiled
def _item_end(data: bytes, at: int, limit: int, item: _Item) -> int:
    if item.kind == _FIXED:
        return at + item.size
    if item.kind == _SPARE:
        return IMPOSSIBLE
    if item.kind == _EXTENDED:
        at += item.size
        while at <= limit and data[at - 1] & 1:
            at += item.size
        return at
    if at >= limit:
        return at + 1
    if item.kind == _REPEATED:
        return at + 1 + data[at] * item.size
    return at + data[at] if data[at] else IMPOSSIBLE


def _walker(step: Callable[..., int]) -> Callable[..., int]:
    """The walk over an FSPEC and its items. Numba cannot cache recursion, so each level gets its own copy."""

    def walk(data: bytes, start: int, limit: int, table: _Items, compound: _Item, found: NDArray[np.int64]) -> int:
        at = fspec_end = _fspec_end(data, start, limit, compound.size)
        if at > limit:
            return at
        for position in range(start, fspec_end):
            bits = data[position] & 0xFE
            while bits:
                bit = _FIRST_BIT[bits]
                bits &= 0x7F >> bit
                number = 7 * (position - start) + bit
                if number >= compound.size:
                    return IMPOSSIBLE
                item = table[np.uint64(compound.first + number)]
                found[item.slot] = at
                at = at + item.size if item.kind == _FIXED else step(data, at, limit, table, item, found)
                if at > limit:
                    return at
        return at

    return compiled(walk)


@compiled
def _subitem_end(data: bytes, at: int, limit: int, table: _Items, item: _Item, found: NDArray[np.int64]) -> int:
    return _item_end(data, at, limit, item)


_compound_end = _walker(_subitem_end)


@compiled
def _any_item_end(data: bytes, at: int, limit: int, table: _Items, item: _Item, found: NDArray[np.int64]) -> int:
    if item.kind == _COMPOUND:
        return _compound_end(data, at, limit, table, item, found)
    return _item_end(data, at, limit, item)


_record_end = _walker(_any_item_end)


@compiled
def locate_items(data: bytes, at: int, limit: int, category: int, found: NDArray[np.int64]) -> int:
    """Put each item's position into `found`, or 0, and return the record's end. No byte from `limit` on is read.

    A result beyond `limit` is the least that the end can be.
    """
    for slot in range(FOUND_SIZE):
        found[slot] = 0
    if not data[at] & 0x80:  # /010 is mandatory, and its absence shows at once that this is no record
        return IMPOSSIBLE
    table = _TRACK_ITEMS if category == TRACKS else _ADSB_ITEMS
    return _record_end(data, at, limit, table, table[0], found)


@compiled
def track_item_end(data: Any, at: int, number: int, found: NDArray[np.int64]) -> int:
    """In a CAT062 record that is known to be sound. Items are numbered from 0."""
    return _any_item_end(data, at, len(data), _TRACK_ITEMS, _TRACK_ITEMS[1 + number], found)
