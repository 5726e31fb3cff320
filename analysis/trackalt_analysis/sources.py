"""Tell what a file holds and how to read it. A new format is one entry in `identify`."""

import codecs
import dataclasses
import datetime
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from trackalt_analysis import adsb_json, asterix_files, gpx, mapped_tables, opensky, sbs
from trackalt_analysis.formats import is_parquet, open_bytes
from trackalt_analysis.site import LOGGED, Logged
from trackalt_analysis.tally import Tally
from trackalt_bridge.column_map import OURS, Kind
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.recording_file import is_recording, sniff_wire_format
from trackalt_bridge.records import Updates
from trackalt_bridge.units import DAY_S

HEAD_BYTES = 1 << 14
TITLES: dict[Kind, str] = {"tracks": "track recording", "truth": "truth log", "radars": "radar file"}

_TABLE_READERS: dict[Kind, Callable[[Path, Feed, Tally], Iterator[Any]]] = {
    "tracks": mapped_tables.table_updates,
    "truth": mapped_tables.table_truth,
    "radars": mapped_tables.table_radars,
}


@dataclass(frozen=True)
class Source:
    """`read` yields Updates, `site.Logged` or RADAR_SITE arrays, by `kind`, and counts only what it leaves out."""

    format: str
    kind: Kind
    read: Callable[[Path, Feed, Tally], Iterator[Any]]
    datum: str | None = None  # of a truth log's geometric altitudes
    has_pressure: bool = False  # whether it may have pressure altitudes beside those


def identify(path: Path, feed: Feed, wanted: Kind | None = None) -> Source:
    """By content, never by name. A pipe can be read only once, so it is taken for a table."""
    if not path.is_file():
        kind = wanted or "tracks"
        return Source("csv", kind, _TABLE_READERS[kind], feed.columns.datum if feed.columns else None)
    with open_bytes(path) as content:
        first_bytes = content.read(HEAD_BYTES)
    head = first_bytes.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    if is_recording(first_bytes):
        source = Source("recording", "tracks", partial(_recorded_updates, None))
    elif is_parquet(path):
        source = _table(path, "parquet", feed, wanted)
    elif wire_format := sniff_wire_format(first_bytes):
        source = Source(wire_format, "tracks", partial(_recorded_updates, wire_format))
    elif container := asterix_files.asterix_format(path):
        if (wanted if wanted in ("tracks", "truth") else asterix_files.asterix_kind(path)) == "tracks":
            source = Source(container, "tracks", _asterix_updates)
        else:
            source = Source(container, "truth", _asterix_truth, asterix_files.ASTERIX_DATUM)
    elif gpx.is_gpx(head):
        source = Source("gpx", "truth", gpx.gpx_truth)
    elif adsb_json.is_trace(head):
        source = Source("readsb", "truth", adsb_json.json_truth, "wgs84", has_pressure=True)
    elif adsb_json.is_states(head):
        source = Source("opensky", "truth", adsb_json.json_truth, "wgs84", has_pressure=True)
    elif sbs.is_sbs(head):
        source = Source("sbs", "truth", sbs.sbs_truth, "wgs84", has_pressure=True)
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


def _recorded_updates(plain_format: str | None, path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
    from trackalt_bridge.formats import FORMATS
    from trackalt_bridge.recording_replay import RecordedUpdates

    with open_bytes(path) as file:
        recorded = RecordedUpdates(cast(BinaryIO, file), _from_day_zero(feed), plain_format)
        yield from recorded if FORMATS[recorded.format_name].dated else _times_of_day(recorded, feed)
    tally.skipped += recorded.skipped + Counter({"unreadable": recorded.unreadable})
    if recorded.source is not None:
        tally.sources.add(recorded.source)
    tally.layout = recorded.layout
    if recorded.unreadable:
        tally.refusal = f"none of it reads as {recorded.format_name}. For a vendor's lines, give --columns"


def _asterix_updates(path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
    return _times_of_day(asterix_files.asterix_updates(path, _from_day_zero(feed), tally), feed)


def _asterix_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    for points, ids in asterix_files.asterix_truth(path, feed, tally):
        logged = np.zeros(len(points), LOGGED)
        for name in LOGGED.names or ():
            logged[name] = points[name] if name in (points.dtype.names or ()) else np.nan
        yield Logged(logged, ids)


def _from_day_zero(feed: Feed) -> Feed:
    """The user's date is for the caller to add, which follows it from each file of a folder to the next."""
    return dataclasses.replace(feed, date=feed.date and datetime.date(1970, 1, 1))


def _times_of_day(chunks: Iterable[Updates], feed: Feed) -> Iterator[Updates]:
    for updates in chunks:
        if feed.date:
            days_s = updates["time"] // DAY_S * DAY_S
            updates["time"] -= days_s
            updates["plot_time"] -= days_s
        yield updates


def _table(path: Path, format: str, feed: Feed, wanted: Kind | None) -> Source:
    with mapped_tables.open_table(path, feed) as table:
        names = table.names
    mappings = {kind: mapped_tables.mapping_for(kind, names, feed) for kind in OURS}
    fitting = [kind for kind, mapping in mappings.items() if not mapping.missing(names)]
    if "time" in names and "radars" in fitting and not mappings["radars"].mapped:
        fitting.remove("radars")  # these are tracks that lack a column
    if not {wanted} & {*fitting} and (wanted or not fitting) and opensky.columns(names):
        return Source("opensky", "truth", mapped_tables.opensky_truth, "wgs84", has_pressure=True)

    def lacks(kind: Kind) -> tuple[bool, bool, float]:
        mapping = mappings[kind]
        share = len(mapping.missing(names)) / max(len(mapping.needed), 1)
        return kind not in fitting, not mapping.mapped, share + (kind == "radars")

    kind = wanted or min(mappings, key=lacks)
    columns, datum = feed.columns, None
    if columns and (mappings["truth"].mapped or not columns.truth):
        datum = columns.datum
    return Source(format, kind, _TABLE_READERS[kind], datum)
