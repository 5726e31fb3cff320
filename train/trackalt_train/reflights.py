"""Fly the training flights again, lower, slower and less regularly, through the errors that were learnt.

Recordings are mostly airliners holding flight levels, and a model that relies on that harms gliders and helicopters.
A reflown flight keeps its plots' real noise, in sigmas. Its biases come from the fitted surfaces at its new place.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from trackalt_analysis.flight_paths import EARTH_RADIUS_M
from trackalt_analysis.runs import Ints
from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats, Record, Updates
from trackalt_edge.site_model import SiteModel
from trackalt_train.examples import Examples
from trackalt_train.sights import sights, track_views
from trackalt_train.surfaces import radar_indices

# The tracker is imitated by an alpha-beta filter with whichever of these time constants explains it best.
LAG_TIMES_S = (0.01, 2.0, 4.0, 8.0, 12.0, 18.0, 27.0, 40.0)
FULL_SPEED_SHARE = 0.15
METRES_PER_DEGREE = np.radians(EARTH_RADIUS_M)


@entry_point
def _track_behind(time: Record, track: Record, alt_m: Record, lag_s: float, seen_m: Record, seen_mps: Record) -> None:
    for row in range(len(time)):
        seen_m[row], seen_mps[row] = alt_m[row], 0.0
        if row and track[row] == track[row - 1]:
            dt_s = time[row] - time[row - 1]
            kept = np.exp(-0.7 * dt_s / lag_s)
            predicted_m = seen_m[row - 1] + seen_mps[row - 1] * dt_s
            seen_m[row] = alt_m[row] + kept**2 * (predicted_m - alt_m[row])
            seen_mps[row] = seen_mps[row - 1] + 2 * (1 - kept) ** 2 / (1 + kept**2) * (alt_m[row] - predicted_m) / max(
                dt_s, 1e-3
            )


def _lagged(time: Floats, track: Ints, alt_m: Floats, lag_s: float) -> tuple[Floats, Floats]:
    """The altitude and climb rate that a tracker with no noise would report."""
    seen_m, seen_mps = np.zeros(len(time)), np.zeros(len(time))
    _track_behind(time, track, alt_m, lag_s, seen_m, seen_mps)
    return seen_m, seen_mps


def _rates(random: np.random.Generator, seconds: int, spread: float, rest_share: float) -> Floats:
    """For each second, a rate that holds for a while and then eases into another, or into rest."""
    spell = np.cumsum(random.random(seconds) < 1 / np.exp(random.uniform(np.log(25), np.log(300))))
    rates = random.laplace(0, spread, spell[-1] + 1) * (random.random(spell[-1] + 1) >= rest_share)
    return np.asarray(uniform_filter1d(rates[spell], int(random.integers(5, 25))))


def _new_path(random: np.random.Generator, updates: Updates, span_m: Floats, climb_mps: float) -> Floats:
    """Bend and slow one track in place, and return its new altitudes."""
    since_s = updates["time"] - updates["time"][0]
    clock = np.arange(int(since_s[-1]) + 2)
    pace = 1.0 if random.random() < FULL_SPEED_SHARE else np.exp(random.uniform(np.log(0.08), np.log(0.8)))
    heading = np.cumsum(_rates(random, len(clock), random.uniform(0, 0.03), 0.6))
    bend = pace * np.exp(1j * np.interp(since_s, clock, heading))
    middle = updates[len(updates) // 2].copy()
    east_scale = np.cos(np.radians(middle["lat_deg"]))
    place = ((updates["lon_deg"] - middle["lon_deg"] + 180) % 360 - 180) * east_scale + 1j * updates["lat_deg"]
    place = np.cumsum(np.diff(place, prepend=place[0]) * bend)
    place -= place[len(place) // 2]
    updates["lon_deg"], updates["lat_deg"] = middle["lon_deg"] + place.real / east_scale, middle["lat_deg"] + place.imag
    velocity = updates["v_east_mps"] + 1j * updates["v_north_mps"]
    velocity += uniform_filter1d(velocity, 15) * (bend - 1)  # the tracker's jitter does not slow down with the target
    updates["v_east_mps"], updates["v_north_mps"] = velocity.real, velocity.imag

    climb = _rates(random, len(clock), climb_mps * random.uniform(0.1, 1) * pace**0.3, random.uniform(0.1, 0.95))
    wander = _rates(random, len(clock), climb_mps * 0.1 * random.random() ** 3, 0.0)
    height = span_m[1] - span_m[0] + 1
    rise_m = height * random.random() ** 1.5 + np.interp(since_s, clock, np.cumsum(climb + wander))
    return np.asarray(span_m[1] - np.abs(rise_m % (2 * height) - height))  # bounces off floor and ceiling


def _replot(model: SiteModel, old: Examples, new: Examples, plot_alts_m: tuple[Floats, Floats], age_s: Floats) -> Ints:
    """Move each plot to the new path. Returns the rows whose radar could still see the target."""
    visible = np.zeros(len(old), bool)
    radar = radar_indices(model, old.updates["radar_id"])
    for index in np.flatnonzero(model.radars["has_plots"]).tolist():
        own = radar == index
        if not own.any():
            continue
        was = sights(model, index, old.updates[own], plot_alts_m[0][own], age_s[own])
        now = sights(model, index, new.updates[own], plot_alts_m[1][own], age_s[own])
        noise_m = old.updates["plot_alt_m"][own] - plot_alts_m[0][own] - was["bias_m"]
        noise_m *= np.sqrt(now["variance_m2"] / was["variance_m2"])
        new.updates["plot_alt_m"][own] = plot_alts_m[1][own] + now["bias_m"] + noise_m
        visible[own] = now["sin_elevation"] >= was["sin_elevation"].min()
    return np.flatnonzero(visible)


def reflown(model: SiteModel, examples: Examples, random: np.random.Generator) -> Examples:
    """One new flight for each labelled track."""
    rows = np.flatnonzero(examples.labelled)
    rows = rows[np.argsort(examples.track[rows], kind="stable")]
    old, track = examples[rows], examples.track[rows]
    time, starts = np.ascontiguousarray(old.updates["time"]), np.flatnonzero(np.diff(track)) + 1
    views = track_views(model, old.updates)
    noise_m = old.updates["alt_m"] - views["bias_m"]
    lag_s = min(LAG_TIMES_S, key=lambda lag_s: np.var(noise_m - _lagged(time, track, old.true_alt_m, lag_s)[0]))
    was_m, was_mps = _lagged(time, track, old.true_alt_m, lag_s)
    climb_mps = max(float(np.quantile(np.abs(_lagged(time, track, old.true_alt_m, 8.0)[1]), 0.9)) / 2, 1.0)

    updates, span_m = old.updates.copy(), np.quantile(old.true_alt_m, [0.001, 0.95])
    true_alt_m = np.concatenate([_new_path(random, each, span_m, climb_mps) for each in np.split(updates, starts)])
    now_m, now_mps = _lagged(time, track, true_alt_m, lag_s)
    updates["alt_m"], updates["v_up_mps"] = now_m, updates["v_up_mps"] + now_mps - was_mps
    now = track_views(model, updates)
    updates["alt_m"] += now["bias_m"] + (noise_m - was_m) * np.sqrt(now["variance_m2"] / views["variance_m2"])
    new = Examples(updates, true_alt_m)
    if model.site["uses_plots"]:
        age_s = np.clip(np.nan_to_num(time - updates["plot_time"]), 0, None)
        then_m = [alt_m - age_s * _lagged(time, track, alt_m, 2.0)[1] for alt_m in (old.true_alt_m, true_alt_m)]
        repeat = np.r_[False, np.diff(old.updates["plot_alt_m"]) == 0]
        visible = _replot(model, old, new, (then_m[0], then_m[1]), age_s)
        updates["plot_alt_m"] = updates["plot_alt_m"][np.maximum.accumulate(np.where(repeat, 0, np.arange(len(old))))]
        new = new[visible]
    return new[np.argsort(new.updates["time"], kind="stable")]
