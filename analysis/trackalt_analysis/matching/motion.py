"""Whether a track moves as an aircraft does. Clutter and birds come close to one, but do not go where it goes."""

from enum import IntEnum

import numpy as np

from trackalt_analysis.by_track import Ints, run_bounds
from trackalt_bridge.records import Floats
from trackalt_edge.matching_rule import moves_alike

# The shortest look back or ahead spans a turn of a slow radar. Each next one is twice as long.
FIRST_REACH_S = 16.0
# A difference in motion shows once it is this many times the usual distance between a track and its aircraft.
UNLIKE_MISSES = 2.5
# It must also be this many times the track's jitter, which is larger far from the radar.
UNLIKE_JITTERS = 2.5
# A track with a tenth of its aircraft's motion stands still, however poor the tracker, once that is beyond GNSS noise.
STILL_SHARE, LEAST_MOTION_M = 0.1, 25.0
# The motion of one against the other, as a share of their own. Against clutter it is 1.
UNLIKE_SHARE = 0.7


class Motion(IntEnum):
    UNLIKE = -2
    PARTING = -1  # together and still, until one left: the tracker lost a hovering aircraft, or it was clutter
    UNTOLD = 0  # the aircraft hovers, or the track is short
    ALIKE = 1


def compare_motion(stretch: Ints, time: Floats, track_m: Floats, aircraft_m: Floats, usual_miss_m: float) -> Ints:
    """A `Motion` for each row, from the shortest times before and after it that tell.

    Rows are by stretch, and then by time.

    Motion is the scatter of places about their mean, so a circle counts as a straight line does. A hover is judged by
    how the two came to it and left it, and a track that changes its target is judged part by part.
    """
    if not len(time):
        return np.zeros(0, np.int64)
    first, end = run_bounds(stretch)
    age_s = time - time[first]
    places_m = [each - each[first] for each in (track_m, aircraft_m, track_m - aircraft_m)]
    sums = [(_running_sum(each), _running_sum(_squares(each))) for each in places_m]
    jitter_m = _jitter_m(stretch, places_m[2])
    axis_s = age_s + stretch * (age_s.max() + 1)  # the stretches end to end

    def looking(way: int, rows: Ints) -> Ints:
        motion, reach_s = np.full(len(time), Motion.UNTOLD, np.int64), FIRST_REACH_S
        while len(rows):
            farthest = np.clip(np.searchsorted(axis_s, axis_s[rows] + way * reach_s), first[rows], end[rows] - 1)
            low, high = np.minimum(rows, farthest), np.maximum(rows, farthest) + 1
            own_m, flown_m, apart_m = (_scatter_m(*each, low, high) for each in sums)
            motion[rows] = _verdicts(own_m, flown_m, apart_m, usual_miss_m, jitter_m[rows])
            more = farthest != (first[rows] if way < 0 else end[rows] - 1)
            rows, reach_s = rows[more & (motion[rows] == Motion.UNTOLD)], 2 * reach_s
        return motion

    before = looking(-1, np.arange(len(time)))
    after = looking(1, np.flatnonzero(before != Motion.ALIKE))
    cases = [after == Motion.ALIKE, before != Motion.UNTOLD, after == Motion.UNLIKE]
    return np.select(cases, [after, before, Motion.PARTING.value], Motion.UNTOLD.value)


def _verdicts(own_m: Floats, flown_m: Floats, apart_m: Floats, usual_miss_m: float, jitter_m: Floats) -> Ints:
    """Given the motion of the track, of the aircraft, and of one against the other."""
    alike = moves_alike(flown_m, apart_m, usual_miss_m)
    shows = apart_m > np.maximum(UNLIKE_MISSES * usual_miss_m, UNLIKE_JITTERS * jitter_m)
    still = (flown_m > LEAST_MOTION_M) & (own_m < STILL_SHARE * flown_m)
    unlike = still | (shows & (apart_m > UNLIKE_SHARE * np.maximum(own_m, flown_m)))
    return np.select([alike, unlike], [Motion.ALIKE.value, Motion.UNLIKE.value], Motion.UNTOLD.value)


def _squares(vectors_m: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors_m, vectors_m))


def _running_sum(values: Floats) -> Floats:
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=sums[1:])
    return sums


def _scatter_m(sums_m: Floats, squares_m2: Floats, low: Ints, high: Ints) -> Floats:
    """The RMS distance of rows `low` to `high` from their mean, given their running sums."""
    count = high - low
    variance_m2 = (squares_m2[high] - squares_m2[low] - _squares(sums_m[high] - sums_m[low]) / count) / count
    return np.asarray(np.sqrt(np.maximum(variance_m2, 0)))


def _jitter_m(stretch: Ints, offset_m: Floats) -> Floats:
    """The noise of each row's stretch. Second differences hold six times its variance, and no drift."""
    within, count = stretch[2:] == stretch[:-2], stretch[-1] + 1
    bends_m2 = np.bincount(stretch[2:], _squares(np.diff(offset_m, 2, axis=0)) * within, count)
    return np.asarray(np.sqrt(bends_m2 / (6 * np.maximum(np.bincount(stretch[2:], within, count), 1)))[stretch])
