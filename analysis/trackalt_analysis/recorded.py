"""Read files that hold what a line or a network carried."""

import dataclasses
import datetime
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from trackalt_analysis import asterix_files
from trackalt_analysis.formats import open_bytes
from trackalt_analysis.site import LOGGED, Logged
from trackalt_analysis.tally import Tally
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import Updates
from trackalt_bridge.units import DAY_S


def recorded_updates(plain_format: str | None, path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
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


def asterix_updates(path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
    return _times_of_day(asterix_files.asterix_updates(path, _from_day_zero(feed), tally), feed)


def asterix_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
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
