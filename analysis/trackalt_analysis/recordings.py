"""Read track recordings, truth logs and radar files into records.

A format only has to yield records. Which of them are usable, and their order, is decided here for all formats alike.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trackalt_analysis import truth_logs
from trackalt_analysis.site import LOGGED, RADAR_SITE, TRUTH, Truth
from trackalt_analysis.sources import files_of, identify
from trackalt_analysis.tally import NothingUsable, Tally
from trackalt_bridge.column_map import RADAR_COLUMNS
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.mapping import Calendar, Records, blank_placeholders, place_faults, time_faults, update_faults
from trackalt_bridge.names import radar_name
from trackalt_bridge.records import UPDATE, Updates, joined, track_ids

log = logging.getLogger("trackalt")


def stream_tracks(path: Path, tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Iterator[Updates]:
    """The usable updates of a recording or a folder of them, in chunks, in the files' order.

    `tally` is added to at each file's end.
    """
    calendar, files = Calendar(feed.date), _Files(tally)
    for file, in_folder in files_of([path]):
        counts = Tally()
        for updates in identify(file, feed, "tracks").read(file, feed, counts):
            if len(usable := counts.sift(calendar.date(updates), update_faults(updates))):
                yield usable
        files.finish(file, counts, in_folder)
    files.require_usable()


def read_tracks(paths: Iterable[Path], tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Updates:
    """All the files' updates, sorted by time, in an order that does not depend on that of the rows."""
    tally = Tally() if tally is None else tally
    return _by_time(_gathered((chunk for path in paths for chunk in stream_tracks(path, tally, feed)), UPDATE))


def read_truth(
    paths: Iterable[Path], tally: Tally | None = None, feed: Feed = PLAIN_FEED, datum: str | None = None
) -> Truth:
    """All the files' points, sorted by time. One id is one aircraft across the files, and the ids are sorted.

    `datum` states that of logs which do not, and "pressure" takes the pressure altitude of those that have it.
    """
    numbering: dict[str, int] = {}
    chunks, datums, files = [], {}, _Files(tally)
    for path, in_folder in files_of(paths):
        counts = Tally()
        logged, its_datum = _truth_points(path, feed, datum, numbering, counts)
        files.finish(path, counts, in_folder)
        if len(logged):
            datums[its_datum] = path
            chunks.append(logged[list(TRUTH.names or ())].astype(TRUTH))
    files.require_usable()

    points = joined(chunks, TRUTH)
    seen = list(numbering)
    ids = sorted(seen[number] for number in np.flatnonzero(np.bincount(points["aircraft"])))
    rank = np.zeros(len(seen), np.int32)
    rank[[numbering[id] for id in ids]] = np.arange(len(ids))
    points["aircraft"] = rank[points["aircraft"]]
    return Truth(_by_time(points), ids, truth_logs.common_datum(datums))


def read_labelled(
    tracks: Sequence[Path], truth: Sequence[Path], tally: Tally, feed: Feed = PLAIN_FEED, datum: str | None = None
) -> tuple[Updates, Truth]:
    """Tracks and a truth log that stand a chance of matching. `tally` is of the tracks."""
    updates = read_tracks(tracks, tally, feed)
    if np.isnan(updates["alt_m"]).all():
        raise InputError(f"{', '.join(map(str, tracks))}: {why_no_altitude(bool(tally.sources))}.")
    truth_log = read_truth(truth, None, feed, datum)
    truth_logs.require_same_calendar(np.median(updates["time"]), np.median(truth_log.points["time"]))
    return updates, truth_log


def why_no_altitude(is_asterix: bool) -> str:
    if is_asterix:
        return (
            "no record has a geometric altitude that a radar measured: I062/130 is absent, or from GNSS or a guess, "
            "and pressure altitude cannot stand in. Have the tracker send I062/130 from its 3D radars"
        )
    return "no update has an alt_m. Export the tracker's altitude, or map its column with --columns"


def read_radars(path: Path, tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Records:
    """A RADAR_SITE array, sorted by id. A faulty row is an error, since leaving a radar out would spoil a model."""
    counts = Tally()
    sites = joined(identify(Path(path), feed, "radars").read(Path(path), feed, counts), RADAR_SITE)
    faults = [("no radar id", np.isnan(sites["radar_id"])), *place_faults(sites), _altitude_fault(sites)]
    sites = np.unique(counts.sift(sites, faults))
    if counts.skipped:
        raise InputError(f"{path} has faulty rows ({counts.reasons()}). Give each radar {', '.join(RADAR_COLUMNS)}.")
    if len(twice := sites["radar_id"][1:][np.diff(sites["radar_id"]) == 0]):
        raise InputError(f"{path} puts radar {radar_name(twice[0])} in two places. Keep one row for each radar.")
    _Files(tally).finish(path, counts, in_folder=False)
    return sites


class _Files:
    """Reports on each file. One in a folder may hold nothing usable, as a quiet hour's does, but not all may."""

    def __init__(self, tally: Tally | None) -> None:
        self._tally = Tally() if tally is None else tally
        self._usable = 0
        self._refusals: list[NothingUsable] = []

    def finish(self, path: Path, counts: Tally, in_folder: bool) -> None:
        self._tally.add(counts)
        if len(self._tally.sources) > 1:
            found = " and ".join("{}/{}".format(*divmod(source, 256)) for source in sorted(self._tally.sources))
            raise InputError(
                f"{path} is from another tracker than the files before it ({found}). Choose with --source."
            )
        self._usable += counts.usable
        try:
            counts.report(path)
        except NothingUsable as refusal:
            if not in_folder:
                raise
            self._refusals.append(refusal)

    def require_usable(self) -> None:
        if self._refusals and not self._usable:
            raise self._refusals[0]
        if self._refusals:
            log.warning("Left out %d files, such as this: %s", len(self._refusals), self._refusals[0])


def _truth_points(
    path: Path, feed: Feed, stated: str | None, numbering: dict[str, int], counts: Tally
) -> tuple[Records, str]:
    """One log's usable LOGGED points, and their datum."""
    source, calendar = identify(path, feed, "truth"), Calendar(feed.date)
    # Only ADS-B has two altitudes. Any other log's one altitude is whatever the user says it is.
    datum = truth_logs.datum_of(path, source.datum, stated, source.has_pressure)
    take_pressure = datum == "pressure" and source.has_pressure

    def usable() -> Iterator[Records]:
        for points, ids in source.read(path, feed, counts):
            numbers = [numbering.setdefault(id, len(numbering)) if id else -1 for id in ids]
            points["aircraft"] = np.array(numbers)[points["aircraft"]]
            if take_pressure:
                points["alt_m"] = points["pressure_alt_m"]
            faults = [*time_faults(calendar.date(points)), ("no aircraft id", points["aircraft"] < 0)]
            _, no_altitude = fault = _altitude_fault(points)
            pressure_only = no_altitude & np.isfinite(points["pressure_alt_m"]) & (not take_pressure)
            yield counts.sift(
                points, [*faults, *place_faults(points), (truth_logs.PRESSURE_ONLY, pressure_only), fault]
            )

    points = _by_time(_gathered(usable(), LOGGED))
    counts.usable -= len(points)
    truth_logs.explain_pressure_only(counts)
    return counts.sift(points, [(truth_logs.STALE, truth_logs.stale(points))]), datum


def _altitude_fault(records: Records) -> tuple[str, NDArray[np.bool_]]:
    blank_placeholders(records["alt_m"])
    return "no altitude", np.isnan(records["alt_m"])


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
