"""Where each sample is on the report's map, and how its radar saw it."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.evaluation import Evaluation
from trackalt_analysis.judging.samples import Samples, is_of_pressure
from trackalt_analysis.matching.flight_paths import earth_centred_m
from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats, Updates
from trackalt_edge.estimation import geometry, physics
from trackalt_edge.estimation.arithmetic import clipped, length
from trackalt_edge.site_model import Radars, Sites

# A target slower than this has no heading to speak of.
LEAST_SPEED_MPS = 1.0


@entry_point
def _fill_geometry(sites: Sites, radars: Radars, updates: Updates, samples: Samples) -> None:
    """As seen by the radar of the latest plot, or else by the nearest."""
    for row in range(len(samples)):
        sample = samples[row]
        update = updates[sample.row]
        place = geometry.place_at(update.lat_deg, update.lon_deg)
        sight = geometry.sight_from(radars[0], place, sample.true_alt_m)
        sample.east_km, sample.north_km = sight.east_m / 1000, sight.north_m / 1000
        own = physics.radar_of(sites[0], radars, update.radar_id)
        for radar in range(1, len(radars)):
            other = geometry.sight_from(radars[radar], place, sample.true_alt_m)
            if radar == own or (own == physics.NO_RADAR and other.range_m < sight.range_m):
                sight = other
        sample.range_km = sight.range_m / 1000
        sample.elevation_deg = math.degrees(math.asin(clipped(sight.sin_elevation, -1.0, 1.0)))
        sample.aspect_deg = math.nan
        if length(update.v_east_mps, update.v_north_mps) >= LEAST_SPEED_MPS:
            cosine = geometry.cos_aspect(sight, update.v_east_mps, update.v_north_mps)
            sample.aspect_deg = math.degrees(math.acos(clipped(cosine, -1.0, 1.0)))


def place(samples: Samples, updates: Updates, evaluation: Evaluation) -> None:
    """Fill in the samples, whose `row` is of these updates."""
    site_model = evaluation.model.site_model
    if not is_of_pressure(evaluation):
        _fill_geometry(site_model.site, site_model.radars, updates, samples)
    else:
        samples["east_km"], samples["north_km"] = _from_the_middle_km(updates[samples["row"]])
        samples["range_km"] = samples["elevation_deg"] = samples["aspect_deg"] = np.nan


def _from_the_middle_km(updates: Updates) -> Floats:
    """East and north of the middle of the traffic."""
    places_m = earth_centred_m(updates)
    up = places_m.mean(axis=0)
    east = np.cross([0, 0, 1], up)
    axes = np.array([east, np.cross(up, east)])
    return np.asarray(axes / np.linalg.norm(axes, axis=1, keepdims=True) @ places_m.T / 1000)


def radar_places_km(radars: NDArray[np.void]) -> Floats:
    """Each radar's east and north, on the samples' map."""
    first = radars[0]
    return np.asarray(
        (radars["position_m"] - first["position_m"]) @ np.transpose([first["east"], first["north"]]) / 1e3
    )
