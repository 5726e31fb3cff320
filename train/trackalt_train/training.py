"""From recordings to a training run."""

import functools
import logging
import math

import keras
import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.matching import Matching
from trackalt_bridge.records import OPTIONAL_COLUMNS, Updates
from trackalt_edge.manifest import Training
from trackalt_train.config import Config
from trackalt_train.examples import Examples
from trackalt_train.model_fit import ModelFitter
from trackalt_train.network_fit import NetworkTrainer
from trackalt_train.radar_report import radar_biases
from trackalt_train.radar_sites import radar_sites
from trackalt_train.run_folder import Run
from trackalt_train.splits import Fold, split_flights

log = logging.getLogger("trackalt")

# A column that fewer updates than this have would make the rest `outside`.
USUAL_SHARE = 0.5
# Live calibration is given this long to settle before the held-out flights, as it would have on a device.
SETTLING_S = 3600.0
COSTS = {
    "plot_alt_m": "there is no filter on the plots and no live calibration, which can leave half as much error again",
    "snr_db": "weak plots cannot be told from strong ones, which leaves a few percent more error",
    "v_east_mps": "speed and aspect angle come from successive positions",
}


def _fields_to_use(updates: Updates, radar_count: int, config: Config) -> list[str]:
    fields = {name for name in OPTIONAL_COLUMNS if np.isfinite(updates[name]).mean() >= USUAL_SHARE}
    if not {"v_east_mps", "v_north_mps"} <= fields:
        fields -= {"v_east_mps", "v_north_mps"}
    if "plot_alt_m" in fields and "radar_id" not in fields and radar_count > 1:
        log.info("plot_alt_m is left out: with several radars it needs radar_id.")
        fields.remove("plot_alt_m")
    if "plot_alt_m" not in fields:
        fields -= {"plot_time"}
    if not config.snr:
        fields -= {"snr_db"}
    for name, cost in COSTS.items():
        if name not in fields:
            log.info("Without %s, %s.", name, cost)
    return [name for name in OPTIONAL_COLUMNS if name in fields]


def train(
    updates: Updates, matching: Matching, datum: str, given_sites: NDArray[np.void], config: Config, seed: int
) -> Run:
    """Fit a model to matched updates in time order. The seed fixes the result."""
    keras.utils.set_random_seed(seed)
    fields = _fields_to_use(updates, len(given_sites), config)
    updates = updates.copy()
    for name in set(OPTIONAL_COLUMNS) - set(fields):
        updates[name] = math.nan
    examples = Examples(updates, matching.true_alt_m)
    split = split_flights(np.where(examples.labelled, matching.flight, -1), updates["time"])
    log.info("Holding out %s.", split.method)
    sites = radar_sites(given_sites, examples.labelled_only_in(split.fit))
    for site in sites[len(given_sites) :]:
        log.info(
            "Radar %.15g has no given position; the data suggests %.3f, %.3f. That blurs ground reflection and aspect "
            "angle, and its bias in degrees is rough: give --radars if you can.",
            *site[["radar_id", "lat_deg", "lon_deg"]].item(),
        )

    fitter = ModelFitter(examples, sites, fields, config, seed, functools.cache(lambda n: NetworkTrainer(n, config)))
    fold_fits = []
    for number, fold in enumerate(split.folds if len(split.folds) > 1 else (), 1):
        log.info("Fitting fold %d of %d.", number, len(split.folds))
        fold_fits.append(fitter.fit(fold.fit))
    log.info("Fitting the model to %s updates.", f"{np.count_nonzero(split.fit):,}")
    fit = fitter.fit(split.fit, split.folds[0].choose if len(split.folds) == 1 else None)

    training = Training(
        fields=fields,
        datum=datum,
        first_time=float(updates["time"][0]),
        last_time=float(updates["time"][-1]),
        updates=len(updates),
        matched=matching.matched,
        flights=matching.flights,
        held_out=split.method,
        seed=seed,
        radars=radar_biases(fit.site_model, sites, len(given_sites), examples.labelled_only_in(split.fit)),
    )
    held_out = np.any([fold.choose | fold.report for fold in split.folds] or [split.fit], axis=0)
    kept = slice(np.searchsorted(updates["time"], updates["time"][held_out.argmax()] - SETTLING_S), None)
    folds = [Fold(fold.fit[kept], fold.choose[kept], fold.report[kept]) for fold in split.folds]
    return Run(config, training, fit, folds, fold_fits, examples[kept], split.group[kept])
