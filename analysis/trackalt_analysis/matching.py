"""Which truth flight each track update belongs to, by horizontal path and time alone.

Altitude takes no part, since it is what we set out to measure.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from trackalt_analysis.clock_offset import truth_ahead_s
from trackalt_analysis.flight_paths import BRIDGED_S, FlightPaths, earth_centred_m
from trackalt_analysis.mismatch import refuse_other_units, why_nothing_matches
from trackalt_analysis.runs import Ints, Mask, in_order_of_appearance, moving_mean, run_numbers, track_numbers
from trackalt_analysis.site import Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Floats, Updates

__all__ = ["Dropped", "Matching", "match", "track_numbers"]

# The commonest distance between a track and its aircraft. Logs and clocks are good to about the first figure; beyond
# the second, the two are not the same thing.
USUAL_MISS_M = (10.0, 2500.0)
# It is also small beside the area that the tracks cover; otherwise it is the distance to whatever happens to be near.
USUAL_MISS_PER_SPREAD = 0.25
GATE_PER_USUAL_MISS = 4.0
SMOOTHING_BINS = 6
# A track's path must stay within the gate on average, over this many updates either way; one update may stray further.
PATH_UPDATES = 8
STRAY_GATES = 2.0
FAR_GATES = 4.0
# A track follows a flight for this many updates, or for half of those that can be compared. Less is an encounter.
FOLLOWS_UPDATES = 40
# A rival must be this many times farther off to leave no doubt.
CLEAR_RATIO = 2.0

# An update beside one flight that it may belong to. `path_m` is `miss_m` averaged along the track.
PAIR = np.dtype([("update", "i8"), ("track", "i8"), ("flight", "i8"), ("miss_m", "f8"), ("path_m", "f8")])


class Dropped(Enum):
    """Why an update has no true altitude."""

    NO_TRUTH = "with no truth nearby"
    PASSING = "near a flight only in passing"
    TWO_AIRCRAFT = "about as close to two aircraft"
    TWO_TRACKS = "with another track as close to the aircraft"


@dataclass(frozen=True)
class Matching:
    """The truth for each update."""

    true_alt_m: Floats  # NaN where there is none
    flight: Ints  # from 0 in order of first match; -1 where there is none
    dropped: Mapping[Dropped, int]  # updates
    truth_spikes: int  # truth points left out
    gate_m: float
    truth_ahead_s: float  # found from the paths, and allowed for

    @property
    def matched(self) -> int:
        """How many updates have a true altitude."""
        return int(np.count_nonzero(self.flight >= 0))

    @property
    def flights(self) -> int:
        """How many flights they belong to."""
        return int(self.flight.max()) + 1

    def summary(self) -> str:
        """What was kept and dropped, in one line."""
        counts = [f"{count:,} {reason.value}" for reason, count in self.dropped.items() if count]
        counts += [f"{self.truth_spikes:,} truth spikes"] * bool(self.truth_spikes)
        side = "ahead of" if self.truth_ahead_s > 0 else "behind"
        clock = f" The truth's clock is {abs(self.truth_ahead_s):g} s {side} the tracker's, which is allowed for."
        return (
            f"Matched {self.matched:,} of {len(self.flight):,} updates to {self.flights:,} "
            f"flight{'s' * (self.flights != 1)}, with a gate of {self.gate_m:,.0f} m. "
            f"Left out: {', '.join(counts) or 'nothing'}.{clock * bool(self.truth_ahead_s)}"
        )


def match(updates: Updates, truth: Truth) -> Matching:
    """Find the true altitude of updates in time order, allowing for an offset between the two clocks."""
    paths = FlightPaths(truth.points)
    if not len(updates):
        raise InputError("there are no track updates to match. Give a recording that holds some.")
    if not len(paths.points):
        raise InputError("the truth log has no point with a time, a place and an altitude. Give one that has.")
    place_m = earth_centred_m(updates)
    spread_m = np.sqrt(place_m.var(axis=0).sum())
    near_m = float(np.clip(USUAL_MISS_PER_SPREAD * spread_m, 5 * USUAL_MISS_M[0], USUAL_MISS_M[1]))
    ahead_s = truth_ahead_s(paths, updates["time"], place_m, near_m)
    time = updates["time"] + ahead_s
    pairs = _pairs(paths, time, place_m, track_numbers(updates))
    nearest_m = pairs["miss_m"][_ranked(pairs, "miss_m")[0]]
    gate_m = GATE_PER_USUAL_MISS * _usual_miss_m(nearest_m, near_m)

    near = int(np.count_nonzero(nearest_m < gate_m))
    pairs = _following(pairs, time, gate_m)
    best, rival_m = _ranked(pairs, "path_m")
    clear = pairs[best[rival_m > CLEAR_RATIO * pairs["path_m"][best]]]
    kept = clear[~_contested(clear, time)]
    if not len(kept):
        doubtful = "Each is about as close to two aircraft, or shares one with another track. Give each flight once."
        cause = doubtful if len(best) else why_nothing_matches(updates, paths, nearest_m, near_m)
        raise InputError(f"no track matches the truth. {cause}")

    rows = kept["update"]
    true_alt_m, flight = np.full(len(updates), np.nan), np.full(len(updates), -1, np.int64)
    true_alt_m[rows], flight[rows] = paths.alt_m(kept["flight"], time[rows]), in_order_of_appearance(kept["flight"])
    refuse_other_units(updates["alt_m"], true_alt_m)
    passing = near - int(np.count_nonzero(np.bincount(pairs["update"], pairs["miss_m"] < gate_m)))
    dropped = {
        Dropped.NO_TRUTH: len(updates) - len(best) - passing,
        Dropped.PASSING: passing,
        Dropped.TWO_AIRCRAFT: len(best) - len(clear),
        Dropped.TWO_TRACKS: len(clear) - len(kept),
    }
    return Matching(true_alt_m, flight, dropped, paths.spikes, gate_m, ahead_s)


def _pairs(paths: FlightPaths, time: Floats, place_m: Floats, track: Ints) -> NDArray[np.void]:
    """Each update with the few flights nearest to it, ordered by flight, track and time."""
    update, flight = paths.nearby(time, place_m)
    order = np.argsort(flight * len(track) + track[update], kind="stable")
    update, flight = update[order], flight[order]
    pairs = np.zeros(len(update), PAIR)
    pairs["update"], pairs["track"], pairs["flight"] = update, track[update], flight
    pairs["miss_m"] = np.linalg.norm(paths.place_m(flight, time[update]) - place_m[update], axis=1)
    return pairs[np.isfinite(pairs["miss_m"])]


def _ranked(pairs: NDArray[np.void], distance: str) -> tuple[Ints, Floats]:
    """For each update that has pairs, in order: the row of its closest, and how far off the next is."""
    update, distance_m = pairs["update"], pairs[distance]
    least_m, rival_m = np.full((2, update.max(initial=0) + 1), np.inf)
    np.minimum.at(least_m, update, distance_m)
    closest = np.flatnonzero(distance_m == least_m[update])
    best = closest[np.unique(update[closest], return_index=True)[1]]
    np.minimum.at(rival_m, np.delete(update, best), np.delete(distance_m, best))
    return best, rival_m[update[best]]


def _usual_miss_m(nearest_m: Floats, largest_m: float) -> float:
    """The tracker's usual horizontal error, or 0 if the tracks follow none of the flights.

    On a log scale, distances to the nearest flight have one hump for tracks that follow it and another, farther out
    and perhaps much larger, for birds, clutter and aircraft with no truth. We take the first.
    """
    edges = np.arange(-3.0, 8.0, 0.025)  # decades of metres
    counts = np.histogram(np.log10(np.maximum(nearest_m, 0.01)), edges)[0]
    density = gaussian_filter1d(counts.astype(float), SMOOTHING_BINS, mode="constant")
    humps, shape = find_peaks(density, prominence=0.005 * density.max())
    counting_sigma = np.sqrt(density[humps] / (2 * np.sqrt(np.pi) * SMOOTHING_BINS))
    distinct = shape["prominences"] > np.maximum(0.2 * density[humps], 4 * counting_sigma)
    humps_m = 10 ** edges[humps[distinct | (density[humps] == density.max())]]
    if not len(humps_m) or humps_m[0] > largest_m:
        return 0.0
    return max(float(humps_m[0]), USUAL_MISS_M[0])


def _following(pairs: NDArray[np.void], time: Floats, gate_m: float) -> NDArray[np.void]:
    """The pairs in which the track follows the flight, judged locally so that a track may change its target."""
    couple = run_numbers(pairs["flight"] * len(time) + pairs["track"], time[pairs["update"]], np.inf)
    ever_near = (np.bincount(couple, pairs["miss_m"] < gate_m) > 0)[couple]
    pairs, couple = pairs[ever_near], couple[ever_near]
    stretch = run_numbers(couple, time[pairs["update"]], NEW_TRACK_AFTER_S)
    pairs["path_m"] = moving_mean(np.minimum(pairs["miss_m"], FAR_GATES * gate_m), stretch, PATH_UPDATES, PATH_UPDATES)
    close = (pairs["path_m"] < gate_m) & (pairs["miss_m"] < STRAY_GATES * gate_m)
    follows = np.bincount(couple, close) >= np.minimum(FOLLOWS_UPDATES, np.bincount(couple) / 2)
    return pairs[close & follows[couple]]


def _contested(pairs: NDArray[np.void], time: Floats) -> Mask:
    """Which pairs, in time order, share their flight with a track about as close: one may be an unlogged aircraft."""
    order = np.argsort(pairs["flight"], kind="stable")
    flight, track, path_m = (pairs[name][order] for name in ("flight", "track", "path_m"))
    when = time[pairs["update"][order]]
    first, last = np.full(track.max(initial=0) + 1, np.inf), np.full(track.max(initial=0) + 1, -np.inf)
    np.minimum.at(first, track, when)
    np.maximum.at(last, track, when)
    contested = np.zeros(len(pairs), bool)
    for step in (-3, -2, -1, 1, 2, 3):
        other = np.clip(np.arange(len(pairs)) + step, 0, len(pairs) - 1)
        # A track that ended before this one began is the same aircraft under a new id, and no rival.
        alive = (first[track[other]] <= when) & (when <= last[track[other]]) & (abs(when[other] - when) < BRIDGED_S[1])
        rival = (flight[other] == flight) & (track[other] != track) & alive
        contested[order] |= rival & (path_m[other] <= CLEAR_RATIO * path_m)
    return contested
