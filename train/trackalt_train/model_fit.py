"""Fit one float model: the physics stage, and then both networks on what the engine makes of the flights."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.runs import Mask
from trackalt_analysis.scores import rms, window_mean
from trackalt_bridge.records import Floats
from trackalt_edge.estimator import Estimator
from trackalt_edge.site_model import SiteModel
from trackalt_train.config import Config
from trackalt_train.examples import Examples
from trackalt_train.network_fit import Lesson, NetworkTrainer
from trackalt_train.reflights import Reflights
from trackalt_train.run_folder import Fit
from trackalt_train.sequences import Float32s, scaled_inputs, set_inputs
from trackalt_train.site_fit import fit_site
from trackalt_train.svm import Svm, fit_svm

log = logging.getLogger("trackalt")

# Flights are repeated until there are about this many updates; a long recording needs no repeats.
ENOUGH_UPDATES = 1_200_000
# For this many sets of usual flights, real or repeated, there is one of unusual ones.
USUAL_SETS_PER_UNUSUAL = 3
# A climb starts before any plot shows it, so bounds that hold 95 times in 100 overall would fail most where they
# matter most. A bound missed in a climb or descent costs this many times more.
CLIMBING_MPS, CLIMB_CAUTION = 4.0, 2.5


@dataclass
class _Material:
    """Sets of flights end to end, the real ones first, as the engine saw them."""

    estimates: NDArray[np.void]
    features: Float32s
    wanted_m: Floats
    window_error_m: Floats
    weight: Floats
    caution: Floats

    @classmethod
    def of(cls, model: SiteModel, sets: list[tuple[Examples, float]]) -> "_Material":
        parts = [
            (
                *Estimator(model).estimate(each.updates),
                each.correction_m,
                window_mean(np.abs(each.correction_m), each.track),
                weight * each.labelled,
                np.where(np.abs(each.true_climb_mps) > CLIMBING_MPS, CLIMB_CAUTION, 1.0),
            )
            for each, weight in sets
            if len(each)
        ]
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _sets(
    model: SiteModel, real: Examples, config: Config, random: np.random.Generator
) -> list[tuple[Examples, float]]:
    """The flights to learn from, each set with its weight."""
    sets = [(real, 1.0)]
    if config.physics:
        reflights = Reflights(model, real.some_tracks(ENOUGH_UPDATES // USUAL_SETS_PER_UNUSUAL))
        repeats = min(config.repeats, ENOUGH_UPDATES // int(real.labelled.sum()))
        sets += [(reflights.repeated(random), 1.0) for _ in range(repeats)]
        unusual = -(-len(sets) // USUAL_SETS_PER_UNUSUAL) if config.reflown_weight else 0
        sets += [(reflights.unusual(random), config.reflown_weight) for _ in range(unusual)]
    return sets


def _fit_window_error(
    model: SiteModel, material: _Material, rows: Mask, config: Config, random: np.random.Generator
) -> Svm:
    estimates = material.estimates[rows]
    excess = (material.window_error_m[rows] - estimates["window_error_m"]) / estimates["window_sigma_m"]
    inputs = scaled_inputs(model.window_inputs, material.features[rows])
    return fit_svm(inputs, excess, estimates["window_sigma_m"], config, random)


@dataclass
class ModelFitter:
    """What the fits of all folds share."""

    examples: Examples
    sites: NDArray[np.void]
    fields: list[str]
    config: Config
    seed: int
    trainer_for: Callable[[int], NetworkTrainer]

    def fit(self, rows: Mask, choose: Mask | None = None) -> Fit:
        """Weights come from `rows` alone. `choose` picks the CNN-LSTM's best epoch."""
        config, random = self.config, np.random.default_rng(self.seed)
        real = self.examples.labelled_only_in(rows)
        model = fit_site(real, self.sites, self.fields, config, random)
        material = _Material.of(model, _sets(model, real, config, random))
        estimates = material.estimates
        taught = (material.weight > 0) & (estimates["window_sigma_m"] > 0)
        set_inputs(model, config, material.features[np.flatnonzero(taught)[:: -(-int(taught.sum()) // 100_000)]])
        inputs, unit_m = scaled_inputs(model.step_inputs, material.features), rms(estimates["sigma_m"][taught])

        check, real_rows = None, slice(len(real))
        if choose is not None:
            before_m = self.examples.correction_m
            check = Lesson.of(
                inputs[real_rows], estimates[real_rows], before_m, choose.astype(float), np.ones(len(real)), unit_m
            )
            after_m = before_m - estimates["correction_m"][real_rows]
            log.info(
                "  Held-out RMSE: tracker %.1f m, physics stage %.1f m.", rms(before_m[choose]), rms(after_m[choose])
            )
            log.info("Training the CNN-LSTM, then the SVM.")
        lesson = Lesson.of(inputs, estimates, material.wanted_m, material.weight, material.caution, unit_m)
        weights, curves = self.trainer_for(inputs.shape[1]).fit(lesson, check, random)

        taught[len(real) :] = False  # the SVM is about the real tracker, which the other sets only imitate
        return Fit(model, weights, _fit_window_error(model, material, taught, config, random), curves)
