"""Where a target is as a radar sees it, on the WGS-84 ellipsoid."""

import math
from typing import NamedTuple

from trackalt_bridge.jit import approximate, compiled
from trackalt_bridge.units import ECCENTRICITY_SQUARED, EQUATOR_RADIUS_M
from trackalt_edge.estimation.arithmetic import length
from trackalt_edge.site_model import Radar

# Keeps angles finite for a target at the antenna.
MIN_RANGE_M = 10.0

Vector = tuple[float, float, float]


class Place(NamedTuple):
    """A point on the ellipsoid and its local axes, Earth-centred."""

    ground_m: Vector
    east: Vector
    north: Vector
    up: Vector


class Sight(NamedTuple):
    """The line from a radar to a target."""

    range_m: float
    sin_elevation: float
    cos_azimuth: float
    sin_azimuth: float
    east_m: float  # the target in the radar's horizontal plane
    north_m: float


@approximate
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@approximate
def moved(point: Vector, direction: Vector, distance: float) -> Vector:
    return point[0] + distance * direction[0], point[1] + distance * direction[1], point[2] + distance * direction[2]


@compiled
def place_at(lat_deg: float, lon_deg: float) -> Place:
    lat, lon = math.radians(lat_deg), math.radians(lon_deg)
    sin_lat, cos_lat, sin_lon, cos_lon = math.sin(lat), math.cos(lat), math.sin(lon), math.cos(lon)
    up = (cos_lat * cos_lon, cos_lat * sin_lon, sin_lat)
    normal_m = EQUATOR_RADIUS_M / math.sqrt(1 - ECCENTRICITY_SQUARED * sin_lat * sin_lat)
    ground_m = (normal_m * up[0], normal_m * up[1], normal_m * (1 - ECCENTRICITY_SQUARED) * sin_lat)
    return Place(ground_m, (-sin_lon, cos_lon, 0.0), (-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat), up)


@compiled
def shifted(place: Place, east_m: float, north_m: float) -> Place:
    """A nearby place, for the seconds between a plot and its report."""
    ground_m = moved(moved(place.ground_m, place.east, east_m), place.north, north_m)
    return Place(ground_m, place.east, place.north, place.up)


@approximate
def sight_from(radar: Radar, place: Place, alt_m: float) -> Sight:
    line = moved(moved(place.ground_m, place.up, alt_m), radar.position_m, -1.0)
    east_m, north_m = dot(line, radar.east), dot(line, radar.north)
    range_m = max(math.sqrt(dot(line, line)), MIN_RANGE_M)
    per_m = 1 / max(length(east_m, north_m), MIN_RANGE_M)
    return Sight(range_m, dot(line, radar.up) / range_m, north_m * per_m, east_m * per_m, east_m, north_m)


@compiled
def cos_aspect(sight: Sight, v_east_mps: float, v_north_mps: float) -> float:
    """1 when the radar sees the target's nose, 0 its side, -1 its tail.

    The meridians' convergence between radar and target, a few degrees at most, is ignored.
    """
    closing_mps = -(v_east_mps * sight.sin_azimuth + v_north_mps * sight.cos_azimuth)
    return closing_mps / max(length(v_east_mps, v_north_mps), 1.0)
