"""The engine's last stage, where there is live truth. Each round, it learns from the aircraft that were matched.

Truth moves the site's shifts, or for pressure altitude the atmosphere, and the width of the bounds. It never moves one
track: see `adjustment`.
"""

import math

import numpy as np

from trackalt_bridge.heard import heard_points
from trackalt_bridge.jit import uncompiled
from trackalt_bridge.records import ANSWER, Answers, Updates, blank_updates
from trackalt_edge import matching_rule as rule
from trackalt_edge.estimation.calibration import REFRACTION, REFRACTION_SPREAD_RAD, offset_of
from trackalt_edge.estimation.estimator import Estimator, blank_estimates
from trackalt_edge.health import Health
from trackalt_edge.live import air, verdicts
from trackalt_edge.live.adjustment import LESSON, Records, adjust
from trackalt_edge.live.aircraft import SCORE, Fleet
from trackalt_edge.live.atmosphere import Atmosphere, Field, load_fit, unknown_field
from trackalt_edge.live.matcher import Matcher, Matches
from trackalt_edge.live.samples import MAX_SAMPLES, ROUND_S
from trackalt_edge.live.shifts import Shifts
from trackalt_edge.live.summary import ratio_at
from trackalt_edge.live.waiting import WaitingTruth

# Once nothing has matched for a while, what truth taught fades over the first time. It comes back over the second.
FADING_S, RETURNING_S = 1200.0, 120.0
FRONT_RAD = 2 * REFRACTION_SPREAD_RAD
# A tracker's horizontal error is about this share of its radars' range, until the matcher has measured it.
MISS_PER_RANGE = 0.005
# Fitting the atmosphere is most of a round's work. It is fitted only this often, once so many aircraft vouch for it.
FIELD_EVERY_S, VOUCHING_AIRCRAFT = 60.0, 6


class LiveStage:
    def __init__(self, estimator: Estimator, waiting: WaitingTruth) -> None:
        self.waiting, self._estimator, self._site = waiting, estimator, estimator.model.site[0]
        self._matcher = Matcher(
            waiting, float(np.clip(MISS_PER_RANGE * self._site["range_scale_m"], *rule.USUAL_MISS_M))
        )
        self._learner = Atmosphere() if self._site["from_pressure"] else Shifts(estimator)
        shifts = self._learner.terms if isinstance(self._learner, Shifts) else 0
        self._fleet, self._lessons = Fleet(shifts), np.array([(1.0, False, math.nan)], LESSON)
        self._terms, self._sample_terms = np.zeros(shifts or air.TERMS), np.zeros((MAX_SAMPLES, shifts), np.float32)
        self._field = unknown_field()._replace(weights=np.zeros((1, len(self._terms))))  # shifts are its weights too
        self._watch = verdicts.Watch(float(self._site["tracker_rmse_m"]), bool(self._site["from_pressure"]))
        self._last_round, self._elapsed_s, self._say = math.nan, 0.0, 1.0
        self._shift_rad = estimator.state[0]["calibration"]["shift_rad"]

    def adjust(self, updates: Updates, estimates: Records, answers: Answers) -> None:
        """Change the engine's answers in place."""
        model, matcher = self._estimator.model, self._matcher
        while True:
            done = adjust(
                model.site,
                model.radars,
                self._estimator.state,
                updates,
                estimates,
                answers,
                matcher.sampling,
                matcher.samples,
                self._sample_terms,
                self._terms,
                self._lessons,
                *self._field,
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
        if self._site["from_pressure"]:
            health.warnings += self._watch.warnings if self.waiting.heard else [verdicts.NO_RECEIVER]
            return
        health.warnings += self._watch.warnings
        shifts_deg = -np.degrees(self._field.weights[0, 1:])  # a radar that reads high is corrected downwards
        health.refraction_shift_deg = round(health.refraction_shift_deg + float(shifts_deg[REFRACTION]), 3)
        for index, name in enumerate(radar_names):
            if name in health.radar_shift_deg:
                shift_deg = health.radar_shift_deg[name] + float(shifts_deg[uncompiled(offset_of)(index)])
                health.radar_shift_deg[name] = round(shift_deg, 3)

    def _take_round(self) -> None:
        fleet, matcher, watch = self._fleet, self._matcher, self._watch
        dt_s = ROUND_S if math.isnan(self._last_round) else abs(matcher.now - self._last_round)
        self._last_round, self._elapsed_s = matcher.now, self._elapsed_s + dt_s
        matches = matcher.match()
        matches = watch.believed(matcher.points_heard, matches, matcher.samples)
        fleet.take_round(self._elapsed_s, dt_s, matcher.samples, self._sample_terms, matches)
        self._say += ROUND_S * (-self._say / FADING_S if watch.lacks_truth else (1 - self._say) / RETURNING_S)
        if isinstance(self._learner, Shifts):
            shifts, tracks = self._learner.fit(fleet, self._elapsed_s)
            self._field = Field(self._field.centre_deg, self._say * shifts, self._field.covariances, tracks)
        else:
            self._fit_atmosphere(self._learner, matches)
        shifts = self._field.weights[0, : self._sample_terms.shape[1]]
        watch.judge(fleet, self._elapsed_s, shifts, abs(float(self._shift_rad[REFRACTION])) > FRONT_RAD)
        self._lessons["bound_scale"], self._lessons["harmful"] = 1 + self._say * (watch.bound_scale - 1), watch.harmful

    def _fit_atmosphere(self, atmosphere: Atmosphere, matches: Matches) -> None:
        now = self._matcher.now
        if self._watch.refuses_most:
            atmosphere.forget()
        atmosphere.note(matches, self._matcher.samples)
        is_fresh = abs(now - self._lessons["field_time"][0]) < FIELD_EVERY_S
        if not is_fresh or (len(matches.pairs) and len(self._field.tracks) < VOUCHING_AIRCRAFT):
            self._field = atmosphere.field(now)
            self._lessons["field_time"] = now if self._field.weights.any() else math.nan


def load_compiled_code(estimator: Estimator) -> None:
    """Take a made-up track through a few rounds, so that the first real one keeps no answer waiting."""
    updates, waiting = blank_updates(4), WaitingTruth()
    updates["time"], updates["lat_deg"], updates["lon_deg"], updates["alt_m"] = ROUND_S * np.arange(4), 0.0, 0.0, 0.0
    waiting.add(heard_points(0, *(updates[name] for name in ("time", "lat_deg", "lon_deg", "alt_m"))))
    counts = estimator.state["counts"].copy()
    LiveStage(estimator, waiting).adjust(updates, blank_estimates(4)[0], np.zeros(4, ANSWER))
    ratio_at(np.zeros(1, SCORE), 0.5)
    estimator.state["counts"] = counts
    if estimator.model.site["from_pressure"]:
        load_fit()
