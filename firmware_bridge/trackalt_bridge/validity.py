"""Apply the rules of `faults` to decoded updates, in compiled code."""

import math

from trackalt_bridge.faults import is_place, is_placeholder, is_time
from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Update, Updates

_is_placeholder, _is_place, _is_time = compiled(is_placeholder), compiled(is_place), compiled(is_time)


@compiled
def _unless_placeholder(alt_m: float) -> float:
    return math.nan if _is_placeholder(alt_m) else alt_m


@compiled
def settle(update: Update) -> bool:
    """Make placeholder altitudes absent. Returns whether the update has a valid time, id and position."""
    update.alt_m, update.plot_alt_m = _unless_placeholder(update.alt_m), _unless_placeholder(update.plot_alt_m)
    return _is_place(update.lat_deg, update.lon_deg) and update.track_id[0] != 0 and _is_time(update.time)


@compiled
def within_180(lon_deg: float) -> float:
    """A valid longitude, as one from -180 to 180."""
    return lon_deg + 180 - 360 * (lon_deg + 180 >= 360) - 180


@entry_point
def keep_readable(updates: Updates) -> int:
    """Settle each update, and move the readable ones to the front. Returns how many there are."""
    kept = 0
    for row in range(len(updates)):
        if settle(updates[row]):
            updates[kept] = updates[row]
            kept += 1
    return kept
