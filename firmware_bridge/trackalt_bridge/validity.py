"""What makes a decoded update readable, whichever format it came in."""

import math

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Update, Updates
from trackalt_bridge.values import MAX_ALT_M, MAX_TIME_S, MIN_ALT_M


@compiled
def _unless_placeholder(alt_m: float) -> float:
    return alt_m if MIN_ALT_M <= alt_m <= MAX_ALT_M else math.nan


@compiled
def settle(update: Update) -> bool:
    """Make placeholder altitudes absent. Returns whether the update has a valid time, id and position."""
    update.alt_m, update.plot_alt_m = _unless_placeholder(update.alt_m), _unless_placeholder(update.plot_alt_m)
    placed = abs(update.lat_deg) <= 90 and -180 <= update.lon_deg <= 360
    return placed and update.track_id[0] != 0 and 0 <= update.time <= MAX_TIME_S


@entry_point
def keep_readable(updates: Updates) -> int:
    """Settle each update, and move the readable ones to the front. Returns how many there are."""
    kept = 0
    for row in range(len(updates)):
        if settle(updates[row]):
            updates[kept] = updates[row]
            kept += 1
    return kept
