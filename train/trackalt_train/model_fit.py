"""Fit one float model: the physics stage, and then both networks on what the engine makes of the flights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import Ints, Mask
from trackalt_analysis.progress import Reach, part_of, unwatched
from trackalt_analysis.scores import rms, window_mean
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.estimator import Estimator, blank_estimates
from trackalt_edge.site_model import SiteModel
from trackalt_train.config import Config
from trackalt_train.examples import Examples
from trackalt_train.networks.emphasis import FlightSet, Origin
from trackalt_train.networks.fit import Lesson, NetworkTrainer
from trackalt_train.networks.sequences import Float32s, scaled_in_place, scaled_inputs, set_inputs
from trackalt_train.networks.svm import Svm, fit_svm
from trackalt_train.physics.reflights import Reflights
from trackalt_train.physics.site_fit import fit_site, open_to_all_air
from trackalt_train.run_folder import FloatModel

# Flights are repeated until there are about this many updates; a long recording needs no repeats.
ENOUGH_UPDATES = 1_200_000
# A fold's model only has to show what the one that ships is worth, so it gets this share of the rows and the steps.
FOLD_EFFORT = 0.4
# For this many sets of usual flights, real or repeated, there is one of unusual ones, and one with manoeuvres.
USUAL_SETS_PER_UNUSUAL, USUAL_SETS_PER_MANOEUVRING = 3, 6
# Rows whose sigma is beyond this many times the tracker's RMSE count less: a few would drown out all the others.
WIDEST_RMSES = 1.5
# About these shares of a fit's time have passed after the physics stage, and before and after the epochs.
PHYSICS_DONE, EPOCHS_DONE = 0.25, (0.5, 0.95)


@dataclass
class _Material:
    """Sets of flights end to end, the real ones first, as the engine saw them."""

    estimates: NDArray[np.void]
    features: Float32s
    wanted_m: Floats
    window_error_m: Floats
    emphasis: NDArray[np.void]

    @classmethod
    def of(cls, model: SiteModel, sets: list[FlightSet]) -> "_Material":
        """This is most of training's memory, so the features are written in place, and `sets` is emptied meanwhile."""
        site = model.site[0]
        estimates, features, feature_rows = blank_estimates(sum(len(each.flights) for each in sets))
        parts, at = [], 0
        while sets:
            if not len(flights := (each := sets.pop(0)).flights):
                continue
            Estimator(model).estimate_into(flights.updates, estimates[at:], features[at:])
            window_error_m = window_mean(np.abs(flights.correction_m), flights.track)
            parts.append((flights.correction_m, window_error_m, each.emphasis(site["uses_plots"])))
            at += len(flights)
        material = cls(estimates, feature_rows, *(np.concatenate(column) for column in zip(*parts, strict=True)))
        material.emphasis["weight"] *= (
            np.minimum(WIDEST_RMSES * site["tracker_rmse_m"] / material.estimates["sigma_m"], 1) ** 2
        )
        return material


def _sets(model: SiteModel, real: Examples, config: Config, random: np.random.Generator) -> list[FlightSet]:
    sets = [FlightSet(real)]
    if config.physics:
        reflights = Reflights(model, real.some_tracks(ENOUGH_UPDATES // USUAL_SETS_PER_UNUSUAL))
        repeats = min(config.repeats, ENOUGH_UPDATES // int(real.labelled.sum()))
        sets += [FlightSet(reflights.repeated(random)) for _ in range(repeats)]
        for origin, fly, every in (
            (Origin.UNUSUAL, reflights.unusual, USUAL_SETS_PER_UNUSUAL),
            (Origin.MANOEUVRING, reflights.manoeuvring, USUAL_SETS_PER_MANOEUVRING),
        ):
            count = 1 + repeats // every if config.reflown_weight else 0
            sets += [FlightSet(fly(random), origin, config.reflown_weight) for _ in range(count)]
    return sets


def _fit_window_error(
    inputs: Float32s, material: _Material, rows: Mask, config: Config, random: np.random.Generator
) -> Svm:
    estimates = material.estimates[rows]
    excess = (material.window_error_m[rows] - estimates["window_error_m"]) / estimates["window_sigma_m"]
    return fit_svm(inputs, excess, estimates["window_sigma_m"], config, random)


@dataclass
class ModelFitter:
    """What the fits of all folds share."""

    examples: Examples
    flight: Ints
    sites: NDArray[np.void]
    fields: list[str]
    config: Config
    seed: int
    trainer_for: Callable[[int], NetworkTrainer]
    from_pressure: bool = False

    def fit(self, held_out: Mask | None = None, stop_after: int | None = None, reach: Reach = unwatched) -> FloatModel:
        """Learn from all flights but those `held_out`. `stop_after` is as for `NetworkTrainer.fit`."""
        config, random = self.config, np.random.default_rng(self.seed)
        real = self.examples if held_out is None else self.examples.labelled_only_in(~held_out)
        effort = 1.0 if held_out is None else FOLD_EFFORT
        model = fit_site(real, self.flight, self.sites, self.fields, config, random, effort)
        reach(PHYSICS_DONE)
        if self.from_pressure:
            open_to_all_air(model)
        material = _Material.of(model, _sets(model, real, config, random))
        estimates = material.estimates
        taught = (material.emphasis["weight"] > 0) & (estimates["window_sigma_m"] > 0)
        set_inputs(model, config, material.features[np.flatnonzero(taught)[:: -(-int(taught.sum()) // 100_000)]])
        unit_m = rms(estimates["sigma_m"][taught])
        taught[len(real) :] = False  # the SVM is about the real tracker, which the other sets only imitate
        window_inputs = scaled_inputs(model.window_inputs, material.features[: len(real)])[taught[: len(real)]]
        inputs = scaled_in_place(model.step_inputs, material.features)

        check, real_rows, before_m = None, slice(len(real)), self.examples.correction_m
        after_m = (before_m - estimates["correction_m"][real_rows])[real.labelled if held_out is None else held_out]
        if held_out is not None:
            emphasis = FlightSet(self.examples.labelled_only_in(held_out)).emphasis(model.site["uses_plots"][0])
            check = Lesson.of(inputs[real_rows], estimates[real_rows], before_m, emphasis, unit_m)
        lesson = Lesson.of(inputs, estimates, material.wanted_m, material.emphasis, unit_m)
        trainer, epochs = self.trainer_for(inputs.shape[1]), part_of(reach, *EPOCHS_DONE)
        weights, curves = trainer.fit(lesson, check, random, effort, stop_after, epochs)

        return FloatModel(
            model, weights, _fit_window_error(window_inputs, material, taught, config, random), curves, rms(after_m)
        )
