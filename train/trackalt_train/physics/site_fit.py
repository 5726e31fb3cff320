"""Fit everything in a model that is not a network."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from trackalt_analysis.atmosphere import RANGE_SCALE_M
from trackalt_analysis.by_track import Ints
from trackalt_analysis.matching.flight_paths import earth_centred_m
from trackalt_analysis.scores import rms
from trackalt_analysis.screening.legs import mad_sigma
from trackalt_bridge.jit import uncompiled
from trackalt_bridge.records import Floats, Status
from trackalt_edge.estimation.calibration import shift_sizes_rad
from trackalt_edge.estimation.column_checks import Check
from trackalt_edge.estimation.envelope import coverage_cell
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.site_model import FEATURES, INPUT, SITE, SiteModel, Stage
from trackalt_train.config import Config
from trackalt_train.examples import Examples
from trackalt_train.physics.filter_tuning import set_default_filter, tune_filter
from trackalt_train.physics.reflights import Reflights
from trackalt_train.physics.sights import placed_radars, sights, track_views
from trackalt_train.physics.surfaces import fit_plot_surfaces, fit_track_surface, radar_indices

TUNING_UPDATES = 60_000
# In tuning the filter. Their errors are large, and the CNN-LSTM can make up for what this leaves.
MANOEUVRE_WEIGHT = 0.1
SHIFT_UPDATES = 500_000
# Training "covered" its own extremes and this share of their span beyond.
MARGIN = 0.1
REACH_RATIO = 1.5
# An update is implausible beyond this many times nearly the largest jump in training, or beyond the floor.
JUMP_RATIO, MIN_JUMP_M, MIN_ALT_JUMP_M = 2.0, 300.0, 100.0
SLOW_SHARE = 0.1
# Level flights' bounds allow for leaving the level, and so hold more often. One scale for all would leave climbs short.
CLIMB_WIDENING = 0.15
# A check that this share of training fails is how the feed is, and no passing fault.
USUAL_FAILING_SHARE = 0.3
# A flight is left out of the constant if its mean error is this far from the median flight's, in metres and in sigmas,
# and it has this share of the updates, without which it could not move the constant.
ODD_FLIGHT_M, ODD_FLIGHT_SIGMAS, WEIGHTY_SHARE = 20.0, 3.5, 0.05
# A model of pressure altitude covers at least what civil traffic does, and every place.
CIVIL_SPANS = {"alt_span_m": (-700.0, 16_000.0), "speed_span_mps": (0.0, 400.0), "climb_span_mps": (-45.0, 45.0)}
ANYWHERE_M = 1e8
CHECKS_BY_REASON = {
    Reason.SPEED_UNIT: [Check.SPEED],
    Reason.CLIMB_UNIT: [Check.CLIMB],
    Reason.PLOT_UNIT: [Check.PLOT_HEIGHT],
    Reason.HEIGHT_UNIT: [Check.CLIMB, Check.PLOT_HEIGHT],  # no training track is above training's own span
    Reason.DEAD_PLOTS: [Check.DEAD_PLOTS],
}


def usual_correction_m(correction_m: Floats, flight: Ints) -> float:
    """The mean, which one long flight in another datum cannot pull away."""
    _, member, sizes = np.unique(flight, return_inverse=True, return_counts=True)
    means_m = np.bincount(member, correction_m) / sizes
    far = np.abs(means_m - np.median(means_m)) > max(ODD_FLIGHT_M, ODD_FLIGHT_SIGMAS * float(mad_sigma(means_m)))
    return float(correction_m[~(far & (sizes > WEIGHTY_SHARE * len(flight)))[member]].mean())


def _span(values: Floats, least_margin: float) -> tuple[float, float]:
    low, high = np.nanquantile(values, [1e-4, 1 - 1e-4]) if np.isfinite(values).any() else (0.0, 0.0)
    margin = max(MARGIN * (high - low), least_margin)
    return low - margin, high + margin


def _fit_envelope(model: SiteModel, examples: Examples) -> None:
    """From all updates, with truth or without."""
    examples = examples[np.isfinite(examples.updates["alt_m"])]
    site, updates = model.site[0], examples.updates
    if updates["alt_source"].any():
        site["new_alt_source"][1:] = np.bincount(updates["alt_source"], minlength=len(site["new_alt_source"]))[1:] == 0
    site["alt_span_m"] = _span(updates["alt_m"], 30.0)
    site["speed_span_mps"] = _span(np.hypot(updates["v_east_mps"], updates["v_north_mps"]), 5.0)
    speeds_mps = np.hypot(updates["v_east_mps"], updates["v_north_mps"])[examples.labelled]
    site["slow_mps"] = np.quantile(np.nan_to_num(speeds_mps), SLOW_SHARE)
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

    order, track, _ = examples.by_track
    soon = (np.diff(track) == 0) & (np.diff(updates["time"][order]) < 15)
    strides_m = np.linalg.norm(np.diff(earth_centred_m(updates)[order], axis=0), axis=1)
    speed_mps = np.nan_to_num(np.hypot(updates["v_east_mps"], updates["v_north_mps"])[order][:-1])
    jumps_m = np.abs(strides_m - speed_mps * np.diff(updates["time"][order]))
    for name, values, floor_m in (
        ("jump_m", jumps_m, MIN_JUMP_M),
        ("alt_jump_m", np.abs(np.diff(updates["alt_m"][order])), MIN_ALT_JUMP_M),
    ):
        site[name] = max(JUMP_RATIO * np.quantile(np.r_[values[soon], 0.0], 0.9999), floor_m)


def open_to_all_air(model: SiteModel) -> None:
    """Make it a model of pressure altitude, which depends on where aircraft are heard now, not where they flew then."""
    site = model.site[0]
    site["from_pressure"], site["range_scale_m"], site["reach_m"], site["covered"] = True, RANGE_SCALE_M, ANYWHERE_M, 1
    site["east_span_m"] = site["north_span_m"] = -ANYWHERE_M, ANYWHERE_M
    site["slow_mps"] = 0.0
    for name, (low, high) in CIVIL_SPANS.items():
        site[name] = min(site[name][0], low), max(site[name][1], high)


def _failing_checks(model: SiteModel, examples: Examples) -> int:
    estimates = Estimator(model).estimate(examples.updates)[0]
    reasons = estimates["reason"][estimates["status"] == Status.OUTSIDE]
    failing = {
        reason for reason in CHECKS_BY_REASON if np.sum(reasons == reason) >= USUAL_FAILING_SHARE * len(examples)
    }
    return sum({1 << check for reason in failing for check in CHECKS_BY_REASON[reason]})


def _skip_failing_checks(model: SiteModel, examples: Examples) -> None:
    """What the training feed does all the time is no fault: it is the feed that the model learns."""
    while failing := _failing_checks(model, examples) & ~int(model.site["skipped_checks"][0]):
        model.site["skipped_checks"] |= failing  # one fault can hide another, so look again


def _fit_usual_surprise(model: SiteModel, examples: Examples) -> None:
    estimates, features = Estimator(model).estimate(examples.updates)
    sigmas = features.view(FEATURES)["innovation"][:, 0]
    radar = radar_indices(model, examples.updates["radar_id"])
    for index in range(len(model.radars)):
        own = np.clip(sigmas[estimates["new_plot"] & (radar == index)], -3, 3)
        model.radars["usual_surprise"][index] = max(np.mean(np.r_[own, 1.0] ** 2), 0.5)


def _fit_usual_shifts(model: SiteModel, examples: Examples) -> None:
    estimator, refraction_rad, antenna_rad = Estimator(model), [], []
    for updates in np.array_split(examples.updates[:SHIFT_UPDATES], 100):
        estimator.estimate(updates)
        refraction, antennas = shift_sizes_rad(estimator.state[0]["calibration"])
        refraction_rad.append(refraction)
        antenna_rad.append(antennas.max())
    model.site["usual_refraction_rad"], model.site["usual_antenna_rad"] = np.quantile(
        [refraction_rad, antenna_rad], 0.95, axis=1
    )


def fit_site(
    examples: Examples,
    flight: Ints,
    sites: NDArray[np.void],
    fields: list[str],
    config: Config,
    random: np.random.Generator,
    effort: float = 1.0,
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
    site["climb_widening"] = CLIMB_WIDENING
    site["constant_m"], site["tracker_rmse_m"] = (
        usual_correction_m(correction_m, flight[examples.labelled]),
        max(rms(correction_m), 0.1),
    )
    sample = examples.updates[examples.labelled][:: -(-len(correction_m) // 10_000)]
    site["range_scale_m"] = np.median(
        [sights(model, index, sample, sample["alt_m"])["range_m"] for index in range(len(sites))]
    )
    _fit_envelope(model, examples)
    set_default_filter(model)
    if not config.physics:
        site["track_noise"][:, 0], site["track_spread"] = max(correction_m.var(), 0.01), 1.0
        model.radars["has_plots"] = site["uses_plots"]
        _skip_failing_checks(model, examples.some_tracks(TUNING_UPDATES))
        return model

    fit_track_surface(model, examples, effort)
    if site["uses_plots"]:
        fit_plot_surfaces(model, examples)
    sample_flights = examples.some_tracks(int(effort**1.5 * TUNING_UPDATES))
    _skip_failing_checks(model, sample_flights)
    sets = [(sample_flights, 1.0)]
    if config.reflown_weight:
        sets.append((Reflights(model, sample_flights).unusual(random), config.reflown_weight))
        manoeuvres = Reflights(model, sample_flights.some_tracks(len(sample_flights) // 3)).manoeuvring(random)
        sets.append((manoeuvres, config.reflown_weight * MANOEUVRE_WEIGHT))
    tune_filter(model, [(flights, weight) for flights, weight in sets if len(flights)])
    if site["uses_plots"]:
        _fit_usual_surprise(model, sample_flights)
    site["self_calibrates"] = config.self_calibration
    site["compares_radars"] = config.self_calibration and model.radars["has_plots"].sum() > 1
    _fit_usual_shifts(model, examples)
    return model
