"""Fit each radar's bias surface and noise model, and the same for the tracker's own altitude."""

from dataclasses import dataclass

import numpy as np
import scipy.optimize

from trackalt_analysis.by_track import Ints
from trackalt_analysis.scores import rms
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Floats
from trackalt_edge.site_model import SiteModel
from trackalt_train.examples import YOUNG_UPDATES, Examples, steps_s
from trackalt_train.physics.sights import sights, track_views
from trackalt_train.physics.surface_prior import SurfaceRegression, design, shapes_for

MIN_PLOTS = 30
# More rows than these hardly sharpen a surface. The tracker's errors are so alike from update to update that few do.
MAX_PLOT_ROWS, MAX_TRACK_ROWS = 200_000, 30_000
# The tracker smooths over fine ripples, and all radars are fitted at once.
TRACK_COARSENESS = 1.3
CLIP_SIGMAS = 3.5
MIN_VARIANCE_M2 = 0.01
LAGS = 40


@dataclass
class LabelledPlots:
    """Each plot once, track by track, with the true altitude at its own time."""

    rows: Ints
    radar: Ints  # -1 for one that the model lacks
    age_s: Floats
    true_alt_m: Floats


def radar_indices(model: SiteModel, radar_id: Floats) -> Ints:
    if not model.site["uses_radar_id"]:
        return np.zeros(len(radar_id), np.int64)
    equal = radar_id[:, None] == model.radars["radar_id"]
    return np.where(equal.any(axis=1), equal.argmax(axis=1), -1)


def plots_of(model: SiteModel, examples: Examples) -> LabelledPlots:
    tracks = examples.labelled_by_track
    rows, dt_s, new = tracks.rows, steps_s(examples.updates["time"], tracks), examples.new_plots(tracks)
    age_s = np.nan_to_num(examples.updates["time"][rows] - examples.updates["plot_time"][rows])
    radar = radar_indices(model, examples.updates["radar_id"][rows])
    # Laid end to end on one time axis, all tracks interpolate in one call.
    axis = np.cumsum(np.where(tracks.earlier > 0, dt_s, 1e3 * NEW_TRACK_AFTER_S))
    true_alt_m = np.interp(axis - age_s, axis, examples.true_alt_m[rows])
    return LabelledPlots(rows[new], radar[new], age_s[new], true_alt_m[new])


def _thinned(rows: Ints, most: int) -> Ints:
    return rows[:: -(-len(rows) // most)]


def _noise_weights(terms: Floats, residual_m: Floats) -> Floats:
    """Non-negative weights for which the terms add up to the residuals' variance, outliers aside."""
    variance_m2 = np.full(len(residual_m), max(rms(residual_m) ** 2, MIN_VARIANCE_M2))
    size = np.abs(terms).mean(axis=0) + 1e-12
    for _ in range(6):
        squares = np.minimum(residual_m**2 / variance_m2, CLIP_SIGMAS**2)
        weights = scipy.optimize.nnls(terms / size / variance_m2[:, None], squares, maxiter=1000)[0] / size
        weights[0] = max(weights[0], MIN_VARIANCE_M2, 1e-3 * np.median(variance_m2))
        variance_m2 = terms @ weights
    return np.asarray(weights)


def _precision(residual_m: Floats, variance_m2: Floats, track: Ints) -> Floats:
    """Each row's weight: less for an outlier, and less for all where neighbours on a track err alike."""
    sigmas = np.clip(residual_m / np.sqrt(variance_m2), -CLIP_SIGMAS, CLIP_SIGMAS)
    alike = sum(
        np.dot(sigmas[lag:] * (track[lag:] == track[:-lag]), sigmas[:-lag]) for lag in range(1, min(LAGS, len(track)))
    )
    rows_per_sample = max(1 + 2 * alike / max(np.dot(sigmas, sigmas), 1e-12), 1.0)
    return np.asarray(1 / np.maximum(variance_m2, residual_m**2 / 2.5**2) / rows_per_sample)


def fit_plot_surfaces(model: SiteModel, examples: Examples) -> None:
    plots = plots_of(model, examples)
    for index, radar in enumerate(model.radars):
        own = np.flatnonzero(plots.radar == index)
        radar["has_plots"] = len(own) >= MIN_PLOTS
        if not radar["has_plots"]:
            continue
        own = _thinned(own, MAX_PLOT_ROWS)
        updates, track = examples.updates[plots.rows[own]], examples.track[plots.rows[own]]
        seen = sights(model, index, updates, plots.true_alt_m[own], plots.age_s[own])
        error_m = updates["plot_alt_m"] - plots.true_alt_m[own]
        regression = SurfaceRegression([design(seen)], [shapes_for(seen["knot"])], rms(error_m) / rms(seen["range_m"]))
        residual_m, terms = error_m - np.median(error_m / seen["range_m"]) * seen["range_m"], seen["noise_terms"]
        for round_ in range(3):
            variance_m2 = terms @ _noise_weights(terms, residual_m)
            # At first the residuals hold the whole bias, which would pass for errors that neighbours share.
            precision = _precision(residual_m, variance_m2, track if round_ else np.arange(len(track)))
            (radar["plot_surface"],), residual_m = regression.fit(error_m, precision)
        has_snr = np.isfinite(updates["snr_db"])
        if has_snr.sum() >= MIN_PLOTS:
            radar["plot_noise"][1] = _noise_weights(terms[has_snr], residual_m[has_snr])
        updates["snr_db"] = np.nan
        blind = sights(model, index, updates, plots.true_alt_m[own], plots.age_s[own])["noise_terms"]
        radar["plot_noise"][0 if has_snr.sum() >= MIN_PLOTS else slice(None)] = _noise_weights(blind, residual_m)


def fit_track_surface(model: SiteModel, examples: Examples, effort: float) -> None:
    rows = _thinned(examples.labelled_by_track.rows, int(effort * MAX_TRACK_ROWS))
    earlier = examples.earlier_updates[rows]
    updates, error_m = examples.updates[rows], model.site["constant_m"] - examples.correction_m[rows]
    true_alt_m = examples.true_alt_m[rows]  # at the tracker's own altitude, the fit would learn usual flight levels
    seen = [sights(model, index, updates, true_alt_m) for index in range(len(model.radars))]
    total = sum(each["weight"] for each in seen)
    designs = [design(each, each["weight"] / total) for each in seen]
    shapes = [shapes_for(each["knot"], TRACK_COARSENESS) for each in seen]
    regression = SurfaceRegression(designs, shapes, rms(error_m) / model.site["range_scale_m"][0])
    residual_m, terms = error_m, track_views(model, updates, true_alt_m, earlier)["noise_terms"]
    for round_ in range(2):
        variance_m2 = terms @ _noise_weights(terms, residual_m)
        precision = _precision(residual_m, variance_m2, examples.track[rows] if round_ else np.arange(len(rows)))
        model.radars["track_surface"], residual_m = regression.fit(error_m, precision)
    # Thinning leaves too few young rows to show their noise.
    young = _thinned(np.flatnonzero(examples.labelled & (examples.earlier_updates < YOUNG_UPDATES)), MAX_TRACK_ROWS)
    rows = np.union1d(rows, young)
    views = track_views(model, examples.updates[rows], examples.true_alt_m[rows], examples.earlier_updates[rows])
    terms, residual_m = views["noise_terms"], -examples.correction_m[rows] - views["bias_m"]
    model.site["track_noise"][0, 1] = _noise_weights(terms, residual_m)
    terms[:, -1] = 0
    model.site["track_noise"][0, 0] = _noise_weights(terms, residual_m)
