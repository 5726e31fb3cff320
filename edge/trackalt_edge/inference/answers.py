"""From the physics estimate and the networks' outputs to an answer, falling back as far as the update demands."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import SIGMAS_95, TRACK_ID_BYTES, Answer, Answers, Status, Update, Updates
from trackalt_edge.estimation import Estimate, Estimates
from trackalt_edge.estimation.arithmetic import length
from trackalt_edge.estimation.features import expected_size
from trackalt_edge.estimation.tracks import NO_TRACK
from trackalt_edge.site_model import Site, Sites, Stage

HEADS = 3  # correction, bound, error level
# The networks' inputs and state span [-1, 1), and their outputs OUTPUT_SPAN sigmas either way, all with zero at zero.
# The converter holds to it.
STEPS_PER_UNIT = 128
OUTPUT_SPAN = 4.0
OUTPUT_STEP = OUTPUT_SPAN / STEPS_PER_UNIT
# An `outside` update has no calibration of its own, so its bound errs on the wide side.
OUTSIDE_WIDENING = 1.3
UNCORRECTED_WIDENING = 1.5
# Where only a part of the CNN-LSTM's correction is taken, its bound is in doubt too.
UNSAID_WIDENING = 0.3


@compiled
def network_levels(correction_m: float, sigma_m: float, shift: float, spread: float) -> tuple[float, float]:
    """The physics stage's correction and sigma, as the CNN-LSTM refines them."""
    return correction_m + shift * sigma_m, sigma_m * 1.5**spread


@compiled
def tenths(value_m: float) -> float:
    return np.rint(value_m * 10) / 10 + 0.0  # adding zero turns -0.0 into 0.0


@compiled
def _bound_m(site: Site, estimate: Estimate, scale: float, sigma_m: float, untaken_m: float) -> float:
    """A simpler stage than the best estimate is off by their difference, `untaken_m`, too."""
    if site.flat_bound_m > 0:
        bound_m = site.flat_bound_m * (1.0 if estimate.usable_stage == Stage.NETWORK.value else OUTSIDE_WIDENING)
    elif estimate.usable_stage == Stage.NONE.value:
        # The difference may be large here, and is no noise to be scaled.
        bound_m = scale * SIGMAS_95 * sigma_m + abs(untaken_m)
    else:
        bound_m = scale * SIGMAS_95 * length(sigma_m, untaken_m)
    if estimate.usable_stage == Stage.NONE.value:
        return max(bound_m, UNCORRECTED_WIDENING * SIGMAS_95 * site.tracker_rmse_m)
    return bound_m


@compiled
def answer_one(
    site: Site, update: Update, estimate: Estimate, heads: tuple[float, float, float], window: float, answer: Answer
) -> None:
    for position in range(TRACK_ID_BYTES):
        answer.track_id[position] = update.track_id[position]
    answer.time, answer.status, answer.checked = update.time, estimate.status, update.checked
    if estimate.status == Status.UNUSABLE.value:
        answer.correction_m = answer.corrected_alt_m = answer.bound95_m = math.nan
        answer.error_m = answer.window_error_m = math.nan
        return

    if estimate.slot != NO_TRACK and estimate.usable_stage == Stage.NETWORK.value:
        best_m, sigma_m = network_levels(estimate.correction_m, estimate.sigma_m, estimate.say * heads[0], heads[1])
        error_m = expected_size(best_m, sigma_m) + heads[2] * estimate.sigma_m
        scale = (
            site.bound_scale
            * (1 + UNSAID_WIDENING * (1 - estimate.say))
            * (1 + site.climb_widening * estimate.climbing)
        )
    else:
        best_m, sigma_m = estimate.correction_m, estimate.sigma_m
        error_m = expected_size(best_m, sigma_m)
        scale = site.fallback_bound_scale * OUTSIDE_WIDENING
    stage = min(site.stage, estimate.usable_stage)
    if stage == Stage.NETWORK.value:
        correction_m = best_m
    elif stage == Stage.PHYSICS.value:
        correction_m = estimate.correction_m
    else:
        correction_m = site.constant_m if stage == Stage.CONSTANT.value else 0.0
    bound_m = length(_bound_m(site, estimate, scale, sigma_m, best_m - correction_m), SIGMAS_95 * estimate.doubt_m)

    answer.correction_m = tenths(correction_m)
    answer.corrected_alt_m = tenths(update.alt_m + answer.correction_m)
    answer.bound95_m = max(tenths(bound_m), 0.1)
    answer.error_m = tenths(max(error_m, 0.0))
    answer.window_error_m = tenths(max(estimate.window_error_m + window * estimate.window_sigma_m, 0.0))


@entry_point
def answer_all(
    sites: Sites,
    updates: Updates,
    estimates: Estimates,
    heads: NDArray[np.number],
    windows: NDArray[np.number],
    answers: Answers,
) -> None:
    """The networks' outputs are in steps of the int8 grid."""
    for row in range(len(updates)):
        levels = (heads[row, 0] * OUTPUT_STEP, heads[row, 1] * OUTPUT_STEP, heads[row, 2] * OUTPUT_STEP)
        answer_one(sites[0], updates[row], estimates[row], levels, windows[row, 0] * OUTPUT_STEP, answers[row])
