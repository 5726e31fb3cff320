"""How far the truth log's clock is ahead of the tracker's, from horizontal paths alone."""

import numpy as np

from trackalt_analysis.matching.flight_paths import FlightPaths
from trackalt_bridge.records import Floats
from trackalt_edge.matching_rule import MAX_OFFSET_S

SAMPLE_UPDATES = 1500
# Distances below this are all as good as each other.
FLOOR_M = 10.0
# An offset must fit this much better than none. A slow or hovering target fits any offset about equally.
CLEAR_GAIN = 1.1
# Less than this is a handful of updates, which can fit by chance.
LEAST_FIT = 30.0
SEARCH_STEPS_S = (2.0, 0.25, 0.05)
# Time zones, and a wrong date on either side of midnight.
ZONE_SHIFTS_S = np.arange(-52, 53, dtype=np.float64) * 1800


class OffsetScore:
    """Scores offsets on a sample of updates: higher as more of them lie well within `near_m` of a flight."""

    def __init__(self, paths: FlightPaths, time: Floats, place_m: Floats, near_m: float, around_s: Floats) -> None:
        rows = np.unique(np.linspace(0, len(time) - 1, SAMPLE_UPDATES).astype(int))
        self._paths, self._near_m, self._count = paths, near_m, len(rows)
        tried, flight = paths.nearby(
            (time[rows] + around_s[:, None]).ravel(), np.tile(place_m[rows], (len(around_s), 1))
        )
        self._sample, self._flight = np.unique([tried % len(rows), flight], axis=1)
        self._time, self._place_m = time[rows][self._sample], place_m[rows][self._sample]

    def __call__(self, offset_s: float) -> float:
        miss_m = np.linalg.norm(self._paths.place_m(self._flight, self._time + offset_s) - self._place_m, axis=1)
        nearest_m = np.full(self._count, np.inf)
        np.fmin.at(nearest_m, self._sample, miss_m)
        return float(np.log1p((self._near_m / (nearest_m + FLOOR_M)) ** 2).sum())


def truth_ahead_s(paths: FlightPaths, time: Floats, place_m: Floats, near_m: float) -> float:
    """Up to a minute either way, or zero where no offset is clearly better."""
    fit = OffsetScore(paths, time, place_m, near_m, np.linspace(-MAX_OFFSET_S, MAX_OFFSET_S, 7))
    best_s, reach_s = 0.0, MAX_OFFSET_S
    for step_s in SEARCH_STEPS_S:
        best_s, reach_s = max(best_s + np.arange(-reach_s, reach_s + step_s / 2, step_s), key=fit), step_s
    return round(float(best_s), 2) if fit(best_s) > max(CLEAR_GAIN * fit(0.0), LEAST_FIT) else 0.0


def hours_ahead(paths: FlightPaths, time: Floats, place_m: Floats, near_m: float) -> float:
    """The time-zone shift at which the tracks follow the truth, or zero if none stands out."""
    thinned = slice(None, None, -(-len(time) // 200))
    fit = OffsetScore(paths, time[thinned], place_m[thinned], near_m, ZONE_SHIFTS_S)
    scores = np.array([fit(shift_s) for shift_s in ZONE_SHIFTS_S])
    second, best = np.sort(scores)[-2:]
    return float(ZONE_SHIFTS_S[scores.argmax()] / 3600) if best > max(3 * second, LEAST_FIT) else 0.0
