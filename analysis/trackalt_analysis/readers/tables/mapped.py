"""Read a table of any format, in our own columns or in a vendor's."""

import logging
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from trackalt_analysis.readers import files
from trackalt_analysis.readers.logged import LOGGED, Logged
from trackalt_analysis.readers.source import wrong_kind
from trackalt_analysis.readers.tables import json_tables, mapping_guess
from trackalt_analysis.readers.tables.cells import Rows
from trackalt_analysis.readers.tables.header_words import unit_in
from trackalt_analysis.readers.tables.spoilt_times import refuse_lost_hours, refuse_spoilt_times
from trackalt_analysis.readers.tables.text import TextTable, open_text_table
from trackalt_analysis.readers.tables.workbooks import Workbook
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs import opensky
from trackalt_analysis.readers.truth_maps import Log, truth_map_for
from trackalt_analysis.truth import RADAR_SITE
from trackalt_bridge.columns.column_map import OURS, REQUIRED, ColumnMap, FileKind, units_of
from trackalt_bridge.columns.mapping import Mapping, Records
from trackalt_bridge.columns.spellings import plain_name
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import Updates, track_ids
from trackalt_bridge.truth_points import NoTruth

if TYPE_CHECKING:
    from trackalt_analysis.readers.tables.parquet import ParquetTable

log = logging.getLogger("trackalt")

AnyTable: TypeAlias = "TextTable | ParquetTable | json_tables.JsonTable | Workbook"

# A guess goes by this many rows of the first block, and a message lists this many columns.
SAMPLE_ROWS, MOST_TITLES_SHOWN, MOST_TITLES_TRIED = 300, 100, 500

_WHAT = {"tracks": "A track recording", "truth": "A truth log", "radars": "A radar file"}


def table_format(path: Path) -> str:
    """`parquet`, `workbook`, `json`, or else `csv`."""
    if files.is_parquet(path):
        return "parquet"
    if files.is_workbook(path):
        return "workbook"
    return "json" if path.is_file() and json_tables.is_json(files.head_of(path)[1]) else "csv"


def open_table(path: Path, feed: Feed, kind: FileKind | None = None) -> AbstractContextManager[AnyTable]:
    """Where a file has several tables, as a workbook may, those that fit `kind`."""
    columns = feed.columns or ColumnMap()
    mappings = [Mapping(each, mapped) for each in OURS for mapped in ({}, *columns.sections(each))]
    numeric = {*opensky.NUMERIC, *(name for mapping in mappings for name in mapping.numeric)}
    textual = {opensky.ADDRESS, *(name for mapping in mappings for name in mapping.textual)}

    def fits(names: list[str]) -> bool:
        kinds = fitting_kinds(names, feed) + ["truth"] * bool(opensky.columns(names))
        return kind in kinds if kind else bool({*kinds} - {"radars"})

    match table_format(path):
        case "parquet":
            from trackalt_analysis.readers.tables.parquet import open_parquet

            return open_parquet(path)
        case "workbook":
            return nullcontext(Workbook(path, numeric, textual, fits))
        case "json":
            return json_tables.open_json(path, fits)
    return open_text_table(path, numeric, textual, columns.layout)


def fitting_kinds(names: Collection[str], feed: Feed) -> list[FileKind]:
    """What a table with these columns can be read as: first by a mapping, and then in our own columns."""
    columns = feed.columns or ColumnMap()
    mapped = [kind for kind in OURS if any(Mapping(kind, each).fits(names) for each in columns.sections(kind))]
    # With a time, the columns of a radar file are tracks that lack their id.
    ours = [kind for kind in OURS if not Mapping(kind).missing(names) and not (kind == "radars" and "time" in names)]
    return mapped + ours


def mapping_for(kind: FileKind, names: Collection[str], feed: Feed, name: str = "The table") -> Mapping:
    """The user's mapping, unless the table is in our own columns. If nothing fits, the one that lacks least.

    `name` is the table's path, if it has one.
    """
    if kind == "truth" and (chosen := truth_map_for(feed.columns, Log(name, names)).columns):
        return Mapping(kind, chosen)
    columns = feed.columns or ColumnMap()
    sections = (
        [each.columns for each in columns.truths if not each.files] if kind == "truth" else columns.sections(kind)
    )
    vendors = [mapping for each in sections if (mapping := Mapping(kind, each)).is_for(names)]
    return min(vendors, key=lambda mapping: len(mapping.missing(names)), default=Mapping(kind))


def table_updates(path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
    with open_table(path, feed, "tracks") as table:
        mapping = _mapping(table, "tracks", feed)
        tally.layout = table.layout if mapping.mapped else None
        for rows in _rows(table, mapping, tally):
            updates = mapping.updates(rows)
            refuse_spoilt_times(path, updates, track_ids(updates))
            yield updates


def table_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    with open_table(path, feed, "truth") as table:
        yield from logged(table, _mapping(table, "truth", feed), tally)


def table_radars(path: Path, feed: Feed, tally: Tally) -> Iterator[tuple[Records, Rows]]:
    with open_table(path, feed, "radars") as table:
        mapping = _mapping(table, "radars", feed)
        yield from ((mapping.filled(RADAR_SITE, rows), rows) for rows in _rows(table, mapping, tally, typed=True))


def logged(table: AnyTable, mapping: Mapping, tally: Tally) -> Iterator[Logged]:
    for rows in _rows(table, mapping, tally):
        points = mapping.filled(LOGGED, rows)
        ids, points["aircraft"] = mapping.labels("aircraft_id", rows, str)
        if not (has_fix := mapping.has_fix(rows)).all():
            tally.skipped[NoTruth.NO_FIX.value] += int(np.count_nonzero(~has_fix))
            points = points[has_fix]
        refuse_spoilt_times(table.path, points, points["aircraft"])
        if len(points):
            yield Logged(points, ids)


def _mapping(table: AnyTable, kind: FileKind, feed: Feed) -> Mapping:
    mapping = mapping_for(kind, table.names, feed, str(table.path))
    unused = kind != "truth" and feed.columns and feed.columns.sections(kind) and not feed.columns.remembered
    if unused and not mapping.mapped:
        log.warning("%s is read in our own columns, as it has them and [%s] does not fit it.", table.path, kind)
    return mapping


def _rows(table: AnyTable, mapping: Mapping, tally: Tally, typed: bool = False) -> Iterator[Rows]:
    if missing := mapping.missing(table.names):
        raise InputError(_missing_message(table, mapping, missing))
    if twice := [name for name in (*mapping.numeric, *mapping.textual) if table.names.count(name) > 1]:
        raise InputError(f"{table.path} has more than one column {twice[0]}. Remove or rename the others.")
    refuse_other_units(table.path, table.titles, mapping)
    time = plain_name(mapping.mapped["time"].column) if "time" in mapping.mapped else "time"
    for rows in table.rows(mapping.numeric, mapping.textual, tally, typed):
        if time in rows and rows.cells[time].type == pa.string():
            refuse_lost_hours(table.path, time, rows.cells[time][:SAMPLE_ROWS].to_pylist())
        yield rows


def refuse_other_units(where: object, titles: list[str], mapping: Mapping) -> None:
    """Refuse a mapping that gives a column another unit than its title does. Our own names state no unit."""
    title_of = {plain_name(title): title for title in titles}
    for name, source in mapping.mapped.items():
        column = plain_name(source.column)
        if name.endswith(("_m", "_mps", "_deg")) and column in title_of and column not in OURS[mapping.kind]:
            stated, taken = unit_in(title_of[column], name), source.unit or next(iter(units_of(name)))
            if stated and stated != taken and (stated, taken) != ("deg", "deg*1e7"):
                raise InputError(
                    f'{where}: the title "{title_of[column]}" says {"feet" if stated == "ft" else stated}, but '
                    f'[{mapping.kind}] reads {name} in {taken}. Write unit = "{stated}", or correct the title.'
                )


def _missing_message(table: AnyTable, mapping: Mapping, missing: list[str]) -> str:
    kind = mapping.kind
    shown = ", ".join(title[:80] for title in table.titles[:MOST_TITLES_SHOWN] if title)
    more = ", …" * (len(table.titles) > MOST_TITLES_SHOWN)
    message = f"{table.path} has no column {', '.join(missing)}. Columns found: {shown}{more}."
    if kind == "tracks" and mapping_guess.evident_kind(table.titles) == "truth":
        kind = "truth"
        message += " " + wrong_kind(table.path, "truth", "tracks", "looks like")
    if mapping.mapped and kind == mapping.kind:
        cure = f"Correct [{kind}] in the file that --columns names, or give this table a mapping of its own."
    else:
        needs = f"{_WHAT[kind]} needs {', '.join(REQUIRED[kind])}."
        cure = f"{needs} To map other names and units, give --columns FILE.toml."
    guess = mapping_guess.guessed_mapping(kind, _sample(table))
    return f"{message} {cure} Start from this guess, and check each line:\n{guess}"


def _sample(table: AnyTable) -> dict[str, list[str]]:
    """Rows from all over the first block, as the cells under each title."""
    titles = dict(zip(table.names[:MOST_TITLES_TRIED], table.titles, strict=False))
    names = [name for name in titles if name and table.names.count(name) == 1]
    try:
        rows = next(table.rows([], names, Tally()), None) if names else None
    except (InputError, pa.ArrowException):  # the missing columns come first
        rows = None
    cells = rows.cells.take(np.arange(0, len(rows), -(-len(rows) // SAMPLE_ROWS))).to_pydict() if rows else {}
    return {titles[name]: cells.get(name, []) for name in names}
