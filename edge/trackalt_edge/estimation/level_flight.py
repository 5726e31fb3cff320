"""Where no radars can be compared: learn from fast flights, which are nearly always level or clearly not.

A track is averaged in legs. If a leg stands above the level that the legs before it kept, the error has changed along
the path, and that says something about the shifts. It also says whether the trained biases are this site's at all.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_edge.estimation import State, Track
from trackalt_edge.estimation import calibration as live
from trackalt_edge.estimation.arithmetic import clipped
from trackalt_edge.estimation.calibration import Calibration
from trackalt_edge.estimation.radar_watch import DRIFTED_RAD, MAX_SHIFT_RAD

# Long enough for a tracker's error to be new from one leg to the next.
LEG_S = 60.0
# Averaging over a leg leaves about this share of the tracker's variance.
LEG_VARIANCE_SHARE = 0.5
# Slower than this are gliders, helicopters, drones and birds, which keep no level.
FAST_MPS = 80.0
LEVEL_MPS = 2.5
# A leg that is further than this from its track's level begins a new level.
LEVEL_SIGMAS = 2.7
# A level is a surface of equal pressure, whose height wanders by some 15 m in ten minutes' flight.
WANDER_M2PS = 0.4
# The log of the odds that the correction makes flights less level than none would. It is held within these limits, so
# that an hour of one verdict can be overturned in minutes.
FOREIGN_LOG_ODDS, LOG_ODDS_LIMIT = 4.0, 12.0
# One flight through a poorly learnt part of the map errs alike for leg after leg, so no leg counts for more than this.
MOST_LOG_ODDS = 1.0
# This many level legs with no such verdict bear the model out.
CONFIRMING_LEGS = 30

# Means over a leg, or over a level. The altitude is the tracker's without its trained bias.
_MEANS = [("alt_m", "f8"), ("bias_m", "f8"), ("variance_m2", "f8"), ("effect", "f4", (live.SHIFTS,))]
LEG = np.dtype([("start_time", "f8"), ("updates", "i8"), *_MEANS], align=True)  # sums, until it ends
Leg: TypeAlias = Any
LEVEL = np.dtype([("legs", "i8"), *_MEANS], align=True)
Level: TypeAlias = Any
LEVEL_WATCH = np.dtype([("legs", "i8"), ("foreign_log_odds", "f8"), ("foreign", "?")], align=True)
LevelWatch: TypeAlias = Any


@compiled
def _log_density(miss_m: float, variance_m2: float) -> float:
    """Student's t with four degrees of freedom, but for a constant: a climb that began unseen proves little."""
    return -2.5 * math.log1p(miss_m * miss_m / (4 * variance_m2))


@compiled
def _weigh_site(watch: LevelWatch, calibration: Calibration, shifts: int, log_odds: float) -> None:
    watch.legs += 1
    log_odds = watch.foreign_log_odds + clipped(log_odds, -MOST_LOG_ODDS, MOST_LOG_ODDS)
    watch.foreign_log_odds = clipped(log_odds, -LOG_ODDS_LIMIT / 2, LOG_ODDS_LIMIT)
    # Given time, large shifts make any site's flights look level. Most radars having moved is the sign of that.
    radars, moved, most_rad = shifts // live.PER_RADAR, 0, 0.0
    for radar in range(radars):
        moved_rad = live.antenna_shift_rad(calibration.shift_rad, live.offset_of(radar))
        moved, most_rad = moved + (moved_rad > DRIFTED_RAD), max(most_rad, moved_rad)
    mimicked = most_rad > MAX_SHIFT_RAD or (moved > 1 and (watch.foreign or 2 * moved > radars + 1))
    watch.foreign = mimicked or log_odds > (-FOREIGN_LOG_ODDS if watch.foreign else FOREIGN_LOG_ODDS)


@compiled
def _end_leg(state: State, leg: Leg, level: Level, shifts: int, looks_level: bool) -> None:
    calibration, per_update = state.calibration, 1 / leg.updates
    rise_m, bias_rise_m = leg.alt_m * per_update - level.alt_m, leg.bias_m * per_update - level.bias_m
    leg_var, level_var = LEG_VARIANCE_SHARE * leg.variance_m2 * per_update, level.variance_m2 + WANDER_M2PS * LEG_S
    for shift in range(shifts):
        calibration.effect[shift] = leg.effect[shift] * per_update - level.effect[shift]
    miss_m, miss_var = rise_m - live.lift_m(calibration, shifts, calibration.effect), leg_var + level_var
    if looks_level and level.legs > 0:
        log_odds = _log_density(rise_m + bias_rise_m, miss_var) - _log_density(miss_m, miss_var)
        _weigh_site(state.levels, calibration, shifts, log_odds)
    stays = looks_level and level.legs > 0 and live.learn(calibration, shifts, miss_m, miss_var, LEVEL_SIGMAS)
    gain = level_var / miss_var if stays else 1.0
    level.legs = level.legs + 1 if stays else int(looks_level)
    level.alt_m += gain * rise_m
    level.bias_m += gain * bias_rise_m
    level.variance_m2 = gain * leg_var
    for shift in range(shifts):
        level.effect[shift] += gain * calibration.effect[shift]


@compiled
def follow_level(
    state: State, track: Track, shifts: int, bias_m: float, variance_m2: float, speed_mps: float, climb_mps: float
) -> None:
    """Add the track's latest update to its leg. `state.tracker_effect` must be that update's."""
    leg, ended = track.leg, track.time - track.leg.start_time >= LEG_S
    if track.updates == 0:
        track.level.legs = 0
    elif ended:
        _end_leg(state, leg, track.level, shifts, speed_mps >= FAST_MPS and abs(climb_mps) <= LEVEL_MPS)
    if track.updates == 0 or ended:
        leg.start_time, leg.updates = track.time, 0
        leg.alt_m = leg.bias_m = leg.variance_m2 = 0.0
        for shift in range(shifts):
            leg.effect[shift] = 0.0
    leg.updates += 1
    leg.alt_m += track.alt_m - bias_m
    leg.bias_m += bias_m
    leg.variance_m2 += variance_m2
    for shift in range(shifts):
        leg.effect[shift] += state.tracker_effect[shift]
