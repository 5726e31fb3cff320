"""Compare the last minute of each track with the same minute of each aircraft near it, in compiled code."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.heard import Heard, HeardPoint
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Floats
from trackalt_edge import matching_rule as rule
from trackalt_edge.estimation.geometry import Vector, dot, moved, place_at
from trackalt_edge.live.samples import Sample, Samples

# Fewer places, or a shorter time, are an encounter.
LEAST_PLACES, LEAST_SPAN_S = 3, 12.0
# A height beyond both its neighbours by this much is a spike: no aircraft turns round so sharply.
SPIKE_M = 40.0
STEEPEST_MPS = 40.0
# Slower than this, an aircraft says little about the clocks.
TELLING_MPS = 5.0
NOBODY = -1

# A run of rows that belong to one track or one aircraft, and what it was found to follow.
PATH = np.dtype(
    [
        ("key", "i8"),
        ("first", "i8"),
        ("end", "i8"),
        ("speed_mps", "f8"),  # of an aircraft, at the most
        ("other", "i8"),  # the nearest path of the other kind that it moves with, or NOBODY
        ("path_m", "f8"),  # how near, on average
        ("rival_m", "f8"),  # the same of the next
        ("ahead_s", "f8"),  # for a track: how far the truth's clock seems ahead, by the aircraft that then fits best
        ("ahead_fit_m", "f8"),
    ]
)
POINT = np.dtype([("time", "f8"), ("ground_m", "f8", (3,)), ("alt_m", "f8")])
# A track and its aircraft, with the run of rows that have their truth from it.
PAIR = np.dtype([*((name, "i8") for name in ("aircraft", "track", "first", "end")), ("path_m", "f8")])
Pair: TypeAlias = Any
Pairs: TypeAlias = NDArray[np.void]
Path: TypeAlias = Any
Paths: TypeAlias = NDArray[np.void]
Points: TypeAlias = NDArray[np.void]
Rows: TypeAlias = NDArray[np.intp]

_moves_alike, _is_clear = compiled(rule.moves_alike), compiled(rule.is_clear)


class Comparison(NamedTuple):
    path_m: float  # infinite if too little can be compared
    flown_m: float
    apart_m: float
    later_s: float  # the aircraft is nearest to the track's places so much later,
    shifted_m: float  # and then this near


@compiled
def _start_path(path: Path, key: int, first: int) -> None:
    path.key, path.first, path.end, path.speed_mps, path.other = key, first, first, 0.0, NOBODY
    path.path_m = path.rival_m = path.ahead_fit_m = math.inf
    path.ahead_s = math.nan


@compiled
def _is_spike(heard: Heard, order: Rows, at: int) -> bool:
    """Whether a height stands out from both its neighbours', or could be reached from few of the nearest four."""
    point: HeardPoint = heard[order[at]]
    above = below = near = reachable = 0
    for other in range(max(at - 2, 0), min(at + 3, len(order))):
        neighbour: HeardPoint = heard[order[other]]
        if other != at and neighbour.aircraft == point.aircraft:
            rise_m, next_door = point.alt_m - neighbour.alt_m, abs(other - at) == 1
            above, below = above + (next_door and rise_m > SPIKE_M), below + (next_door and rise_m < -SPIKE_M)
            near += 1
            reachable += abs(rise_m) < SPIKE_M + STEEPEST_MPS * abs(point.time - neighbour.time)
    return max(above, below) == 2 or 2 * reachable < near


@compiled
def _drop_twins(heard: Heard, order: Rows) -> int:
    """A point that came twice is taken once, or a spike would vouch for itself. Returns how many are left."""
    kept = min(len(order), 1)
    for row in order[1:]:
        last: HeardPoint = heard[order[kept - 1]]
        order[kept] = row
        kept += heard[row].time != last.time or heard[row].aircraft != last.aircraft
    return kept


@entry_point
def find_aircraft(heard: Heard, order: Rows, points: Points, paths: Paths) -> int:
    """`order` is by aircraft and time. Fills in their points, less spikes and repeats, and returns their number."""
    count = kept = 0
    order = order[: _drop_twins(heard, order)]
    for at in range(len(order)):
        point: HeardPoint = heard[order[at]]
        if not count or point.aircraft != paths[count - 1].key:
            count -= count > 0 and kept - paths[count - 1].first < 2  # so a flood of single points costs nothing more
            _start_path(paths[count], point.aircraft, kept)
            count += 1
        path, ground_m = paths[count - 1], place_at(point.lat_deg, point.lon_deg).ground_m
        if kept > path.first:
            line, dt_s = moved(ground_m, points[kept - 1].ground_m, -1.0), point.time - points[kept - 1].time
            # A receiver repeats the last position until it has a new one.
            if dt_s <= 0 or (dot(line, line) == 0 and path.speed_mps > TELLING_MPS):
                continue
            path.speed_mps = max(path.speed_mps, math.sqrt(dot(line, line)) / max(dt_s, 1.0))
        if not _is_spike(heard, order, at):
            points[kept].time, points[kept].alt_m = point.time, point.alt_m
            for axis in range(3):
                points[kept].ground_m[axis] = ground_m[axis]
            kept += 1
            path.end = kept
    return count


@entry_point
def find_tracks(samples: Samples, order: Rows, paths: Paths) -> int:
    """`order` is by track and time, and the paths index it. Returns their number."""
    count = 0
    for at in range(len(order)):
        if not count or samples[order[at]].track != paths[count - 1].key:
            _start_path(paths[count], samples[order[at]].track, at)
            count += 1
        paths[count - 1].end = at + 1
    return count


@compiled
def _bracket(points: Points, aircraft: Path, at: int, time: float) -> tuple[int, float]:
    """From `at` on, the point before `time`, and how far that is towards the next: NaN across a gap."""
    while at + 2 < aircraft.end and points[at + 1].time < time:
        at += 1
    span_s, elapsed_s = points[at + 1].time - points[at].time, time - points[at].time
    return at, elapsed_s / span_s if 0 <= elapsed_s <= span_s <= rule.BRIDGED_S[1] else math.nan


@compiled
def _scatter_m(total_m: Vector, squares_m2: float, count: int) -> float:
    return math.sqrt(max(squares_m2 - dot(total_m, total_m) / count, 0.0) / count)


@compiled
def _compare(samples: Samples, order: Rows, track: Path, points: Points, aircraft: Path, ahead_s: float) -> Comparison:
    at, count, first_time, last_time, origin_m = aircraft.first, 0, math.inf, -math.inf, points[aircraft.first].ground_m
    misses_m, flights_m = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    path_m = misses_m2 = flights_m2 = along = speeds = 0.0
    for row in range(track.first, track.end):
        sample: Sample = samples[order[row]]
        at, share = _bracket(points, aircraft, at, sample.time + ahead_s)
        if math.isnan(share):
            continue
        step_m, step_s = (
            moved(points[at + 1].ground_m, points[at].ground_m, -1.0),
            points[at + 1].time - points[at].time,
        )
        place_m = moved(points[at].ground_m, step_m, share)
        miss_m, flight_m = moved(sample.ground_m, place_m, -1.0), moved(place_m, origin_m, -1.0)
        count, first_time, last_time = count + 1, min(first_time, sample.time), sample.time
        misses_m, misses_m2 = moved(misses_m, miss_m, 1.0), misses_m2 + dot(miss_m, miss_m)
        flights_m, flights_m2 = moved(flights_m, flight_m, 1.0), flights_m2 + dot(flight_m, flight_m)
        path_m += math.sqrt(dot(miss_m, miss_m))
        along, speeds = along + dot(miss_m, step_m) / step_s, speeds + dot(step_m, step_m) / step_s**2
    if count < LEAST_PLACES or last_time - first_time < LEAST_SPAN_S:
        return Comparison(math.inf, 0.0, 0.0, 0.0, math.inf)
    later_s = along / speeds if speeds > count * TELLING_MPS**2 else math.nan
    flown_m, apart_m = _scatter_m(flights_m, flights_m2, count), _scatter_m(misses_m, misses_m2, count)
    return Comparison(path_m / count, flown_m, apart_m, later_s, math.sqrt(abs(misses_m2 - along * later_s) / count))


@compiled
def _rank(path: Path, other: int, path_m: float) -> None:
    if path_m < path.path_m:
        path.other, path.path_m, path.rival_m = other, path_m, path.path_m
    else:
        path.rival_m = min(path.rival_m, path_m)


@entry_point
def pair_paths(
    samples: Samples, order: Rows, tracks: Paths, points: Points, aircraft: Paths, ahead_s: float, usual_miss_m: float
) -> None:
    """Leave each track with the aircraft that is beyond doubt its own."""
    gate_m = rule.GATE_PER_USUAL_MISS * usual_miss_m
    for number in range(len(tracks)):
        track = tracks[number]
        latest: Sample = samples[order[track.end - 1]]
        for index in range(len(aircraft)):
            own = aircraft[index]
            if own.end - own.first < 2:
                continue
            line, dt_s = (
                moved(latest.ground_m, points[own.end - 1].ground_m, -1.0),
                points[own.end - 1].time - latest.time,
            )
            if dot(line, line) > (gate_m + own.speed_mps * (abs(dt_s) + rule.MAX_OFFSET_S)) ** 2:
                continue
            found = _compare(samples, order, track, points, own, ahead_s)
            if not _moves_alike(found.flown_m, found.apart_m, usual_miss_m):
                continue
            if found.path_m < rule.CLEAR_RATIO * gate_m:
                _rank(track, index, found.path_m)
                _rank(own, number, found.path_m)
            if found.shifted_m < min(gate_m, track.ahead_fit_m) and abs(ahead_s + found.later_s) <= rule.MAX_OFFSET_S:
                track.ahead_s, track.ahead_fit_m = ahead_s + found.later_s, found.shifted_m
    for number in range(len(tracks)):
        track = tracks[number]
        if track.other != NOBODY:
            own = aircraft[track.other]
            clear = _is_clear(track.path_m, min(track.rival_m, own.rival_m)) and own.other == number
            track.other = track.other if clear and track.path_m < gate_m else NOBODY


@entry_point
def take_truth(
    samples: Samples,
    order: Rows,
    tracks: Paths,
    points: Points,
    aircraft: Paths,
    ahead_s: float,
    pairs: Pairs,
    rows: Rows,
    true_alt_m: Floats,
) -> int:
    """Fill in the last three for the paired tracks' samples that had no truth before. Returns the number of pairs."""
    count = taken = 0
    for track in tracks:
        if track.other == NOBODY:
            continue
        own, pair = aircraft[track.other], pairs[count]
        at, pair.aircraft, pair.track, pair.first, pair.path_m = own.first, own.key, track.key, taken, track.path_m
        for row in order[track.first : track.end]:
            at, share = _bracket(points, own, at, samples[row].time + ahead_s)
            if not (samples[row].used or math.isnan(share)):
                true_alt_m[taken] = points[at].alt_m + share * (points[at + 1].alt_m - points[at].alt_m)
                samples[row].used, rows[taken] = True, row
                taken += 1
        pair.end = taken
        count += taken > pair.first
    return count
