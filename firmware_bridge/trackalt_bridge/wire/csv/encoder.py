"""Write answers and updates as CSV lines, with no I/O."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import (
    ANSWER_COLUMNS,
    TRACK_ID_BYTES,
    UPDATE_COLUMNS,
    Answer,
    Answers,
    Status,
    Update,
    Updates,
)
from trackalt_bridge.wire.checksum import SUFFIX_BYTES, append_checksum, write_hex
from trackalt_bridge.wire.decimals import (
    MAX_NUMBER_BYTES,
    POINT,
    Buffer,
    put,
    scan_decimal,
    write_shortest,
    write_tenths,
)

ANSWER_HEADER = ",".join(ANSWER_COLUMNS).encode() + b"\n"
UPDATE_HEADER = ",".join(UPDATE_COLUMNS).encode() + b"\n"

_COMMA, _QUOTE, _APOSTROPHE, _BACKSLASH, _X, _SPACE, _NEWLINE = b",\"'\\x \n"
_DELETE, _C1_LEAD = 0x7F, 0xC2
_NEEDS_QUOTES = np.array([byte in b',;"#*' for byte in range(256)])
_STARTS_FORMULA = np.array([byte in b"=+-@" for byte in range(256)])
_STATUS_NAMES = np.array([status.name.lower() for status in Status], "S").view(np.uint8).reshape(len(Status), -1)
# Compiled code checks no bounds, so this must hold the longest line: an id of escapes, and every number at its longest.
_MAX_LINE_BYTES = 4 * TRACK_ID_BYTES + len(UPDATE_COLUMNS) * (MAX_NUMBER_BYTES + 1) + SUFFIX_BYTES
_ROWS_PER_CALL = 4096


def encode_answers(answers: Answers) -> bytes:
    """One line for each answer, with a checksum where its update had one."""
    return _encode(_write_answers, answers)


def encode_updates(updates: Updates) -> bytes:
    """One line for each update, which reads back as the same numbers, with a checksum where `checked` is set."""
    return _encode(_write_updates, updates)


def _encode(write: Callable[[NDArray[np.void], Buffer], int], records: NDArray[np.void]) -> bytes:
    count = len(records)
    if count > _ROWS_PER_CALL:
        return b"".join(_encode(write, records[at : at + _ROWS_PER_CALL]) for at in range(0, count, _ROWS_PER_CALL))
    out = np.empty(count * _MAX_LINE_BYTES, np.uint8)
    return out[: write(records, out)].tobytes()


@compiled
def _steers_terminal(text: Buffer, at: int, end: int) -> bool:
    """Whether the byte is DEL, or half of one of UTF-8's further control characters: C2 80 to C2 9F."""
    first = at - 1 if at and text[at - 1] == _C1_LEAD else at
    further = text[first] == _C1_LEAD and first + 1 < end and text[first + 1] >> 5 == 0b100
    return text[at] == _DELETE or further


@compiled
def _write_id(out: Buffer, at: int, track_id: Buffer, for_people: bool) -> int:
    length, quoted = 0, False
    while length < TRACK_ID_BYTES and track_id[length]:
        quoted |= _NEEDS_QUOTES[track_id[length]]
        length += 1
    quoted |= track_id[0] == _SPACE or track_id[length - 1] == _SPACE
    if quoted:
        at = put(out, at, _QUOTE)
    if for_people and _STARTS_FORMULA[track_id[0]] and scan_decimal(track_id, 0, length, POINT)[2] < length:
        at = put(out, at, _APOSTROPHE)
    for position in range(length):
        byte = track_id[position]
        # Quotes would not stop a line break from ending the line.
        if byte < _SPACE or (for_people and _steers_terminal(track_id, position, length)):
            at = write_hex(out, put(out, put(out, at, _BACKSLASH), _X), byte, 2)
        elif byte == _QUOTE:
            at = put(out, put(out, at, _QUOTE), _QUOTE)
        else:
            at = put(out, at, byte)
    return put(out, at, _QUOTE) if quoted else at


@compiled
def _start_line(out: Buffer, at: int, record: Update | Answer, for_people: bool) -> int:
    at = put(out, write_shortest(out, at, record.time), _COMMA)
    return _write_id(out, at, record.track_id, for_people)


@compiled
def _end_line(out: Buffer, start: int, at: int, checked: bool) -> int:
    return put(out, append_checksum(out, start, at) if checked else at, _NEWLINE)


@entry_point
def _write_answers(answers: Answers, out: Buffer) -> int:
    start = 0
    for row in range(len(answers)):
        answer: Answer = answers[row]
        at = put(out, _start_line(out, start, answer, True), _COMMA)
        numbers = answer.correction_m, answer.corrected_alt_m, answer.bound95_m, answer.error_m, answer.window_error_m
        for value in numbers:
            at = put(out, write_tenths(out, at, value), _COMMA)
        for letter in _STATUS_NAMES[answer.status]:
            if letter:
                at = put(out, at, letter)
        start = _end_line(out, start, at, answer.checked)
    return start


@entry_point
def _write_updates(updates: Updates, out: Buffer) -> int:
    start = 0
    for row in range(len(updates)):
        update: Update = updates[row]
        at = _start_line(out, start, update, False)
        position = update.lat_deg, update.lon_deg, update.alt_m
        motion = update.v_east_mps, update.v_north_mps, update.v_up_mps, update.alt_sigma_m
        plot = update.radar_id, update.snr_db, update.plot_alt_m, update.plot_time
        for value in position + motion + plot:
            at = put(out, at, _COMMA)
            if math.isfinite(value):
                at = write_shortest(out, at, value)
        start = _end_line(out, start, at, update.checked)
    return start
