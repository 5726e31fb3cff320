"""Tracks with their truth, of any length, and how to cut them into stretches that fit in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trackalt_analysis.by_track import Ints
from trackalt_analysis.readers.file_series import Limit
from trackalt_analysis.readers.gathering import by_time, gathered
from trackalt_analysis.readers.recordings import track_chunks, why_no_altitude
from trackalt_analysis.readers.sources import hold_truth, require_mappings_used
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs import rules
from trackalt_analysis.readers.truth_reading import MOST_POINTS, SpooledTruth, spool_truth
from trackalt_analysis.spool import MINUTE_S, Spool, around
from trackalt_analysis.truth import Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import UPDATE, Updates

MOST_UPDATES = Limit(50_000_000, "updates")
# For whoever holds a whole recording in memory.
MOST_HELD = Limit(3_000_000, "updates"), Limit(9_000_000, "truth points")
# A recording is cut between minutes, so one that is cut may have no more than this in a minute.
MOST_A_MINUTE = {"updates": 60_000, "truth points": 180_000}
# Truth bears on an update within this many minutes: the clocks may differ, and a gap is bridged.
TRUTH_MINUTES = 2


@dataclass(frozen=True)
class Labelled:
    tracks: Spool
    truth: SpooledTruth

    def updates(self, minutes: Ints | None = None) -> Updates:
        """Of these minutes, or all, as `read_tracks` would give them."""
        return by_time(gathered(self.tracks.chunks(minutes), UPDATE))

    def fits(self, most_updates: int, most_points: int) -> bool:
        return len(self.tracks) <= most_updates and len(self.truth.points) <= most_points

    def minutes_with_truth(self) -> Ints:
        return np.intersect1d(self.tracks.minutes, around(self.truth.points.minutes, 1))

    def stretches(self, minutes: Ints, most_updates: float, most_points: float) -> list[Ints]:
        """Cut these minutes into runs that each have about so many updates, or else so many truth points."""
        heard = around(minutes, TRUTH_MINUTES)
        updates, points = self.tracks.counts(minutes), self.truth.points.counts(heard)
        for (unit, most), own, counts in zip(MOST_A_MINUTE.items(), (minutes, heard), (updates, points), strict=True):
            if counts.max() > most:
                when = np.datetime64(int(own[counts.argmax()] * MINUTE_S), "s")
                raise InputError(
                    f"{counts.max():,} {unit} fall in the minute from {when} UTC, and a recording this long may have "
                    f"{most:,} in one. Check the times and their unit, or give a shorter recording."
                )
        # Between sparse updates, truth counts for the next minute that has any.
        points = np.bincount(np.minimum(np.searchsorted(minutes, heard), len(minutes) - 1), points, len(minutes))
        filled = np.cumsum(np.maximum(updates / most_updates, points / most_points))
        number = np.ceil(filled / filled[-1] * np.ceil(filled[-1]))
        return np.split(minutes, np.flatnonzero(np.diff(number)) + 1)


def spool_labelled(
    tracks: Sequence[Path],
    truth: Sequence[Path],
    tally: Tally,
    feed: Feed = PLAIN_FEED,
    datum: str | None = None,
    limits: tuple[Limit, Limit] = (MOST_UPDATES, MOST_POINTS),
) -> Labelled:
    """Tracks and a truth log that stand a chance of matching. `tally` is of the tracks.

    With no `truth`, it is the one that was recorded with them.
    """
    spool, has_altitude = Spool(UPDATE), False
    for updates in track_chunks(tracks, tally, feed, limits[0]):
        has_altitude = has_altitude or not np.isnan(updates["alt_m"]).all()
        spool.add(updates)
    if not has_altitude:
        raise InputError(f"{', '.join(map(str, tracks))}: {why_no_altitude(tally, feed)}.")
    if not (truth := truth or [path for path in tracks if hold_truth([path])]):
        raise InputError(f"{', '.join(map(str, tracks))}: no truth was recorded with these tracks. Give --truth.")
    require_mappings_used(truth, feed)
    truth_log = spool_truth(truth, None, feed, datum, limit=limits[1])
    rules.require_same_calendar(spool.middle_time, truth_log.points.middle_time)
    return Labelled(spool, truth_log)


def read_labelled(
    tracks: Sequence[Path], truth: Sequence[Path], tally: Tally, feed: Feed = PLAIN_FEED, datum: str | None = None
) -> tuple[Updates, Truth]:
    """The same, in memory."""
    labelled = spool_labelled(tracks, truth, tally, feed, datum, MOST_HELD)
    return labelled.updates(), labelled.truth.during()
