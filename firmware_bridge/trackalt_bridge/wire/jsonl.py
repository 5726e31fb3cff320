"""Read and write `jsonl`, one JSON object to a line, with no I/O. See docs/reference/protocol.md."""

import math
import operator
import re
import struct
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from trackalt_bridge.columns.spellings import CELL_READERS
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import (
    ANSWER,
    ANSWER_NUMBERS,
    TRACK_ID_BYTES,
    UPDATE,
    UPDATE_COLUMNS,
    Answer,
    Answers,
    Status,
    Update,
    Updates,
    track_ids,
)
from trackalt_bridge.validity import keep_readable
from trackalt_bridge.wire.cells import CellReader
from trackalt_bridge.wire.decimals import MAX_NUMBER_BYTES, POINT, ZERO, Buffer, put, write_shortest, write_tenths
from trackalt_bridge.wire.json_parser import FIELDS, parse_objects, valid_id
from trackalt_bridge.wire.protocol import Reset, UpdateDecoder
from trackalt_bridge.wire.rows import BLOCK_ROWS, Block, as_slots
from trackalt_bridge.wire.splitting import MAX_LINE_BYTES, lines_left, unfinished_line
from trackalt_bridge.wire.template import TextWriter, pieces, put_id, put_piece

RESET = b'\n{"type":"reset"}\n'  # the first line end closes whatever was left unfinished on the line


class _Update(msgspec.Struct, omit_defaults=True, gc=False):
    time: float | str
    track_id: str | int
    lat_deg: float | str
    lon_deg: float | str
    alt_m: float | str | None = None
    v_east_mps: float | str | None = None
    v_north_mps: float | str | None = None
    v_up_mps: float | str | None = None
    alt_sigma_m: float | str | None = None
    radar_id: float | str | None = None
    snr_db: float | str | None = None
    plot_alt_m: float | str | None = None
    plot_time: float | str | None = None
    coasting: bool | None = None
    ended: bool | None = None
    alt_source: int | None = None


class _Answer(msgspec.Struct, gc=False):
    time: float
    track_id: str
    correction_m: float | None
    corrected_alt_m: float | None
    bound95_m: float | None
    error_m: float | None
    window_error_m: float | None
    status: str


class _Control(msgspec.Struct):
    type: str


_UPDATES = msgspec.json.Decoder(_Update, strict=False)
_ENCODER = msgspec.json.Encoder()
_NUMBER_COLUMNS = [name for name in UPDATE_COLUMNS if name != "track_id"]
_NUMBERS_OF = operator.attrgetter(*_NUMBER_COLUMNS)
_TEXT_READERS = [CELL_READERS[name] for name in _NUMBER_COLUMNS]
# The bytes of one `UPDATE`: packing them is several times quicker than having NumPy convert a tuple.
_FIELDS = f"={TRACK_ID_BYTES}s{len(_NUMBER_COLUMNS)}d???B"
_ROW = struct.Struct(f"{_FIELDS}{UPDATE.itemsize - struct.calcsize(_FIELDS)}x")
# Not JSON, but it is what Python's `json.dumps` writes for a missing number. Strings are matched to pass over them.
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|NaN|-?Infinity')
_BAD_LINE = (ValueError, OverflowError, RecursionError, struct.error, msgspec.DecodeError)

_TIME_AND_ID, _NULL, _END = pieces('{"time":', ',"track_id":"'), pieces("null"), pieces("}\n")
_ANSWER_KEYS = pieces(*('"' * (name == ANSWER_NUMBERS[0]) + f',"{name}":' for name in ANSWER_NUMBERS))
_STATUSES = pieces(*(f',"status":"{status.name.lower()}"' for status in Status))
_TRACK_KEYS = pieces(
    *(f',"{name}":' for name in ("lat_deg", "lon_deg", "alt_m", "v_east_mps", "v_north_mps", "v_up_mps"))
)
_MOST_BYTES = 256 + 12 * (MAX_NUMBER_BYTES + 2)
_NO_UPDATES = np.zeros(0, UPDATE)


class JsonlDecoder(UpdateDecoder):
    """A line that cannot be read is counted in `unreadable` and skipped."""

    def __init__(self, feed: Feed = PLAIN_FEED) -> None:
        self._unfinished, self._reader, self._block = b"", CellReader(FIELDS), Block()
        self._rows = bytearray()
        self._whole: list[Updates] = []  # what was left of blocks that have filled up
        keep_readable(self._block.take())  # loads the compiled code that a plain sample does not reach

    @property
    def context(self) -> bytes:
        return self._unfinished

    def feed(self, data: bytes) -> Iterator[Updates | Reset]:
        text = self._unfinished + data
        self._unfinished = unfinished_line(text)
        for line in lines_left(text, self._parse):
            if len(line) > MAX_LINE_BYTES:
                self.unreadable += 1
            elif row := _row(line) or _row(line := _tidied(line)):
                self._rows += row
            elif (kind := _control_type(line)) == "reset":
                yield from self._updates()
                yield Reset()
            elif line and kind != "status":
                self.unreadable += 1
        yield from self._updates()

    def finish(self) -> Iterator[Updates | Reset]:
        return self.feed(b"\n")

    def _parse(self, text: bytes, at: int) -> int:
        self._place()
        while True:
            block = self._block_with_room(1)
            at, block.row = self._reader.parse(parse_objects, text, at, block.row, block.updates, block.slots)
            if block.row < BLOCK_ROWS:
                return at

    def _place(self) -> None:
        """Move the rows that Python has read into the block."""
        if self._rows:
            updates, self._rows = np.frombuffer(self._rows, UPDATE), bytearray()
            kept = keep_readable(updates)
            self.unreadable += len(updates) - kept
            for start in range(0, kept, BLOCK_ROWS):
                part = as_slots(updates[start : min(start + BLOCK_ROWS, kept)])
                block = self._block_with_room(len(part))
                block.slots[block.row : block.row + len(part)] = part
                block.row += len(part)

    def _block_with_room(self, rows: int) -> Block:
        if self._block.row + rows > BLOCK_ROWS:
            self._whole.append(self._block.take())
            self._block = Block()
        return self._block

    def _updates(self) -> Iterator[Updates]:
        self._place()
        parts, self._whole = [*self._whole, self._block.take()], []
        return filter(len, parts)


def _tidied(line: bytes) -> bytes:
    text = _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or "null", line.decode("utf-8-sig", "surrogateescape"))
    return text.strip(" \t").encode(errors="surrogateescape")


def _row(line: bytes) -> bytes | None:
    try:
        update = _UPDATES.decode(line)
        track_id = valid_id(str(update.track_id))
        numbers = [
            value if type(value) is float else math.nan if value is None else read(value.strip())
            for read, value in zip(_TEXT_READERS, _NUMBERS_OF(update), strict=False)
        ]
        return _ROW.pack(track_id, *numbers, False, update.coasting, update.ended, update.alt_source or 0)
    except _BAD_LINE:
        return None


def _control_type(line: bytes) -> str | None:
    try:
        return msgspec.json.decode(line, type=_Control).type
    except _BAD_LINE:
        return None


def _or_none(values: Any, present: Any) -> list[Any]:
    return list(np.where(present, values.astype(object), np.array(None)))


def encode_updates(updates: Updates) -> bytes:
    """One line for each update, which reads back as the same numbers. Absent ones are left out."""
    time, *numbers = (_or_none(updates[name], np.isfinite(updates[name])) for name in _NUMBER_COLUMNS)
    flags = (_or_none(updates[name], updates[name]) for name in ("coasting", "ended", "alt_source"))
    ids = [track_id.decode(errors="replace") for track_id in track_ids(updates).tolist()]
    return _ENCODER.encode_lines(map(_Update, time, ids, *numbers, *flags))


@compiled
def _put_float(out: Buffer, at: int, value: float) -> int:
    """A whole number gets a decimal too, so that a reader gives it the same type."""
    if not math.isfinite(value):
        return put_piece(out, at, _NULL[0])
    at = write_shortest(out, at, value)
    return put(out, put(out, at, POINT), ZERO) if value == np.rint(value) else at


@entry_point
def _write_answers(updates: Updates, answers: Answers, ids: Buffer, out: Buffer) -> int:
    """With the position and velocity of their updates, if those are given."""
    at = 0
    for row in range(len(answers)):
        answer: Answer = answers[row]
        at = put_piece(out, _put_float(out, put_piece(out, at, _TIME_AND_ID[0]), answer.time), _TIME_AND_ID[1])
        at = put_id(out, at, answers, ids, row)
        if at < 0:
            break
        numbers = answer.correction_m, answer.corrected_alt_m, answer.bound95_m, answer.error_m, answer.window_error_m
        for which, value in enumerate(numbers):
            at = put_piece(out, at, _ANSWER_KEYS[which])
            at = write_tenths(out, at, value) if math.isfinite(value) else put_piece(out, at, _NULL[0])
        at = put_piece(out, at, _STATUSES[answer.status])
        if len(updates):
            update: Update = updates[row]
            own = update.lat_deg, update.lon_deg, update.alt_m, update.v_east_mps, update.v_north_mps, update.v_up_mps
            for which, value in enumerate(own):
                at = _put_float(out, put_piece(out, at, _TRACK_KEYS[which]), value)
        at = put_piece(out, at, _END[0])
    return at


# Each answer, with its update's position and velocity.
encode_tracks = TextWriter(_write_answers, _MOST_BYTES, lambda id: _ENCODER.encode(id.decode(errors="replace"))[1:-1])


def encode_answers(answers: Answers) -> bytes:
    return encode_tracks(_NO_UPDATES, answers)


def encode_status(status: bytes) -> bytes:
    return _ENCODER.encode_lines([{"type": "status", **msgspec.json.decode(status)}])


def decode_status(line: bytes) -> bytes | None:
    return line if _control_type(line) == "status" else None


def decode_answer(line: bytes) -> Answers | None:
    """An array of one answer, or None if the line is damaged or no answer."""
    answer = np.zeros(1, ANSWER)
    try:
        fields = msgspec.json.decode(line, type=_Answer)
        answer["status"] = Status[fields.status.upper()]
    except (*_BAD_LINE, KeyError):
        return None
    for name in ("time", *ANSWER_NUMBERS):
        answer[name] = getattr(fields, name)
    track_ids(answer)[0] = fields.track_id.encode()
    return answer
