"""The points of a truth log as its reader gives them, before it is known which of them count."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.truth_points import NoTruth, Point

# Points of one time sort in the order of these fields.
LOGGED = np.dtype([("aircraft", "i4"), ("heard_time", "f8"), *((name, "f8") for name in Point._fields[1:-1])])
BATCH_POINTS = 1 << 15


class Logged(NamedTuple):
    """LOGGED points, whose `aircraft` indexes `aircraft_ids`."""

    points: NDArray[np.void]
    aircraft_ids: list[str]


def logged_columns(aircraft_id: str, **columns: NDArray[np.float64]) -> Logged:
    """One aircraft's points, from those of LOGGED's columns that its log has."""
    points = np.zeros(len(columns["time"]), LOGGED)
    for name in Point._fields[1:]:
        points[name] = columns.get(name, np.nan)
    return Logged(points, [aircraft_id])


def batched_points(decoded: Iterator[Point | NoTruth], tally: Tally) -> Iterator[Logged]:
    """The points among what a decoder gave. The rest is counted."""

    def counted() -> Iterator[Point]:
        for each in decoded:
            if isinstance(each, Point):
                yield each
            else:
                tally.skipped[each.value] += 1

    points = counted()
    while batch := list(islice(points, BATCH_POINTS)):
        ids, *columns = zip(*batch, strict=True)
        numbering = {id: number for number, id in enumerate(dict.fromkeys(ids))}
        logged = np.zeros(len(batch), LOGGED)
        logged["aircraft"] = [numbering[id] for id in ids]
        for name, column in zip(Point._fields[1:], columns, strict=True):
            logged[name] = column
        yield Logged(logged, list(numbering))
