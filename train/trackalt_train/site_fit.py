"""Fit everything in a model that is not a network."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from trackalt_analysis.flight_paths import earth_centred_m
from trackalt_analysis.scores import rms
from trackalt_bridge.jit import uncompiled
from trackalt_bridge.records import Floats
from trackalt_edge.envelope import coverage_cell
from trackalt_edge.estimator import Estimator
from trackalt_edge.site_model import FEATURES, INPUT, SITE, SiteModel, Stage
from trackalt_train.config import Config
from trackalt_train.examples import Examples
from trackalt_train.filter_tuning import set_default_filter, tune_filter
from trackalt_train.reflights import Reflights
from trackalt_train.sights import placed_radars, sights, track_views
from trackalt_train.surfaces import fit_plot_surfaces, fit_track_surface, radar_indices

TUNING_UPDATES = 60_000
# Training "covered" its own extremes and this share of their span beyond.
MARGIN = 0.1
REACH_RATIO = 1.5
# An update is implausible beyond this many times nearly the largest jump in training, or beyond the floor.
JUMP_RATIO, MIN_JUMP_M, MIN_ALT_JUMP_M = 2.0, 300.0, 100.0


def _span(values: Floats, least_margin: float) -> tuple[float, float]:
    low, high = np.nanquantile(values, [1e-4, 1 - 1e-4]) if np.isfinite(values).any() else (0.0, 0.0)
    margin = max(MARGIN * (high - low), least_margin)
    return low - margin, high + margin


def _fit_envelope(model: SiteModel, examples: Examples) -> None:
    """From all updates, with truth or without."""
    examples = examples[np.isfinite(examples.updates["alt_m"])]
    site, updates = model.site[0], examples.updates
    site["alt_sources"] = sum(1 << int(source) for source in np.unique(updates["alt_source"]) if source)
    site["alt_span_m"] = _span(updates["alt_m"], 30.0)
    site["speed_span_mps"] = _span(np.hypot(updates["v_east_mps"], updates["v_north_mps"]), 5.0)
    site["climb_span_mps"] = _span(updates["v_up_mps"], 2.0)
    site["snr_span_db"] = _span(updates["snr_db"], 6.0)
    sample = updates[:: -(-len(updates) // 200_000)]
    seen = sights(model, 0, sample, sample["alt_m"])
    cells = []
    for axis in ("east", "north"):
        span_m = site[f"{axis}_span_m"] = _span(seen[f"{axis}_m"], 100.0)
        cells.append(uncompiled(coverage_cell)(np.clip(seen[f"{axis}_m"], *span_m), span_m).astype(int))
    site["covered"][tuple(cells)] = True
    site["covered"] = binary_dilation(site["covered"], np.ones((3, 3)), iterations=2)
    site["reach_m"] = REACH_RATIO * _span(track_views(model, sample, sample["alt_m"])["nearest_m"], 500.0)[1]

    order = np.argsort(examples.track, kind="stable")
    soon = (np.diff(examples.track[order]) == 0) & (np.diff(updates["time"][order]) < 15)
    strides_m = np.linalg.norm(np.diff(earth_centred_m(updates)[order], axis=0), axis=1)
    speed_mps = np.nan_to_num(np.hypot(updates["v_east_mps"], updates["v_north_mps"])[order][:-1])
    jumps_m = np.abs(strides_m - speed_mps * np.diff(updates["time"][order]))
    for name, values, floor_m in (
        ("jump_m", jumps_m, MIN_JUMP_M),
        ("alt_jump_m", np.abs(np.diff(updates["alt_m"][order])), MIN_ALT_JUMP_M),
    ):
        site[name] = max(JUMP_RATIO * np.quantile(np.r_[values[soon], 0.0], 0.9999), floor_m)


def _fit_usual_surprise(model: SiteModel, examples: Examples) -> None:
    estimates, features = Estimator(model).estimate(examples.updates)
    sigmas = features.view(FEATURES)["innovation"][:, 0]
    radar = radar_indices(model, examples.updates["radar_id"])
    for index in range(len(model.radars)):
        own = np.clip(sigmas[estimates["new_plot"] & (radar == index)], -3, 3)
        model.radars["usual_surprise"][index] = max(np.mean(np.r_[own, 1.0] ** 2), 0.5)


def fit_site(
    examples: Examples, sites: NDArray[np.void], fields: list[str], config: Config, random: np.random.Generator
) -> SiteModel:
    """The physics stage and the envelope. The networks' inputs are still to be set."""
    model = SiteModel(np.zeros(1, SITE), placed_radars(sites), np.zeros(0, INPUT), np.zeros(0, INPUT))
    site, correction_m = model.site[0], examples.correction_m[examples.labelled]
    for flag, field in (
        ("plots", "plot_alt_m"),
        ("radar_id", "radar_id"),
        ("snr", "snr_db"),
        ("velocity", "v_east_mps"),
        ("climb", "v_up_mps"),
        ("sigma", "alt_sigma_m"),
    ):
        site[f"uses_{flag}"] = field in fields
    site["uses_physics"], site["stage"], site["validated"] = config.physics, Stage.NETWORK, True
    site["bound_scale"] = site["fallback_bound_scale"] = site["range_scale_m"] = 1.0
    site["constant_m"], site["tracker_rmse_m"] = correction_m.mean(), max(rms(correction_m), 0.1)
    sample = examples.updates[examples.labelled][:: -(-len(correction_m) // 10_000)]
    site["range_scale_m"] = np.median(
        [sights(model, index, sample, sample["alt_m"])["range_m"] for index in range(len(sites))]
    )
    _fit_envelope(model, examples)
    set_default_filter(model)
    if not config.physics:
        site["track_noise"][:, 0], site["track_spread"] = max(correction_m.var(), 0.01), 1.0
        model.radars["has_plots"] = site["uses_plots"]
        return model

    fit_track_surface(model, examples)
    if site["uses_plots"]:
        fit_plot_surfaces(model, examples)
    sample_flights = examples.some_tracks(TUNING_UPDATES)
    sets = [(sample_flights, 1.0)]
    if config.reflown_weight and len(unusual := Reflights(model, sample_flights).unusual(random)):
        sets.append((unusual, config.reflown_weight))
    tune_filter(model, sets)
    if site["uses_plots"]:
        _fit_usual_surprise(model, sample_flights)
        site["self_calibrates"] = config.self_calibration and model.radars["has_plots"].sum() > 1
    return model
