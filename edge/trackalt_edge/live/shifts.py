"""The shifts that truth adds to a radar tracker's live calibration, round by round."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import uncompiled
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.calibration import offset_of
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.live.aircraft import Fleet
from trackalt_edge.live.fit import Prior, fit_shifts

# On an ordinary day the common offset is within this share of the tracker's error, and after a change, this share.
OFFSET_RMSES, CHANGED_OFFSET_RMSES = 0.2, 0.5
# Where radars check one another, the engine has already followed all but this share of their shifts' variance.
COMPARED_SHARE = 0.1
# One aircraft moves nothing, and three have their full say.
WITNESSES = (1.5, 3.0)
# While the aircraft that were heard lately err to one side by this many standard errors, older evidence fades fast.
LATELY_S, CHANGE_SIGMAS, KEPT_AT_CHANGE = 300.0, 1.4, 0.7


class Shifts:
    """The first term is an offset common to all, and the others are the live calibration's."""

    def __init__(self, estimator: Estimator) -> None:
        self.terms = 1 + uncompiled(offset_of)(len(estimator.model.radars))
        self._estimator, self._site, self._fitted = estimator, estimator.model.site[0], np.zeros(self.terms)

    def fit(self, fleet: Fleet, now_s: float) -> tuple[Floats, NDArray[np.int64]]:
        """A row of shifts for any track, and a row for each of the tracks that follow, without its own aircraft."""
        rows = np.flatnonzero(fleet.rows["heard_s"] > 0.01)
        if not len(rows):
            self._fitted = np.zeros(self.terms)
            return np.zeros((1, self.terms)), np.zeros(0, np.int64)
        aircraft = fleet.rows[rows]
        lately = np.flatnonzero(aircraft["heard_at_s"] > now_s - LATELY_S)
        lately = lately[np.argsort(aircraft["track"][lately])]
        lean = abs(np.median(aircraft["surprise"][lately])) * math.sqrt(len(lately)) if len(lately) else 0.0
        changed = len(lately) >= WITNESSES[1] and lean > CHANGE_SIGMAS
        if changed:
            fleet.fade_evidence(KEPT_AT_CHANGE)
        offset_m = (CHANGED_OFFSET_RMSES if changed else OFFSET_RMSES) * self._site["tracker_rmse_m"]
        usual_var = self._estimator.state[0]["calibration"]["usual_var"][: self.terms - 1]
        prior = Prior(np.append(offset_m**2, usual_var * COMPARED_SHARE ** self._site["compares_radars"]), WITNESSES)
        shifts = fit_shifts(fleet.moments[rows], fleet.rows["heard_s"][rows], prior, self._fitted, lately)
        self._fitted = shifts[0]
        return shifts, aircraft["track"][lately]
