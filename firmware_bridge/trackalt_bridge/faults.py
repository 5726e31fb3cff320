"""What makes a record unusable, and in which words. It loads no compiled code.

The tests of single values take arrays too. `validity` compiles them for the decoders.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.records import Floats, Updates
from trackalt_bridge.values import MAX_ALT_M, MAX_TIME_S, MIN_ALT_M

Faults = list[tuple[str, NDArray[np.bool_]]]


def is_placeholder(alt_m: float | Floats) -> Any:
    return (alt_m < MIN_ALT_M) | (alt_m > MAX_ALT_M)


def is_place(lat_deg: float | Floats, lon_deg: float | Floats) -> Any:
    return (np.abs(lat_deg) <= 90) & (lon_deg >= -180) & (lon_deg <= 360)


def is_time(time: float | Floats) -> Any:
    return (time >= 0) & (time <= MAX_TIME_S)


def update_faults(updates: Updates) -> Faults:
    """Why updates cannot be answered. Placeholder altitudes are blanked on the way."""
    for name in ("alt_m", "plot_alt_m"):
        updates[name][is_placeholder(updates[name])] = np.nan
    return [*time_faults(updates), ("no track id", updates["track_id"][:, 0] == 0), *place_faults(updates)]


def time_faults(records: NDArray[np.void]) -> Faults:
    faulty, large = ~is_time(records["time"]), records["time"] > 0
    return [("no time", faulty & ~large), ("time too large for Unix seconds (milliseconds?)", faulty & large)]


def place_faults(records: NDArray[np.void]) -> Faults:
    return [("no valid position", ~is_place(records["lat_deg"], records["lon_deg"]))]


def no_altitude(records: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.isnan(records["alt_m"]) | is_placeholder(records["alt_m"])
