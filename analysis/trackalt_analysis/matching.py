"""Which truth flight each track update belongs to, by horizontal path and time.

Altitude never picks an aircraft, since it is what we set out to measure. It only rules out a track at an absurd height
whose motion says nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from trackalt_analysis.clock_offset import truth_ahead_s
from trackalt_analysis.flight_paths import BRIDGED_S, FlightPaths, earth_centred_m
from trackalt_analysis.mismatch import refuse_other_units, refuse_shared_track_id, why_nothing_matches
from trackalt_analysis.motion import Motion, compare_motion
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
# With this share of the nearby updates moving otherwise, they may have set the gate, and it is set again without them.
CLUTTERED_SHARE = 0.05
# A height is absurd this far beyond the errors of the tracks that move with an aircraft, or their whole span if more.
ABSURD_M = 50.0
# It takes this many such updates to know that span.
LEAST_ALIKE = 10

# An update beside one flight that it may belong to. `path_m` is `miss_m` averaged along the track.
PAIR = np.dtype(
    [("update", "i8"), ("track", "i8"), ("flight", "i8"), ("miss_m", "f8"), ("path_m", "f8"), ("motion", "i1")]
)


class Dropped(Enum):
    """Why an update has no true altitude."""

    NO_TRUTH = "with no truth nearby"
    MADE_UP = "marked as simulated or a test"
    MOVES_OTHERWISE = "near a flight but not moving with it"
    ABSURD_HEIGHT = "far below or above a flight, with no motion to tell by"
    PASSING = "near a flight only in passing"
    TWO_AIRCRAFT = "about as close to two aircraft"
    TWO_TRACKS = "with another track as close to the aircraft"
    ODD_FLIGHT = "of flights that stand apart"


@dataclass(frozen=True)
class Matching:
    """The truth for each update."""

    true_alt_m: Floats  # NaN where there is none
    flight: Ints  # from 0 in order of first match; -1 where there is none
    miss_m: Floats  # the horizontal distance to it
    aircraft: Ints  # indexes `aircraft_ids`
    log: Ints  # indexes `logs`, if the truth came from files
    aircraft_ids: Sequence[str]
    logs: Sequence[Path]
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

    def without(self, odd: Mask) -> "Matching":
        """With no truth for these updates, which are whole flights."""
        flight, kept = np.full(len(odd), -1, np.int64), (self.flight >= 0) & ~odd
        flight[kept] = in_order_of_appearance(self.flight[kept])
        dropped = {**self.dropped, Dropped.ODD_FLIGHT: int(odd.sum())}
        return replace(self, true_alt_m=np.where(kept, self.true_alt_m, np.nan), flight=flight, dropped=dropped)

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
    real = np.flatnonzero(~updates["made_up"])
    if not len(real):
        raise InputError("the tracker marks every update as simulated or a test. Give a recording of real traffic.")
    count, updates = len(updates), updates if len(real) == len(updates) else updates[real]
    place_m, track = earth_centred_m(updates), track_numbers(updates)
    refuse_shared_track_id(updates, place_m, track)
    spread_m = np.sqrt(place_m.var(axis=0).sum())
    near_m = float(np.clip(USUAL_MISS_PER_SPREAD * spread_m, 5 * USUAL_MISS_M[0], USUAL_MISS_M[1]))
    ahead_s = truth_ahead_s(paths, updates["time"], place_m, near_m)
    time = updates["time"] + ahead_s
    candidates = _pairs(paths, time, place_m, track)
    pairs, gate_m = _gated(candidates, paths, time, place_m, near_m)

    near = pairs[pairs["miss_m"] < gate_m]
    following = _following(pairs, time, gate_m)
    true_m = paths.alt_m(following["flight"], time[following["update"]])
    plausible = ~_absurd(true_m - updates["alt_m"][following["update"]], following["motion"])
    pairs, true_m = following[plausible], true_m[plausible]
    best, rival_m = _ranked(pairs, "path_m")
    clear = best[rival_m > CLEAR_RATIO * pairs["path_m"][best]]
    chosen = clear[~_contested(pairs[clear], time)]
    kept = pairs[chosen]

    # An update is counted under the last test that it reached.
    reached = {
        Dropped.MOVES_OTHERWISE: near,
        Dropped.PASSING: near[near["motion"] >= Motion.UNTOLD],
        Dropped.ABSURD_HEIGHT: following[following["motion"] >= Motion.UNTOLD],
        Dropped.TWO_AIRCRAFT: pairs,
        Dropped.TWO_TRACKS: pairs[clear],
    }
    last = np.zeros(len(updates), np.int64)
    for number, own in enumerate([*reached.values(), kept], 1):
        last[own["update"]] = number
    counts = np.bincount(last, minlength=len(reached) + 1).tolist()
    dropped = dict(zip([Dropped.NO_TRUTH, *reached], counts, strict=False)) | {Dropped.MADE_UP: count - len(real)}
    if not len(kept):
        cause = _why_none_kept(dropped) or why_nothing_matches(updates, paths, _nearest_m(candidates), near_m)
        raise InputError(f"no track matches the truth. {cause}")

    points = paths.point_before(kept["flight"], time[kept["update"]])
    refuse_other_units(updates["alt_m"][kept["update"]], true_m[chosen], points["log"], truth.logs)
    (true_alt_m, miss_m), (flight, aircraft, log) = np.full((2, count), np.nan), np.full((3, count), -1, np.int64)
    rows = real[kept["update"]]
    true_alt_m[rows], miss_m[rows], flight[rows] = (
        true_m[chosen],
        kept["miss_m"],
        in_order_of_appearance(kept["flight"]),
    )
    aircraft[rows], log[rows] = points["aircraft"], points["log"]
    return Matching(
        true_alt_m,
        flight,
        miss_m,
        aircraft,
        log,
        truth.aircraft_ids,
        truth.logs,
        dropped,
        paths.spikes,
        gate_m,
        ahead_s,
    )


def _why_none_kept(dropped: Mapping[Dropped, int]) -> str | None:
    if dropped[Dropped.TWO_AIRCRAFT] or dropped[Dropped.TWO_TRACKS]:
        return "Each is about as close to two aircraft, or shares one with another track. Give each flight once."
    if dropped[Dropped.MOVES_OTHERWISE]:
        return (
            "Those that come near an aircraft do not move with it, so they are clutter or other targets. "
            "Check that the radar saw the aircraft, and check its position, its heading and both clocks."
        )
    return None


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


def _nearest_m(pairs: NDArray[np.void]) -> Floats:
    return pairs["miss_m"][_ranked(pairs, "miss_m")[0]]


def _gated(
    candidates: NDArray[np.void], paths: FlightPaths, time: Floats, place_m: Floats, near_m: float
) -> tuple[NDArray[np.void], float]:
    """The gate, and the pairs of each track and flight that ever come within it, with their `motion`."""
    couple = _couples(candidates, time)

    def within(usual_m: float) -> tuple[Mask, NDArray[np.void]]:
        ever_near = (np.bincount(couple, candidates["miss_m"] < GATE_PER_USUAL_MISS * usual_m) > 0)[couple]
        pairs = candidates[ever_near]
        when = time[pairs["update"]]
        stretch = run_numbers(couple[ever_near], when, NEW_TRACK_AFTER_S)
        places_m = place_m[pairs["update"]], paths.place_m(pairs["flight"], when)
        pairs["motion"] = compare_motion(stretch, when, *places_m, usual_m)
        return ever_near, pairs

    usual_m = _usual_miss_m(_nearest_m(candidates), near_m)
    ever_near, pairs = within(usual_m)
    near, unlike = pairs["miss_m"] < GATE_PER_USUAL_MISS * usual_m, pairs["motion"] < Motion.UNTOLD
    if np.sum(near & unlike) > CLUTTERED_SHARE * np.sum(near):
        others = np.delete(candidates, np.flatnonzero(ever_near)[unlike])
        usual_m = _usual_miss_m(_nearest_m(others), near_m) or usual_m
        pairs = within(usual_m)[1]
    return pairs, GATE_PER_USUAL_MISS * usual_m


def _couples(pairs: NDArray[np.void], time: Floats) -> Ints:
    """Number each track with each flight."""
    return run_numbers(pairs["flight"] * len(time) + pairs["track"], time[pairs["update"]], np.inf)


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
    couple = _couples(pairs, time)
    stretch = run_numbers(couple, time[pairs["update"]], NEW_TRACK_AFTER_S)
    pairs["path_m"] = moving_mean(np.minimum(pairs["miss_m"], FAR_GATES * gate_m), stretch, PATH_UPDATES, PATH_UPDATES)
    close = (pairs["path_m"] < gate_m) & (pairs["miss_m"] < STRAY_GATES * gate_m) & (pairs["motion"] != Motion.UNLIKE)
    follows = np.bincount(couple, close) >= np.minimum(FOLLOWS_UPDATES, np.bincount(couple) / 2)
    return pairs[close & follows[couple]]


def _absurd(error_m: Floats, motion: Ints) -> Mask:
    """Which pairs have no motion to vouch for them, and a height that the others rule out: clutter under a hover."""
    known_m = error_m[(motion == Motion.ALIKE) & np.isfinite(error_m)]
    if len(known_m) < LEAST_ALIKE:
        return motion == Motion.PARTING
    low_m, high_m = np.quantile(known_m, [0.01, 0.99])
    margin_m = max(high_m - low_m, ABSURD_M)
    return np.asarray((motion != Motion.ALIKE) & ((error_m < low_m - margin_m) | (error_m > high_m + margin_m)))


def _contested(pairs: NDArray[np.void], time: Floats) -> Mask:
    """Which pairs, in time order, share their flight with a track about as close: one may be an unlogged aircraft."""
    order = np.argsort(pairs["flight"], kind="stable")
    flight, track, path_m = (pairs[name][order] for name in ("flight", "track", "path_m"))
    vouched = pairs["motion"][order] == Motion.ALIKE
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
        # A track that moves with the aircraft beats one that has only been near it.
        as_close = path_m[other] <= CLEAR_RATIO * path_m
        contested[order] |= rival & np.where(vouched == vouched[other], as_close, vouched[other])
    return contested
