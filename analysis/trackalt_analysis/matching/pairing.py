"""Pair each update with the flights near it, and find from the data how near that is and how the clocks differ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from trackalt_analysis.by_track import Ints, run_numbers
from trackalt_analysis.matching.clock_offset import truth_ahead_s
from trackalt_analysis.matching.flight_paths import FlightPaths
from trackalt_analysis.matching.motion import Motion, compare_motion
from trackalt_analysis.matching.plausibility import vouched_by_motion
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Floats
from trackalt_edge.matching_rule import GATE_PER_USUAL_MISS, USUAL_MISS_M

# The usual miss is small beside the area that the tracks cover, or it is the distance to whatever happens to be near.
USUAL_MISS_PER_SPREAD = 0.25
SMOOTHING_BINS = 6
# Clutter and birds can bury the commonest distance. A drone radar's then stands in, to compare motion by.
BURIED_MISS_M = 25.0
# With this share of the nearby updates not seen to move alike, they may have set the gate and the clock. Both are then
# set again from the updates that move with an aircraft, if there are this many.
CLUTTERED_SHARE, LEAST_ALIKE_UPDATES = 0.05, 20

# An update beside one flight that it may belong to. `path_m` is `miss_m` averaged along the track.
PAIR = np.dtype(
    [("update", "i8"), ("track", "i8"), ("flight", "i8"), ("miss_m", "f8"), ("path_m", "f8"), ("motion", "i1")]
)


@dataclass(frozen=True)
class Pairing:
    pairs: NDArray[np.void]  # of each track and flight that ever come within the gate, by flight, track and time
    gate_m: float
    truth_ahead_s: float
    nearest_m: Floats  # from each update to a flight, if there is one at its time
    near_m: float  # the most that the commonest distance may be


def pair_up(paths: FlightPaths, time: Floats, place_m: Floats, track: Ints) -> Pairing:
    spread_m = np.sqrt(place_m.var(axis=0).sum())
    near_m = float(np.clip(USUAL_MISS_PER_SPREAD * spread_m, 5 * USUAL_MISS_M[0], USUAL_MISS_M[1]))
    ahead_s = truth_ahead_s(paths, time, place_m, near_m)
    candidates = _candidates(paths, time + ahead_s, place_m, track)
    nearest_m = _nearest_m(candidates)
    usual_m = _usual_miss_m(nearest_m, near_m)
    pairs = _with_motion(candidates, paths, time + ahead_s, place_m, usual_m or BURIED_MISS_M)

    near = pairs[pairs["miss_m"] < GATE_PER_USUAL_MISS * (usual_m or BURIED_MISS_M)]
    alike = np.unique(near["update"][vouched_by_motion(near, near, track)])
    cluttered = not usual_m or np.sum(near["motion"] != Motion.ALIKE) > CLUTTERED_SHARE * len(near)
    if cluttered and len(alike) >= LEAST_ALIKE_UPDATES:
        alike = np.unique(pairs["update"][(pairs["motion"] == Motion.ALIKE) & np.isin(pairs["track"], track[alike])])
        ahead_s = truth_ahead_s(paths, time[alike], place_m[alike], near_m)
        candidates = _candidates(paths, time + ahead_s, place_m, track)
        largest_m = near_m if usual_m else GATE_PER_USUAL_MISS * BURIED_MISS_M
        usual_m = _usual_miss_m(_nearest_m(candidates[np.isin(candidates["update"], alike)]), largest_m) or usual_m
        pairs = _with_motion(candidates, paths, time + ahead_s, place_m, usual_m)
    return Pairing(pairs, GATE_PER_USUAL_MISS * usual_m, ahead_s, nearest_m, near_m)


def ranked(pairs: NDArray[np.void], distance: str) -> tuple[Ints, Floats]:
    """For each update that has pairs, in order: the row of its closest, and how far off the next is."""
    update, distance_m = pairs["update"], pairs[distance]
    least_m, rival_m = np.full((2, update.max(initial=0) + 1), np.inf)
    np.minimum.at(least_m, update, distance_m)
    closest = np.flatnonzero(distance_m == least_m[update])
    best = closest[np.unique(update[closest], return_index=True)[1]]
    np.minimum.at(rival_m, np.delete(update, best), np.delete(distance_m, best))
    return best, rival_m[update[best]]


def couples(pairs: NDArray[np.void], time: Floats) -> Ints:
    """Number each track with each flight."""
    return run_numbers(pairs["flight"] * len(time) + pairs["track"], time[pairs["update"]], np.inf)


def _candidates(paths: FlightPaths, time: Floats, place_m: Floats, track: Ints) -> NDArray[np.void]:
    """Each update with the few flights nearest to it, ordered by flight, track and time."""
    update, flight = paths.nearby(time, place_m)
    order = np.argsort(flight * len(track) + track[update], kind="stable")
    update, flight = update[order], flight[order]
    pairs = np.zeros(len(update), PAIR)
    pairs["update"], pairs["track"], pairs["flight"] = update, track[update], flight
    pairs["miss_m"] = np.linalg.norm(paths.place_m(flight, time[update]) - place_m[update], axis=1)
    return pairs[np.isfinite(pairs["miss_m"])]


def _nearest_m(pairs: NDArray[np.void]) -> Floats:
    return pairs["miss_m"][ranked(pairs, "miss_m")[0]]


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


def _with_motion(
    candidates: NDArray[np.void], paths: FlightPaths, time: Floats, place_m: Floats, usual_miss_m: float
) -> NDArray[np.void]:
    """The pairs of each track and flight that ever come within the gate, with their `motion`."""
    couple = couples(candidates, time)
    ever_near = (np.bincount(couple, candidates["miss_m"] < GATE_PER_USUAL_MISS * usual_miss_m) > 0)[couple]
    pairs = candidates[ever_near]
    when = time[pairs["update"]]
    stretch = run_numbers(couple[ever_near], when, NEW_TRACK_AFTER_S)
    places_m = place_m[pairs["update"]], paths.place_m(pairs["flight"], when)
    pairs["motion"] = compare_motion(stretch, when, *places_m, usual_miss_m)
    return pairs
