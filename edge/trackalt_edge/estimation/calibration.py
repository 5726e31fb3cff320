"""The live calibration: how far the radars' errors have moved since training. It needs no truth.

One Kalman filter holds the shifts: refraction, which all radars share, and each radar's offset and tilt in elevation.
Its evidence is radars that disagree about a track (`radar_watch`), or else level flights that do not look level
(`level_flight`). Both work in two stages, after Friedland: a track carries how its altitude depends on the shifts.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import approximate, compiled, uncompiled
from trackalt_bridge.records import Floats
from trackalt_bridge.values import UNDATED_BELOW_S
from trackalt_edge.estimation.arithmetic import clipped, nearest_day
from trackalt_edge.estimation.geometry import Sight
from trackalt_edge.site_model import MAX_RADARS, Site

REFRACTION = 0
# A radar's shifts follow each other: its offset, then how much higher it reads to the north, and to the east.
OFFSET, NORTH_TILT, EAST_TILT, PER_RADAR = range(4)
SHIFTS = 1 + PER_RADAR * MAX_RADARS

# Refraction follows the weather, over hours. Its unit is elevation error at the site's typical range.
REFRACTION_SPREAD_RAD = math.radians(0.015)
REFRACTION_TIME_S = 3 * 3600.0
# An antenna hardly moves, until someone works on it.
ANTENNA_SPREAD_RAD = math.radians(0.003)
ANTENNA_TIME_S = 8 * 3600.0
# Plots show that work within minutes, as a step. Level flights cannot, so with them it is always allowed for.
UNWATCHED_ANTENNA_SPREAD_RAD = math.radians(0.015)
# A radar that is far out is still measured against the others, to size the bounds and to see it put right.
MAX_MEASURED_RAD = math.radians(10.0)
AGE_EVERY_S = 10.0
# A sender may repeat this much of its feed after a restart. Time that runs back further is another day's.
OVERLAP_S = 600.0
# A few misdated updates can pull the clock away. So in a running feed, such a leap counts once it has held this long.
LEAP_HOLDS_S = 90.0
# A large shift is a passing front as often as not. So in a longer silence they fade this many times faster.
UNSEEN_HASTE = 8.0
CLIP_SIGMAS = 3.0
# No honest outlier is this far off: the number is damaged.
WILD_SIGMAS = 25.0

CALIBRATION = np.dtype(
    [
        ("time", "f8"),  # on the feed's clock, when the shifts were last aged; NaN before that
        ("steady_s", "f8"),  # on its `elapsed_s`, when the clock last had not leapt
        ("shift_rad", "f8", (SHIFTS,)),
        ("usual_var", "f8", (SHIFTS,)),  # of each shift on an ordinary day
        ("effect", "f8", (SHIFTS,)),  # scratch: of each shift on the innovation in hand
        ("leverage", "f8", (SHIFTS,)),  # scratch
        ("covariance", "f8", (SHIFTS, SHIFTS)),
    ],
    align=True,
)
Calibration: TypeAlias = Any


def start_calibration(calibration: Calibration, compares_radars: bool) -> None:
    """Begin from the biases as trained."""
    spread_rad = np.full(SHIFTS, ANTENNA_SPREAD_RAD if compares_radars else UNWATCHED_ANTENNA_SPREAD_RAD)
    spread_rad[REFRACTION] = REFRACTION_SPREAD_RAD
    calibration["time"], calibration["usual_var"] = math.nan, spread_rad**2
    calibration["covariance"] = np.diag(spread_rad**2)


def shift_sizes_rad(calibration: Calibration) -> tuple[float, Floats]:
    """How far refraction has moved, and each radar."""
    shift_rad = calibration["shift_rad"]
    return abs(shift_rad[REFRACTION]), uncompiled(antenna_shift_rad)(shift_rad, np.arange(1, SHIFTS, PER_RADAR))


@compiled
def offset_of(radar: int) -> int:
    """Where this radar's shifts begin. Given the number of radars, it is the number of shifts in use."""
    return 1 + PER_RADAR * radar


@compiled
def antenna_shift_rad(shift_rad: Floats, first: int) -> float:
    """How far the radar whose shifts begin at `first` has moved, in offset and tilt together."""
    offset, north, east = shift_rad[first + OFFSET], shift_rad[first + NORTH_TILT], shift_rad[first + EAST_TILT]
    return np.sqrt(offset**2 + north**2 + east**2)


@approximate
def _levers(site: Site, radar: int, sight: Sight, weight: float) -> tuple[tuple[int, float], ...]:
    """The shifts that lift a plot along this sight, each with how many metres it does so per radian."""
    first, lever_m = offset_of(radar), weight * sight.range_m
    return (
        (REFRACTION, lever_m * sight.range_m / site.range_scale_m),
        (first + OFFSET, lever_m),
        (first + NORTH_TILT, lever_m * sight.cos_azimuth),
        (first + EAST_TILT, lever_m * sight.sin_azimuth),
    )


@approximate
def add_effect(site: Site, radar: int, sight: Sight, weight: float, effect: Floats) -> None:
    for shift, lever_m in _levers(site, radar, sight, weight):
        effect[shift] += lever_m


@compiled
def plot_lift_m(site: Site, calibration: Calibration, radar: int, sight: Sight) -> float:
    """How much higher than in training this radar now measures."""
    total_m = 0.0
    for shift, lever_m in _levers(site, radar, sight, 1.0):
        total_m += lever_m * calibration.shift_rad[shift]
    return total_m


@approximate
def lift_m(calibration: Calibration, shifts: int, effect: Floats) -> float:
    """How much the present shifts lift something that they have this effect on."""
    total_m = 0.0
    for shift in range(shifts):
        total_m += effect[shift] * calibration.shift_rad[shift]
    return total_m


@compiled
def age(calibration: Calibration, shifts: int, time: float, elapsed_s: float) -> None:
    """Let the shifts fade as the feed's time passes, in a quiet spell or across a restart too.

    A shift that has grown large is also free to move fast. So an ordinary night holds them still, and a front does not.
    """
    dt_s = time - calibration.time
    if max(time, calibration.time) < UNDATED_BELOW_S:  # after a restart, an undated feed has lost its count of days
        dt_s = nearest_day(dt_s, 0.0)
    if not abs(dt_s) > OVERLAP_S:
        calibration.steady_s = elapsed_s
    elif calibration.steady_s > 0 and elapsed_s - calibration.steady_s < LEAP_HOLDS_S:
        return
    if abs(dt_s) < AGE_EVERY_S:
        return
    calibration.time = time
    if math.isnan(dt_s):
        return
    dt_s = abs(dt_s) + UNSEEN_HASTE * max(dt_s - OVERLAP_S, 0.0) if dt_s > -OVERLAP_S else math.inf
    weather_kept, antenna_kept = math.exp(-dt_s / REFRACTION_TIME_S), math.exp(-dt_s / ANTENNA_TIME_S)
    for row in range(shifts):
        kept, shift_rad = weather_kept if row == REFRACTION else antenna_kept, calibration.shift_rad[row]
        for column in range(shifts):
            calibration.covariance[row, column] *= kept * (weather_kept if column == REFRACTION else antenna_kept)
        calibration.covariance[row, row] += (1 - kept * kept) * (calibration.usual_var[row] + (kept * shift_rad) ** 2)
        calibration.shift_rad[row] = kept * shift_rad


@compiled
def forget(calibration: Calibration, shifts: int) -> None:
    """Go back to the biases as trained."""
    for row in range(shifts):
        calibration.shift_rad[row] = 0.0
        for column in range(shifts):
            calibration.covariance[row, column] = calibration.usual_var[row] * (row == column)


@compiled
def reopen(calibration: Calibration, shift: int, step_rad: float) -> None:
    """Let a shift move by about this much."""
    calibration.covariance[shift, shift] = min(calibration.covariance[shift, shift] + step_rad**2, MAX_MEASURED_RAD**2)


@approximate
def learn(
    calibration: Calibration, shifts: int, innovation_m: float, innovation_var: float, most_sigmas: float
) -> bool:
    """One Kalman step on the shifts, once `effect` is set. Returns False, with no step, beyond `most_sigmas`."""
    covariance, leverage, total_var = calibration.covariance, calibration.leverage, innovation_var
    for row in range(shifts):
        leverage[row] = 0.0
    for row in range(shifts):  # row by row, since it is symmetric, and that vectorises
        effect = calibration.effect[row]
        for column in range(shifts):
            leverage[column] += covariance[row, column] * effect
    for row in range(shifts):
        total_var += leverage[row] * calibration.effect[row]
    if not abs(innovation_m) < most_sigmas * math.sqrt(total_var):
        return False
    limit_m = CLIP_SIGMAS * math.sqrt(total_var)
    innovation_m = clipped(innovation_m, -limit_m, limit_m)
    precision = 1 / total_var
    for row in range(shifts):
        own = leverage[row]
        shift_rad = calibration.shift_rad[row] + own * precision * innovation_m
        calibration.shift_rad[row] = clipped(shift_rad, -MAX_MEASURED_RAD, MAX_MEASURED_RAD)
        for column in range(shifts):
            covariance[row, column] -= own * leverage[column] * precision
    return True
