"""The points of a truth log as its reader gives them, before it is known which of them count."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.readers.source import Reader
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.feed import Feed
from trackalt_bridge.truth_points import NoTruth, Point

# Points of one time sort in the order of these fields.
LOGGED = np.dtype([("aircraft", "i4"), ("heard_time", "f8"), *((name, "f8") for name in Point._fields[1:-1])])
BATCH_POINTS = 1 << 15


class Logged(NamedTuple):
    """LOGGED points, whose `aircraft` indexes `aircraft_ids`."""

    points: NDArray[np.void]
    aircraft_ids: list[str]


def logged_columns(aircraft_ids: list[str], **columns: Any) -> Logged:
    """From those of LOGGED's columns that a log has. With one aircraft, `aircraft` is not needed."""
    points = np.zeros(len(columns["time"]), LOGGED)
    for name in LOGGED.names or ():
        points[name] = columns.get(name, 0 if name == "aircraft" else np.nan)
    return Logged(points, aircraft_ids)


def batched(decode: Reader[Point | NoTruth]) -> Reader[Logged]:
    """A reader of the points among what `decode` gives. The rest is counted."""

    def points_of(path: Path, feed: Feed, tally: Tally) -> Iterator[Point]:
        for each in decode(path, feed, tally):
            if isinstance(each, Point):
                yield each
            else:
                tally.skipped[each.value] += 1

    def read(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
        points = points_of(path, feed, tally)
        while batch := list(islice(points, BATCH_POINTS)):
            ids, *columns = zip(*batch, strict=True)
            numbering = {id: number for number, id in enumerate(dict.fromkeys(ids))}
            aircraft = [numbering[id] for id in ids]
            yield logged_columns(
                list(numbering), aircraft=aircraft, **dict(zip(Point._fields[1:], columns, strict=True))
            )

    return read
