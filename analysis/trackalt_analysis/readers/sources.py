"""Tell what a file holds and how to read it. A new format is one module, and one row in `FORMATS`."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from trackalt_analysis.readers import foreign
from trackalt_analysis.readers.asterix.containers import asterix_format
from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.logged import batched
from trackalt_analysis.readers.recorded import has_recorded_truth, recorded_updates, recording_source
from trackalt_analysis.readers.source import Source, wrong_kind
from trackalt_analysis.readers.tables.json_tables import is_json, open_json
from trackalt_analysis.readers.tables.mapped import table_reader, table_source
from trackalt_analysis.readers.tables.parquet import is_parquet, open_parquet
from trackalt_analysis.readers.tables.text import open_text_table
from trackalt_analysis.readers.tables.workbooks import is_workbook, open_workbook
from trackalt_analysis.readers.truth_logs import adsb_json, ardupilot, gpx, nmea, sbs, tlog, ulog
from trackalt_analysis.readers.truth_maps import Log, offset_m, require_all_used, truth_map_for
from trackalt_bridge.columns.column_map import OURS, FileKind
from trackalt_bridge.columns.mapping import Mapping
from trackalt_bridge.columns.spellings import plain_name
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.recording.file import is_recording
from trackalt_bridge.wire.sniffing import is_frames, jsonl_keys


def _refused(head: Head, feed: Feed, wanted: FileKind | None) -> Source:
    raise InputError(f"{head.path} is {foreign.what_it_is(head)}.")


def _jsonl(head: Head, feed: Feed, wanted: FileKind | None) -> Source:
    """Lines with our required keys may yet be for a mapping to read. A model's must name another key."""
    if feed.columns:
        kind, names = wanted or "tracks", [plain_name(key) for key in jsonl_keys(head.data)]
        fitting = [mapping for each in feed.columns.sections(kind) if (mapping := Mapping(kind, each)).fits(names)]
        if any(not feed.columns.remembered or set(mapping.needed) - set(OURS["tracks"]) for mapping in fitting):
            return table_source("json", open_json, head, feed, wanted)
    return Source("jsonl", "tracks", partial(recorded_updates, "jsonl"))


def _asterix(head: Head, feed: Feed, wanted: FileKind | None) -> Source:
    from trackalt_analysis.readers.asterix.reading import asterix_source

    return asterix_source(head.path, str(asterix_format(head)), wanted)


_adsb = partial(Source, kind="truth", datum="wgs84", has_pressure=True)
# The first row whose test passes gives the source, or a function that looks closer. Any other file is taken for CSV.
# Every module here is loaded for every file, so its library or compiled code is imported only when it reads.
FORMATS: list[tuple[Callable[[Head], object], Source | Callable[[Head, Feed, FileKind | None], Source]]] = [
    (lambda head: is_recording(head.data), recording_source),
    (is_parquet, partial(table_source, "parquet", open_parquet)),
    (is_workbook, partial(table_source, "workbook", open_workbook)),
    (ulog.is_ulog, Source("ulog", "truth", ulog.ulog_truth)),
    (tlog.is_tlog, Source("tlog", "truth", batched(tlog.tlog_points))),
    (ardupilot.is_dataflash, Source("dataflash", "truth", batched(ardupilot.dataflash_points))),
    (gpx.is_gpx, Source("gpx", "truth", batched(gpx.gpx_points))),
    (adsb_json.is_readsb, _adsb("readsb", read=batched(adsb_json.json_points))),
    (adsb_json.is_states, _adsb("opensky", read=batched(adsb_json.json_points))),
    (sbs.is_sbs, _adsb("sbs", read=batched(sbs.sbs_points))),
    (nmea.is_nmea, Source("nmea", "truth", nmea.nmea_truth)),
    (foreign.what_it_is, _refused),
    (lambda head: jsonl_keys(head.data), _jsonl),
    (lambda head: is_frames(head.data), Source("frames", "tracks", partial(recorded_updates, "frames"))),
    (asterix_format, _asterix),
    (is_json, partial(table_source, "json", open_json)),
]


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


def hold_truth(paths: Iterable[Path]) -> bool:
    """Whether any of these tracks were recorded with a truth feed."""
    return any(has_recorded_truth(path) for path, _ in files_of(paths))


def files_of(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was found in a folder. A folder's are in the order of their names, with 9 before 10."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield path, False
            continue
        found = [each for each in sorted(path.rglob("*"), key=_natural) if each.is_file()]
        if not (shown := [each for each in found if not any(p.startswith(".") for p in each.relative_to(path).parts)]):
            raise InputError(f"{path} is a folder with no files. Give a recording, or a folder of them.")
        yield from ((each, True) for each in shown)


def _natural(path: Path) -> list[list[str]]:
    return [[run.zfill(20) if run.isdigit() else run for run in re.split(r"(\d+)", part)] for part in path.parts]


def _recognised(path: Path, feed: Feed, wanted: FileKind | None) -> Source:
    head = Head(path)
    found = next((source for test, source in FORMATS if test(head)), partial(table_source, "csv", open_text_table))
    return found if isinstance(found, Source) else found(head, feed, wanted)


def _pipe(path: Path, feed: Feed, kind: FileKind) -> Source:
    """It can be read only once, so it is taken for CSV, and nothing can be chosen by its columns beforehand."""
    truths = feed.columns.truths if feed.columns and kind == "truth" else []
    datums = {each.datum for each in truths}
    if path.exists() and (len(datums) > 1 or any(each.alt_offset_m or each.needs_offset for each in truths)):
        raise InputError(f"{path} is a pipe, so its offset and datum cannot be chosen. Save it to a file first.")
    return Source("csv", kind, table_reader(open_text_table, kind), next(iter(datums), None))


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
