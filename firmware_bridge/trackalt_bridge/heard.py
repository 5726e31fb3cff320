"""Live truth, as the structured array that every truth port and file gives to the engine."""

import hashlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackalt_bridge.values import MAX_ALT_M, MAX_TIME_S, MIN_ALT_M

# `aircraft` is a hash of the id. `alt_m` is a geometric height.
HEARD = np.dtype([("aircraft", "i8"), *((name, "f8") for name in ("time", "lat_deg", "lon_deg", "alt_m"))])
Heard: TypeAlias = NDArray[np.void]
HeardPoint: TypeAlias = Any


def aircraft_keys(ids: Sequence[str]) -> NDArray[np.int64]:
    """The same in every process, so that a file and a port give the same answers."""
    digests = (hashlib.blake2b(id.encode(errors="replace"), digest_size=8).digest() for id in ids)
    return np.frombuffer(b"".join(digests), "<i8")


def heard_points(
    aircraft: ArrayLike, time: ArrayLike, lat_deg: ArrayLike, lon_deg: ArrayLike, alt_m: ArrayLike
) -> Heard:
    """Those of these points that have a time, a place and a height."""
    points = np.empty(np.size(time), HEARD)
    for name, column in zip(HEARD.names or (), (aircraft, time, lat_deg, lon_deg, alt_m), strict=True):
        points[name] = column
    timed = (points["time"] >= 0) & (points["time"] <= MAX_TIME_S)
    placed = (abs(points["lat_deg"]) <= 90) & (abs(points["lon_deg"]) <= 360)
    return points[timed & placed & (points["alt_m"] >= MIN_ALT_M) & (points["alt_m"] <= MAX_ALT_M)]
