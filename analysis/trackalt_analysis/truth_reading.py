"""Read truth logs of any format into one `Truth`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from trackalt_analysis import truth_logs
from trackalt_analysis.gathering import Files, altitude_fault, by_time, gathered
from trackalt_analysis.site import LOGGED, TRUTH, Truth
from trackalt_analysis.sources import files_of, identify
from trackalt_analysis.tally import Tally
from trackalt_bridge.days import Calendar
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.mapping import Records, place_faults, time_faults
from trackalt_bridge.records import joined


def read_truth(
    paths: Iterable[Path], tally: Tally | None = None, feed: Feed = PLAIN_FEED, datum: str | None = None
) -> Truth:
    """All the files' points, sorted by time. One id is one aircraft across the files, and the ids are sorted.

    `datum` states that of logs which do not, and "pressure" takes the pressure altitude of those that have it.
    """
    numbering: dict[str, int] = {}
    logs: list[Path] = []
    chunks, datums, files = [], {}, Files(tally)
    for path, in_folder in files_of(paths):
        counts = Tally()
        logged, its_datum = _truth_points(path, feed, datum, numbering, counts)
        files.finish(path, counts, in_folder)
        if len(logged):
            datums[its_datum] = path
            points = np.zeros(len(logged), TRUTH)
            for name in TRUTH.names or ():
                points[name] = len(logs) if name == "log" else logged[name]
            chunks.append(points)
            logs.append(path)
    files.require_usable()

    points = joined(chunks, TRUTH)
    seen = list(numbering)
    ids = sorted(seen[number] for number in np.flatnonzero(np.bincount(points["aircraft"])))
    rank = np.zeros(len(seen), np.int32)
    rank[[numbering[id] for id in ids]] = np.arange(len(ids))
    points["aircraft"] = rank[points["aircraft"]]
    return Truth(by_time(points), ids, truth_logs.common_datum(datums), logs)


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
            _, no_altitude = fault = altitude_fault(points)
            pressure_only = no_altitude & np.isfinite(points["pressure_alt_m"]) & (not take_pressure)
            yield counts.sift(
                points, [*faults, *place_faults(points), (truth_logs.PRESSURE_ONLY, pressure_only), fault]
            )

    points = by_time(gathered(usable(), LOGGED))
    counts.usable -= len(points)
    truth_logs.explain_pressure_only(counts)
    return counts.sift(points, [(truth_logs.STALE, truth_logs.stale(points))]), datum
