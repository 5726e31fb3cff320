"""Read the cells of a vendor's line, of `jsonl` and of truth, in compiled code.

It knows only plain numbers, clocks and ids. What any other text means, such as a date, a radar's name or a word for
"none", it asks the rule in Python once, and remembers. A line that it still cannot read is left to Python.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.columns.mapping import is_coded_absent, past_midnight
from trackalt_bridge.columns.spellings import LONGEST_TIME, Clock
from trackalt_bridge.jit import compiled
from trackalt_bridge.records import TRACK_ID_BYTES, Floats, Update
from trackalt_bridge.values import UNDATED_BELOW_S
from trackalt_bridge.wire.decimals import COMMA, POINT, ZERO, byte_at, is_digit, read_digits, read_number
from trackalt_bridge.wire.iso_time import read_clock
from trackalt_bridge.wire.lookup import key_of, place_of, places_for, remember
from trackalt_bridge.wire.splitting import HASH, LAST_ASCII, MAX_LINE_BYTES, QUOTE, SPACE, find_cell, trimmed

NUMBER, TIME, NAME, ID = range(4)
# What is asked about: a whole cell, the date that stands before a clock, or a cell with a date alone.
_CELL, _DAY, DATE, _QUESTION_COUNT = range(4)
_PLACES = places_for(2048)
_COLON, _T, _BYTE_ORDER_MARK = b":T\xef"
_NANOSECOND_DIGITS = 19
_LONGEST_GROUPED = len("−123.456".encode())


class Field(NamedTuple):
    """One value of a record. Each `read` refuses a text with ValueError."""

    kind: int
    column: int
    read: Callable[[str], Any]
    slot: int = -1  # where it goes in a record that is seen as a row of floats, if anywhere
    factor: float = 1.0
    coded: bool = False  # whether `is_coded_absent` holds for it
    clock: Clock = Clock()
    date_column: int = -1
    read_date: Callable[[str], float] = float


_FIELD = np.dtype(
    [(name, "i8") for name in ("kind", "column", "slot", "coded", "date_column")]
    + [(name, "f8") for name in ("factor", "ticks_per_s", "utc_offset_s")]
)
_STATE = np.dtype(
    [
        *((name, "i8") for name in ("width", "delimiter", "decimal_comma")),
        *((name, "i8") for name in ("asked_key", "asked_start", "asked_end", "question")),
        ("keys", "i8", (_PLACES,)),
        ("meanings", "f8", (_PLACES,)),
        *((name, "i8", (MAX_LINE_BYTES + 1,)) for name in ("starts", "ends")),  # of the cells of the present line
    ]
)
Fields: TypeAlias = NDArray[np.void]
States: TypeAlias = NDArray[np.void]
State: TypeAlias = Any

_is_coded_absent, _past_midnight = compiled(is_coded_absent), compiled(past_midnight)


class CellReader:
    """What the compiled code knows of one layout of lines."""

    def __init__(self, fields: Sequence[Field], width: int = 0, delimiter: str = ",", comma: bool = False) -> None:
        self._rules = fields
        rows = [
            (f.kind, f.column, f.slot, f.coded, f.date_column, f.factor, f.clock.ticks_per_s, f.clock.utc_offset_s)
            for f in fields
        ]
        self.fields, self.states = np.array(rows, _FIELD), np.zeros(1, _STATE)
        self._state = state = self.states[0]
        state["width"], state["delimiter"], state["decimal_comma"] = width, ord(delimiter), comma
        remember(state["keys"], state["meanings"], 1, math.nan)  # loads the compiled code

    def parse(
        self, parser: Callable[..., tuple[int, int]], text: bytes, at: int, row: int, *more: Any
    ) -> tuple[int, int]:
        """Run a parser that fills rows from lines, and answer its questions. Returns its next line and row."""
        while True:
            at, row = parser(text, at, row, self.states, self.fields, *more)
            if at == len(text) or not self.learn(text):
                return at, row

    def learn(self, text: bytes) -> bool:
        """Answer the question that a parser has stopped at. Returns whether it can go on."""
        state = self._state
        if not (key := int(state["asked_key"])):
            return False
        state["asked_key"] = 0
        index, question = divmod(int(state["question"]), _QUESTION_COUNT)
        try:
            meaning = _meaning(self._rules[index], question, text[state["asked_start"] : state["asked_end"]].decode())
        except ValueError:
            return False
        remember(state["keys"], state["meanings"], key, meaning)
        return True


def _meaning(field: Field, question: int, text: str) -> float:
    if '"' in text or (field.kind <= TIME and "," in text):
        raise ValueError("its meaning depends on the rest of the line")
    if question == _DAY:
        return float(field.read(f"{text}00:00:00Z".strip()))
    if text != text.strip():
        raise ValueError("formats differ in what they strip")
    meaning = field.read_date(text) if question == DATE else field.read(text)
    if field.kind == NUMBER and not math.isnan(meaning):
        raise ValueError("a number seldom comes twice")
    return 0.0 if field.kind == ID else float(meaning)


@compiled
def recall(text: bytes, start: int, end: int, state: State, index: int, question: int) -> tuple[float, bool]:
    """What Python has said of this text in the field with that index, and whether it has. If not, it is asked."""
    question += index * _QUESTION_COUNT
    key = key_of(text, start, end, question)
    place = place_of(state.keys, key)
    if not state.keys[place]:
        state.asked_key, state.asked_start, state.asked_end, state.question = key, start, end, question
    return state.meanings[place], state.keys[place] != 0


@compiled
def is_plain_id(text: bytes, start: int, end: int) -> bool:
    plain = 0 < end - start <= TRACK_ID_BYTES
    for at in range(start, end):
        plain &= SPACE <= byte_at(text, at) < LAST_ASCII and byte_at(text, at) != QUOTE
    return plain


@compiled
def set_id(update: Update, text: bytes, start: int, end: int) -> None:
    for position in range(TRACK_ID_BYTES):
        update.track_id[position] = 0
    for position in range(min(end - start, TRACK_ID_BYTES)):
        update.track_id[position] = byte_at(text, start + position)


@compiled
def _clock_start(text: bytes, start: int, end: int) -> int:
    """Where two digits of an hour would be, alone or after a date. Negative if nowhere."""
    for colon in range(start, end if end - start <= LONGEST_TIME else start):
        if byte_at(text, colon) == _COLON:
            return colon - 2 if colon == start + 2 or (colon > start + 2 and text[colon - 3] in (SPACE, _T)) else -1
    return -1


@compiled
def read_cell(
    text: bytes, start: int, end: int, state: State, fields: Fields, index: int, mark: int
) -> tuple[float, bool]:
    """What the text means in that field, before its factor, and whether that is known. An id has no value."""
    field = fields[index]
    if field.kind == ID:
        if is_plain_id(text, start, end):
            return 0.0, True
    else:
        value, after = read_number(text, start, end, mark)
        if after != end and end - start == _NANOSECOND_DIGITS and text[start] < ZERO + 9:
            whole, after = read_digits(text, start, end, 0)
            value = float(whole)
        if after == end:
            return (value / field.ticks_per_s - field.utc_offset_s if field.kind == TIME else value), True
    clock = _clock_start(text, start, end) if field.kind == TIME else -1
    if clock >= 0:
        midnight_s, known = recall(text, start, clock, state, index, _DAY)
        value = read_clock(text, clock, end, midnight_s, field.utc_offset_s)
        if not (known and math.isnan(value)):
            return value, known
    return recall(text, start, end, state, index, _CELL)


@compiled
def find_cells(text: bytes, at: int, end: int, state: State) -> int:
    """Set `starts` and `ends`, and return how many cells there are. None, if the line is not plainly split."""
    count = 0
    while at <= end:
        start, stop, quoted, at = find_cell(text, at, end, state.delimiter, SPACE)
        if at < 0:
            return 0
        state.starts[count], state.ends[count] = trimmed(text, start, stop, SPACE) if quoted else (start, stop)
        count, at = count + 1, at + 1
    return count


@compiled
def _comma_in(text: bytes, start: int, end: int) -> tuple[bool, bool]:
    """Whether there is one, and whether the text fits `spellings.DECIMAL_COMMA`, if it is a number."""
    for at in range(start, end):
        if byte_at(text, at) == COMMA:
            between_digits = at > start and is_digit(text[at - 1]) and read_digits(text, at + 1, end, 0)[1] == end
            return True, between_digits and end - at - 1 not in (0, 3)
    return False, False


@compiled
def read_line(text: bytes, at: int, end: int, state: State, fields: Fields, values: Floats) -> bool:
    """Put each field's value into `values`, in our units. Returns whether all are known."""
    first = trimmed(text, at, end, SPACE)[0]
    if first == end or text[first] in (HASH, _BYTE_ORDER_MARK) or find_cells(text, at, end, state) != state.width:
        return False
    mark = COMMA if state.decimal_comma or state.delimiter != COMMA else POINT
    commas = proved = state.decimal_comma != 0
    grouped = False  # whether a point may be one between thousands
    for index in range(len(fields)):
        field = fields[index]
        start, stop, numeric = state.starts[field.column], state.ends[field.column], field.kind <= TIME
        value, known = read_cell(text, start, stop, state, fields, index, mark if numeric else POINT)
        if not known:
            return False
        if mark == COMMA and numeric:
            grouped |= 4 < stop - start <= _LONGEST_GROUPED and text[stop - 4] == POINT
            if not proved:
                comma, proof = _comma_in(text, start, stop)
                commas, proved = commas or comma, proof and field.kind == NUMBER
        if field.date_column >= 0:
            start, stop = state.starts[field.date_column], state.ends[field.date_column]
            midnight_s, known = recall(text, start, stop, state, index, DATE)
            if not known:
                return False
            value += midnight_s if value < UNDATED_BELOW_S else 0.0
        elif field.utc_offset_s:
            value = _past_midnight(value, field.utc_offset_s)
        values[index] = math.nan if field.coded and _is_coded_absent(value) else value * field.factor
    return not commas or (proved and not grouped)
