"""Updates with their true altitudes: what every fit learns from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from trackalt_analysis.by_track import Grouped, Ints, Mask, grouped, track_numbers
from trackalt_bridge.records import Floats, Updates
from trackalt_edge.estimation.plots import mark_new_plots
from trackalt_edge.estimation.tracks import TRACK

# A track's first updates are few, and much the noisiest.
YOUNG_UPDATES = 12


def steps_s(time: Floats, tracks: Grouped) -> Floats:
    """For each of the tracks' rows, the time since the one before. It is negative at each track's first."""
    return np.where(tracks.earlier == 0, -1, np.diff(time[tracks.rows], prepend=0))


def climb_rate_mps(dt_s: Floats, alt_m: Floats) -> Floats:
    """Over a few updates either way, for rows grouped by track, with their `steps_s`."""
    rise_m = np.diff(alt_m, prepend=alt_m[:1]) * (dt_s >= 0)
    return np.asarray(uniform_filter1d(rise_m, 4) / np.maximum(uniform_filter1d(np.maximum(dt_s, 0), 4), 0.5))


@dataclass
class Examples:
    """Updates in time order. Those with no true altitude (NaN) teach nothing, but the engine still sees them."""

    updates: Updates
    true_alt_m: Floats

    def __len__(self) -> int:
        return len(self.updates)

    def __getitem__(self, rows: Mask | Ints | slice) -> "Examples":
        return Examples(np.ascontiguousarray(self.updates[rows]), self.true_alt_m[rows])

    def labelled_only_in(self, rows: Mask) -> "Examples":
        """The same updates, with the truth of all other rows hidden."""
        return Examples(self.updates, np.where(rows, self.true_alt_m, np.nan))

    @cached_property
    def correction_m(self) -> Floats:
        """The perfect correction."""
        return np.asarray(self.true_alt_m - self.updates["alt_m"])

    @cached_property
    def labelled(self) -> Mask:
        return np.isfinite(self.correction_m)

    @cached_property
    def track(self) -> Ints:
        return track_numbers(self.updates)

    @cached_property
    def by_track(self) -> Grouped:
        return grouped(self.track)

    @cached_property
    def labelled_by_track(self) -> Grouped:
        return grouped(self.track, self.labelled)

    @cached_property
    def earlier_updates(self) -> Ints:
        """How many of its track's updates come before each."""
        earlier = np.zeros(len(self), np.int64)
        earlier[self.by_track.rows] = self.by_track.earlier
        return earlier

    @cached_property
    def true_climb_mps(self) -> Floats:
        """Zero where there is no truth."""
        tracks, climb_mps = self.labelled_by_track, np.zeros(len(self))
        climb_mps[tracks.rows] = climb_rate_mps(steps_s(self.updates["time"], tracks), self.true_alt_m[tracks.rows])
        return climb_mps

    def new_plots(self, tracks: Grouped) -> Mask:
        """Which of the tracks' rows bring a new plot, by the engine's rule."""
        new = np.zeros(len(tracks.rows), bool)
        mark_new_plots(self.updates.take(tracks.rows), tracks.earlier, np.zeros(1, TRACK), new)
        return new

    def some_tracks(self, most_updates: int) -> "Examples":
        """Whole labelled tracks, spread evenly over the recording, with about this many updates in all."""
        wanted = np.bincount(self.track, self.labelled) > 0
        share = most_updates / max(int(wanted[self.track].sum()), 1)
        wanted &= np.diff(np.ceil(np.cumsum(wanted) * share), prepend=0) > 0
        return self[wanted[self.track]]
