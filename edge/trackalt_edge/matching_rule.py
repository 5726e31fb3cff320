"""When a track is an aircraft's: the rule that the device and the host both match by. Altitude takes no part.

The functions are plain arithmetic, so that the host can apply them to arrays and the device can compile them.
"""

from typing import Any

# The commonest distance between a track and its aircraft. Logs and clocks are good to about the first figure; beyond
# the second, the two are not the same thing.
USUAL_MISS_M = (10.0, 2500.0)
# A track's path stays within this many of those, on average.
GATE_PER_USUAL_MISS = 4.0
# A rival must be this many times farther off to leave no doubt.
CLEAR_RATIO = 2.0
# Motion shows once it is this many times the usual distance. Below, it may be the tracker's own wander.
ALIKE_MISSES = 1.5
# The motion of one against the other, as a share of the aircraft's. Against clutter it is 1.
ALIKE_SHARE = 0.5
# The two clocks may differ by this much.
MAX_OFFSET_S = 60.0
# A gap in the truth is bridged up to the first figure, and never beyond the second, in which a climb could hide.
BRIDGED_S = (5.0, 32.0)


def moves_alike(flown_m: Any, apart_m: Any, usual_miss_m: float) -> Any:
    """Given the scatter of the aircraft's places about their mean, and that of the track's places against those."""
    return (flown_m > ALIKE_MISSES * usual_miss_m) & (apart_m < ALIKE_SHARE * flown_m)


def is_clear(path_m: Any, rival_m: Any) -> Any:
    return rival_m > CLEAR_RATIO * path_m
