"""Where the radars stand: as the user says, or else as the data suggests."""

import numpy as np
import scipy.optimize
from numpy.typing import NDArray

from trackalt_analysis.matching.flight_paths import EARTH_RADIUS_M, earth_centred_m
from trackalt_analysis.truth import RADAR_SITE
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats
from trackalt_edge.site_model import MAX_RADARS
from trackalt_train.examples import Examples
from trackalt_train.physics.surfaces import MIN_PLOTS

MAX_ROWS = 20_000
GRID_STEPS = 9


def _lat_lon_deg(point_m: Floats) -> tuple[float, float]:
    x, y, z = point_m
    return float(np.degrees(np.arctan2(z, np.hypot(x, y)))), float(np.degrees(np.arctan2(y, x)))


def _located(examples: Examples) -> tuple[float, float]:
    """The spot from which the plots' height errors best grow with range, and their SNR best falls with it."""
    examples = examples[:: -(-len(examples) // MAX_ROWS)]
    ground_m = earth_centred_m(examples.updates)
    centre_m = ground_m.mean(axis=0)
    size_m = max(float(np.sqrt(ground_m.var(axis=0).sum())), 1.0)
    east = np.cross([0, 0, 1], centre_m) / max(np.hypot(*centre_m[:2]), 1.0)
    axes_m = size_m * np.array([east, np.cross(centre_m / EARTH_RADIUS_M, east)])
    error_m = np.abs(examples.updates["plot_alt_m"] - examples.true_alt_m)
    clues = [
        np.log(error_m + np.median(error_m[error_m >= 0]) / 4 + 1) if (error_m >= 0).any() else error_m,
        -examples.updates["snr_db"],
    ]
    clues = [clue for clue in clues if np.isfinite(clue).sum() >= MIN_PLOTS and np.nanstd(clue) > 0]

    def misfit(offset: Floats) -> float:
        log_range = np.log(((ground_m - centre_m - offset @ axes_m) ** 2).sum(axis=1) + (size_m / 10) ** 2)
        fits = [np.corrcoef(log_range[np.isfinite(clue)], clue[np.isfinite(clue)])[0, 1] for clue in clues]
        return float(sum(np.log(1 - max(np.nan_to_num(fit), 0) ** 2 + 1e-9) for fit in fits) + 1e-4 * offset @ offset)

    steps = np.linspace(-2, 2, GRID_STEPS)
    start = min((np.array([x, y]) for x in steps for y in steps), key=misfit)
    best = scipy.optimize.minimize(misfit, start, method="Powell", options={"xtol": 1e-3})
    return _lat_lon_deg(centre_m + best.x @ axes_m)


def radar_sites(given: NDArray[np.void], examples: Examples) -> NDArray[np.void]:
    """The given sites, then one for each other radar that the feed names. With neither, one stands for them all."""
    examples = examples[examples.labelled]
    radar_id = examples.updates["radar_id"]
    named, counts = np.unique(radar_id[np.isfinite(radar_id)], return_counts=True)
    missing = np.setdiff1d(named[counts >= MIN_PLOTS], given["radar_id"])
    if len(given) + len(missing) > MAX_RADARS:
        raise InputError(
            f"There are {len(given) + len(missing)} radars, and a model holds at most {MAX_RADARS}. "
            "Train one model for each part of the network."
        )
    ground_m = min(float(examples.true_alt_m.min()), 0.0)
    found = [(number, *_located(examples[radar_id == number]), ground_m) for number in missing]
    if not len(given) and not found:
        found = [(0, *_located(examples), ground_m)]
    return np.concatenate([given, np.array(found, RADAR_SITE)])
