"""The simulated multiradar tracker: a constant-velocity Kalman filter that takes every radar to be unbiased."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.simulator.radar import Plots
from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Floats

DROP_TRACK_AFTER_S = 45.0
REUSE_ID_AFTER_S = 1.5 * NEW_TRACK_AFTER_S
ESTIMATE = np.dtype([("position_m", "f8"), ("velocity_mps", "f8"), ("sigma_m", "f8")])


class MotionModel(NamedTuple):
    """What the filter assumes along one axis."""

    acceleration_m2_s3: float  # spectral density of white acceleration
    first_speed_sigma_mps: float


HORIZONTAL = MotionModel(30.0, 200.0)
VERTICAL = MotionModel(0.6, 8.0)


def track_starts(plots: Plots) -> NDArray[np.bool_]:
    """Which plots, ordered by flight and time, begin a track. Association is perfect, but silence ends a track."""
    return (np.diff(plots["flight"], prepend=-1) != 0) | (np.diff(plots["time_s"], prepend=0) > DROP_TRACK_AFTER_S)


def assign_ids(time_s: Floats, starts: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Each plot's track id: the lowest that was free when its track began."""
    first_s, last_s = time_s[starts], time_s[np.roll(starts, -1)]
    ids = np.zeros(len(first_s), np.int64)
    free: list[int] = []
    taken: list[tuple[float, int]] = []
    for track in np.argsort(first_s, kind="stable"):
        while taken and taken[0][0] < first_s[track]:
            heapq.heappush(free, heapq.heappop(taken)[1])
        ids[track] = heapq.heappop(free) if free else len(taken) + 1
        heapq.heappush(taken, (last_s[track] + REUSE_ID_AFTER_S, int(ids[track])))
    return ids[np.cumsum(starts) - 1]


def follow(
    time_s: Floats, starts: NDArray[np.bool_], measured_m: Floats, sigma_m: Floats, motion: MotionModel
) -> NDArray[np.void]:
    """The filter's estimate along one axis, after each plot."""
    estimates = np.zeros(len(time_s), ESTIMATE)
    _filter(time_s.copy(), starts, measured_m.copy(), sigma_m**2, *motion, estimates)
    return estimates


@entry_point
def _filter(
    time_s: Floats,
    starts: NDArray[np.bool_],
    measured_m: Floats,
    variance_m2: Floats,
    acceleration_m2_s3: float,
    first_speed_sigma_mps: float,
    estimates: NDArray[np.void],
) -> None:
    position = velocity = position_var = covariance = velocity_var = 0.0
    for i in range(len(time_s)):
        if starts[i]:
            position, velocity = measured_m[i], 0.0
            position_var, covariance, velocity_var = variance_m2[i], 0.0, first_speed_sigma_mps**2
        else:
            dt = time_s[i] - time_s[i - 1]
            position += velocity * dt
            position_var += 2 * covariance * dt + velocity_var * dt**2 + acceleration_m2_s3 * dt**3 / 3
            covariance += velocity_var * dt + acceleration_m2_s3 * dt**2 / 2
            velocity_var += acceleration_m2_s3 * dt

            innovation, innovation_var = measured_m[i] - position, position_var + variance_m2[i]
            position_gain, velocity_gain = position_var / innovation_var, covariance / innovation_var
            position += position_gain * innovation
            velocity += velocity_gain * innovation
            velocity_var -= velocity_gain * covariance
            covariance *= 1 - position_gain
            position_var *= 1 - position_gain
        estimate = estimates[i]
        estimate["position_m"], estimate["velocity_mps"], estimate["sigma_m"] = position, velocity, position_var**0.5
