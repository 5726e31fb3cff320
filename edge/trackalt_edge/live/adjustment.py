"""Adjust the engine's answers by what truth has taught, and keep samples of them for the next round to learn from."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import SIGMAS_95, Answer, Answers, Floats, Status, Update, Updates
from trackalt_edge.estimation import admission
from trackalt_edge.estimation.arithmetic import length, weighed
from trackalt_edge.estimation.features import MEAN_SIZE_SQUARED, expected_size
from trackalt_edge.estimation.geometry import place_at
from trackalt_edge.estimation.reasons import Counts, Reason
from trackalt_edge.estimation.surface import track_view
from trackalt_edge.inference.answers import UNCORRECTED_WIDENING, tenths
from trackalt_edge.live import air
from trackalt_edge.live.samples import NO_SAMPLE, Sample, Samples, is_round_due, take_sample, track_key
from trackalt_edge.site_model import Radars, Site, Sites, Stage

# Where the atmosphere's sigma is over this, too little has been heard for an `ok`.
KNOWN_AIR_M = 40.0
# The update that ends a longer silence comes before its round, and must not get the field from before the silence.
STALE_FIELD_S = 900.0
# Truth scales no more of a bound than this many times the networks' part. The rest is the atmosphere's own doubt.
SCALED_BOUNDS = 2.0
_PRIOR = air.PRIOR

LESSON = np.dtype([("bound_scale", "f8"), ("harmful", "?"), ("field_time", "f8")], align=True)
Lesson: TypeAlias = Any
Records: TypeAlias = NDArray[np.void]
Keys: TypeAlias = NDArray[np.int64]


@compiled
def _shifts_for(track: int, heard_tracks: Keys) -> int:
    """A track whose aircraft is heard gets the row of shifts that was fitted without it, and any other the first."""
    low, high = 0, len(heard_tracks)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if heard_tracks[middle] < track else (low, middle)
    return low + 1 if low < len(heard_tracks) and heard_tracks[low] == track else 0


@compiled
def _lift(answer: Answer, update: Update, lift_m: float, sigma_m: float, bound_m: float) -> None:
    # The expected size of the tracker's error moves with the correction.
    added_m2 = lift_m * (2 * answer.correction_m + lift_m) + MEAN_SIZE_SQUARED * sigma_m**2
    error_m = math.sqrt(max(answer.error_m**2 + added_m2, 0.0))
    answer.window_error_m = tenths(max(answer.window_error_m + error_m - answer.error_m, 0.0))
    answer.correction_m, answer.error_m = tenths(answer.correction_m + lift_m), tenths(error_m)
    answer.corrected_alt_m, answer.bound95_m = tenths(update.alt_m + answer.correction_m), max(tenths(bound_m), 0.1)


@compiled
def _set_outside(counts: Counts, answer: Answer, reason: Reason) -> None:
    if answer.status not in (Status.OUTSIDE.value, Status.LATE.value):
        counts.answers[answer.status] -= 1
        answer.status = Status.OUTSIDE.value
        counts.answers[answer.status] += 1
        counts.outside[reason.value] += 1


@compiled
def _sigma_m(covariance: Floats, terms: Floats) -> float:
    variance_m2 = 0.0
    for term in range(len(terms)):
        if terms[term]:
            variance_m2 += terms[term] * weighed(terms, covariance[term])
    return math.sqrt(max(variance_m2, 0.0))


@compiled
def _leave_uncorrected(site: Site, answer: Answer, update: Update, terms: Floats) -> None:
    """With a bound for all that the tracker can be out by."""
    least_m = UNCORRECTED_WIDENING * site.tracker_rmse_m
    if site.from_pressure:
        air.air_terms(place_at(math.nan, math.nan), (0.0, 0.0, 0.0), update.alt_m, terms)
        least_m = _sigma_m(_PRIOR, terms)
        answer.error_m = answer.window_error_m = tenths(expected_size(0.0, least_m))
    answer.bound95_m = max(answer.bound95_m, tenths(SIGMAS_95 * least_m))
    answer.correction_m, answer.corrected_alt_m = 0.0, tenths(update.alt_m)


@entry_point
def adjust(
    sites: Sites,
    radars: Radars,
    states: Records,
    updates: Updates,
    estimates: Records,
    answers: Answers,
    samplings: Records,
    samples: Samples,
    sample_terms: NDArray[np.float32],
    terms: Floats,
    lessons: Records,
    centre_deg: Floats,
    weights: Floats,
    covariances: Floats,
    heard_tracks: Keys,
) -> int:
    """The last four are an `atmosphere.Field`. For pressure altitude, an estimate's doubt becomes the field's sigma.

    Stops after an update that makes a round due, and returns how many it has done. Otherwise returns -1.
    """
    site, sampling, centre = sites[0], samplings[0], place_at(centre_deg[0], centre_deg[1])
    lesson: Lesson = lessons[0]
    for row in range(len(updates)):
        update, answer = updates[row], answers[row]
        if answer.status == Status.UNUSABLE.value:
            continue
        track, late = track_key(update.track_id), answer.status == Status.LATE.value
        teaches = corrects = estimates[row].usable_stage != Stage.NONE.value
        engine_alt_m, engine_bound_m = answer.corrected_alt_m, answer.bound95_m
        own, place, sigma_m = _shifts_for(track, heard_tracks), place_at(update.lat_deg, update.lon_deg), 0.0
        if site.from_pressure:
            corrects &= abs(admission.unwrapped(sampling.clock, update.time) - lesson.field_time) < STALE_FIELD_S
            air.air_terms(centre, place.ground_m, update.alt_m, terms)
            sigma_m = estimates[row].doubt_m = _sigma_m(covariances[own], terms) if corrects else math.inf
        elif corrects:
            terms[0] = 1.0
            track_view(site, radars, place, engine_alt_m, terms[1:])
        if corrects:
            scaled_m, engine_bound_m = SCALED_BOUNDS * engine_bound_m, length(engine_bound_m, SIGMAS_95 * sigma_m)
            bound_m = engine_bound_m + (lesson.bound_scale - 1) * min(engine_bound_m, scaled_m)
            _lift(answer, update, weighed(terms, weights[own]), sigma_m, bound_m)
        elif site.from_pressure:
            _leave_uncorrected(site, answer, update, terms)
            engine_bound_m = answer.bound95_m
        if late:
            continue
        at = take_sample(sampling, samples, update, track, place.ground_m)
        if at != NO_SAMPLE:
            sample: Sample = samples[at]
            sample.teaches, sample.engine_alt_m, sample.engine_bound_m = teaches, engine_alt_m, engine_bound_m
            sample.corrected_alt_m, sample.bound_m = answer.corrected_alt_m, answer.bound95_m
            for term in range(sample_terms.shape[1]):
                sample_terms[at, term] = terms[term]
        if lesson.harmful:
            _leave_uncorrected(site, answer, update, terms)
            _set_outside(states[0].counts, answer, Reason.HARM)
        elif sigma_m > KNOWN_AIR_M:
            _set_outside(states[0].counts, answer, Reason.UNKNOWN_AIR)
        if is_round_due(sampling):
            return row + 1
    return -1
