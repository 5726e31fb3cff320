"""Read a table, as text or as Parquet, in our own columns or in a vendor's."""

import json
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis import opensky
from trackalt_analysis.cells import Rows
from trackalt_analysis.formats import is_parquet
from trackalt_analysis.site import LOGGED, RADAR_SITE, Logged
from trackalt_analysis.tables import Table, open_text_table
from trackalt_analysis.tally import Tally
from trackalt_bridge.column_map import OURS, REQUIRED, ColumnMap, Kind
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.mapping import Mapping, Records
from trackalt_bridge.records import Updates, track_ids

if TYPE_CHECKING:
    from trackalt_analysis.parquet import ParquetTable

log = logging.getLogger("trackalt")

AnyTable: TypeAlias = "Table | ParquetTable"

# The years 2000 to 2099, as a spreadsheet counts days.
SPREADSHEET_DAYS = (36_526, 73_051)
# No tracker or log reports one target 1,000 times a second. As days, this is 86 s.
MIN_REPORT_INTERVAL_S = 0.001

_WHAT = {"tracks": "A track recording", "truth": "A truth log", "radars": "A radar file"}
# Parts of names that suggest a column, likeliest first. They only fill in the example that a message shows.
_HINTS = {
    "time": ("utc", "timestamp", "time", "date"),
    "lat_deg": ("lat",),
    "lon_deg": ("lon", "lng"),
    "alt_m": ("alt", "height", "elev"),
    "track_id": ("track_id", "track_n", "trackid", "_id", "id", "track"),
    "aircraft_id": ("icao", "hex", "callsign", "aircraft"),
    "radar_id": ("radar", "name", "id"),
}


def open_table(path: Path, feed: Feed) -> AbstractContextManager[AnyTable]:
    if is_parquet(path):
        from trackalt_analysis.parquet import open_parquet

        return open_parquet(path)
    columns = feed.columns or ColumnMap()
    mappings = [Mapping(kind, mapped) for kind in OURS for mapped in ({}, columns.section(kind))]
    numeric = {*opensky.NUMERIC, *(name for mapping in mappings for name in mapping.numeric)}
    textual = {opensky.ADDRESS, *(name for mapping in mappings for name in mapping.textual)}
    return open_text_table(path, numeric, textual, columns.layout)


def mapping_for(kind: Kind, names: list[str], feed: Feed) -> Mapping:
    """The user's mapping, unless the table is in our own columns."""
    vendors = Mapping(kind, feed.columns.section(kind) if feed.columns else {})
    return vendors if vendors.is_for(names) else Mapping(kind)


def table_updates(path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
    with open_table(path, feed) as table:
        mapping = _mapping(table, "tracks", feed)
        tally.layout = table.layout if mapping.mapped else None
        for rows in _rows(table, mapping, tally):
            updates = mapping.updates(rows)
            _refuse_day_numbers(path, updates["time"], track_ids(updates))
            yield updates


def table_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    with open_table(path, feed) as table:
        yield from logged(table, _mapping(table, "truth", feed), tally)


def table_radars(path: Path, feed: Feed, tally: Tally) -> Iterator[Records]:
    with open_table(path, feed) as table:
        mapping = _mapping(table, "radars", feed)
        yield from (mapping.filled(RADAR_SITE, rows) for rows in _rows(table, mapping, tally, typed=True))


def logged(table: AnyTable, mapping: Mapping, tally: Tally) -> Iterator[Logged]:
    for rows in _rows(table, mapping, tally):
        points = mapping.filled(LOGGED, rows)
        ids, points["aircraft"] = mapping.labels("aircraft_id", rows, str)
        _refuse_day_numbers(table.path, points["time"], points["aircraft"])
        yield Logged(points, ids)


def _mapping(table: AnyTable, kind: Kind, feed: Feed) -> Mapping:
    mapping = mapping_for(kind, table.names, feed)
    if feed.columns and feed.columns.section(kind) and not mapping.mapped and not feed.columns.remembered:
        log.warning("%s is read in our own columns, as it has them and [%s] does not fit it.", table.path, kind)
    return mapping


def _rows(table: AnyTable, mapping: Mapping, tally: Tally, typed: bool = False) -> Iterator[Rows]:
    if missing := mapping.missing(table.names):
        raise InputError(_missing_message(table, mapping, missing))
    if twice := [name for name in (*mapping.numeric, *mapping.textual) if table.names.count(name) > 1]:
        raise InputError(f"{table.path} has more than one column {twice[0]}. Remove or rename the others.")
    return table.rows(mapping.numeric, mapping.textual, tally, typed)


def _missing_message(table: AnyTable, mapping: Mapping, missing: list[str]) -> str:
    kind = mapping.kind
    titles = ["".join(filter(str.isprintable, title[:80])) for title in table.titles[:100]]
    lines, tracks_first = [], sorted(titles, key=lambda title: "track" not in title.lower())
    for name in REQUIRED[kind]:
        if name not in table.names:
            likely = (title for hint in _HINTS[name] for title in tracks_first if hint in title.lower())
            title = json.dumps(next(likely, "…"), ensure_ascii=False)
            if name == "alt_m":
                lines.append(f'{name} = {{ column = {title}, unit = "m" }}  # or "ft"')
            elif name.endswith("_id") and title == '"…"':
                lines.append(f'{name} = {{ value = "1" }}  # if the file holds only one')
            else:
                lines.append(f"{name} = {title}")
    found = f"{table.path} has no column {', '.join(missing)}. Columns found: {', '.join(filter(None, titles))}."
    if mapping.mapped:
        return f"{found} Correct [{kind}] of the mapping, in the file that --columns names."
    return "\n".join(
        [
            f"{found} {_WHAT[kind]} needs {', '.join(REQUIRED[kind])}. To map other names and units, give "
            "--columns FILE.toml. Start from this guess, and check each line:",
            f"[{kind}]",
            *lines,
        ]
    )


def _refuse_day_numbers(path: Path, time: NDArray[np.float64], target: NDArray) -> None:
    """A spreadsheet's dates look like seconds of the day, except that each target then reports impossibly often."""
    if SPREADSHEET_DAYS[0] < np.fmin.reduce(time) and np.fmax.reduce(time) < SPREADSHEET_DAYS[1]:
        order = np.lexsort((time, target))
        steps = np.diff(time[order])
        steps = steps[(target[order][1:] == target[order][:-1]) & (steps > 0)]
        if len(steps) and np.median(steps) < MIN_REPORT_INTERVAL_S:
            raise InputError(
                f"{path}: times such as {time[order[0]]} look like a spreadsheet's day numbers. "
                "Give Unix seconds or ISO 8601."
            )
