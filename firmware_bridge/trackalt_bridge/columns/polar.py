"""Turn range, azimuth and elevation from a sensor into positions on the WGS-84 ellipsoid, with NumPy alone.

A vector is an array whose first axis is x, y and z, Earth-centred. Rays are straight: the model learns refraction.
"""

from typing import NamedTuple

import numpy as np

from trackalt_bridge.records import Floats
from trackalt_bridge.units import ECCENTRICITY_SQUARED, EQUATOR_RADIUS_M

# Each pass cuts the error in latitude at least 150 times. Three leave under 0.1 mm at a height of 20 km.
_LATITUDE_PASSES = 3


class Pose(NamedTuple):
    """Where a sensor is and how it is turned: clockwise from true north, then face up, then right side down."""

    lat_deg: Floats
    lon_deg: Floats
    alt_m: Floats
    heading_deg: Floats
    pitch_deg: Floats
    roll_deg: Floats


class SensorFrame:
    """A sensor's own axes. It may have one pose, or one for each target."""

    def __init__(self, pose: Pose) -> None:
        east, north, up = _local_axes(pose.lat_deg, pose.lon_deg)
        normal_m = _normal_m(up[2])
        self._origin_m = (normal_m + pose.alt_m) * up
        self._origin_m[2] -= ECCENTRICITY_SQUARED * normal_m * up[2]
        forward, right = _turned(north, east, pose.heading_deg)
        self._forward, above = _turned(forward, up, pose.pitch_deg)
        self._above, self._right = _turned(above, right, pose.roll_deg)

    def position(self, range_m: Floats, azimuth_deg: Floats, elevation_deg: Floats) -> tuple[Floats, Floats, Floats]:
        """Latitude, longitude and altitude. Radars write a range of zero for no target, and that gives NaN."""
        range_m = np.where((range_m > 0) & (range_m < EQUATOR_RADIUS_M) & (abs(elevation_deg) <= 90), range_m, np.nan)
        level, _ = _turned(self._forward, self._right, azimuth_deg)
        ray, _ = _turned(level, self._above, elevation_deg)
        return _geodetic(self._origin_m + range_m * ray)

    def east_north_up(self, forward: Floats, right: Floats, above: Floats, lat_deg: Floats, lon_deg: Floats) -> Floats:
        """A vector along the sensor's axes, in the axes of the place where the target is."""
        vector = forward * self._forward + right * self._right + above * self._above
        return (_local_axes(lat_deg, lon_deg) * vector).sum(axis=1)


def _local_axes(lat_deg: Floats, lon_deg: Floats) -> Floats:
    """East, north and up."""
    lat, lon = np.radians(np.where(abs(lat_deg) <= 90, lat_deg, np.nan)), np.radians(lon_deg)
    sin_lat, cos_lat, sin_lon, cos_lon = np.sin(lat), np.cos(lat), np.sin(lon), np.cos(lon)
    return np.array(
        [
            [-sin_lon, cos_lon, np.zeros_like(lon)],
            [-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat],
            [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat],
        ]
    )


def _turned(axis: Floats, towards: Floats, angle_deg: Floats) -> tuple[Floats, Floats]:
    """Two perpendicular axes, turned together so that the first moves towards the second."""
    angle = np.radians(angle_deg)
    sin, cos = np.sin(angle), np.cos(angle)
    return cos * axis + sin * towards, cos * towards - sin * axis


def _normal_m(sin_lat: Floats) -> Floats:
    return EQUATOR_RADIUS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * sin_lat**2)


def _geodetic(point_m: Floats) -> tuple[Floats, Floats, Floats]:
    x, y, z = point_m
    from_axis_m = np.hypot(x, y)
    lat = np.arctan2(z, from_axis_m * (1 - ECCENTRICITY_SQUARED))
    for _ in range(_LATITUDE_PASSES):
        sin_lat = np.sin(lat)
        lat = np.arctan2(z + ECCENTRICITY_SQUARED * _normal_m(sin_lat) * sin_lat, from_axis_m)
    sin_lat = np.sin(lat)
    alt_m = from_axis_m * np.cos(lat) + z * sin_lat - EQUATOR_RADIUS_M**2 / _normal_m(sin_lat)
    return np.degrees(lat), np.degrees(np.arctan2(y, x)), alt_m
