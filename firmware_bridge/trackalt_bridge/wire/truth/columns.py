"""Decode lines of our truth columns: time, aircraft_id, lat_deg, lon_deg and alt_m, or as a header orders them."""

import csv
import math
from typing import Any

import numpy as np

from trackalt_bridge.columns.column_map import TRUTH_COLUMNS
from trackalt_bridge.columns.spellings import DELIMITERS, Clock, number_of, plain_name, split_cells
from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats
from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.wire.cells import ID, NUMBER, TIME, CellReader, Field, Fields, States, read_line
from trackalt_bridge.wire.lookup import key_of
from trackalt_bridge.wire.splitting import line_end
from trackalt_bridge.wire.truth.decoder import LineTruthDecoder, Parsed, Rows

_MAX_ID_LETTERS = 64
# A line with this many of our names is a header, though it may lack the others.
_NAMES_OF_A_HEADER = 2
_TIME, _ID, _LAT, _LON, _ALT = range(len(TRUTH_COLUMNS))


def _checked_id(id: str) -> str:
    if not (0 < len(id) <= _MAX_ID_LETTERS and id.isprintable()):
        raise ValueError("no id")
    return id


_RULES: list[Any] = [(TIME, Clock().time_s), (ID, _checked_id), *[(NUMBER, number_of)] * 3]


@entry_point
def _parse_lines(
    text: bytes, at: int, row: int, states: States, fields: Fields, rows: Rows, values: Floats
) -> tuple[int, int]:
    state = states[0]
    while row < len(rows):
        end = line_end(text, at)
        if end < 0 or (end > at and not read_line(text, at, end, state, fields, values)):
            break
        if end > at:
            point: Any = rows[row]
            point.start, point.end = state.starts[fields[_ID].column], state.ends[fields[_ID].column]
            point.aircraft = key_of(text, point.start, point.end, 0)
            point.time, point.lat_deg, point.lon_deg, point.alt_m = (
                values[_TIME],
                values[_LAT],
                values[_LON],
                values[_ALT],
            )
            point.pressure_alt_m = point.speed_mps = math.nan
            row += 1
        at = end + 1
    return at, row


class CsvTruthDecoder(LineTruthDecoder):
    """After a header that lacks one of our columns, nothing is read until a better one: its numbers may be feet."""

    name = "csv"
    datum = None

    def __init__(self) -> None:
        self._header, self._clock, self._values = b"", Clock(), np.zeros(len(TRUTH_COLUMNS))
        self._lay_out(",", list(range(len(TRUTH_COLUMNS))), len(TRUTH_COLUMNS))
        super().__init__()

    def _lay_out(self, delimiter: str, places: list[int], width: int) -> None:
        self._delimiter, self._places, self._width = delimiter, places, width
        fields = [Field(kind, place, read) for (kind, read), place in zip(_RULES, places, strict=False)]
        self._reader = CellReader(fields, width, delimiter)

    def _parse(self, text: bytes, at: int, rows: Rows) -> tuple[int, Parsed | None]:
        at, count = self._reader.parse(_parse_lines, text, at, 0, rows, self._values) if self._width else (at, 0)
        return at, Parsed(rows[:count], lambda start, end: text[start:end].decode()) if count else None

    @property
    def context(self) -> bytes:
        return self._header + super().context

    def _message(self, line: bytes) -> Point | NoTruth | None:
        text = line.decode("utf-8-sig", "replace").strip(" ")
        try:
            if not text or text.startswith("#"):
                return None
            return self._point(split_cells(text, self._delimiter) if '"' in text else text.split(self._delimiter))
        except (ValueError, csv.Error):
            if not self._takes_header(text):
                return NoTruth.DAMAGED
        self._header = line + b"\n"
        return None

    def _point(self, cells: list[str]) -> Point:
        if len(cells) != self._width:
            raise ValueError("the line is cut, or has run into the next")
        time, id, *place = [cells[at].strip() for at in self._places]
        comma = self._delimiter != "," and any("," in cell for cell in place)
        lat_deg, lon_deg, alt_m = (number_of(cell, comma) for cell in place)
        return Point(_checked_id(id), self._clock.time_s(time, comma), lat_deg, lon_deg, alt_m)

    def _takes_header(self, text: str) -> bool:
        folded = text.lower()
        if "lat" not in folded or "lon" not in folded:
            return False
        for delimiter in DELIMITERS:
            names = [plain_name(title) for title in text.split(delimiter)]
            if len(set(names) & set(TRUTH_COLUMNS)) >= _NAMES_OF_A_HEADER or _all_words(names):
                whole = all(names.count(name) == 1 for name in TRUTH_COLUMNS)
                places = [names.index(name) for name in TRUTH_COLUMNS] if whole else []
                self._lay_out(delimiter, places, len(names) if whole else 0)
                return True
        return False


def _all_words(names: list[str]) -> bool:
    return len(names) >= len(TRUTH_COLUMNS) and not any(letter.isdigit() for name in names for letter in name)
