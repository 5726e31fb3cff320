"""From recordings to a training run."""

import functools
import logging
import math
from itertools import pairwise

import keras
import numpy as np
from numpy.typing import NDArray

from trackalt_analysis import progress
from trackalt_analysis.atmosphere import Air
from trackalt_analysis.matching.match import Matching
from trackalt_analysis.scores import rms
from trackalt_analysis.threads import one_blas_thread
from trackalt_bridge.feed import PRESSURE, RADAR
from trackalt_bridge.records import OPTIONAL_COLUMNS, Updates
from trackalt_bridge.values import radar_name
from trackalt_edge.estimation.column_checks import Check
from trackalt_edge.model.manifest import FoldScore, Training
from trackalt_train.config import Config
from trackalt_train.examples import Examples
from trackalt_train.model_fit import FOLD_EFFORT, ModelFitter
from trackalt_train.networks.fit import NetworkTrainer
from trackalt_train.physics.radar_report import radar_biases
from trackalt_train.physics.radar_sites import radar_sites
from trackalt_train.run_folder import Run
from trackalt_train.splits import Split, split_flights

log = logging.getLogger("trackalt")

# A column that fewer updates than this have would make the rest `outside`.
USUAL_SHARE = 0.5
# More matched updates than this from each fold would hardly sharpen the choice of stages or the bounds.
JUDGED_UPDATES = 200_000
COSTS = {
    "plot_alt_m": "there is no filter on the plots and no live calibration, which can leave half as much error again",
    "snr_db": "weak plots cannot be told from strong ones, which leaves a few percent more error",
    "v_east_mps": "speed and aspect angle come from successive positions",
}
# These columns add so little to pressure altitude that they are used only if this share of the updates has them.
PRESSURE_SHARE, PRESSURE_COLUMNS = 0.99, ("v_east_mps", "v_north_mps", "v_up_mps")


def _fields_to_use(updates: Updates, from_pressure: bool, radar_count: int, config: Config) -> list[str]:
    wanted, share = (PRESSURE_COLUMNS, PRESSURE_SHARE) if from_pressure else (OPTIONAL_COLUMNS, USUAL_SHARE)
    fields = {name for name in wanted if np.isfinite(updates[name]).mean() >= share}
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
        if name in wanted and name not in fields:
            log.info("Without %s, %s.", name, cost)
    return [name for name in OPTIONAL_COLUMNS if name in fields]


@one_blas_thread()
def train(
    updates: Updates,
    matching: Matching,
    datum: str,
    given_sites: NDArray[np.void],
    config: Config,
    seed: int,
    air: Air | None = None,
) -> Run:
    """Fit a model to matched updates in time order. The seed fixes the result.

    With `air`, the altitudes are pressure altitudes, and the model learns what the atmosphere leaves of their error.
    """
    keras.utils.set_random_seed(seed)
    real = ~updates["made_up"]
    updates = updates[real]
    if air:
        air = air.among(real)
    fields = _fields_to_use(updates, bool(air), len(given_sites), config)
    for name in set(OPTIONAL_COLUMNS) - set(fields):
        updates[name] = math.nan
    true_alt_m = matching.true_alt_m[real]
    examples = Examples(updates, true_alt_m - air.lift_m if air else true_alt_m)
    split = split_flights(np.where(examples.labelled, matching.flight[real], -1), updates["time"])
    log.info("Holding out %s.", split.method)
    sites = radar_sites(given_sites, examples)
    for site in () if air else sites[len(given_sites) :]:
        log.info(
            "Radar %s has no given position; the data suggests %.3f, %.3f. That blurs ground reflection and aspect "
            "angle, and its bias in degrees is rough: give --radars if you can.",
            radar_name(site["radar_id"]),
            site["lat_deg"],
            site["lon_deg"],
        )

    trainer_for = functools.cache(lambda inputs: NetworkTrainer(inputs, config))
    fitter = ModelFitter(examples, split.flight, sites, fields, config, seed, trainer_for, from_pressure=bool(air))
    fold_fits, fold_scores = [], []
    efforts = np.cumsum([0.0, *[FOLD_EFFORT**0.5] * len(split.folds), 1.0])  # much of a fit does not shrink with it
    with progress.step("Training") as reach:
        parts = [progress.part_of(reach, *shares) for shares in pairwise(efforts / efforts[-1])]
        for number, (rows, part) in enumerate(zip(split.folds, parts, strict=False), 1):
            held_out = split.flights_in(rows, updates["time"])
            log.info("Fitting without fold %d of %d: %s.", number, len(split.folds), held_out)
            fold_fits.append(fitter.fit(held_out=rows, reach=part))
            errors_m = rms((true_alt_m - updates["alt_m"])[rows]), fold_fits[-1].physics_rmse_m
            log.info("  RMSE on that fold alone: tracker %.1f m, physics stage %.1f m.", *errors_m)
            fold_scores.append(FoldScore(held_out, *errors_m))
        log.info("Fitting the model to all %s updates.", f"{np.count_nonzero(examples.labelled):,}")
        stop_after = max((each.curves.stopped_after for each in fold_fits), default=None)
        fit = fitter.fit(stop_after=stop_after, reach=parts[-1])

    if skipped := [check.name.lower() for check in Check if fit.site_model.site["skipped_checks"][0] >> check & 1]:
        log.warning(
            "The recording fails these checks of its own columns: %s. Check their units and the plots' heights. "
            "The model learns the feed as it is, and will not warn of this.",
            ", ".join(skipped),
        )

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
        radars=[] if air else radar_biases(fit.site_model, sites, len(given_sites), examples),
        folds=fold_scores,
        altitude=PRESSURE if air else RADAR,
    )
    kept = np.zeros(len(updates), bool)
    for rows in split.folds or [examples.labelled]:
        first, last = np.flatnonzero(rows)[:JUDGED_UPDATES][[0, -1]]
        kept[first : last + 1] = True
    judged = Split(
        [rows[kept] for rows in split.folds], split.flight[kept], split.group[kept], split.across_days, split.method
    )
    return Run(config, training, fit, judged, fold_fits, examples[kept], air and air.among(kept))
