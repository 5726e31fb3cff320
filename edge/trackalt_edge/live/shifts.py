"""The shifts that truth adds to a radar tracker's live calibration, round by round."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point, uncompiled
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.calibration import offset_of
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.live.aircraft import MAX_AIRCRAFT, AircraftRows, Fleet, fade_evidence
from trackalt_edge.live.fit import WITNESSES, Scratch, fit_shifts, weighted_median
from trackalt_edge.live.paths import Rows

# On an ordinary day the common offset is within this share of the tracker's error, and after a change, this share.
OFFSET_RMSES, CHANGED_OFFSET_RMSES = 0.2, 0.5
# Where radars check one another, the engine has already followed all but this share of their shifts' variance.
COMPARED_SHARE = 0.1
# While the aircraft that were heard lately err to one side by this many standard errors, older evidence fades fast.
LATELY_S, CHANGE_SIGMAS, KEPT_AT_CHANGE = 300.0, 1.4, 0.7


@compiled
def _heard_lately(fleet: AircraftRows, now_s: float, rows: Rows, tracks: NDArray[np.int64]) -> int:
    """Fill in their rows and tracks, in the order of the tracks. Returns their number."""
    count = 0
    for row in range(len(fleet)):
        if fleet[row].heard_s and fleet[row].heard_at_s > now_s - LATELY_S:
            at, count = count, count + 1
            while at and tracks[at - 1] > fleet[row].track:
                rows[at], tracks[at], at = rows[at - 1], tracks[at - 1], at - 1
            rows[at], tracks[at] = row, fleet[row].track
    return count


@compiled
def _has_changed(fleet: AircraftRows, lately: Rows, scratch: Scratch) -> bool:
    lean, surprises = 0.0, scratch.values[: len(lately)]
    for sign in (1.0, -1.0):  # the median is midway between the lower and the upper one
        for at, row in enumerate(lately):
            surprises[at], scratch.presence[at] = sign * fleet[row].surprise, 1.0
        lean += sign * weighted_median(surprises, scratch.presence) / 2
    return len(lately) >= WITNESSES[1] and abs(lean) * math.sqrt(len(lately)) > CHANGE_SIGMAS


@entry_point
def _fit(
    fleet: AircraftRows,
    moments: Floats,
    now_s: float,
    variances: Floats,
    rows: Rows,
    lists: Floats,
    squares: Floats,
    shifts: Floats,
    tracks: NDArray[np.int64],
) -> int:
    scratch = Scratch(lists[0], lists[1], lists[2], squares[0], squares[1])
    lately = rows[: _heard_lately(fleet, now_s, rows, tracks)]
    changed = _has_changed(fleet, lately, scratch)
    for row in range(len(fleet) * changed):
        fade_evidence(fleet[row], moments[row], KEPT_AT_CHANGE)
    fit_shifts(fleet, moments, variances[int(changed)], lately, scratch, shifts)
    return len(lately)


class Shifts:
    """The first term is an offset common to all, and the others are the live calibration's."""

    def __init__(self, estimator: Estimator) -> None:
        site, self.terms = estimator.model.site[0], 1 + uncompiled(offset_of)(len(estimator.model.radars))
        usual_var = estimator.state[0]["calibration"]["usual_var"][: self.terms - 1]
        usual_var = usual_var * COMPARED_SHARE ** site["compares_radars"]
        offsets_m = np.array([OFFSET_RMSES, CHANGED_OFFSET_RMSES]) * site["tracker_rmse_m"]
        self._variances = np.array([[offset_m**2, *usual_var] for offset_m in offsets_m])
        squares = np.zeros((2, self.terms + 1, self.terms + 1))
        self._scratch = np.zeros(MAX_AIRCRAFT, np.intp), np.zeros((3, MAX_AIRCRAFT)), squares
        self._shifts, self._tracks = np.zeros((1 + MAX_AIRCRAFT, self.terms)), np.zeros(MAX_AIRCRAFT, np.int64)

    def fit(self, fleet: Fleet, now_s: float) -> tuple[Floats, NDArray[np.int64]]:
        """A row of shifts for any track, and a row for each of the tracks that follow, without its own aircraft."""
        count = _fit(fleet.rows, fleet.moments, now_s, self._variances, *self._scratch, self._shifts, self._tracks)
        return self._shifts[: 1 + count], self._tracks[:count]
