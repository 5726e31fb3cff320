"""Parse plain CSV lines into updates, in compiled code. It stops at any other line, which `csv_lines` then reads."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import TRACK_ID_BYTES, UPDATE, UPDATE_COLUMNS, Floats, Update, Updates
from trackalt_bridge.validity import settle
from trackalt_bridge.values import ABSENT, name_number
from trackalt_bridge.wire.checksum import SUFFIX_BYTES, crc32, stated_checksum
from trackalt_bridge.wire.csv.iso_time import read_iso_time
from trackalt_bridge.wire.decimals import Buffer, read_number, scan_decimal

# For each column of a line, its slot: where it lies in an update that is seen as a row of floats.
SlotOrder: TypeAlias = NDArray[np.intp]

MAX_LINE_BYTES = 4096

_COMMA, _QUOTE, _HASH, _SPACE, _TAB, _CR, _LF = b',"# \t\r\n'
_LAST_ASCII = 0x7F
_SLOTS = {name: field[1] // 8 for name, field in (UPDATE.fields or {}).items() if name in UPDATE_COLUMNS}
_TRACK_ID, _TIME, _PLOT_TIME, _RADAR_ID = (_SLOTS[name] for name in ("track_id", "time", "plot_time", "radar_id"))
_NUMBER_SLOTS = tuple(slot for slot in _SLOTS.values() if slot != _TRACK_ID)
_IGNORED = -1
_NO_VALUE = np.array(ABSENT, "S").view(np.uint8).reshape(len(ABSENT), -1)
_NO_VALUE_LENGTHS = np.array([len(word) for word in ABSENT])

_name_number = compiled(name_number)


def slots_of(columns: Sequence[str]) -> SlotOrder:
    """Columns that are not ours are passed over."""
    return np.array([_SLOTS.get(name, _IGNORED) for name in columns], np.intp)


def as_slots(updates: Updates) -> Floats:
    """The same memory as rows of floats, in which a column is found by number."""
    return updates.view(np.float64).reshape(len(updates), -1)


@compiled
def _is_blank(byte: int) -> bool:
    return byte in (_SPACE, _TAB)


@compiled
def _after_blanks(text: bytes, at: int, end: int) -> int:
    while at < end and _is_blank(text[at]):
        at += 1
    return at


@compiled
def _trimmed(text: bytes, start: int, end: int) -> tuple[int, int]:
    start = _after_blanks(text, start, end)
    while end > start and _is_blank(text[end - 1]):
        end -= 1
    return start, end


@compiled
def _find_field(text: bytes, at: int, end: int) -> tuple[int, int, bool, int]:
    """A field's start and end, whether it was in quotes, and where its comma is (-1 if the quotes are broken)."""
    start = at = _after_blanks(text, at, end)
    if at == end or text[at] != _QUOTE:
        while at < end and text[at] != _COMMA:
            at += 1
        return start, _trimmed(text, start, at)[1], False, at
    at += 1
    while at < end:
        if text[at] != _QUOTE:
            at += 1
        elif at + 1 < end and text[at + 1] == _QUOTE:
            at += 2
        else:
            comma = _after_blanks(text, at + 1, end)
            return start + 1, at, True, comma if comma == end or text[comma] == _COMMA else -1
    return start, end, True, -1


@compiled
def _copy_id(text: bytes, at: int, end: int, quoted: bool, track_id: Buffer) -> bool:
    length = 0
    while at < end:
        if length == TRACK_ID_BYTES or text[at] < _SPACE:
            return False
        track_id[length] = text[at]
        length += 1
        at += 2 if quoted and text[at] == _QUOTE else 1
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
    plain = scan_decimal(text, start, end)[2] < end
    for position in range(start, end):
        plain &= text[position] != _QUOTE
    return plain


@compiled
def _read_value(text: bytes, start: int, end: int, slot: int) -> tuple[float, bool]:
    """What a whole field means in its column, and whether that is known."""
    start, end = _trimmed(text, start, end)
    value, after = read_number(text, start, end)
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
    for slot in _NUMBER_SLOTS:
        slots[slot] = math.nan
    for slot in order:
        if at > end:
            break
        is_number = slot != _TRACK_ID and slot != _IGNORED
        value, comma = read_number(text, at, end) if is_number else (math.nan, at)
        if comma < end and text[comma] != _COMMA:  # anything but a bare number takes a second look
            start, stop, quoted, comma = _find_field(text, at, end)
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
        if text[position] != _COMMA and not _is_blank(text[position]):
            return False
    return settle(update)


@compiled
def _plain_end(text: bytes, at: int) -> int:
    """Where the next line end is, or any other control character but a tab."""
    while at < len(text):
        byte = text[np.uintp(at)]
        if byte < _SPACE and byte != _TAB:
            break
        at += 1
    return at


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

    Returns the next row, where that line starts, and whether any line had a checksum. If `checksums_bind`, each line
    after such a one needs a checksum too.
    """
    any_checked = False
    while row < len(updates):
        line_end = _plain_end(text, at)
        if line_end == len(text) or text[line_end] not in (_LF, _CR) or line_end - at > MAX_LINE_BYTES:
            break
        first, end = _trimmed(text, at, line_end)
        if first < end:
            stated = stated_checksum(text, at, end)
            checked = stated >= 0
            end -= SUFFIX_BYTES * checked
            sound = stated == crc32(text, at, end) if checked else not needs_checksum
            update: Update = updates[row]
            # Text that starts beyond ASCII is for Python to decode.
            if not sound or text[first] == _HASH or text[first] > _LAST_ASCII:
                break
            if not _read_update(text, at, end, order, update, slots[row]):
                break
            update.checked = checked
            any_checked |= checked
            needs_checksum |= checked and checksums_bind
            row += 1
        at = line_end + 1
    return row, at, any_checked
