"""The engine's geometry and model terms over whole arrays, as the fits need them."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats, Updates
from trackalt_edge.estimation import geometry, surface
from trackalt_edge.estimation.calibration import SHIFTS
from trackalt_edge.site_model import PLOT_NOISE_TERMS, RADAR, SURFACE_TERMS, TRACK_NOISE_TERMS, Radars, SiteModel, Sites

SIGHT = np.dtype(
    [
        *((name, "f8") for name in ("range_m", "sin_elevation", "east_m", "north_m", "knot", "weight")),
        ("bias_m", "f8"),  # by the radar's plot surface
        ("variance_m2", "f8"),
        ("bias_terms", "f4", (SURFACE_TERMS,)),
        ("noise_terms", "f4", (PLOT_NOISE_TERMS,)),
    ]
)
VIEW = np.dtype(
    [*((name, "f8") for name in ("bias_m", "variance_m2", "nearest_m")), ("noise_terms", "f4", (TRACK_NOISE_TERMS,))]
)


@entry_point
def _place_radar(radars: Radars, index: int, lat_deg: float, lon_deg: float, alt_m: float) -> None:
    place, radar = geometry.place_at(lat_deg, lon_deg), radars[index]
    position_m = geometry.moved(place.ground_m, place.up, alt_m)
    for axis in range(3):
        radar.position_m[axis] = position_m[axis]
        radar.east[axis], radar.north[axis], radar.up[axis] = place.east[axis], place.north[axis], place.up[axis]


def placed_radars(sites: NDArray[np.void]) -> NDArray[np.void]:
    """`RADAR` records at these `RADAR_SITE`s, with nothing learnt yet."""
    radars = np.zeros(len(sites), RADAR)
    radars["radar_id"], radars["usual_surprise"] = sites["radar_id"], 1.0
    for index, site in enumerate(sites):
        _place_radar(radars, index, site["lat_deg"], site["lon_deg"], site["alt_m"])
    return radars


@entry_point
def _fill_sights(
    sites: Sites, radars: Radars, index: int, updates: Updates, alt_m: Floats, age_s: Floats, out: NDArray[np.void]
) -> None:
    site, radar = sites[0], radars[index]
    for row in range(len(updates)):
        update, seen = updates[row], out[row]
        moving = not math.isnan(update.v_east_mps + update.v_north_mps)
        v_east_mps, v_north_mps = (update.v_east_mps, update.v_north_mps) if moving else (0.0, 0.0)
        place = geometry.place_at(update.lat_deg, update.lon_deg)
        place = geometry.shifted(place, -v_east_mps * age_s[row], -v_north_mps * age_s[row])
        sight = geometry.sight_from(radar, place, alt_m[row])
        aspect = geometry.cos_aspect(sight, v_east_mps, v_north_mps)
        bias_terms = surface.bias_terms(site, sight)
        noise_terms = surface.plot_noise_terms(site, sight, aspect, update.snr_db)
        seen.range_m, seen.sin_elevation = sight.range_m, sight.sin_elevation
        seen.east_m, seen.north_m = sight.east_m, sight.north_m
        seen.knot, seen.weight = surface.knot_position(sight.sin_elevation), surface.radar_weight(site, sight)
        seen.bias_m = sight.range_m * surface.bias_rad(radar.plot_surface, bias_terms, sight.sin_elevation)
        seen.variance_m2 = surface.plot_variance_m2(site, radar, sight, aspect, update.snr_db)
        for term in range(SURFACE_TERMS):
            seen.bias_terms[term] = bias_terms[term]
        for term in range(PLOT_NOISE_TERMS):
            seen.noise_terms[term] = noise_terms[term]


def sights(
    model: SiteModel, radar: int, updates: Updates, alt_m: Floats, age_s: Floats | None = None
) -> NDArray[np.void]:
    """How one radar sees each update at these altitudes, `age_s` earlier."""
    out = np.zeros(len(updates), SIGHT)
    age_s = np.zeros(len(updates)) if age_s is None else age_s
    updates, alt_m = np.ascontiguousarray(updates), np.ascontiguousarray(alt_m)
    _fill_sights(model.site, model.radars, radar, updates, alt_m, age_s, out)
    return out


@entry_point
def _fill_views(
    sites: Sites,
    radars: Radars,
    updates: Updates,
    alt_m: Floats,
    counts: NDArray[np.int64],
    effect: Floats,
    out: NDArray[np.void],
) -> None:
    for row in range(len(updates)):
        update, seen = updates[row], out[row]
        view = surface.track_view(
            sites[0], radars, geometry.place_at(update.lat_deg, update.lon_deg), alt_m[row], effect
        )
        seen.bias_m, seen.nearest_m = view.bias_m, view.nearest_sight.range_m
        seen.variance_m2 = surface.track_variance_m2(sites[0], view, counts[row], update.alt_sigma_m)
        terms = surface.track_noise_terms(view, counts[row], update.alt_sigma_m)
        for term in range(TRACK_NOISE_TERMS):
            seen.noise_terms[term] = terms[term]


def track_views(
    model: SiteModel, updates: Updates, alt_m: Floats, earlier_updates: NDArray[np.int64] | None = None
) -> NDArray[np.void]:
    """What all radars together make of each update at these altitudes."""
    out = np.zeros(len(updates), VIEW)
    counts = np.zeros(len(updates), np.int64) if earlier_updates is None else earlier_updates
    _fill_views(
        model.site,
        model.radars,
        np.ascontiguousarray(updates),
        np.ascontiguousarray(alt_m),
        counts,
        np.zeros(SHIFTS),
        out,
    )
    return out
