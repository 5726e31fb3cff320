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
from trackalt_bridge.records import (
    ANSWER,
    ANSWER_NUMBERS,
    TRACK_ID_BYTES,
    UPDATE,
    UPDATE_COLUMNS,
    Answers,
    Status,
    Updates,
    track_ids,
)
from trackalt_bridge.validity import keep_readable
from trackalt_bridge.wire.protocol import Reset, UpdateDecoder

MAX_LINE_BYTES = 4096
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


class _Track(_Answer, gc=False):
    lat_deg: float
    lon_deg: float
    alt_m: float | None
    v_east_mps: float | None
    v_north_mps: float | None
    v_up_mps: float | None


class _Control(msgspec.Struct):
    type: str


_UPDATES = msgspec.json.Decoder(_Update, strict=False)
_ENCODER = msgspec.json.Encoder()
_STATUS_NAMES = np.array([status.name.lower() for status in Status], object)
_NUMBER_COLUMNS = [name for name in UPDATE_COLUMNS if name != "track_id"]
_NUMBERS_OF = operator.attrgetter(*_NUMBER_COLUMNS)
_TEXT_READERS = [CELL_READERS[name] for name in _NUMBER_COLUMNS]
# The bytes of one `UPDATE`: packing them is several times quicker than having NumPy convert a tuple.
_FIELDS = f"={TRACK_ID_BYTES}s{len(_NUMBER_COLUMNS)}d???B"
_ROW = struct.Struct(f"{_FIELDS}{UPDATE.itemsize - struct.calcsize(_FIELDS)}x")
_VALID_ID = re.compile(rb"[^\0-\x1f]{1,%d}" % TRACK_ID_BYTES)
# Not JSON, but it is what Python's `json.dumps` writes for a missing number. Strings are matched to pass over them.
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|NaN|-?Infinity')
_BAD_LINE = (ValueError, OverflowError, RecursionError, struct.error, msgspec.DecodeError)


class JsonlDecoder(UpdateDecoder):
    """A line that cannot be read is counted in `unreadable` and skipped."""

    def __init__(self, feed: Feed = PLAIN_FEED) -> None:
        self._unfinished = b""

    @property
    def context(self) -> bytes:
        return self._unfinished

    def feed(self, data: bytes) -> Iterator[Updates | Reset]:
        *lines, rest = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        # One byte too many is enough to refuse an overlong line when its end comes.
        self._unfinished = rest[: MAX_LINE_BYTES + 1]
        rows = bytearray()
        for line in filter(None, lines):
            if len(line) > MAX_LINE_BYTES:
                self.unreadable += 1
            elif row := _row(line) or _row(line := _tidied(line)):
                rows += row
            elif (kind := _control_type(line)) == "reset":
                yield from self._readable(rows)
                rows = bytearray()
                yield Reset()
            elif line and kind != "status":
                self.unreadable += 1
        yield from self._readable(rows)

    def finish(self) -> Iterator[Updates | Reset]:
        return self.feed(b"\n")

    def _readable(self, rows: bytearray) -> Iterator[Updates]:
        if rows:
            updates = np.frombuffer(rows, UPDATE)
            kept = keep_readable(updates)
            self.unreadable += len(updates) - kept
            if kept:
                yield updates[:kept]


def _tidied(line: bytes) -> bytes:
    text = _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or "null", line.decode("utf-8-sig", "surrogateescape"))
    return text.strip(" \t").encode(errors="surrogateescape")


def _row(line: bytes) -> bytes | None:
    try:
        update = _UPDATES.decode(line)
        track_id = str(update.track_id).encode()
        numbers = [
            value if type(value) is float else math.nan if value is None else read(value.strip())
            for read, value in zip(_TEXT_READERS, _NUMBERS_OF(update), strict=False)
        ]
        row = _ROW.pack(track_id, *numbers, False, update.coasting, update.ended, update.alt_source or 0)
    except _BAD_LINE:
        return None
    return row if _VALID_ID.fullmatch(track_id) else None


def _control_type(line: bytes) -> str | None:
    try:
        return msgspec.json.decode(line, type=_Control).type
    except _BAD_LINE:
        return None


def _ids(records: Updates | Answers) -> list[str]:
    return [track_id.decode(errors="replace") for track_id in track_ids(records).tolist()]


def _or_none(values: Any, present: Any) -> list[Any]:
    return list(np.where(present, values.astype(object), np.array(None)))


def encode_updates(updates: Updates) -> bytes:
    """One line for each update, which reads back as the same numbers. Absent ones are left out."""
    time, *numbers = (_or_none(updates[name], np.isfinite(updates[name])) for name in _NUMBER_COLUMNS)
    flags = (_or_none(updates[name], updates[name]) for name in ("coasting", "ended", "alt_source"))
    return _ENCODER.encode_lines(map(_Update, time, _ids(updates), *numbers, *flags))


def _answer_columns(answers: Answers) -> list[list[Any]]:
    numbers = (answers[name].tolist() for name in ANSWER_NUMBERS)  # msgspec writes NaN as null
    return [answers["time"].tolist(), _ids(answers), *numbers, _STATUS_NAMES[answers["status"]].tolist()]


def encode_answers(answers: Answers) -> bytes:
    return _ENCODER.encode_lines(map(_Answer, *_answer_columns(answers)))


def encode_tracks(updates: Updates, answers: Answers) -> bytes:
    """Each answer, with its update's position and velocity."""
    own = (updates[name].tolist() for name in _Track.__struct_fields__[len(_Answer.__struct_fields__) :])
    return _ENCODER.encode_lines(map(_Track, *_answer_columns(answers), *own))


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
