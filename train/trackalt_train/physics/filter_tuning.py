"""Tune the vertical filter for the least error, by running the engine's own code over training flights."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from trackalt_bridge.records import Floats
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.estimation.imm import set_lost_mode
from trackalt_edge.site_model import SiteModel
from trackalt_train.examples import Examples

# Starting values. The modes are: level; a slow drift; a steady climb or descent; a manoeuvre between them.
DEFAULTS: dict[str, object] = {
    "switch_per_s": [[0, 3e-4, 1e-4, 1e-3], [2e-3, 0, 5e-4, 3e-3], [3e-3, 1e-3, 0, 6e-3], [2e-2, 1e-2, 3e-2, 0]],
    "alt_noise_m2ps": [0.1, 1.0, 1.0, 10.0],
    "climb_noise_m2ps3": [0, 0.01, 0.03, 0.5],
    "climb_decay_per_s": [0, 0.01, 0.001, 0.01],
    "climb_kick_m2ps2": [0, 0.5, 4.0, 10.0],
    "start_mode": [0.4, 0.1, 0.3, 0.2],
    "start_climb_m2ps2": 40.0,
    "start_spread": 3.0,
    "noise_scale": 1.0,
    "outlier_share": 0.02,
    "slope_trust": 0.7,
    "track_spread": 2.0,
    "track_overlap": 0.8,
}
WITHOUT_PLOTS: dict[str, object] = {"noise_scale": 6.0, "jump_lead": 1.5, "rise_lead": 1.5}
WITH_PLOTS_ONLY = ("slope_trust",)
SHARES = ("outlier_share", "slope_trust", "track_overlap")
# A step of one in a logarithm must lower the mean squared error by about this share, so that little data moves little.
STIFFNESS = 2e-4
STIFFNESS_UPDATES = 20.0
MAX_STEPS = 7
FINITE_STEP = 0.05


def _defaults(model: SiteModel) -> dict[str, Floats]:
    """Those that concern this model's feed."""
    site = model.site[0]
    defaults = DEFAULTS if site["uses_plots"] else DEFAULTS | WITHOUT_PLOTS
    idle = (() if site["uses_plots"] else WITH_PLOTS_ONLY) + (() if site["uses_climb"] else ("jump_lead",))
    return {name: np.array(values, float) for name, values in defaults.items() if name not in idle}


def _apply(model: SiteModel, steps: Floats) -> None:
    """Set each nonzero default, moved by its step in logarithm or, for a share, in log-odds."""
    used = 0
    for name, values in _defaults(model).items():
        free = values > 0
        own, used = steps[used : used + free.sum()], used + free.sum()
        values[free] = (
            scipy.special.expit(scipy.special.logit(values[free]) + own)
            if name in SHARES
            else values[free] * np.exp(own)
        )
        tuned_modes: Any = (0, *map(slice, values.shape))
        model.site[name][tuned_modes] = values / values.sum() if name == "start_mode" else values
    set_lost_mode(model.site[0])


def _no_steps(model: SiteModel) -> Floats:
    return np.zeros(sum(map(np.count_nonzero, _defaults(model).values())))


def set_default_filter(model: SiteModel) -> None:
    _apply(model, _no_steps(model))


def tune_filter(model: SiteModel, sets: list[tuple[Examples, float]]) -> None:
    """Gauss-Newton on the errors of each set of flights, which count with the given weights."""

    def errors_m(steps: Floats) -> list[Floats]:
        trial = model.copy()
        _apply(trial, steps)
        trial.site["self_calibrates"] = trial.site["compares_radars"] = (
            False  # it needs whole traffic, and these are samples
        )
        return [(each.correction_m - Estimator(trial).corrections_m(each.updates))[each.labelled] for each, _ in sets]

    start = _no_steps(model)
    first = errors_m(start)
    scales = [np.sqrt(weight / (np.sum(error_m**2) + 1e-9)) for error_m, (_, weight) in zip(first, sets, strict=True)]
    stiffness = np.sqrt(STIFFNESS + STIFFNESS_UPDATES / len(first[0]) / 10)

    def residuals(steps: Floats) -> Floats:
        return np.concatenate([*map(np.multiply, errors_m(steps), scales), stiffness * steps])

    def jacobian(steps: Floats) -> Floats:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            here, *moved = pool.map(residuals, [steps, *(steps + FINITE_STEP * np.eye(len(steps)))])
        return np.asarray((np.array(moved) - here).T / FINITE_STEP)

    best = scipy.optimize.least_squares(
        residuals, start, jacobian, bounds=(-7, 7), max_nfev=MAX_STEPS, ftol=2e-3, x_scale=2.0
    )
    _apply(model, best.x)
