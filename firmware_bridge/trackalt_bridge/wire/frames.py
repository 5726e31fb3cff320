"""Read and write `frames`, the compact binary format for slow lines, with no I/O. See docs/reference/protocol.md.

A body is a kind byte, then for an update two bytes of flags, and for an answer its status. Numbers follow, each a
whole count of its unit as a zigzag varint. The track id fills the rest.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import ANSWER, TRACK_ID_BYTES, UPDATE, Answer, Answers, Status, Update, Updates
from trackalt_bridge.validity import settle
from trackalt_bridge.wire.cobs import body_of, frame_of, seal, unseal
from trackalt_bridge.wire.decimals import Buffer, put
from trackalt_bridge.wire.protocol import Reset, UpdateDecoder

VERSION = 1
# The kind byte holds the version in its upper half.
_UPDATE, _ANSWER, _STATUS, _RESET = (VERSION << 4 | kind for kind in (1, 2, 3, 4))
MAX_FRAME_BYTES = 4096
# The first zero closes whatever was left unfinished on the line.
RESET = bytes.fromhex("00 06 14 f0 3b d8 c8 00")

# Counts per second, degree and metre.
_PER_S, _PER_DEG, _PER_M = 1e3, 1e6, 10.0
# Bit n of the flags says that optional number n is there. These are their counts per unit: alt_m, v_east_mps,
# v_north_mps, v_up_mps, alt_sigma_m, radar_id, snr_db, plot_alt_m, the plot's age, alt_source.
_OPTIONAL_SCALES = np.array([_PER_M, _PER_M, _PER_M, 100.0, _PER_M, 1.0, 10.0, _PER_M, 1.0, 1.0])
_COASTING, _ENDED, _FIRST_UNKNOWN_FLAG = 1 << 10, 1 << 11, 1 << 12
# A varint has at most 8 bytes of 7 bits, which hold every count that a float holds exactly.
_VARINT_BITS = 56
_MAX_COUNT = 2.0**53
_LAST_STATUS, _UNUSABLE = int(max(Status)), int(Status.UNUSABLE)
# Compiled code checks no bounds. The longest frame that we write has 3 + 13·8 + 64 + 4 + 2 bytes.
_ROOM_BYTES = 192
_BLOCK_ROWS = 4096
_SPACE = ord(" ")
# Why `_read_frames` stopped.
_DONE, _FULL, _AT_RESET = range(3)


class FrameDecoder(UpdateDecoder):
    """A frame that cannot be read is counted in `unreadable` and skipped."""

    def __init__(self, feed: Feed = PLAIN_FEED) -> None:
        self._unfinished = b""
        self._body = np.zeros(MAX_FRAME_BYTES, np.uint8)
        self._block, self._row = np.zeros(_BLOCK_ROWS, UPDATE), 0

    @property
    def context(self) -> bytes:
        return self._unfinished

    def feed(self, data: bytes) -> Iterator[Updates | Reset]:
        data, at, outcome = self._unfinished + data, 0, _FULL
        while outcome != _DONE:
            first = self._row
            outcome, self._row, at, damaged = _read_frames(data, at, self._body, self._block, first)
            self.unreadable += damaged
            if self._row > first:
                yield self._block[first : self._row]
            if outcome == _AT_RESET:
                yield Reset()
            if outcome == _FULL:
                self._block, self._row = np.zeros(_BLOCK_ROWS, UPDATE), 0
        # One byte too many is enough to refuse an overlong frame when its end comes.
        self._unfinished = data[at : at + MAX_FRAME_BYTES + 1]

    def finish(self) -> Iterator[Updates | Reset]:
        return self.feed(b"\0")


def encode_updates(updates: Updates) -> bytes:
    """One frame for each update, rounded to the format's units."""
    return _encode(_write_updates, updates)


def encode_answers(answers: Answers) -> bytes:
    return _encode(_write_answers, answers)


def encode_status(status: bytes) -> bytes:
    return frame_of(bytes([_STATUS]) + status)


def decode_answer(frame: bytes) -> Answers | None:
    """An array of one answer, or None if the frame is damaged or no answer."""
    answer = np.zeros(1, ANSWER)
    return answer if _read_answer(np.frombuffer(body_of(frame), np.uint8), answer) else None


def decode_status(frame: bytes) -> bytes | None:
    body = body_of(frame)
    return body[1:] if body and body[0] == _STATUS else None


def _encode(write: Callable[[NDArray[np.void], Buffer, Buffer], int], records: NDArray[np.void]) -> bytes:
    out = np.empty(len(records) * _ROOM_BYTES, np.uint8)
    return out[: write(records, np.empty(_ROOM_BYTES, np.uint8), out)].tobytes()


@compiled
def _write_number(body: Buffer, at: int, value: float, scale: float) -> int:
    count = int(np.rint(min(max(value * scale, -_MAX_COUNT), _MAX_COUNT))) if math.isfinite(value) else -(2**53)
    zigzag = (count << 1) ^ (count >> 63)
    while zigzag > 0x7F:
        at = put(body, at, zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return put(body, at, zigzag)


@compiled
def _read_count(body: Buffer, at: int, end: int) -> tuple[int, int]:
    """A varint and where it ends, which is past `end` if it is cut short or too long."""
    zigzag = shift = 0
    while at < end and shift < _VARINT_BITS:
        byte = body[np.uintp(at)]
        zigzag |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return (zigzag >> 1) ^ -(zigzag & 1), at
        shift += 7
    return 0, end + 1


@compiled
def _read_number(body: Buffer, at: int, end: int, scale: float, present: bool) -> tuple[float, int]:
    if not present:
        return math.nan, at
    count, at = _read_count(body, at, end)
    return count / scale, at


@compiled
def _read_optional(body: Buffer, at: int, end: int, flags: int, bit: int) -> tuple[float, int]:
    return _read_number(body, at, end, _OPTIONAL_SCALES[bit], flags >> bit & 1 == 1)


@compiled
def _write_id(body: Buffer, at: int, track_id: Buffer) -> int:
    for position in range(TRACK_ID_BYTES):
        if not track_id[position]:
            break
        at = put(body, at, track_id[position])
    return at


@compiled
def _read_id(body: Buffer, at: int, end: int, track_id: Buffer) -> bool:
    if not 0 < end - at <= TRACK_ID_BYTES:
        return False
    for position in range(TRACK_ID_BYTES):
        track_id[position] = 0
    for position in range(end - at):
        if body[at + position] < _SPACE:
            return False
        track_id[position] = body[at + position]
    return True


@entry_point
def _write_updates(updates: Updates, body: Buffer, out: Buffer) -> int:
    end = 0
    for row in range(len(updates)):
        update: Update = updates[row]
        at = _write_number(body, 3, update.time, _PER_S)
        at = _write_number(body, at, update.lat_deg, _PER_DEG)
        at = _write_number(body, at, update.lon_deg, _PER_DEG)
        age_ms = np.rint(update.time * _PER_S) - np.rint(update.plot_time * _PER_S)
        track = update.alt_m, update.v_east_mps, update.v_north_mps, update.v_up_mps, update.alt_sigma_m
        plot = update.radar_id, update.snr_db, update.plot_alt_m, age_ms
        source = float(update.alt_source) if update.alt_source else math.nan
        flags = _COASTING * update.coasting | _ENDED * update.ended
        for bit, value in enumerate(track + plot + (source,)):
            if math.isfinite(value):
                flags |= 1 << bit
                at = _write_number(body, at, value, _OPTIONAL_SCALES[bit])
        put(body, put(body, put(body, 0, _UPDATE), flags & 0xFF), flags >> 8)
        end = seal(body, _write_id(body, at, update.track_id), out, end)
    return end


@compiled
def _read_update(body: Buffer, end: int, update: Update) -> bool:
    flags = body[1] + 0x100 * body[2]
    time_ms, at = _read_count(body, 3, end)
    update.lat_deg, at = _read_number(body, at, end, _PER_DEG, True)
    update.lon_deg, at = _read_number(body, at, end, _PER_DEG, True)
    update.alt_m, at = _read_optional(body, at, end, flags, 0)
    update.v_east_mps, at = _read_optional(body, at, end, flags, 1)
    update.v_north_mps, at = _read_optional(body, at, end, flags, 2)
    update.v_up_mps, at = _read_optional(body, at, end, flags, 3)
    update.alt_sigma_m, at = _read_optional(body, at, end, flags, 4)
    update.radar_id, at = _read_optional(body, at, end, flags, 5)
    update.snr_db, at = _read_optional(body, at, end, flags, 6)
    update.plot_alt_m, at = _read_optional(body, at, end, flags, 7)
    age_ms, at = _read_optional(body, at, end, flags, 8)
    source, at = _read_optional(body, at, end, flags, 9)
    if flags >= _FIRST_UNKNOWN_FLAG or source < 0 or source > 0xFF:
        return False
    # The plot's time is worked out in whole milliseconds, so that a repeated plot has the very same one.
    update.time, update.plot_time = time_ms / _PER_S, (time_ms - age_ms) / _PER_S
    update.alt_source = 0 if math.isnan(source) else int(source)
    update.checked, update.coasting, update.ended = True, flags & _COASTING != 0, flags & _ENDED != 0
    return _read_id(body, at, end, update.track_id) and settle(update)


@entry_point
def _read_frames(data: bytes, at: int, body: Buffer, updates: Updates, row: int) -> tuple[int, int, int, int]:
    """Returns why it stopped, the next row, where to go on in the data, and how many frames were unreadable."""
    damaged = 0
    while row < len(updates):
        start = end = at
        while end < len(data) and data[np.uintp(end)]:
            end += 1
        if end == len(data):
            return _DONE, row, at, damaged
        at = end + 1
        length = unseal(data, start, end, body) if end - start <= MAX_FRAME_BYTES else 0
        kind = body[0] if length else 0
        if kind == _UPDATE and _read_update(body, length, updates[row]):
            row += 1
        elif kind == _RESET and length == 1:
            return _AT_RESET, row, at, damaged
        elif end > start and kind != _STATUS:
            damaged += 1
    return _FULL, row, at, damaged


@entry_point
def _write_answers(answers: Answers, body: Buffer, out: Buffer) -> int:
    end = 0
    for row in range(len(answers)):
        answer: Answer = answers[row]
        at = _write_number(body, put(body, put(body, 0, _ANSWER), answer.status), answer.time, _PER_S)
        numbers = answer.correction_m, answer.corrected_alt_m, answer.bound95_m, answer.error_m, answer.window_error_m
        if answer.status != _UNUSABLE:
            for value in numbers:
                at = _write_number(body, at, value, _PER_M)
        end = seal(body, _write_id(body, at, answer.track_id), out, end)
    return end


@entry_point
def _read_answer(body: Buffer, answers: Answers) -> bool:
    answer: Answer = answers[0]
    end = len(body)
    if end < 2 or body[0] != _ANSWER or body[1] > _LAST_STATUS:
        return False
    answer.status, answer.checked, usable = body[1], True, body[1] != _UNUSABLE
    answer.time, at = _read_number(body, 2, end, _PER_S, True)
    answer.correction_m, at = _read_number(body, at, end, _PER_M, usable)
    answer.corrected_alt_m, at = _read_number(body, at, end, _PER_M, usable)
    answer.bound95_m, at = _read_number(body, at, end, _PER_M, usable)
    answer.error_m, at = _read_number(body, at, end, _PER_M, usable)
    answer.window_error_m, at = _read_number(body, at, end, _PER_M, usable)
    return _read_id(body, at, end, answer.track_id)
