"""Read track recordings into updates. A format only yields records: which are usable is decided here, for all alike."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from trackalt_analysis.readers.gathering import FileReports, by_time, gathered
from trackalt_analysis.readers.sources import files_of, hold_truth, identify, require_mappings_used
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs import rules
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_analysis.truth import Truth
from trackalt_bridge.days import LATE_S, Calendar
from trackalt_bridge.errors import InputError
from trackalt_bridge.faults import update_faults
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, USE_PRESSURE, Feed
from trackalt_bridge.records import UPDATE, Updates


def stream_tracks(path: Path, tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Iterator[Updates]:
    """The usable updates of a recording or a folder of them, in chunks, in the files' order.

    `tally` is added to at each file's end.
    """
    return _stream(path, tally, feed, Calendar(feed.date))


def read_tracks(paths: Iterable[Path], tally: Tally | None = None, feed: Feed = PLAIN_FEED) -> Updates:
    """All the files' updates, sorted by time, in an order that does not depend on that of the rows."""
    tally = Tally() if tally is None else tally
    calendars: list[tuple[Path, Calendar]] = []
    for path in paths:
        calendars.append((path, Calendar(feed.date, after=calendars[-1][1] if calendars else None)))
    updates = gathered((chunk for path, days in calendars for chunk in _stream(path, tally, feed, days)), UPDATE)
    _refuse_stacked_days(calendars, dated=bool(feed.date))
    return by_time(updates)


def _stream(path: Path, tally: Tally | None, feed: Feed, calendar: Calendar) -> Iterator[Updates]:
    files = FileReports(tally)
    for file, in_folder in files_of([path]):
        counts = Tally()
        calendar.note_next_file()
        for updates in identify(file, feed, "tracks").read(file, feed, counts):
            if len(usable := counts.sift(updates, update_faults(updates))):
                counts.usable += len(usable)
                yield calendar.date(usable)
        files.finish(file, counts, in_folder)
    files.require_usable()


def _refuse_stacked_days(calendars: list[tuple[Path, Calendar]], dated: bool) -> None:
    """Sorting by time would shuffle two days together."""
    for path, days in calendars:
        if not dated and days.wraps:
            raise InputError(f"{path} holds several days, but only times of day. Give the first date with --date.")
    # One tracker cannot have sent two streams at once. Files of one track each may well overlap.
    streams = [(path, days) for path, days in calendars if days.interleaves_targets]
    for (path, days), (other_path, other) in combinations(streams, 2):
        if min(days.last_s, other.last_s) - max(days.first_s, other.first_s) > LATE_S:
            raise InputError(
                f"{path} and {other_path} have only times of day, and cover the same hours. If they are days in a row, "
                "give them as one folder, with their names in order, and the first one's date with --date."
            )


def read_labelled(
    tracks: Sequence[Path], truth: Sequence[Path], tally: Tally, feed: Feed = PLAIN_FEED, datum: str | None = None
) -> tuple[Updates, Truth]:
    """Tracks and a truth log that stand a chance of matching. `tally` is of the tracks.

    With no `truth`, it is the one that was recorded with them.
    """
    updates = read_tracks(tracks, tally, feed)
    if np.isnan(updates["alt_m"]).all():
        raise InputError(f"{', '.join(map(str, tracks))}: {why_no_altitude(tally, feed)}.")
    if not (truth := truth or [path for path in tracks if hold_truth([path])]):
        raise InputError(f"{', '.join(map(str, tracks))}: no truth was recorded with these tracks. Give --truth.")
    require_mappings_used(truth, feed)
    truth_log = read_truth(truth, None, feed, datum)
    rules.require_same_calendar(np.median(updates["time"]), np.median(truth_log.points["time"]))
    return updates, truth_log


def why_no_altitude(tally: Tally, feed: Feed) -> str:
    if tally.pressure_only:
        return f"the tracks have pressure altitude, and no I062/130 that a radar measured. {USE_PRESSURE}"
    if tally.sources and feed.altitude == PRESSURE:
        return (
            "no record has a pressure altitude: I062/136 is absent, and I062/135 is absent or corrected to QNH. "
            "Have the tracker send I062/136, or train without --altitude pressure if it sends radar heights"
        )
    if tally.sources:
        return (
            "no record has a geometric altitude that a radar measured: I062/130 is absent, or from GNSS or a guess. "
            "Have the tracker send I062/130 from its 3D radars"
        )
    return "no update has an alt_m. Export the tracker's altitude, or map its column with --columns"
