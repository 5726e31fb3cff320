"""Read one CSV line in Python: its checksum, and then a header, an update in our columns, or an answer."""

import csv
import re
import zlib
from collections.abc import Sequence

import numpy as np

from trackalt_bridge.columns.column_map import LineLayout
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.columns.spellings import CELL_READERS, DELIMITERS, plain_name, split_cells
from trackalt_bridge.records import (
    ANSWER,
    ANSWER_NUMBERS,
    REQUIRED_COLUMNS,
    UPDATE_COLUMNS,
    Answers,
    Status,
    Updates,
    blank_updates,
    track_ids,
)
from trackalt_bridge.validity import keep_readable
from trackalt_bridge.wire.splitting import MAX_LINE_BYTES

_CHECKED_LINE = re.compile(r"(.*)\*([0-9a-fA-F]{8})")
# Only damage puts a control character in a line, and it may have been a comma.
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f]")
_FIELD = re.compile(r'[ \t]*+(?:"((?:[^"]|"")*+)"[ \t]*+|(?!")([^,]*+))(?=,|\Z)')
# A name does not start like a number, which tells a header from one that ran into an update.
_COLUMN_NAME = re.compile(r"([^\d+.-].*)?")


def text_of(line: bytes) -> tuple[str | None, bool]:
    """A line without its checksum, or None if it is damaged, and whether it had a right checksum."""
    text = line.decode("utf-8-sig", "surrogateescape").rstrip(" \t\r\n")
    if len(line) > MAX_LINE_BYTES or _CONTROL.search(text):
        return None, False
    if "*" not in text or not (checked := _CHECKED_LINE.fullmatch(text)):
        return text, False
    right = zlib.crc32(checked[1].encode(errors="surrogateescape")) == int(checked[2], 16)
    return checked[1] if right else None, right


def header_of(text: str, vendors: Mapping) -> LineLayout | None:
    """The vendor's header or ours, if the line is beyond doubt one of them."""
    folded = text.lower()
    if not any(all(name.partition("_")[0] in folded for name in each) for each in (vendors.needed, REQUIRED_COLUMNS)):
        return None
    for delimiter in DELIMITERS:
        try:
            titles = split_cells(text, delimiter)
        except csv.Error:
            continue
        names = [plain_name(title) for title in titles]
        if vendors.is_for(names):
            used = set(vendors.needed)
        elif all(title.isprintable() and _COLUMN_NAME.fullmatch(title) for title in titles):
            used = {*REQUIRED_COLUMNS, *set(UPDATE_COLUMNS).intersection(names)}
        else:
            continue
        if all(names.count(name) == 1 for name in used):
            return LineLayout(names, delimiter)
    return None


def update_of(text: str, names: Sequence[str]) -> Updates | None:
    """An array of one update, or None if the line is unreadable. Trailing columns may be left off."""
    update = blank_updates(1)
    try:
        cells = _cells(text)
        for name, cell in zip(names, cells, strict=False):
            if name == "track_id":
                track_ids(update)[0] = CELL_READERS[name](cell)
            elif name in CELL_READERS:
                update[name] = CELL_READERS[name](cell.strip())
    except ValueError:
        return None
    if any(cells[len(names) :]):  # this is what a lost line end looks like
        return None
    return update if b"\t" not in track_ids(update)[0] and keep_readable(update) else None


def decode_answer(line: bytes) -> Answers | None:
    """An array of one answer, with its id as the device wrote it, or None if the line is damaged or no answer."""
    answer = np.zeros(1, ANSWER)
    text, answer["checked"] = text_of(line)
    try:
        time, track_id, *numbers, status = _cells(text or "")
        answer["time"] = float(time)
        for name, number in zip(ANSWER_NUMBERS, numbers, strict=True):
            answer[name] = float(number or "nan")
        answer["status"] = Status[status.upper()]
    except (ValueError, KeyError):
        return None
    track_ids(answer)[0] = track_id.encode(errors="surrogateescape")
    return answer


def _cells(text: str) -> list[str]:
    """Unlike the `csv` module, this drops the spaces around a field and keeps those within its quotes."""
    cells, at = [], 0
    while at <= len(text):
        if not (field := _FIELD.match(text, at)):
            raise ValueError("the quotes are broken")
        cells.append(field[2].rstrip(" \t") if field[1] is None else field[1].replace('""', '"'))
        at = field.end() + 1
    return cells
