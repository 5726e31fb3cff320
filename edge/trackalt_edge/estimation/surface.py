"""Each radar's bias surface and noise model, and their sum over radars for the tracker's own altitude."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import approximate, compiled
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.arithmetic import clipped
from trackalt_edge.estimation.calibration import add_effect, offset_of
from trackalt_edge.estimation.geometry import Place, Sight, sight_from
from trackalt_edge.site_model import (
    ELEVATION_KNOTS,
    PLOT_NOISE_TERMS,
    SURFACE_TERMS,
    TRACK_NOISE_TERMS,
    Radar,
    Radars,
    Site,
)

# Knots are even in sin(e) / (|sin(e)| + WARP): 0.05° apart at the horizon, where ground reflection ripples, and
# 0.3° apart at 20°. They run from 3° below the horizon to the zenith.
WARP = 0.2
LOWEST_WARPED = -0.21
KNOTS_PER_WARPED = (ELEVATION_KNOTS - 1) / (1 / (1 + WARP) - LOWEST_WARPED)
# A radar fades out of a track over this much elevation at its horizon.
HORIZON_RAD = math.radians(0.4)
NEPER_PER_DB = math.log(10) / 10

Terms = tuple[float, ...]


class TrackView(NamedTuple):
    """What all radars together make of one place."""

    bias_m: float
    relative_range: float  # of a single radar that would be as accurate
    nearest: int
    nearest_sight: Sight


@compiled
def knot_position(sin_elevation: float) -> float:
    warped = sin_elevation / (abs(sin_elevation) + WARP)
    position = (warped - LOWEST_WARPED) * KNOTS_PER_WARPED
    return min(position, ELEVATION_KNOTS - 1.001) if position > 0 else 0.0  # not even NaN may leave the table


@approximate
def bias_terms(site: Site, sight: Sight) -> Terms:
    """Pointing, refraction (range and its square), a height offset, and six harmonics of azimuth."""
    r = min(sight.range_m / site.range_scale_m, 4.0)
    c1, s1 = sight.cos_azimuth, sight.sin_azimuth
    c2, s2 = c1 * c1 - s1 * s1, 2 * s1 * c1
    c3, s3 = c2 * c1 - s2 * s1, s2 * c1 + c2 * s1
    c4, s4 = c2 * c2 - s2 * s2, 2 * s2 * c2
    c5, s5 = c3 * c2 - s3 * s2, s3 * c2 + c3 * s2
    c6, s6 = c3 * c3 - s3 * s3, 2 * s3 * c3
    return 1.0, r, r * r, 1 / r, c1, s1, c2, s2, c3, s3, c4, s4, c5, s5, c6, s6


@approximate
def bias_rad(surface: NDArray[np.float32], terms: Terms, sin_elevation: float) -> float:
    position = knot_position(sin_elevation)
    knot = np.uint32(position)
    below = above = np.float32(0)
    for term in range(SURFACE_TERMS):
        below += surface[knot, term] * np.float32(terms[term])
        above += surface[knot + np.uint32(1), term] * np.float32(terms[term])
    return below + (position - knot) * (above - below)


@approximate
def plot_noise_terms(site: Site, sight: Sight, cos_aspect: float, snr_db: float) -> Terms:
    """A floor, angle noise that grows near the ground, thermal noise, and stand-ins for SNR where it is absent."""
    r2 = (sight.range_m / site.range_scale_m) ** 2
    low = (max(sight.sin_elevation, 0.0) * (180 / math.pi)) ** 2
    weak = 0.0 if math.isnan(snr_db) else math.exp(-NEPER_PER_DB * snr_db)
    end_on = cos_aspect * cos_aspect
    near_ground = (r2 / (1 + 4 * low), r2 / (1 + low * low / 4), r2 / (1 + low * low / 100))
    by_range = (r2 * r2, r2**3, r2**3 * end_on, r2**3 * (1 - end_on))
    return (1.0, r2, r2 * sight.sin_elevation**2, r2 * weak, r2 * math.sqrt(weak)) + near_ground + by_range  # noqa: RUF005


@approximate
def plot_variance_m2(site: Site, radar: Radar, sight: Sight, cos_aspect: float, snr_db: float) -> float:
    terms = plot_noise_terms(site, sight, cos_aspect, snr_db)
    weights = radar.plot_noise[0 if math.isnan(snr_db) else 1]
    variance = 0.0
    for term in range(PLOT_NOISE_TERMS):
        variance += weights[term] * terms[term]
    return variance


@approximate
def radar_weight(site: Site, sight: Sight) -> float:
    """A radar's say in the tracker's altitude: its height error grows with range, and it is blind below the horizon."""
    seen = clipped(0.5 + sight.sin_elevation / HORIZON_RAD, 0.01, 1.0)
    return seen / ((sight.range_m / site.range_scale_m) ** 2 + 0.05)


@approximate
def track_view(site: Site, radars: Radars, place: Place, alt_m: float, effect: Floats) -> TrackView:
    """Also fills in the `effect` of each live shift on the tracker's altitude."""
    total = bias_m = 0.0
    shifts = offset_of(len(radars))
    for shift in range(shifts):
        effect[shift] = 0.0
    nearest, nearest_sight = 0, Sight(math.inf, 0.0, 0.0, 0.0, 0.0, 0.0)
    for index in range(len(radars)):
        sight = sight_from(radars[index], place, alt_m)
        weight = radar_weight(site, sight)
        total += weight
        error_rad = bias_rad(radars[index].track_surface, bias_terms(site, sight), sight.sin_elevation)
        bias_m += weight * sight.range_m * error_rad
        add_effect(site, index, sight, weight, effect)
        if sight.range_m < nearest_sight.range_m:
            nearest, nearest_sight = index, sight
    for shift in range(shifts):
        effect[shift] *= 1 / total
    return TrackView(bias_m / total - site.constant_m, min(1 / math.sqrt(total), 4.0), nearest, nearest_sight)


@approximate
def track_noise_terms(view: TrackView, updates: int, sigma_m: float) -> Terms:
    r2 = view.relative_range**2
    low = (max(view.nearest_sight.sin_elevation, 0.0) * (180 / math.pi)) ** 2
    stated = 0.0 if math.isnan(sigma_m) else sigma_m**2
    return 1.0, r2, r2 * r2, r2 / (1 + low / 4), r2 / (1 + updates), r2 / (1 + updates / 8), stated


@approximate
def track_variance_m2(site: Site, view: TrackView, updates: int, sigma_m: float) -> float:
    terms = track_noise_terms(view, updates, sigma_m)
    weights = site.track_noise[0 if math.isnan(sigma_m) else 1]
    variance = 0.0
    for term in range(TRACK_NOISE_TERMS):
        variance += weights[term] * terms[term]
    return variance
