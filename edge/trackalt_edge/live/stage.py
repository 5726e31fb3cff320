"""The engine's last stage, where there is live truth. Each round, it learns from the aircraft that were matched.

Truth moves the site's shifts and the width of the bounds. It never moves one track: see `adjustment`.
"""

import math

import numpy as np

from trackalt_bridge.heard import heard_points
from trackalt_bridge.jit import uncompiled
from trackalt_bridge.records import ANSWER, Answers, Floats, Updates, blank_updates
from trackalt_edge import matching_rule as rule
from trackalt_edge.estimation.calibration import REFRACTION, REFRACTION_SPREAD_RAD, offset_of
from trackalt_edge.estimation.estimator import Estimator, blank_estimates
from trackalt_edge.health import Health
from trackalt_edge.live import verdicts
from trackalt_edge.live.adjustment import LESSON, Records, adjust
from trackalt_edge.live.aircraft import Fleet
from trackalt_edge.live.fit import Prior, fit_shifts
from trackalt_edge.live.matcher import Matcher
from trackalt_edge.live.samples import MAX_SAMPLES, ROUND_S
from trackalt_edge.live.waiting import WaitingTruth

# Evidence fades over this long.
MEMORY_S = 1800.0
# Once nothing has matched for a while, what truth taught fades over the first time. It comes back over the second.
FADING_S, RETURNING_S = 1200.0, 120.0
# On an ordinary day the common offset is within this share of the tracker's error, and after a change, this share.
OFFSET_RMSES, CHANGED_OFFSET_RMSES = 0.2, 0.5
# Where radars check one another, the engine has already followed all but this share of their shifts' variance.
COMPARED_SHARE = 0.1
# One aircraft moves nothing, and three have their full say.
WITNESSES = (1.5, 3.0)
# While the aircraft that were heard lately err to one side by this many standard errors, older evidence fades fast.
LATELY_S, CHANGE_SIGMAS, KEPT_AT_CHANGE = 300.0, 1.4, 0.7
FRONT_RAD = 2 * REFRACTION_SPREAD_RAD
# A tracker's horizontal error is about this share of its radars' range, until the matcher has measured it.
MISS_PER_RANGE = 0.005


class LiveStage:
    def __init__(self, estimator: Estimator, waiting: WaitingTruth) -> None:
        self.waiting, self._estimator, self._site = waiting, estimator, estimator.model.site[0]
        self._matcher = Matcher(
            waiting, float(np.clip(MISS_PER_RANGE * self._site["range_scale_m"], *rule.USUAL_MISS_M))
        )
        terms = 1 + uncompiled(offset_of)(len(estimator.model.radars))
        self._fleet, self._lessons = Fleet(terms), np.array([(1.0, False)], LESSON)
        self._terms, self._sample_terms = np.zeros(terms), np.zeros((MAX_SAMPLES, terms), np.float32)
        self._shifts, self._heard_tracks = np.zeros((1, terms)), np.zeros(0, np.int64)
        self._watch = verdicts.Watch(float(self._site["tracker_rmse_m"]))
        self._last_round, self._elapsed_s, self._say = math.nan, 0.0, 1.0
        self._fitted = np.zeros(terms)  # the shifts before `_say`, which is 1 while truth is heard

    def adjust(self, updates: Updates, estimates: Records, answers: Answers) -> None:
        """Change the engine's answers in place."""
        model, matcher = self._estimator.model, self._matcher
        while True:
            done = adjust(
                *(model.site, model.radars, self._estimator.state, updates, estimates, answers),
                *(matcher.sampling, matcher.samples, self._sample_terms, self._terms),
                *(self._lessons, self._shifts, self._heard_tracks),
            )
            if done < 0:
                return
            self._take_round()
            updates, estimates, answers = updates[done:], estimates[done:], answers[done:]

    def afresh(self) -> "LiveStage":
        """A stage that has learnt nothing. Truth for later times is kept, since it may have overtaken a reset."""
        self.waiting.forget(self._matcher.now + ROUND_S)
        return LiveStage(self._estimator, self.waiting)

    def describe(self, health: Health, radar_names: list[str]) -> None:
        """Add what truth has shown to the engine's own health."""
        health.live = self._watch.score
        health.warnings += self._watch.warnings
        shifts_deg = -np.degrees(self._shifts[0, 1:])  # a radar that reads high is corrected downwards
        health.refraction_shift_deg = round(health.refraction_shift_deg + float(shifts_deg[REFRACTION]), 3)
        for index, name in enumerate(radar_names):
            if name in health.radar_shift_deg:
                shift_deg = health.radar_shift_deg[name] + float(shifts_deg[uncompiled(offset_of)(index)])
                health.radar_shift_deg[name] = round(shift_deg, 3)

    def _take_round(self) -> None:
        fleet, matcher = self._fleet, self._matcher
        dt_s = ROUND_S if math.isnan(self._last_round) else abs(matcher.now - self._last_round)
        self._last_round, self._elapsed_s = matcher.now, self._elapsed_s + dt_s
        fleet.fade_scores(dt_s)
        fleet.fade_evidence(math.exp(-dt_s / MEMORY_S))
        matches = matcher.match()
        in_metres = [
            match for match in matches if not verdicts.is_in_feet(matcher.samples[match.rows], match.true_alt_m)
        ]
        for match, at in zip(
            in_metres, fleet.find([match.aircraft for match in in_metres], self._elapsed_s), strict=True
        ):
            fleet.note(at, match, matcher.samples[match.rows], self._sample_terms[match.rows], self._elapsed_s)
        self._watch.count(dt_s, matcher.aircraft_heard, len(matches), len(in_metres))
        self._say += ROUND_S * (-self._say / FADING_S if self._watch.lacks_truth else (1 - self._say) / RETURNING_S)
        shifts = self._fit()
        self._fitted, self._shifts = shifts[0], self._say * shifts
        refraction_rad = self._estimator.state[0]["calibration"]["shift_rad"][REFRACTION]
        self._watch.judge(fleet, self._elapsed_s, self._shifts[0], abs(refraction_rad) > FRONT_RAD)
        self._lessons[0] = 1 + self._say * (self._watch.bound_scale - 1), self._watch.harmful

    def _fit(self) -> Floats:
        """A row of shifts for any track, and one for each of `_heard_tracks`."""
        fleet = self._fleet
        rows = np.flatnonzero(fleet.rows["heard_s"] > 0.01)
        if not len(rows):
            self._heard_tracks = self._heard_tracks[:0]
            return np.zeros_like(self._shifts[:1])
        aircraft = fleet.rows[rows]
        lately = np.flatnonzero(aircraft["heard_at_s"] > self._elapsed_s - LATELY_S)
        lately = lately[np.argsort(aircraft["track"][lately])]
        lean = abs(np.median(aircraft["surprise"][lately])) * math.sqrt(len(lately)) if len(lately) else 0.0
        changed = len(lately) >= WITNESSES[1] and lean > CHANGE_SIGMAS
        if changed:
            fleet.fade_evidence(KEPT_AT_CHANGE)
        offset_m = (CHANGED_OFFSET_RMSES if changed else OFFSET_RMSES) * self._site["tracker_rmse_m"]
        usual_var = self._estimator.state[0]["calibration"]["usual_var"][: len(self._terms) - 1]
        prior = Prior(np.append(offset_m**2, usual_var * COMPARED_SHARE ** self._site["compares_radars"]), WITNESSES)
        self._heard_tracks = aircraft["track"][lately]
        return fit_shifts(fleet.moments[rows], fleet.rows["heard_s"][rows], prior, self._fitted, lately)


def load_compiled_code(estimator: Estimator) -> None:
    """Take a made-up track through a few rounds, so that the first real one keeps no answer waiting."""
    updates, waiting = blank_updates(4), WaitingTruth()
    updates["time"], updates["lat_deg"], updates["lon_deg"], updates["alt_m"] = ROUND_S * np.arange(4), 0.0, 0.0, 0.0
    waiting.add(heard_points(0, *(updates[name] for name in ("time", "lat_deg", "lon_deg", "alt_m"))))
    LiveStage(estimator, waiting).adjust(updates, blank_estimates(4)[0], np.zeros(4, ANSWER))
