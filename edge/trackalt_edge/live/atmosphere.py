"""Today's field of true height minus pressure altitude, and how sure it is, from the aircraft that have been heard.

It is a Gaussian process in the terms of `air` and in time. Each aircraft's height has an offset of its own, which may
be anything until other aircraft bear it out.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.records import Floats
from trackalt_edge.live import air
from trackalt_edge.live.matcher import Matches
from trackalt_edge.live.samples import Samples

# A flight is averaged in legs of this size. The latest are kept, since the fit's cost grows with their cube.
LEG_RISE_M, LEG_LENGTH_M, LEG_S, MAX_LEGS = 700.0, 40_000.0, 600.0, 256
# An honest aircraft's error: one offset, a part that grows to this at 10 km, a slow wander, and noise in each leg.
OFFSET_M, HIGH_OFFSET_M, WANDER_M, WANDER_S, LEG_NOISE_M = 7.0, 7.0, 9.0, 200.0, 3.0
# About one aircraft in fifteen is hundreds of metres off. That adds this share of the variance with which the others
# can check an aircraft, and at most this much. One that is beyond so many sigmas of them is taken to be such a one.
UNCHECKED_SHARE, UNCHECKED_M, WRONG_SIGMAS = 0.1, 55.0, 2.0
# So many aircraft can show that the usual offset is larger. A standard normal's square has this median.
TELLING_AIRCRAFT, _MEDIAN_SQUARE = 6, 0.455
# With nothing heard for the first time the field begins to fade, and by the second it is gone.
FADES_AFTER_S, GONE_AFTER_S = 3600.0, 12 * 3600.0
# So long after an aircraft was last heard, its track still gets a field that was fitted without it.
OWN_TRACK_S = 900.0
# A field that is this far from the prior, over all its terms, is no weather. The truth must be wrong.
UNHEARD_OF_SIGMAS, _PRIOR_INVERSE = 12.0, np.linalg.inv(air.PRIOR)

LEG = np.dtype(
    [
        ("aircraft", "i8"),
        ("track", "i8"),
        ("offset_m2", "f8"),  # the variance of its aircraft's own offset
        ("count", "f8"),
        ("sums", "f8", (6,)),  # by the indices below
        ("start", "f8", (6,)),
    ]
)
_TIME, _ALT, _GAP, _GROUND = 0, 1, 2, slice(3, 6)


class Field(NamedTuple):
    """The first row is from all aircraft. Each further row is for one of `tracks`, and leaves out its aircraft."""

    centre_deg: Floats
    weights: Floats
    covariances: Floats
    tracks: NDArray[np.int64]  # ascending


def unknown_field() -> Field:
    return Field(np.full(2, np.nan), np.zeros((1, air.TERMS)), air.PRIOR[None].copy(), np.zeros(0, np.int64))


def _alike(apart_s: Floats, time_s: float) -> Floats:
    """Matérn's 3/2 kernel: the field has a trend, and the trend wanders."""
    scaled = math.sqrt(3) / time_s * apart_s
    return (1 + scaled) * np.exp(-scaled)


class Atmosphere:
    def __init__(self) -> None:
        self._legs = np.zeros(0, LEG)  # the oldest first

    def forget(self) -> None:
        self._legs = self._legs[:0]

    def note(self, matches: Matches, samples: Samples) -> None:
        for aircraft, track, first, end, _ in matches.pairs.tolist():
            self._note(aircraft, track, samples[matches.rows[first:end]], matches.true_alt_m[first:end])

    def _note(self, aircraft: int, track: int, samples: Samples, true_alt_m: Floats) -> None:
        """Take in a round of one aircraft. What the networks explain of its gap is no part of the field."""
        gap_m = true_alt_m - samples["engine_alt_m"]
        values = np.column_stack([samples["time"], samples["alt_m"], gap_m, samples["ground_m"]])[samples["teaches"]]
        if not len(values):
            return
        own = np.flatnonzero(self._legs["aircraft"] == aircraft)
        step = abs(values[-1] - self._legs["start"][own[-1]]) if len(own) else np.full(6, np.inf)
        if not (step[_TIME] < LEG_S and step[_ALT] < LEG_RISE_M and math.hypot(*step[_GROUND]) < LEG_LENGTH_M):
            offset_m2 = self._legs["offset_m2"][own[-1]] if len(own) else air.PRIOR[0, 0]
            self._legs = np.append(self._legs, np.array([(aircraft, 0, offset_m2, 0, 0, values[0])], LEG))
            own = np.append(own, len(self._legs) - 1)
        self._legs["track"][own] = track
        self._legs["count"][own[-1]] += len(values)
        self._legs["sums"][own[-1]] += values.sum(axis=0)

    def field(self, now: float) -> Field:
        self._legs = self._legs[abs(now - self._legs["start"][:, _TIME]) < GONE_AFTER_S][-MAX_LEGS:]
        if not len(legs := self._legs):
            return unknown_field()
        means = legs["sums"] / legs["count"][:, None]
        x, y, z = means[:, _GROUND].mean(axis=0)
        centre_deg = np.degrees([math.atan2(z, math.hypot(x, y)), math.atan2(y, x)])
        terms, age_s = np.empty((len(legs), air.TERMS)), abs(now - means[:, _TIME])
        air.air_terms_all(centre_deg, means[:, _GROUND].copy(), means[:, _ALT].copy(), terms)
        _, first, member = np.unique(legs["aircraft"], return_index=True, return_inverse=True)

        apart_s, with_now = abs(means[:, _TIME, None] - means[:, _TIME]), air.PRIOR @ terms.T
        same, high_m = member[:, None] == member, HIGH_OFFSET_M * means[:, _ALT] / 10_000
        kernel = same * (np.outer(high_m, high_m) + WANDER_M**2 * np.exp(-apart_s / WANDER_S))
        kernel += LEG_NOISE_M**2 * np.eye(len(legs))
        for part, time_s in (
            (slice(air.COLUMN_TERMS), air.COLUMN_TIME_S),
            (slice(air.COLUMN_TERMS, None), air.SIDEWAYS_TIME_S),
        ):
            kernel += terms[:, part] @ with_now[part] * _alike(apart_s, time_s)
            with_now[part] *= _alike(age_s, time_s)
        inverse = self._weigh_aircraft(kernel, means[:, _GAP], member, first)

        gain, pull = with_now @ inverse, inverse @ means[:, _GAP]
        weights, covariances = [with_now @ pull], [air.PRIOR - gain @ with_now.T]
        if weights[0] @ _PRIOR_INVERSE @ weights[0] > UNHEARD_OF_SIGMAS**2:
            return unknown_field()
        lately = np.unique(member[age_s < OWN_TRACK_S])
        lately = lately[np.argsort(legs["track"][first[lately]], kind="stable")]
        for aircraft in lately:
            own = np.flatnonzero(member == aircraft)
            undone = np.linalg.solve(inverse[own][:, own], gain[:, own].T)
            weights.append(weights[0] - pull[own] @ undone)
            covariances.append(covariances[0] + gain[:, own] @ undone)
        kept = math.cos(math.pi / 2 * max(age_s.min() - FADES_AFTER_S, 0) / (GONE_AFTER_S - FADES_AFTER_S)) ** 2
        faded = kept**2 * np.array(covariances) + (1 - kept**2) * air.PRIOR
        return Field(centre_deg, kept * np.array(weights), faded, legs["track"][first[lately]])

    def _weigh_aircraft(
        self, kernel: Floats, gap_m: Floats, member: NDArray[np.intp], first: NDArray[np.intp]
    ) -> Floats:
        """Judge each aircraft's offset by the others, and return the inverse of the kernel with those offsets."""
        own, offsets_m2 = np.eye(len(first))[member], self._legs["offset_m2"][first]
        inverse = np.linalg.inv(kernel + (own * offsets_m2) @ own.T)
        to_own = inverse @ own
        precisions = own.T @ to_own
        shown_m = gap_m @ to_own / precisions.diagonal()
        check_m2 = np.maximum(1 / precisions.diagonal() - offsets_m2, 0.0)
        usual_m2 = OFFSET_M**2
        if len(first) >= TELLING_AIRCRAFT:
            usual_m2 = max(usual_m2, float(np.median(shown_m**2 / _MEDIAN_SQUARE - check_m2)))
        honest_m2 = usual_m2 + np.minimum(UNCHECKED_SHARE * check_m2, UNCHECKED_M**2)
        judged_m2 = honest_m2 + np.maximum(shown_m**2 - WRONG_SIGMAS**2 * (check_m2 + usual_m2), 0.0)
        self._legs["offset_m2"] = judged_m2[member]
        change_m2 = (judged_m2 - offsets_m2)[:, None]  # by Woodbury's identity
        return inverse - to_own @ np.linalg.solve(np.eye(len(first)) + change_m2 * precisions, change_m2 * to_own.T)
