"""Read track recordings, truth logs and radar files into records.

A format only has to yield records. Which of them are usable, and their order, is decided here for all formats alike.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trackalt_analysis.cells import Rows
from trackalt_analysis.site import RADAR_SITE, TRUTH, Truth
from trackalt_analysis.tables import open_table
from trackalt_analysis.tally import Tally
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.names import ABSENT, MAX_ALT_M, MAX_TIME_S, MIN_ALT_M, radar_number
from trackalt_bridge.records import REQUIRED_COLUMNS, TRACK_ID_BYTES, UPDATE, UPDATE_COLUMNS, Updates, joined, track_ids

Records = NDArray[np.void]
Faults = list[tuple[str, NDArray[np.bool_]]]

TRUTH_COLUMNS = ("time", "aircraft_id", "lat_deg", "lon_deg", "alt_m")
RADAR_COLUMNS = ("radar_id", "lat_deg", "lon_deg", "alt_m")
KNOWN_COLUMNS = frozenset((*UPDATE_COLUMNS, *TRUTH_COLUMNS, *RADAR_COLUMNS))

# The years 2000 to 2099, as a spreadsheet counts days.
SPREADSHEET_DAYS = (36_526, 73_051)
# No tracker or log reports one target 1,000 times a second. As days, this is 86 s.
MIN_REPORT_INTERVAL_S = 0.001


def stream_tracks(path: Path, tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Iterator[Updates]:
    """A recording's usable updates, in chunks, in the file's order. `tally` is added to at the file's end."""
    counts = Tally()
    for updates in _table_records(path, "A track recording", REQUIRED_COLUMNS, UPDATE_COLUMNS, _updates, counts):
        _blank_placeholders(updates["alt_m"])
        _blank_placeholders(updates["plot_alt_m"])
        faults = [*_time_faults(updates), ("no track id", updates["track_id"][:, 0] == 0), *_place_faults(updates)]
        if len(usable := counts.sift(updates, faults)):
            yield usable
    _finish(path, counts, tally)


def read_tracks(paths: Iterable[Path], tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Updates:
    """All the files' updates, sorted by time, in an order that does not depend on that of the rows."""
    return _by_time(_gathered((chunk for path in paths for chunk in stream_tracks(path, tally, feed)), UPDATE))


def read_truth(paths: Iterable[Path], tally: Tally | None = None) -> Truth:
    """All the files' points, sorted by time. One id is one aircraft across the files, and the ids are sorted."""
    numbering: dict[str, int] = {}

    def points_of(rows: Rows) -> Records:
        points = _filled(np.zeros(len(rows), TRUTH), rows)
        numbers, indices = rows.labels("aircraft_id", lambda id: numbering.setdefault(id, len(numbering)) if id else -1)
        points["aircraft"] = np.array(numbers)[indices]
        _refuse_day_numbers(rows.path, points["time"], indices)
        return points

    chunks = []
    for path in paths:
        counts = Tally()
        for points in _table_records(path, "A truth log", TRUTH_COLUMNS, TRUTH_COLUMNS, points_of, counts):
            faults = [*_time_faults(points), ("no aircraft id", points["aircraft"] < 0), *_place_faults(points)]
            chunks.append(counts.sift(points, [*faults, _altitude_fault(points)]))
        _finish(path, counts, tally)

    points = joined(chunks, TRUTH)
    seen = list(numbering)
    ids = sorted(seen[number] for number in np.flatnonzero(np.bincount(points["aircraft"])))
    rank = np.zeros(len(seen), np.int32)
    rank[[numbering[id] for id in ids]] = np.arange(len(ids))
    points["aircraft"] = rank[points["aircraft"]]
    return Truth(_by_time(points), ids)


def read_radars(path: Path, tally: Tally | None = None) -> Records:
    """A RADAR_SITE array, sorted by id. A faulty row is an error, since leaving a radar out would spoil a model."""

    def sites_of(rows: Rows) -> Records:
        return _filled(np.zeros(len(rows), RADAR_SITE), rows)

    counts = Tally()
    chunks = _table_records(path, "A radar file", RADAR_COLUMNS, RADAR_COLUMNS, sites_of, counts, typed=True)
    sites = joined(chunks, RADAR_SITE)
    faults = [("no radar id", np.isnan(sites["radar_id"])), *_place_faults(sites), _altitude_fault(sites)]
    sites = np.unique(counts.sift(sites, faults))
    if counts.skipped:
        raise InputError(f"{path} has faulty rows ({counts.reasons()}). Give each radar {', '.join(RADAR_COLUMNS)}.")
    if len(twice := sites["radar_id"][1:][np.diff(sites["radar_id"]) == 0]):
        raise InputError(f"{path} puts radar {twice[0]:.15g} in two places. Keep one row for each radar.")
    _finish(path, counts, tally)
    return sites


def _table_records(
    path: Path,
    what: str,
    required: tuple[str, ...],
    columns: tuple[str, ...],
    records_of: Callable[[Rows], Records],
    counts: Tally,
    typed: bool = False,
) -> Iterator[Records]:
    ids = [name for name in columns if name.endswith("_id")]
    with open_table(Path(path), KNOWN_COLUMNS) as table:
        table.require(required, what)
        yield from map(records_of, table.rows([name for name in columns if name not in ids], ids, counts, typed))


def _updates(rows: Rows) -> Updates:
    updates = _filled(np.zeros(len(rows), UPDATE), rows)
    ids, indices = rows.labels("track_id", _track_id)
    track_ids(updates)[:] = np.array(ids, f"S{TRACK_ID_BYTES}")[indices]
    _refuse_day_numbers(rows.path, updates["time"], indices)
    return updates


def _track_id(text: str) -> bytes:
    if len(encoded := text.encode()) > TRACK_ID_BYTES:
        raise ValueError(f"An id can have at most {TRACK_ID_BYTES} bytes. Shorten it.")
    return encoded


def _filled(records: Records, rows: Rows) -> Records:
    """The records, with each float field taken from the column of its name."""
    for name in records.dtype.names or ():
        if records.dtype[name] != np.float64:
            continue
        if name not in rows:
            records[name] = np.nan
        elif name == "radar_id":
            numbers, indices = rows.labels(name, lambda text: np.nan if text in ABSENT else radar_number(text))
            records[name] = np.array(numbers)[indices]
        else:
            records[name] = rows.times(name) if name.endswith("time") else rows.numbers(name)
    return records


def _refuse_day_numbers(path: Path, time: NDArray[np.float64], target: NDArray[np.int32]) -> None:
    """A spreadsheet's dates look like seconds of the day, except that each target then reports impossibly often."""
    if SPREADSHEET_DAYS[0] < np.fmin.reduce(time) and np.fmax.reduce(time) < SPREADSHEET_DAYS[1]:
        order = np.lexsort((time, target))
        steps = np.diff(time[order])
        steps = steps[(np.diff(target[order]) == 0) & (steps > 0)]
        if len(steps) and np.median(steps) < MIN_REPORT_INTERVAL_S:
            raise InputError(
                f"{path}: times such as {time[order[0]]} look like a spreadsheet's day numbers. "
                "Give Unix seconds or ISO 8601."
            )


def _blank_placeholders(alt_m: NDArray[np.float64]) -> None:
    alt_m[(alt_m < MIN_ALT_M) | (alt_m > MAX_ALT_M)] = np.nan


def _altitude_fault(records: Records) -> tuple[str, NDArray[np.bool_]]:
    _blank_placeholders(records["alt_m"])
    return "no altitude", np.isnan(records["alt_m"])


def _time_faults(records: Records) -> Faults:
    time = records["time"]
    return [("no time", ~(time >= 0)), ("time too large for Unix seconds (milliseconds?)", time > MAX_TIME_S)]


def _place_faults(records: Records) -> Faults:
    lat_deg, lon_deg = records["lat_deg"], records["lon_deg"]
    return [("no valid position", ~((np.abs(lat_deg) <= 90) & (lon_deg >= -180) & (lon_deg <= 360)))]


def _finish(path: Path, counts: Tally, tally: Tally | None) -> None:
    if tally is not None:
        tally.add(counts)
    counts.report(path)


def _gathered(chunks: Iterable[Records], dtype: np.dtype) -> Records:
    # Growing one buffer takes half the memory of keeping the chunks and then joining them.
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk.view(np.uint8).data
    return np.frombuffer(buffer, dtype)


def _by_time(records: Records) -> Records:
    """Sorted by time, and within one time by the other fields in their order. May reuse the input."""
    time = np.ascontiguousarray(records["time"])
    order = np.argsort(time, kind="stable")
    same = np.diff(time[order]) == 0
    if same.any():
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        ties = records.take(order[tied])
        names = ["time", *(name for name in records.dtype.names or () if name not in ("time", "checked"))]
        keys = pa.table({name: track_ids(ties) if name == "track_id" else ties[name] for name in names})
        order[tied] = order[tied][pc.sort_indices(keys, [(name, "ascending") for name in names]).to_numpy()]
    moved = np.flatnonzero(order != np.arange(len(order)))
    plain = records.view((np.void, records.itemsize))
    plain[moved] = plain[order[moved]]
    return records
