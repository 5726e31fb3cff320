"""Scale the bounds so that they hold 95 errors in 100 on flights, and days, that the model has not seen."""

import numpy as np

from trackalt_analysis.by_track import Mask
from trackalt_bridge.records import SIGMAS_95, Floats
from trackalt_convert.trial import Trial
from trackalt_edge.inference.answers import OUTSIDE_WIDENING
from trackalt_edge.site_model import Stage

COVERAGE = 0.95
# The model that ships has trained longer than the folds', and so fits its own flights more closely. And 95 in 100
# overall would be fewer in climbs.
SHIPPED_WIDENING = 1.075
# Folds of one day share its weather and its radars' state, so they cannot show how another day differs.
OTHER_DAY_WIDENING = 1.03
LEAST_SCALE = 0.1


def _covering(values: Floats) -> float:
    return float(np.quantile(values, COVERAGE, method="higher")) if len(values) else 1.0


def _needed_scales(trial: Trial, wanted_m: Floats, rows: Mask, stage: Stage, fallback: bool) -> Floats:
    """For each of these updates, the scale at which its bound would just hold."""
    answers = trial.fallback_answers(stage=stage) if fallback else trial.answers(trial.int8_outputs, stage=stage)
    usable = trial.estimates["usable_stage"]
    rows = rows & (usable != Stage.NONE if fallback else usable == Stage.NETWORK)
    doubt_m2 = (SIGMAS_95 * trial.estimates["doubt_m"][rows]) ** 2  # which no scale changes
    error_m2, bound_m2 = (wanted_m - answers["correction_m"])[rows] ** 2, answers["bound95_m"][rows] ** 2
    scales = np.sqrt(np.maximum(error_m2 - doubt_m2, 0) / np.maximum(bound_m2 - doubt_m2, 0.01))
    return np.asarray(np.maximum(scales * (OUTSIDE_WIDENING if fallback else 1.0), LEAST_SCALE))


def bound_scales(
    final: Trial, folds: list[tuple[Trial, Mask]], wanted_m: Floats, stage: Stage, fallback: bool
) -> tuple[float, list[float]]:
    """The scale for the model that ships, and for each fold's.

    Each network comes out a little wider or narrower, so a scale does not carry over from one to another. What carries
    over is how much more it must be for unseen flights than for those that the model learnt from.
    """
    labelled = np.isfinite(wanted_m)
    seen = [_covering(_needed_scales(trial, wanted_m, labelled & ~rows, stage, fallback)) for trial, rows in folds]
    unseen = [_needed_scales(trial, wanted_m, rows, stage, fallback) for trial, rows in folds]
    optimism = _covering(np.concatenate([scales / own for scales, own in zip(unseen, seen, strict=True)]))
    return SHIPPED_WIDENING * _covering(_needed_scales(final, wanted_m, labelled, stage, fallback)) * optimism, [
        own * optimism for own in seen
    ]


def flat_bound_m(errors_m: Floats) -> float:
    """The one bound that would hold for all these errors alike."""
    return max(_covering(np.abs(errors_m)), 0.1)
