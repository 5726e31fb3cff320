"""Live self-calibration: where radars disagree about one track, their biases have moved. It needs no truth.

A two-stage Kalman filter (after Friedland). Each track carries how its altitude depends on the shifts, so that a
plot's innovation says something about them. The shifts are one for refraction, shared by all radars, and then one
elevation offset for each radar.
"""

import math

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import Record
from trackalt_edge.site_model import MAX_RADARS

REFRACTION = 0
SHIFTS = 1 + MAX_RADARS

# Refraction follows the weather, over hours. Its unit is elevation error at the site's typical range.
REFRACTION_SPREAD_RAD = math.radians(0.012)
REFRACTION_TIME_S = 4 * 3600.0
# An antenna hardly moves, until someone works on it.
OFFSET_SPREAD_RAD = math.radians(0.003)
OFFSET_TIME_S = 12 * 3600.0
STEP_RAD = math.radians(0.05)
# Beyond this the surfaces were learnt for another radar, in effect.
MAX_SHIFT_RAD = math.radians(0.3)

# Each radar's running statistics forget over this many plots.
MEMORY_PLOTS = 100.0
# A mean innovation of 4.5 standard errors is a step: chance gives one in 150,000 looks.
STEP_PULL = 4.5 / math.sqrt(2 * MEMORY_PLOTS)
CLIP_SIGMAS = 3.0
# A radar is unfit while its plots surprise the filter this many times more than in training, and until they settle.
UNFIT_SURPRISE, FIT_SURPRISE = 2.2, 1.5

CALIBRATION = np.dtype(
    [
        ("shift_rad", "f8", (SHIFTS,)),
        ("covariance", "f8", (SHIFTS, SHIFTS)),
        ("pull", "f8", (MAX_RADARS,)),  # running mean of innovations, in sigmas
        ("excess_surprise", "f8", (MAX_RADARS,)),  # running mean of their squares over the usual, less one
        ("unfit", "u1", (MAX_RADARS,)),
        ("unfit_share", "f8"),  # of recent plots, those from unfit radars
        ("elapsed_s", "f8"),
        ("effect", "f8", (SHIFTS,)),  # scratch: of each shift on the innovation in hand
        ("leverage", "f8", (SHIFTS,)),  # scratch
    ],
    align=True,
)


def start_calibration(calibration: Record) -> None:
    """Begin from the biases as trained."""
    spread_rad = np.full(SHIFTS, OFFSET_SPREAD_RAD)
    spread_rad[REFRACTION] = REFRACTION_SPREAD_RAD
    calibration["covariance"] = np.diag(spread_rad**2)


@compiled
def shift_m(site: Record, calibration: Record, radar: int, range_m: float) -> float:
    """How much higher than in training this radar now measures."""
    return range_m * (
        calibration.shift_rad[1 + radar] + calibration.shift_rad[REFRACTION] * range_m / site.range_scale_m
    )


@compiled
def age(calibration: Record, shifts: int, elapsed_s: float) -> None:
    """Grow less sure as the feed's time passes."""
    dt_s = min(elapsed_s - calibration.elapsed_s, REFRACTION_TIME_S)
    calibration.elapsed_s = elapsed_s
    for shift in range(shifts):
        spread_rad = REFRACTION_SPREAD_RAD if shift == REFRACTION else OFFSET_SPREAD_RAD
        time_s = REFRACTION_TIME_S if shift == REFRACTION else OFFSET_TIME_S
        if calibration.covariance[shift, shift] < 4 * spread_rad**2:
            calibration.covariance[shift, shift] += 2 * spread_rad**2 * dt_s / time_s


@compiled
def set_effect(
    site: Record, calibration: Record, shifts: int, track: Record, radar: int, range_m: float, slope: float
) -> None:
    """A shift moves this plot directly, and the track through the plots before it. The innovation sees the gap."""
    for shift in range(shifts):
        calibration.effect[shift] = -slope * track.alt_per_shift[shift]
    calibration.effect[REFRACTION] += range_m * range_m / site.range_scale_m
    calibration.effect[1 + radar] += range_m


@compiled
def watch(calibration: Record, radar: int, usual_surprise: float, sigmas: float) -> None:
    """Notice a radar that has stepped, or that no longer fits."""
    sigmas = min(max(sigmas, -CLIP_SIGMAS), CLIP_SIGMAS)
    calibration.pull[radar] += (sigmas - calibration.pull[radar]) / MEMORY_PLOTS
    excess = sigmas**2 / usual_surprise - 1
    calibration.excess_surprise[radar] += (excess - calibration.excess_surprise[radar]) / MEMORY_PLOTS
    if abs(calibration.pull[radar]) > STEP_PULL * math.sqrt(usual_surprise):
        calibration.pull[radar] = 0.0
        calibration.covariance[1 + radar, 1 + radar] = min(
            calibration.covariance[1 + radar, 1 + radar] + STEP_RAD**2, MAX_SHIFT_RAD**2
        )
    limit = FIT_SURPRISE if calibration.unfit[radar] else UNFIT_SURPRISE
    at_stop = abs(calibration.shift_rad[1 + radar]) > 0.9 * MAX_SHIFT_RAD
    calibration.unfit[radar] = at_stop or 1 + calibration.excess_surprise[radar] > limit
    calibration.unfit_share += (calibration.unfit[radar] - calibration.unfit_share) / MEMORY_PLOTS


@compiled
def learn(calibration: Record, shifts: int, innovation_m: float, innovation_var: float) -> None:
    """One Kalman step on the shifts, after `set_effect`."""
    total_var = innovation_var
    for row in range(shifts):
        leverage = 0.0
        for column in range(shifts):
            leverage += calibration.covariance[row, column] * calibration.effect[column]
        calibration.leverage[row] = leverage
        total_var += leverage * calibration.effect[row]
    limit_m = CLIP_SIGMAS * math.sqrt(total_var)
    innovation_m = min(max(innovation_m, -limit_m), limit_m)
    precision = 1 / total_var
    for row in range(shifts):
        shift_rad = calibration.shift_rad[row] + calibration.leverage[row] * precision * innovation_m
        calibration.shift_rad[row] = min(max(shift_rad, -MAX_SHIFT_RAD), MAX_SHIFT_RAD)
        for column in range(shifts):
            calibration.covariance[row, column] -= calibration.leverage[row] * calibration.leverage[column] * precision
