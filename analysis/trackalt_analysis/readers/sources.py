"""Tell what a file holds and how to read it. A new format is one entry in `identify`."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from trackalt_analysis.readers import files as formats
from trackalt_analysis.readers import recorded
from trackalt_analysis.readers.asterix import reading
from trackalt_analysis.readers.source import Source, wrong_kind
from trackalt_analysis.readers.tables import mapped, mapping_guess
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs import formats as truth_formats
from trackalt_analysis.readers.truth_logs import opensky
from trackalt_analysis.readers.truth_maps import Log, offset_m, require_all_used, truth_map_for
from trackalt_bridge.columns.column_map import OURS, FileKind
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.columns.spellings import plain_name
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.recording.file import is_recording, jsonl_keys, sniff_wire_format

_TABLE_READERS: dict[FileKind, Callable[[Path, Feed, Tally], Iterator[Any]]] = {
    "tracks": mapped.table_updates,
    "truth": mapped.table_truth,
    "radars": mapped.table_radars,
}


def identify(path: Path, feed: Feed, wanted: FileKind | None = None) -> Source:
    """By content, never by name. A truth log comes with the datum and the offset that the mapping gives it."""
    if not path.is_file():
        return _pipe(path, feed, wanted or "tracks")
    source = _recognised(path, feed, wanted)
    if wanted and source.kind != wanted:
        raise InputError(wrong_kind(path, source.kind, wanted))
    return _as_mapped(path, source, feed) if source.kind == "truth" else source


def require_mappings_used(truth_paths: Iterable[Path], feed: Feed) -> None:
    """Given all the truth logs of a command, see that no [truth] section has missed its log."""
    if feed.columns and any(each.origin for each in feed.columns.truths):
        paths = [path for path, _ in files_of(truth_paths)]
        if all(path.is_file() for path in paths):
            require_all_used(feed.columns, [_log(path, _recognised(path, feed, "truth")) for path in paths])


def files_of(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was found in a folder. A folder's are in the order of their names."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield path, False
            continue
        found = [each for each in sorted(path.rglob("*")) if each.is_file()]
        if not (shown := [each for each in found if not any(p.startswith(".") for p in each.relative_to(path).parts)]):
            raise InputError(f"{path} is a folder with no files. Give a recording, or a folder of them.")
        yield from ((each, True) for each in shown)


def _recognised(path: Path, feed: Feed, wanted: FileKind | None) -> Source:
    first_bytes, head = formats.head_of(path)
    table_format = mapped.table_format(path)
    if is_recording(first_bytes):
        return Source("recording", "tracks", partial(recorded.recorded_updates, None))
    if table_format in ("parquet", "workbook"):
        return _table(path, table_format, feed, wanted)
    if truth_log := truth_formats.identify(path, first_bytes, head):
        return truth_log
    formats.refuse_foreign(path, first_bytes)
    if (wire_format := sniff_wire_format(first_bytes)) and not _is_vendors(jsonl_keys(first_bytes), feed, wanted):
        return Source(wire_format, "tracks", partial(recorded.recorded_updates, wire_format))
    if container := reading.asterix_format(path):
        if (wanted if wanted in ("tracks", "truth") else reading.asterix_kind(path)) == "tracks":
            return Source(container, "tracks", recorded.asterix_updates)
        return Source(container, "truth", recorded.asterix_truth, reading.ASTERIX_DATUM)
    return _table(path, table_format, feed, wanted)


def _is_vendors(keys: list[str], feed: Feed, wanted: FileKind | None) -> bool:
    """Whether JSON lines with our required keys are yet to be read by a mapping. A model's must name another key."""
    if not feed.columns:
        return False
    kind, names = wanted or "tracks", [plain_name(key) for key in keys]
    fitting = [mapping for each in feed.columns.sections(kind) if (mapping := Mapping(kind, each)).fits(names)]
    return any(not feed.columns.remembered or set(mapping.needed) - set(OURS["tracks"]) for mapping in fitting)


def _table(path: Path, format: str, feed: Feed, wanted: FileKind | None) -> Source:
    with mapped.open_table(path, feed, wanted) as table:
        names, titles = table.names, table.titles
    fitting = mapped.fitting_kinds(names, feed)
    if wanted not in fitting and (wanted or not fitting) and opensky.columns(names):
        return truth_formats.OPENSKY_TABLE
    if wanted in fitting or (wanted and not {*fitting} - {"radars"} and len(names) > len(OURS["radars"])):
        kind = wanted
    else:
        kind = fitting[0] if fitting else wanted or _nearest_kind(names, titles, feed)
    return Source(format, kind, _TABLE_READERS[kind], names=names)


def _nearest_kind(names: list[str], titles: list[str], feed: Feed) -> FileKind:
    """For a table that nothing fits: the kind whose mapping has most of its columns, or else what its titles say."""
    sections = [Mapping(kind, each) for kind in OURS for each in (feed.columns.sections(kind) if feed.columns else [])]
    near = [mapping for mapping in sections if len(mapping.missing(names)) < len(mapping.needed) / 2]
    if near:
        return min(near, key=lambda mapping: len(mapping.missing(names))).kind
    return mapping_guess.likely_kind(titles)


def _pipe(path: Path, feed: Feed, kind: FileKind) -> Source:
    """It can be read only once, so it is taken for CSV, and nothing can be chosen by its columns beforehand."""
    truths = feed.columns.truths if feed.columns and kind == "truth" else []
    datums = {each.datum for each in truths}
    if path.exists() and (len(datums) > 1 or any(each.alt_offset_m or each.needs_offset for each in truths)):
        raise InputError(f"{path} is a pipe, so its offset and datum cannot be chosen. Save it to a file first.")
    return Source("csv", kind, _TABLE_READERS[kind], next(iter(datums), None))


def _log(path: Path, source: Source) -> Log:
    return Log(str(path), source.names, source.datum)


def _as_mapped(path: Path, source: Source, feed: Feed) -> Source:
    chosen = truth_map_for(feed.columns, _log(path, source))
    alt_offset_m = offset_m(chosen, str(path))
    if source.datum and chosen.datum not in (None, source.datum) and alt_offset_m is None:
        raise InputError(
            f"{path} has altitudes in the datum {source.datum}, not {chosen.datum} as [truth] says. "
            "Give the difference there as alt_offset_m, or take the datum out."
        )
    return dataclasses.replace(source, datum=chosen.datum or source.datum, alt_offset_m=alt_offset_m)
