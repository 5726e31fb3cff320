"""Parse plain CSV lines into updates, in compiled code. It stops at any other line, which `csv_lines` then reads."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import TRACK_ID_BYTES, Floats, Update, Updates
from trackalt_bridge.validity import settle
from trackalt_bridge.values import ABSENT, name_number
from trackalt_bridge.wire.checksum import SUFFIX_BYTES, judge_checksum
from trackalt_bridge.wire.decimals import COMMA, POINT, Buffer, read_number, scan_decimal
from trackalt_bridge.wire.iso_time import read_iso_time
from trackalt_bridge.wire.rows import SLOTS, clear_numbers
from trackalt_bridge.wire.splitting import HASH, LAST_ASCII, QUOTE, SPACE, TAB, find_cell, line_end, trimmed

# For each column of a line, its slot: where it lies in an update that is seen as a row of floats.
SlotOrder: TypeAlias = NDArray[np.intp]

_TRACK_ID, _TIME, _PLOT_TIME, _RADAR_ID = (SLOTS[name] for name in ("track_id", "time", "plot_time", "radar_id"))
_IGNORED = -1
_NO_VALUE = np.array(ABSENT, "S").view(np.uint8).reshape(len(ABSENT), -1)
_NO_VALUE_LENGTHS = np.array([len(word) for word in ABSENT])

_name_number = compiled(name_number)


def slots_of(columns: Sequence[str]) -> SlotOrder:
    """Columns that are not ours are passed over."""
    return np.array([SLOTS.get(name, _IGNORED) for name in columns], np.intp)


@compiled
def _copy_id(text: bytes, at: int, end: int, quoted: bool, track_id: Buffer) -> bool:
    length = 0
    while at < end:
        if length == TRACK_ID_BYTES or text[at] < SPACE:
            return False
        track_id[length] = text[at]
        length += 1
        at += 2 if quoted and text[at] == QUOTE else 1
    return True


@compiled
def _says_no_value(text: bytes, start: int, end: int) -> bool:
    for word in range(len(_NO_VALUE)):
        same = _NO_VALUE_LENGTHS[word] == end - start
        for position in range(start, end):
            same = same and text[position] == _NO_VALUE[word, position - start]
        if same:
            return True
    return False


@compiled
def _is_plain_name(text: bytes, start: int, end: int) -> bool:
    """Whether its bytes are the name: it is no number, and holds no doubled quote."""
    plain = scan_decimal(text, start, end, POINT)[2] < end
    for position in range(start, end):
        plain &= text[position] != QUOTE
    return plain


@compiled
def _read_value(text: bytes, start: int, end: int, slot: int) -> tuple[float, bool]:
    """What a whole field means in its column, and whether that is known."""
    start, end = trimmed(text, start, end, TAB)
    value, after = read_number(text, start, end, POINT)
    if after == end:
        return value, True
    value = read_iso_time(text, start, end) if slot in (_TIME, _PLOT_TIME) else math.nan
    if not math.isnan(value) or _says_no_value(text, start, end):
        return value, True
    return _name_number(text, start, end), slot == _RADAR_ID and _is_plain_name(text, start, end)


@compiled
def _read_update(text: bytes, at: int, end: int, order: SlotOrder, update: Update, slots: Floats) -> bool:
    for position in range(TRACK_ID_BYTES):
        update.track_id[position] = 0
    clear_numbers(slots)
    for slot in order:
        if at > end:
            break
        is_number = slot != _TRACK_ID and slot != _IGNORED
        value, comma = read_number(text, at, end, POINT) if is_number else (math.nan, at)
        if comma < end and text[comma] != COMMA:  # anything but a bare number takes a second look
            start, stop, quoted, comma = find_cell(text, at, end, COMMA, TAB)
            readable = True
            if is_number:
                value, readable = _read_value(text, start, stop, slot)
            elif slot == _TRACK_ID:
                readable = _copy_id(text, start, stop, quoted, update.track_id)
            if comma < 0 or not readable:
                return False
        if is_number and math.isfinite(value):
            slots[slot] = value
        at = comma + 1
    for position in range(at, end):  # a value past the last column is what a lost line end looks like
        if text[position] not in (COMMA, SPACE, TAB):
            return False
    return settle(update)


@entry_point
def parse_lines(
    text: bytes,
    at: int,
    order: SlotOrder,
    updates: Updates,
    slots: Floats,
    row: int,
    needs_checksum: bool,
    checksums_bind: bool,
) -> tuple[int, int, bool]:
    """Fill `updates` from `row` on with the whole lines from `at` on, up to the first that is no plain update.

    Returns where that line starts, the next row, and whether any line had a checksum. If `checksums_bind`, each line
    after such a one needs a checksum too.
    """
    any_checked = False
    while row < len(updates):
        stop = line_end(text, at)
        if stop < 0:
            break
        first, end = trimmed(text, at, stop, TAB)
        if first < end:
            checked, sound = judge_checksum(text, at, end, needs_checksum)
            end -= SUFFIX_BYTES * checked
            update: Update = updates[row]
            # Text that starts beyond ASCII is for Python to decode.
            if not sound or text[first] == HASH or text[first] > LAST_ASCII:
                break
            if not _read_update(text, at, end, order, update, slots[row]):
                break
            update.checked = checked
            any_checked |= checked
            needs_checksum |= checked and checksums_bind
            row += 1
        at = stop + 1
    return at, row, any_checked
