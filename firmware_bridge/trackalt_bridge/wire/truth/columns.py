"""Decode lines of our truth columns: time, aircraft_id, lat_deg, lon_deg and alt_m, or as a header orders them."""

import csv

from trackalt_bridge.columns.column_map import TRUTH_COLUMNS
from trackalt_bridge.columns.spellings import DELIMITERS, Clock, number_of, plain_name, split_cells
from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.wire.truth.decoder import LineTruthDecoder

_MAX_ID_LETTERS = 64
# A line with this many of our names is a header, though it may lack the others.
_NAMES_OF_A_HEADER = 2


class CsvTruthDecoder(LineTruthDecoder):
    """After a header that lacks one of our columns, nothing is read until a better one: its numbers may be feet."""

    name = "csv"
    datum = None

    def __init__(self) -> None:
        super().__init__()
        self._header, self._delimiter, self._clock = b"", ",", Clock()
        self._places, self._width = list(range(len(TRUTH_COLUMNS))), len(TRUTH_COLUMNS)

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
        if not (0 < len(id) <= _MAX_ID_LETTERS and id.isprintable()):
            raise ValueError("no id")
        comma = self._delimiter != "," and any("," in cell for cell in place)
        lat_deg, lon_deg, alt_m = (number_of(cell, comma) for cell in place)
        return Point(id, self._clock.time_s(time, comma), lat_deg, lon_deg, alt_m)

    def _takes_header(self, text: str) -> bool:
        folded = text.lower()
        if "lat" not in folded or "lon" not in folded:
            return False
        for delimiter in DELIMITERS:
            names = [plain_name(title) for title in text.split(delimiter)]
            if len(set(names) & set(TRUTH_COLUMNS)) >= _NAMES_OF_A_HEADER or _all_words(names):
                whole = all(names.count(name) == 1 for name in TRUTH_COLUMNS)
                self._places = [names.index(name) for name in TRUTH_COLUMNS] if whole else []
                self._delimiter, self._width = delimiter, len(names) if whole else 0
                return True
        return False


def _all_words(names: list[str]) -> bool:
    return len(names) >= len(TRUTH_COLUMNS) and not any(letter.isdigit() for name in names for letter in name)
