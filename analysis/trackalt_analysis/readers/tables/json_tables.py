"""Read JSON as a table, in bounded memory: an array of objects, or objects one after another.

A nested value is the column `outer.inner`, and the items of a short list are `list.0`, `list.1` and so on. Where the
rows are a list inside each object, as the tracks of one scan are, every row also gets the values around that list.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.streams import open_text_log, require_small_json
from trackalt_analysis.readers.tables.cells import Rows, Table, Wanted
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.spellings import plain_name
from trackalt_bridge.errors import InputError

BLOCK_CHARS = 1 << 20
# One object is parsed whole, which can take 25 times its size.
MAX_OBJECT_CHARS = 1 << 24
BATCH_ROWS = 1 << 15
MAX_COLUMNS = 2_000
# The values around a list of rows are copied into each.
MAX_SHARED_KEYS = 200
# A file with this many values in a row that are no records is something else.
MAX_FAULTS_IN_A_ROW = 1_000
CUT_SHORT = "last record is cut short"
DAMAGED = "not a whole JSON object"

# Enough for a position or a velocity, and for any vendor's nesting.
_MOST_LIST_ITEMS, _MOST_LEVELS = 4, 6
# A time and a position.
_FEWEST_COLUMNS = 4
# A word such as `-Infinity`, cut at the end of a block, is reported at its start.
_LONGEST_WORD = 10
# Zero bytes are what a power cut leaves.
_BETWEEN = re.compile(r"[\s,\[\]\0]*")
_NEXT_LINE = re.compile(r"\n(?=[ \t]*\{)")
# Lines before an array of objects, such as a comment or a title.
_PREAMBLE = re.compile(r'(?:(?![ \t]*[\[{]).*\n){1,20}(?=[ \t]*\[\s*\{\s*")')

JsonObject = dict[str, Any]


def is_json(head: Head) -> bool:
    """Whether it starts as an object or an array does, or has an array or lines of objects after a few other lines."""
    starts = re.match(r'[\s\[]*\{\s*["}]|\s*\[\s*[\[\]]|\s*\[\s*[-\d"][^\]\n]*,', head.text)
    return bool(starts or _PREAMBLE.match(head.text) or re.match(r'(.*\n){1,20}\{".*\}\s*\n\{"', head.text))


@contextmanager
def open_json(path: Path, wanted: Wanted) -> Iterator[Table]:
    with open_text_log(path) as text:
        yield JsonTable(path, text, wanted.fits)


class JsonTable(Table):
    """The columns are the keys of the first block's records."""

    def __init__(self, path: Path, text: TextIO, fits: Callable[[list[str]], bool]) -> None:
        self.path, self._faults = path, Tally()
        batches = _Scanner(path, text, self._faults).blocks()
        while True:
            head = next(batches, [])
            self.titles = [title for title, _ in islice(_columns(head, None), MAX_COLUMNS)]
            self.names = [plain_name(title) for title in self.titles]
            if fits(self.names) or not (keys := _inner_rows(head, len(self.names))):
                break
            batches = self._inner_batches(chain([head], batches), keys)
        if not self.names:
            found = "is cut short or damaged" if self._faults.skipped.keys() - {DAMAGED} else "has no records"
            raise InputError(f'{path} is JSON, but {found}. Give objects such as {{"time": …}}, one for each row.')
        self._batches = chain([head], batches)

    def rows(self, numbers: Sequence[str], texts: Sequence[str], tally: Tally, typed: bool = False) -> Iterator[Rows]:
        first, wanted = 1, {*numbers, *texts}
        for records in self._batches:
            columns: dict[str, list[Any]] = {name: [None] * len(records) for name in wanted.intersection(self.names)}
            columns |= {plain_name(title): values for title, values in _columns(records, wanted)}
            cells = pa.table({name: _cells(values, name not in texts) for name, values in columns.items()})
            yield Rows(self.path, cells, np.arange(first, first + len(records)), place="record")
            first += len(records)
        tally.skipped += self._faults.skipped

    def _inner_batches(self, batches: Iterable[list[JsonObject]], keys: tuple[str, ...]) -> Iterator[list[JsonObject]]:
        for records in batches:
            inner = self._spread(records, keys)
            while batch := list(islice(inner, BATCH_ROWS)):
                yield batch

    def _spread(self, records: Iterable[JsonObject], keys: tuple[str, ...]) -> Iterator[JsonObject]:
        """The objects in the list under `keys`, each with the values around that list."""
        for record in records:
            inner: Any = record
            around: JsonObject = {}
            for key in keys:
                if isinstance(inner, dict):
                    around, inner = around | {name: each for name, each in inner.items() if name != key}, inner.get(key)
            if len(around) > MAX_SHARED_KEYS:
                raise InputError(f"{self.path} has over {MAX_SHARED_KEYS} keys around its rows. Take them out.")
            for item in inner if isinstance(inner, list) else [inner] if inner is not None else []:
                if isinstance(item, dict):
                    yield around | item
                else:
                    self._faults.skipped[DAMAGED] += 1


class _Scanner:
    """Finds the outermost objects. Among lines, a damaged one is counted; in an array, nothing marks the next."""

    def __init__(self, path: Path, text: TextIO, faults: Tally) -> None:
        self._path, self._file, self._faults = path, text, faults
        self._text = ""
        self._in_array: bool | None = None
        self._count = self._faults_in_a_row = 0

    def blocks(self) -> Iterator[list[JsonObject]]:
        more = True
        while more:
            piece = self._file.read(max(BLOCK_CHARS, min(len(self._text), MAX_OBJECT_CHARS - len(self._text))))
            self._text, more = self._text + piece, bool(piece)
            if self._in_array is None and self._text.strip():
                self._text = self._text[preamble.end() :] if (preamble := _PREAMBLE.match(self._text)) else self._text
                self._in_array = self._text.lstrip().startswith("[")
            if records := list(self._objects(more)):
                yield records
            cure = "Give its records as a plain array, or one on each line: those may be of any length"
            require_small_json(self._path, self._text, MAX_OBJECT_CHARS, cure)

    def _objects(self, more: bool) -> Iterator[JsonObject]:
        """Those that are whole. What follows them is kept for the next block."""
        text, at, decode = self._text, 0, json.JSONDecoder().raw_decode
        while (between := _BETWEEN.match(text, at)) and (at := between.end()) < len(text):
            try:
                value, at = decode(text, at)
            except (ValueError, RecursionError) as error:
                unfinished = isinstance(error, json.JSONDecodeError) and (
                    error.msg.startswith("Unterminated") or len(text[error.pos :].rstrip("\0 \r\n")) <= _LONGEST_WORD
                )
                if self._in_array and not unfinished:
                    cause = f"the JSON is damaged after record {self._count:,}"
                    raise InputError(f"{self._path}: {cause}. Export it again.") from None
                next_line = None if unfinished else _NEXT_LINE.search(text, at)
                if more and not next_line:
                    break
                self._count_fault(CUT_SHORT if unfinished else DAMAGED)
                at = next_line.end() if next_line else len(text)
                continue
            if isinstance(value, dict):
                self._count, self._faults_in_a_row = self._count + 1, 0
                yield value
            else:
                self._count_fault(DAMAGED)
        self._text = text[at:]

    def _count_fault(self, reason: str) -> None:
        self._faults.skipped[reason] += 1
        self._faults_in_a_row += 1
        if self._faults_in_a_row >= MAX_FAULTS_IN_A_ROW:
            raise InputError(
                f'{self._path} is JSON, but no table. Give objects such as {{"time": …}}, one for each row.'
            )


def _columns(
    records: list[JsonObject], wanted: Collection[str] | None, prefix: str = "", level: int = 0
) -> Iterator[tuple[str, list[Any]]]:
    """The title and the values of each column: of all, or of those whose plain names are `wanted`."""
    for key in islice(dict.fromkeys(chain.from_iterable(records)), MAX_COLUMNS):
        title = f"{prefix}{key}"
        name = plain_name(title)
        if wanted is not None and not any(each == name or each.startswith(name + "_") for each in wanted):
            continue
        values = [record.get(key) for record in records]
        kinds = set(map(type, values))
        if (kinds - {dict, list, type(None)} or kinds == {type(None)}) and (wanted is None or name in wanted):
            yield title, values
        if kinds & {dict, list} and level < _MOST_LEVELS:
            yield from _columns(list(map(_keyed, values)), wanted, f"{title}.", level + 1)


def _keyed(value: object) -> dict[Any, Any]:
    if isinstance(value, list) and len(value) <= _MOST_LIST_ITEMS and not any(isinstance(each, dict) for each in value):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def _inner_rows(records: list[JsonObject], outer_columns: int) -> tuple[str, ...]:
    """The keys that lead to the longest list of objects, if those rather than `records` look like the rows."""
    lists: dict[tuple[str, ...], list[JsonObject]] = {}
    pending: list[tuple[tuple[str, ...], JsonObject]] = [((), record) for record in records]
    for keys, record in pending:
        for key, value in record.items():
            if isinstance(value, dict) and value and len(keys) < _MOST_LEVELS:
                pending.append(((*keys, key), value))
            elif isinstance(value, list) and value and isinstance(value[0], dict):
                lists.setdefault((*keys, key), []).extend(each for each in value if isinstance(each, dict))
    needed = _FEWEST_COLUMNS if len(records) == 1 else max(_FEWEST_COLUMNS, outer_columns)
    for keys in sorted(lists, key=lambda keys: -len(lists[keys])):
        items = lists[keys][:BATCH_ROWS]
        if len(list(islice(_columns(items, None), needed))) == needed or _inner_rows(items, 0):
            return keys
    return ()


def _cells(values: list[Any], numeric: bool) -> pa.Array:
    """As float64 or as text, which is what a CSV file's columns come as."""
    kinds = set(map(type, values))
    try:
        if numeric and kinds <= {int, float, type(None)}:
            return pa.array(np.array(values, np.float64))
        if kinds == {str}:
            return pa.array(values, pa.string())
    except (OverflowError, UnicodeError):
        pass
    return pa.array([_text(value).encode(errors="replace") for value in values], pa.string())


def _text(value: object) -> str:
    if isinstance(value, float):  # the id 7.0 is 7
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, dict | list):
        return "{…}"
    return "" if value is None else str(value)
