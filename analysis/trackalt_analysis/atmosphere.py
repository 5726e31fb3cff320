"""The atmosphere along a recording of pressure altitudes, as a device with a receiver would have known it."""

from typing import NamedTuple

import numpy as np

from trackalt_analysis import progress
from trackalt_analysis.by_track import Mask
from trackalt_analysis.matching.match import Dropped, Matching
from trackalt_analysis.threads import one_blas_thread
from trackalt_analysis.truth import Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import ANSWER, Floats, Status, Updates
from trackalt_edge.estimation.estimator import ESTIMATE, Estimator
from trackalt_edge.live.adjustment import KNOWN_AIR_M
from trackalt_edge.live.stage import LiveStage
from trackalt_edge.live.waiting import WaitingTruth
from trackalt_edge.site_model import INPUT, RADAR, SITE, SiteModel, Stage

# What a model of pressure altitude has in place of its radars' range, and about the bound that it has in known air.
RANGE_SCALE_M, _BOUND_M = 60_000.0, 40.0
BATCH_UPDATES = 10_000


class Air(NamedTuple):
    """For each update: what the field adds, from aircraft other than its own, and that field's sigma."""

    lift_m: Floats
    sigma_m: Floats

    def among(self, rows: Mask) -> "Air":
        return Air(self.lift_m[rows], self.sigma_m[rows])

    def lifted(self, updates: Updates) -> Updates:
        lifted = updates.copy()
        lifted["alt_m"] += self.lift_m
        return lifted

    def where_known(self, matching: Matching) -> Matching:
        """Only there does an error say anything about the tracker, or about the truth."""
        known = matching.without((matching.flight >= 0) & ~(self.sigma_m <= KNOWN_AIR_M), Dropped.UNKNOWN_AIR)
        if not known.matched:
            raise InputError(
                "too few aircraft were heard together to know the atmosphere at any time. "
                "Record some hours in which several fly within an hour of each other."
            )
        return known


@one_blas_thread()
def air_along(updates: Updates, truth: Truth) -> Air:
    """Through the device's own stage, with no networks before it. The updates are in time order."""
    site, waiting = np.zeros(1, SITE), WaitingTruth(max(len(truth.points), 1))
    site["from_pressure"], site["range_scale_m"] = True, RANGE_SCALE_M
    waiting.add(truth.heard())
    stage = LiveStage(Estimator(SiteModel(site, np.zeros(1, RADAR), np.zeros(0, INPUT), np.zeros(0, INPUT))), waiting)
    estimates, answers = np.zeros(len(updates), ESTIMATE), np.zeros(len(updates), ANSWER)
    estimates["usable_stage"], answers["corrected_alt_m"], answers["bound95_m"] = (
        Stage.PHYSICS,
        updates["alt_m"],
        _BOUND_M,
    )
    answers["status"] = np.where(np.isfinite(updates["alt_m"]), Status.OK, Status.UNUSABLE)
    for start in progress.each_of("Fitting the atmosphere", range(0, len(updates), BATCH_UPDATES)):
        rows = slice(start, start + BATCH_UPDATES)
        stage.adjust(np.ascontiguousarray(updates[rows]), estimates[rows], answers[rows])
    return Air(answers["correction_m"].copy(), estimates["doubt_m"].copy())
