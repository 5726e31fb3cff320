"""Tell what a file holds and how to read it. A new format is one entry in `identify`."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from trackalt_analysis import asterix_files, mapped_tables, opensky, recorded, truth_formats
from trackalt_analysis.formats import is_parquet, open_bytes
from trackalt_analysis.source import Source
from trackalt_analysis.tally import Tally
from trackalt_bridge.column_map import OURS, Kind
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.recording_file import is_recording, sniff_wire_format

HEAD_BYTES = 1 << 14
TITLES: dict[Kind, str] = {"tracks": "track recording", "truth": "truth log", "radars": "radar file"}

_TABLE_READERS: dict[Kind, Callable[[Path, Feed, Tally], Iterator[Any]]] = {
    "tracks": mapped_tables.table_updates,
    "truth": mapped_tables.table_truth,
    "radars": mapped_tables.table_radars,
}


def identify(path: Path, feed: Feed, wanted: Kind | None = None) -> Source:
    """By content, never by name. A pipe can be read only once, so it is taken for a table."""
    if not path.is_file():
        kind = wanted or "tracks"
        return Source("csv", kind, _TABLE_READERS[kind], feed.columns.datum if feed.columns else None)
    with open_bytes(path) as content:
        first_bytes = content.read(HEAD_BYTES)
    head = first_bytes.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    if is_recording(first_bytes):
        source = Source("recording", "tracks", partial(recorded.recorded_updates, None))
    elif is_parquet(path):
        source = _table(path, "parquet", feed, wanted)
    elif truth_log := truth_formats.identify(path, first_bytes, head):
        source = truth_log
    elif wire_format := sniff_wire_format(first_bytes):
        source = Source(wire_format, "tracks", partial(recorded.recorded_updates, wire_format))
    elif container := asterix_files.asterix_format(path):
        if (wanted if wanted in ("tracks", "truth") else asterix_files.asterix_kind(path)) == "tracks":
            source = Source(container, "tracks", recorded.asterix_updates)
        else:
            source = Source(container, "truth", recorded.asterix_truth, asterix_files.ASTERIX_DATUM)
    elif re.match(r'\s*(<\?xml|\[?\s*\{\s*")', head):
        raise InputError(
            f"{path} is XML or JSON, but not GPX, a readsb trace, OpenSky's states or our jsonl. "
            "Export it as CSV, and map its columns with --columns."
        )
    else:
        source = _table(path, "csv", feed, wanted)
    if wanted and source.kind != wanted:
        raise InputError(f"{path} is a {TITLES[source.kind]} ({source.format}). Give a {TITLES[wanted]} in its place.")
    return source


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


def _table(path: Path, format: str, feed: Feed, wanted: Kind | None) -> Source:
    with mapped_tables.open_table(path, feed) as table:
        names = table.names
    mappings = {kind: mapped_tables.mapping_for(kind, names, feed) for kind in OURS}
    fitting = [kind for kind, mapping in mappings.items() if not mapping.missing(names)]
    if "time" in names and "radars" in fitting and not mappings["radars"].mapped:
        fitting.remove("radars")  # these are tracks that lack a column
    if not {wanted} & {*fitting} and (wanted or not fitting) and opensky.columns(names):
        return truth_formats.OPENSKY_TABLE

    def lacks(kind: Kind) -> tuple[bool, bool, float]:
        mapping = mappings[kind]
        share = len(mapping.missing(names)) / max(len(mapping.needed), 1)
        return kind not in fitting, not mapping.mapped, share + (kind == "radars")

    kind = wanted or min(mappings, key=lacks)
    columns, datum = feed.columns, None
    if columns and (mappings["truth"].mapped or not columns.truth):
        datum = columns.datum
    return Source(format, kind, _TABLE_READERS[kind], datum)
