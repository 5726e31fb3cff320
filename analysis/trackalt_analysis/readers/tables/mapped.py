"""Read a table of any format, in our own columns or in a vendor's."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.logged import LOGGED, Logged
from trackalt_analysis.readers.source import TITLES, Reader, Source, wrong_kind
from trackalt_analysis.readers.tables import mapping_guess, opensky
from trackalt_analysis.readers.tables.cells import Rows, Table, Wanted
from trackalt_analysis.readers.tables.header_words import are_units, unit_in
from trackalt_analysis.readers.tables.spoilt_times import refuse_lost_hours, refuse_spoilt_times
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_maps import Log, truth_map_for
from trackalt_analysis.truth import RADAR_SITE
from trackalt_bridge.columns.column_map import OURS, REQUIRED, ColumnMap, FileKind, units_of
from trackalt_bridge.columns.mapping import Mapping, Records
from trackalt_bridge.columns.spellings import plain_name
from trackalt_bridge.errors import InputError
from trackalt_bridge.faults import Faults
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import Updates, track_ids

log = logging.getLogger("trackalt")

Opener: TypeAlias = Callable[[Path, Wanted], AbstractContextManager[Table]]

# A guess goes by this many rows of the first block, and a message lists this many columns.
SAMPLE_ROWS, MOST_TITLES_SHOWN, MOST_TITLES_TRIED = 300, 100, 500


def table_source(format: str, opener: Opener, head: Head, feed: Feed, wanted: FileKind | None) -> Source:
    """Its columns say what a table holds."""
    with _open(opener, head.path, feed, wanted) as table:
        names, titles = table.names, table.titles
    fitting = fitting_kinds(names, feed)
    if wanted not in fitting and (wanted or not fitting) and opensky.columns(names):
        return Source("opensky", "truth", partial(_opensky_truth, opener), "wgs84", has_pressure=True)
    if wanted in fitting or (wanted and not {*fitting} - {"radars"} and len(names) > len(OURS["radars"])):
        kind = wanted
    else:
        kind = fitting[0] if fitting else wanted or _nearest_kind(names, titles, feed)
    return Source(format, kind, table_reader(opener, kind), names=names)


def table_reader(opener: Opener, kind: FileKind) -> Reader[Any]:
    def read(path: Path, feed: Feed, tally: Tally) -> Iterator[Any]:
        with _open(opener, path, feed, kind) as table:
            mapping = _mapping(table, kind, feed)
            yield from {"tracks": _updates, "truth": _truth, "radars": _radars}[kind](table, mapping, tally)

    return read


def _nearest_kind(names: list[str], titles: list[str], feed: Feed) -> FileKind:
    """For a table that nothing fits: the kind whose mapping has most of its columns, or else what its titles say."""
    sections = [Mapping(kind, each) for kind in OURS for each in (feed.columns.sections(kind) if feed.columns else [])]
    near = [mapping for mapping in sections if len(mapping.missing(names)) < len(mapping.needed) / 2]
    if near:
        return min(near, key=lambda mapping: len(mapping.missing(names))).kind
    return mapping_guess.likely_kind(titles)


def _open(opener: Opener, path: Path, feed: Feed, kind: FileKind | None = None) -> AbstractContextManager[Table]:
    """Where a file has several tables, as a workbook may, those that fit `kind`."""
    columns = feed.columns or ColumnMap()
    mappings = [Mapping(each, mapped) for each in OURS for mapped in ({}, *columns.sections(each))]
    numeric = {*opensky.NUMERIC, *(name for mapping in mappings for name in mapping.numeric)}
    textual = {opensky.ADDRESS, *(name for mapping in mappings for name in mapping.textual)}

    def fits(names: list[str]) -> bool:
        kinds = fitting_kinds(names, feed) + ["truth"] * bool(opensky.columns(names))
        return kind in kinds if kind else bool({*kinds} - {"radars"})

    return opener(path, Wanted(numeric, textual, fits, columns.layout))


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


def _updates(table: Table, mapping: Mapping, tally: Tally) -> Iterator[Updates]:
    tally.layout = table.layout if mapping.mapped else None
    for rows in _rows(table, mapping, tally):
        updates = mapping.updates(rows)
        refuse_spoilt_times(table.path, updates, track_ids(updates))
        yield updates


def _radars(table: Table, mapping: Mapping, tally: Tally) -> Iterator[tuple[Records, Rows]]:
    return ((mapping.filled(RADAR_SITE, rows), rows) for rows in _rows(table, mapping, tally, typed=True))


def _truth(table: Table, mapping: Mapping, tally: Tally) -> Iterator[Logged]:
    constant = "aircraft_id" in mapping.mapped and not mapping.mapped["aircraft_id"].column
    for rows in _rows(table, mapping, tally):
        points, ids = _logged(mapping, rows, tally, [])
        refuse_spoilt_times(table.path, points, points["aircraft"])
        if len(points):
            # An id that is a constant says that the file holds one aircraft, not that all such files hold the same.
            yield Logged(points, [f"{table.path}#{ids[0]}"] if constant else ids)


def _opensky_truth(opener: Opener, path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    with _open(opener, path, feed) as table:
        mapping = Mapping("truth", opensky.columns(table.names))
        for rows in table.rows(mapping.numeric, [*mapping.textual, opensky.SOURCE], tally):
            flagged: Faults = []
            if opensky.SOURCE in rows:
                faults, indices = rows.labels(opensky.SOURCE, lambda text: opensky.SOURCES.get(text.lower()))
                flagged = [(fault, indices == at) for at, fault in enumerate(faults) if fault]
            yield _logged(mapping, rows, tally, flagged)


def _logged(mapping: Mapping, rows: Rows, tally: Tally, faults: Faults) -> Logged:
    points = mapping.filled(LOGGED, rows)
    ids, points["aircraft"] = mapping.labels("aircraft_id", rows, str)
    return Logged(tally.sift(points, [*mapping.truth_faults(rows), *faults]), ids)


def _mapping(table: Table, kind: FileKind, feed: Feed) -> Mapping:
    mapping = mapping_for(kind, table.names, feed, str(table.path))
    unused = kind != "truth" and feed.columns and feed.columns.sections(kind) and not feed.columns.remembered
    if unused and not mapping.mapped:
        log.warning("%s is read in our own columns, as it has them and [%s] does not fit it.", table.path, kind)
    return mapping


def _rows(table: Table, mapping: Mapping, tally: Tally, typed: bool = False) -> Iterator[Rows]:
    if are_units(table.first_row):
        raise InputError(
            f"{table.path} has a row of units under its header. Delete that row, and put each unit in its "
            'title, as "Altitude (ft)", or in a --columns file.'
        )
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


def _missing_message(table: Table, mapping: Mapping, missing: list[str]) -> str:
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
        needs = f"A {TITLES[kind]} needs {', '.join(REQUIRED[kind])}."
        cure = f"{needs} To map other names and units, give --columns FILE.toml."
    guess = mapping_guess.guessed_mapping(kind, _sample(table))
    return f"{message} {cure} Start from this guess, and check each line:\n{guess}"


def _sample(table: Table) -> dict[str, list[str]]:
    """Rows from all over the first block, as the cells under each title."""
    titles = dict(zip(table.names[:MOST_TITLES_TRIED], table.titles, strict=False))
    names = [name for name in titles if name and table.names.count(name) == 1]
    try:
        rows = next(table.rows([], names, Tally()), None) if names else None
    except (InputError, pa.ArrowException):  # the missing columns come first
        rows = None
    cells = rows.cells.take(np.arange(0, len(rows), -(-len(rows) // SAMPLE_ROWS))).to_pydict() if rows else {}
    return {titles[name]: cells.get(name, []) for name in names}
