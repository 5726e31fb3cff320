"""Today's field of true height minus pressure altitude, and how sure it is, from the aircraft that have been heard.

It is a Gaussian process in the terms of `air` and in time. Each aircraft's height has an offset of its own, which may
be anything until other aircraft bear it out.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.geometry import dot, moved
from trackalt_edge.live import air
from trackalt_edge.live.matcher import Matches
from trackalt_edge.live.paths import NOBODY, Pair, Pairs, Rows
from trackalt_edge.live.samples import Sample, Samples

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
_TIME, _ALT, _GAP, _GROUND = range(4)  # the last is the first of three
_UNKNOWN_OFFSET_M2 = air.PRIOR[0, 0]
Leg: TypeAlias = Any
Legs: TypeAlias = NDArray[np.void]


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


@compiled
def _latest_leg(legs: Legs, count: int, pair: Pair) -> int:
    """Of this aircraft, whose legs all get its present track."""
    latest = NOBODY
    for row in range(count):
        if legs[row].aircraft == pair.aircraft:
            latest, legs[row].track = row, pair.track
    return latest


@compiled
def _goes_on(leg: Leg, sample: Sample) -> bool:
    line = moved(sample.ground_m, leg.start[_GROUND:], -1.0)
    near = abs(sample.time - leg.start[_TIME]) < LEG_S and abs(sample.alt_m - leg.start[_ALT]) < LEG_RISE_M
    return near and dot(line, line) < LEG_LENGTH_M**2


@entry_point
def _extend_legs(legs: Legs, count: int, samples: Samples, pairs: Pairs, rows: Rows, true_alt_m: Floats) -> int:
    """There must be a blank leg for each pair after the first `count`. Returns how many are in use then."""
    for pair in pairs:
        last = pair.end - 1
        while last >= pair.first and not samples[rows[last]].teaches:
            last -= 1
        if last < pair.first:
            continue
        row = _latest_leg(legs, count, pair)
        if row == NOBODY or not _goes_on(legs[row], samples[rows[last]]):
            legs[count].aircraft, legs[count].track = pair.aircraft, pair.track
            legs[count].offset_m2 = _UNKNOWN_OFFSET_M2 if row == NOBODY else legs[row].offset_m2
            row, count = count, count + 1
        leg = legs[row]
        for at in range(pair.first, last + 1):
            sample = samples[rows[at]]
            if sample.teaches:
                # What the networks explain of the gap is no part of the field.
                gap_m, ground_m = true_alt_m[at] - sample.engine_alt_m, sample.ground_m
                for index, value in enumerate(
                    (sample.time, sample.alt_m, gap_m, ground_m[0], ground_m[1], ground_m[2])
                ):
                    leg.sums[index] += value
                    leg.start[index] = leg.start[index] if leg.count else value
                leg.count += 1
    return count


@entry_point
def _add_outer_products(sums: Floats, which: Rows, left: Floats, right: Floats) -> None:
    for at in range(len(which)):
        for row in range(air.TERMS):
            for column in range(air.TERMS):
                sums[which[at], row, column] += left[at, row] * right[at, column]


class Atmosphere:
    def __init__(self) -> None:
        self._legs = np.zeros(0, LEG)  # the oldest first

    def forget(self) -> None:
        self._legs = self._legs[:0]

    def note(self, matches: Matches, samples: Samples) -> None:
        """Take in a round."""
        count, (pairs, rows, true_alt_m) = len(self._legs), matches
        legs = np.zeros(count + len(pairs), LEG)
        legs[:count] = self._legs
        self._legs = legs[: _extend_legs(legs, count, samples, pairs, rows, true_alt_m)]

    def field(self, now: float) -> Field:
        self._legs = self._legs[abs(now - self._legs["start"][:, _TIME]) < GONE_AFTER_S][-MAX_LEGS:]
        if not len(legs := self._legs):
            return unknown_field()
        means = legs["sums"] / legs["count"][:, None]
        x, y, z = means[:, _GROUND:].mean(axis=0)
        centre_deg = np.degrees([math.atan2(z, math.hypot(x, y)), math.atan2(y, x)])
        terms, age_s = np.empty((len(legs), air.TERMS)), abs(now - means[:, _TIME])
        air.air_terms_all(centre_deg, means[:, _GROUND:].copy(), means[:, _ALT].copy(), terms)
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
        weights, covariance = with_now @ pull, air.PRIOR - gain @ with_now.T
        if weights @ _PRIOR_INVERSE @ weights > UNHEARD_OF_SIGMAS**2:
            return unknown_field()
        lately = np.unique(member[age_s < OWN_TRACK_S])
        lately = lately[np.argsort(legs["track"][first[lately]], kind="stable")]
        # Undo each of those aircraft's share. Their legs make one system, with a block for each.
        whose, own = np.nonzero(member == lately[:, None])
        undone = np.linalg.solve((inverse * same)[own][:, own], gain[:, own].T)
        takes = np.arange(-1, len(lately))[:, None] == whose
        weights = weights - (takes * pull[own]) @ undone
        covariances = np.repeat(covariance[None], 1 + len(lately), axis=0)
        _add_outer_products(covariances, 1 + whose, *map(np.ascontiguousarray, (gain[:, own].T, undone)))
        kept = math.cos(math.pi / 2 * max(age_s.min() - FADES_AFTER_S, 0) / (GONE_AFTER_S - FADES_AFTER_S)) ** 2
        faded = kept**2 * covariances + (1 - kept**2) * air.PRIOR
        return Field(centre_deg, kept * weights, faded, legs["track"][first[lately]])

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


def load_fit() -> None:
    """Load the compiled code that only a first match would reach."""
    terms = np.zeros((1, air.TERMS))
    air.air_terms_all(np.zeros(2), np.zeros((1, 3)), np.zeros(1), terms)
    _add_outer_products(air.PRIOR[None].copy(), np.zeros(1, np.intp), terms, terms)
