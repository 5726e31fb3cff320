"""Parse plain `jsonl` lines into updates, in compiled code. It stops at any other line, which `jsonl` then reads.

A plain line is a flat object with no escapes in its strings.
"""

import math
import re

from trackalt_bridge.columns.spellings import CELL_READERS
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import TRACK_ID_BYTES, UPDATE_COLUMNS, Floats, Update, Updates
from trackalt_bridge.validity import settle
from trackalt_bridge.wire.cells import ID, NAME, NUMBER, TIME, Field, Fields, State, States, read_cell, set_id
from trackalt_bridge.wire.decimals import COMMA, MINUS, POINT, ZERO, Buffer, byte_at, is_digit, read_digits, read_number
from trackalt_bridge.wire.rows import SLOTS, clear_numbers
from trackalt_bridge.wire.splitting import LAST_ASCII, QUOTE, TAB, after_blanks, line_end
from trackalt_bridge.wire.template import pieces

_VALID_ID = re.compile(rb"[^\0-\x1f]{1,%d}" % TRACK_ID_BYTES)


def valid_id(text: str) -> bytes:
    if not _VALID_ID.fullmatch(id := text.encode()):
        raise ValueError("it is empty or too long, or has a control character")
    return id


_READERS = CELL_READERS | {"track_id": valid_id}
_KINDS = {"time": TIME, "plot_time": TIME, "radar_id": NAME, "track_id": ID}
FIELDS = [Field(_KINDS.get(name, NUMBER), 0, _READERS[name], SLOTS[name]) for name in UPDATE_COLUMNS]

_KEY_NAMES = (*UPDATE_COLUMNS, "coasting", "ended", "alt_source")
_KEYS = pieces(*(f'"{name}"' for name in _KEY_NAMES))
_COASTING, _ENDED, _ALT_SOURCE, _OTHER = range(len(UPDATE_COLUMNS), len(_KEY_NAMES) + 1)
_ALWAYS_THERE = UPDATE_COLUMNS.index("alt_m")  # the keys before it
_WORDS = pieces("null", "true", "false", "NaN")
_NULL, _TRUE, _FALSE, _NAN, _WHOLE, _DECIMAL, _STRING = range(7)
_OPEN, _CLOSE, _COLON, _BACKSLASH = b"{}:\\"


@compiled
def _which(text: bytes, at: int, end: int, words: Buffer, likely: int) -> int:
    """The row of `words` that the text starts with, or their number."""
    for tried in range(len(words)):
        row = likely + tried - len(words) * (likely + tried >= len(words))
        size, same = words[row, 0], 0
        while same < size and at + size <= end and byte_at(text, at + same) == byte_at(words[row], 1 + same):
            same += 1
        if same == size:
            return row
    return len(words)


@compiled
def _string_end(text: bytes, at: int, end: int, highest: int) -> int:
    """After the closing quote. Negative unless it is a string with no escape, and no byte above `highest`."""
    for position in range(at + 1, end if byte_at(text, at) == QUOTE else at):
        byte = byte_at(text, position)
        if byte == QUOTE:
            return position + 1
        if byte in (_BACKSLASH, TAB) or byte > highest:
            break
    return -1


@compiled
def _scan_value(text: bytes, at: int, end: int, highest: int) -> tuple[int, float, int]:
    """Its type, its value if it is a number, and its end, which is negative unless it is plain."""
    if byte_at(text, at) == QUOTE:
        return _STRING, math.nan, _string_end(text, at, end, highest)
    first = at + (byte_at(text, at) == MINUS)
    if not is_digit(byte_at(text, first)):
        word = _which(text, at, end, _WORDS, 0)
        return word, math.nan, at + _WORDS[word, 0] if word < len(_WORDS) else -1
    value, after = read_number(text, at, end, POINT)
    point = read_digits(text, first, end, 0)[1]
    padded = byte_at(text, first) == ZERO and (point > first + 1 or (first > at and after == point))
    bare_point = byte_at(text, point) == POINT and not is_digit(byte_at(text, point + 1))
    return _WHOLE if after == point else _DECIMAL, value, -1 if padded or bare_point or after == at else after


@compiled
def _read_object(text: bytes, at: int, end: int, state: State, fields: Fields, update: Update, slots: Floats) -> bool:
    """The line's end may be looked at, and is never what is looked for."""
    clear_numbers(slots)
    update.track_id[0], update.coasting, update.ended, update.alt_source = 0, False, False, 0
    likely, opener = 0, _OPEN
    while byte_at(text, at) == opener:
        at, opener = after_blanks(text, at + 1, end, TAB), COMMA
        key = _which(text, at, end, _KEYS, likely)
        at = _string_end(text, at, end, LAST_ASCII) if key == _OTHER else at + _KEYS[key, 0]
        at = after_blanks(text, at, end, TAB) if at >= 0 else end
        if byte_at(text, at) != _COLON:
            return False
        start = after_blanks(text, at + 1, end, TAB)
        kind, value, stop = _scan_value(text, start, end, LAST_ASCII if key == _OTHER else 0xFF)
        if stop < 0:
            return False
        at, known = after_blanks(text, stop, end, TAB), True
        if key < _COASTING:
            likely, field = key + 1, fields[key]
            if kind == _STRING:
                start, stop = start + 1, stop - 1
                value, known = read_cell(text, start, stop, state, fields, key, POINT)
            if field.kind == ID:
                known &= kind in (_STRING, _WHOLE)
                set_id(update, text, start, stop)
            else:
                known &= kind > _NAN or (kind in (_NULL, _NAN) and key >= _ALWAYS_THERE)
                slots[field.slot] = value
        elif key == _ALT_SOURCE:
            known = kind == _WHOLE and 0 <= value <= 0xFF
            update.alt_source = int(value) if known else 0
        elif key != _OTHER:
            known = kind <= _FALSE
            update.coasting = kind == _TRUE if key == _COASTING else update.coasting
            update.ended = kind == _TRUE if key == _ENDED else update.ended
        if not known:
            return False
    return byte_at(text, at) == _CLOSE and after_blanks(text, at + 1, end, TAB) == end and settle(update)


@entry_point
def parse_objects(
    text: bytes, at: int, row: int, states: States, fields: Fields, updates: Updates, slots: Floats
) -> tuple[int, int]:
    """Fill `updates` from `row` on with the whole lines from `at` on. Returns the next line and row."""
    while row < len(updates):
        end = line_end(text, at)
        if end < 0:
            break
        first = after_blanks(text, at, end, TAB)
        if first < end:
            if not _read_object(text, first, end, states[0], fields, updates[row], slots[row]):
                break
            row += 1
        at = end + 1
    return at, row
