"""Adjust the engine's answers by what truth has taught, and keep samples of them for the next round to learn from."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Answer, Answers, Floats, Status, Update, Updates
from trackalt_edge.estimation.geometry import place_at
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.estimation.surface import track_view
from trackalt_edge.inference.answers import SIGMAS_95, UNCORRECTED_WIDENING, tenths
from trackalt_edge.live.samples import NO_SAMPLE, Sample, Samples, is_round_due, take_sample, track_key
from trackalt_edge.site_model import Radars, Site, Sites, Stage

LESSON = np.dtype([("bound_scale", "f8"), ("harmful", "?")], align=True)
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
def _lift(answer: Answer, update: Update, lift_m: float, bound_m: float) -> None:
    # The expected size of the tracker's error moves with the correction.
    error_m = math.sqrt(max(answer.error_m**2 + lift_m * (2 * answer.correction_m + lift_m), 0.0))
    answer.window_error_m = tenths(max(answer.window_error_m + error_m - answer.error_m, 0.0))
    answer.correction_m, answer.error_m = tenths(answer.correction_m + lift_m), tenths(error_m)
    answer.corrected_alt_m, answer.bound95_m = tenths(update.alt_m + answer.correction_m), max(tenths(bound_m), 0.1)


@compiled
def _withhold(site: Site, counts: Any, answer: Answer, update: Update) -> None:
    answer.bound95_m = max(answer.bound95_m, tenths(UNCORRECTED_WIDENING * SIGMAS_95 * site.tracker_rmse_m))
    answer.correction_m, answer.corrected_alt_m = 0.0, tenths(update.alt_m)
    if answer.status != Status.OUTSIDE.value:
        counts.answers[answer.status] -= 1
        answer.status = Status.OUTSIDE.value
        counts.answers[answer.status] += 1
        counts.outside[Reason.HARM.value] += 1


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
    shifts: Floats,
    heard_tracks: Keys,
) -> int:
    """Stops after an update that makes a round due, and returns how many it has done. Otherwise returns -1."""
    site, sampling = sites[0], samplings[0]
    lesson: Lesson = lessons[0]
    for row in range(len(updates)):
        update, answer = updates[row], answers[row]
        if answer.status in (Status.UNUSABLE.value, Status.LATE.value):
            continue
        track, corrects = track_key(update.track_id), estimates[row].usable_stage != Stage.NONE.value
        engine_alt_m, engine_bound_m = answer.corrected_alt_m, answer.bound95_m
        if corrects:
            terms[0] = 1.0
            track_view(site, radars, place_at(update.lat_deg, update.lon_deg), engine_alt_m, terms[1:])
            own, lift_m = shifts[_shifts_for(track, heard_tracks)], 0.0
            for term in range(len(terms)):
                lift_m += own[term] * terms[term]
            _lift(answer, update, lift_m, engine_bound_m * lesson.bound_scale)
        at = take_sample(sampling, samples, update, track)
        if at != NO_SAMPLE:
            sample: Sample = samples[at]
            sample.teaches, sample.engine_alt_m, sample.engine_bound_m = corrects, engine_alt_m, engine_bound_m
            sample.corrected_alt_m, sample.bound_m = answer.corrected_alt_m, answer.bound95_m
            for term in range(len(terms)):
                sample_terms[at, term] = terms[term]
        if lesson.harmful:
            _withhold(site, states[0].counts, answer, update)
        if is_round_due(sampling):
            return row + 1
    return -1
