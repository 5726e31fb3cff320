"""Read truth logs of any format into one `Truth`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trackalt_analysis.by_track import Ints
from trackalt_analysis.readers.file_series import FileSeries, Limit, file_series
from trackalt_analysis.readers.gathering import FileReports, by_time, gathered
from trackalt_analysis.readers.logged import LOGGED
from trackalt_analysis.readers.sources import files_of, identify
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs import placeholders, rules
from trackalt_analysis.spool import Spool
from trackalt_analysis.truth import TRUTH, Truth
from trackalt_bridge.columns.mapping import Records
from trackalt_bridge.days import Calendar
from trackalt_bridge.faults import no_altitude, place_faults, time_faults
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.truth_points import PRESSURE_ONLY, STALE

MOST_POINTS = Limit(200_000_000, "truth points")
# A longer log is judged in portions of about this many points, each as if it were a file of its own.
PORTION_POINTS = 1_000_000


@dataclass(frozen=True)
class SpooledTruth:
    """A `Truth` of any length."""

    points: Spool
    rank: Ints  # of each point's `aircraft` among the ids, or -1 to leave it out
    aircraft_ids: list[str]
    datum: str
    logs: list[Path]

    def during(self, minutes: Ints | None = None) -> Truth:
        """The points of these minutes, or all, sorted by time."""
        points = gathered(self.points.chunks(minutes), TRUTH)
        points["aircraft"] = self.rank[points["aircraft"]]
        if (self.rank < 0).any():
            points = points[points["aircraft"] >= 0]
        return Truth(by_time(points), self.aircraft_ids, self.datum, self.logs)

    def without(self, aircraft: Ints) -> "SpooledTruth":
        return replace(self, rank=np.where(np.isin(self.rank, aircraft), -1, self.rank))


def read_truth(
    paths: Iterable[Path],
    tally: Tally | None = None,
    feed: Feed = PLAIN_FEED,
    datum: str | None = None,
    live: bool = False,
) -> Truth:
    """As `spool_truth`, in memory."""
    return spool_truth(paths, tally, feed, datum, live).during()


def spool_truth(
    paths: Iterable[Path],
    tally: Tally | None = None,
    feed: Feed = PLAIN_FEED,
    datum: str | None = None,
    live: bool = False,
    limit: Limit = MOST_POINTS,
) -> SpooledTruth:
    """All the files' points. One id is one aircraft across the files, and the ids are sorted.

    `datum` states that of logs which do not, and "pressure" takes the pressure altitude of those that have it.
    With `live`, no point is judged by those after it, as on a device.
    """
    numbering: dict[str, int] = {}
    logs: list[Path] = []
    paths, spool, datums, files, usable = list(paths), Spool(TRUTH), {}, FileReports(tally), set()
    with file_series("Reading the truth", paths, limit) as series:
        for path, in_folder, calendar in _with_calendars(paths, feed):
            counts = Tally()
            for logged, its_datum in _truth_points(path, feed, datum, numbering, counts, calendar, live, series):
                if len(logged):
                    datums[its_datum] = path
                    points = np.zeros(len(logged), TRUTH)
                    for name in TRUTH.names or ():
                        points[name] = len(logs) if name == "log" else logged[name]
                    spool.add(points)
                    usable.update(np.flatnonzero(np.bincount(points["aircraft"])).tolist())
            files.finish(path, counts, in_folder)
            logs += [path] * bool(counts.usable)
    files.require_usable()

    seen = list(numbering)
    ids = sorted(seen[number] for number in usable)
    rank = np.zeros(len(seen), np.int64)
    rank[[numbering[id] for id in ids]] = np.arange(len(ids))
    return SpooledTruth(spool, rank, ids, rules.common_datum(datums), logs)


def _with_calendars(paths: Iterable[Path], feed: Feed) -> Iterator[tuple[Path, bool, Calendar]]:
    """The files of a folder share one, so that each night follows the last."""
    for given in paths:
        calendar = Calendar(feed.date)
        yield from ((path, in_folder, calendar) for path, in_folder in files_of([given]))


def _truth_points(
    path: Path,
    feed: Feed,
    stated: str | None,
    numbering: dict[str, int],
    counts: Tally,
    calendar: Calendar,
    live: bool,
    series: FileSeries,
) -> Iterator[tuple[Records, str]]:
    """One log's usable LOGGED points and their datum, portion by portion."""
    source = identify(path, feed, "truth")
    # Only ADS-B has a pressure altitude beside its height. Any other log's one altitude is what the user says it is.
    logged_datum = rules.datum_of(path, source.datum, stated, source.has_pressure)

    def placed() -> Iterator[Records]:
        for points, ids in source.read(path, feed, counts):
            series.note(path, len(points))
            numbers = [numbering.setdefault(id, len(numbering)) if id else -1 for id in ids]
            points["aircraft"] = np.array(numbers)[points["aircraft"]]
            faults = [*time_faults(calendar.date(points)), ("no aircraft id", points["aircraft"] < 0)]
            yield counts.sift(points, [*faults, *place_faults(points)])

    for points in _portions(placed()):
        datum = logged_datum
        if datum == "pressure" and source.has_pressure:
            points["alt_m"], points["pressure_alt_m"] = points["pressure_alt_m"], np.nan
        elif np.isfinite(points["msl_alt_m"]).any():
            if source.datum and source.alt_offset_m is not None:
                rules.choose_height(path, points, "msl" if datum == "msl" else None)
            else:
                datum = rules.choose_height(path, points, stated or source.datum)
        points = _true_points(points, counts, live)
        points["alt_m"] += source.alt_offset_m or 0.0  # only now, since a placeholder is known by the value as logged
        counts.usable += len(points)
        yield points, datum
    rules.explain(counts)


def _portions(chunks: Iterator[Records]) -> Iterator[Records]:
    def portion() -> Iterator[Records]:
        count = 0
        for chunk in chunks:
            yield chunk
            if (count := count + len(chunk)) >= PORTION_POINTS:
                return

    while len(points := gathered(portion(), LOGGED)):
        yield points


def _true_points(points: Records, counts: Tally, live: bool) -> Records:
    """Those of a log's points, given in the order of the file, whose values can be believed."""
    if not live:
        rules.spread_whole_seconds(points)
    lacking = no_altitude(points)
    pressure_only = lacking & np.isfinite(points["pressure_alt_m"])
    points = by_time(counts.sift(points, [(PRESSURE_ONLY, pressure_only), ("no altitude", lacking)]))
    if live:
        return points
    points = points.take(np.argsort(points["aircraft"], kind="stable"))
    points = counts.sift(points, [(rules.BEFORE_FIRST_FIX, placeholders.before_first_fix(points))])
    if placeholders.has_no_real_altitude(points):
        counts.refusal = rules.NO_REAL_ALTITUDE.format(alt_m=points["alt_m"][0])
        counts.skip(rules.PLACEHOLDER, len(points))
        return points[:0]
    points = counts.sift(points, [(STALE, rules.stale(points))])
    return counts.sift(points, [(rules.PLACEHOLDER, placeholders.stuck_altitudes(points))])
