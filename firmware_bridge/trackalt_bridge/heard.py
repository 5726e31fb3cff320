"""Live truth, as the structured array that every truth port and file gives to the engine."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trackalt_bridge.values import MAX_ALT_M, MAX_TIME_S, MIN_ALT_M, text_key

# `aircraft` is a hash of the id. `alt_m` is a geometric height.
HEARD = np.dtype([("aircraft", "i8"), *((name, "f8") for name in ("time", "lat_deg", "lon_deg", "alt_m"))])
Heard: TypeAlias = NDArray[np.void]
HeardPoint: TypeAlias = Any


@functools.lru_cache(maxsize=2**12)
def aircraft_key(id: str) -> int:
    """The same in every process, so that a file and a port give the same answers."""
    text = id.encode(errors="replace")
    return text_key(text, 0, len(text))


def aircraft_keys(ids: Sequence[str]) -> NDArray[np.int64]:
    return np.array([aircraft_key(id) for id in ids], np.int64)


# The decoders of live truth compile this very function.
def is_whole(time: Any, lat_deg: Any, lon_deg: Any, alt_m: Any) -> Any:
    timed, placed = (time >= 0) & (time <= MAX_TIME_S), (np.abs(lat_deg) <= 90) & (np.abs(lon_deg) <= 360)
    return timed & placed & (alt_m >= MIN_ALT_M) & (alt_m <= MAX_ALT_M)


def heard_points(
    aircraft: ArrayLike, time: ArrayLike, lat_deg: ArrayLike, lon_deg: ArrayLike, alt_m: ArrayLike
) -> Heard:
    """Those of these points that have a time, a place and a height."""
    points = np.empty(np.size(time), HEARD)
    for name, column in zip(HEARD.names or (), (aircraft, time, lat_deg, lon_deg, alt_m), strict=True):
        points[name] = column
    return points[is_whole(points["time"], points["lat_deg"], points["lon_deg"], points["alt_m"])]
