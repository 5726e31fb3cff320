"""What the two networks see. Distances are in units of the physics stage's sigma, and no feature is unbounded."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import approximate, compiled, entry_point
from trackalt_bridge.records import WINDOW_UPDATES, Update
from trackalt_edge.estimation import Estimate, Track
from trackalt_edge.estimation.arithmetic import clipped, length
from trackalt_edge.estimation.geometry import Sight, cos_aspect
from trackalt_edge.estimation.imm import LEVEL, Belief
from trackalt_edge.estimation.physics import Measurement
from trackalt_edge.estimation.surface import WARP
from trackalt_edge.site_model import DRIFT_TIMES, MODES, Features, Input, Inputs, Site

# Every number here is part of a feature's meaning, on which stored models rely. To change one, add a feature.
# Typical sizes, at which a squashed feature is one half.
INTERVAL_S, PLOT_AGE_S, LEVEL_TIME_S, YOUTH_UPDATES = 4.0, 5.0, 200.0, 8
SPEED_MPS, TURN_RADPS, SPEEDUP_MPS2 = 150.0, 0.02, 0.5
CLIMB_MPS, CLIMB_SIGMA_MPS, CLIMB_GAP_MPS = 5.0, 2.0, 8.0
# The latest value's share in each running mean. Drift has a short, a middle and a long memory.
DRIFT_GAINS, SURPRISE_GAIN, UNSETTLED_GAIN, TRACK_GAP_GAIN = (0.25, 0.08, 0.025), 0.04, 0.01, 0.1
CLIMB_MEMORY_S = 60.0
# The least share of the time in level flight that outlasts one measurement, so that one outlier does not end it.
LEVEL_TIME_KEPT = 0.7
# An innovation beyond this is an outlier, whose size says nothing more.
MOST_SIGMAS = 4.0
# A Gaussian's mean size, squared, over its variance: 2 / π.
MEAN_SIZE_SQUARED = 0.6366
_INPUT_LIMITS: Any = (np.float32(-1), np.float32(127 / 128))


@compiled
def squashed(value: float, scale: float) -> float:
    """Linear near zero, and within (-1, 1) everywhere; an absent value is 0."""
    return 0.0 if math.isnan(value) else value / (abs(value) + scale)


@compiled
def expected_size(mean: float, sigma: float) -> float:
    """Mean absolute value of a Gaussian, to within 7%. Plain arithmetic, so that training can apply it to tensors."""
    return (mean * mean + MEAN_SIZE_SQUARED * sigma * sigma) ** 0.5


@compiled
def describe_update(
    site: Site, track: Track, update: Update, radar: int, sight: Sight, snr_db: float, out: Features
) -> None:
    """What the update itself says, as seen from its radar or else the nearest one."""
    out.youth = 1 / (1 + track.updates / YOUTH_UPDATES)
    out.tracker_sigma = squashed(update.alt_sigma_m, site.tracker_rmse_m) if site.uses_sigma else 0.0
    out.elevation = squashed(sight.sin_elevation, WARP)
    out.range = squashed(sight.range_m, site.range_scale_m)
    out.speed = squashed(length(track.v_east_mps, track.v_north_mps), SPEED_MPS)
    out.turn = squashed(abs(track.turn_radps), TURN_RADPS)
    out.speedup = squashed(track.speedup_mps2, SPEEDUP_MPS2)
    out.cos_aspect = cos_aspect(sight, track.v_east_mps, track.v_north_mps)
    out.broadside = 1 - out.cos_aspect**2
    out.snr = 0.0 if math.isnan(snr_db) else snr_db
    out.alt, out.v_east, out.v_north, out.v_up = update.alt_m, track.v_east_mps, track.v_north_mps, track.v_up_mps
    out.plot_gap = squashed(update.plot_alt_m - update.alt_m, 8 * site.tracker_rmse_m) if site.uses_plots else 0.0
    out.cos_azimuth, out.sin_azimuth, out.radar = sight.cos_azimuth, sight.sin_azimuth, radar


@approximate
def describe_filter(
    site: Site,
    track: Track,
    belief: Belief,
    measured: Measurement,
    estimate: Estimate,
    track_alt_m: float,
    out: Features,
) -> None:
    """What the physics stage made of the update."""
    sigma_m, alt_m = estimate.sigma_m, track.alt_m + estimate.correction_m
    level = track.modes[LEVEL].weight
    if track.updates == 0:
        track.surprise, track.level_s, track.unsettled, track.track_gap_m = 1.0, 0.0, 0.5, 0.0
        track.past_climb_mps = 0.0
        for index in range(DRIFT_TIMES):
            track.drift[index] = 0.0
    sigmas = clipped(measured.sigmas, -MOST_SIGMAS, MOST_SIGMAS)
    if measured.noise_m > 0:
        evidence = sigmas * measured.slope * sigma_m / length(measured.noise_m, measured.slope * sigma_m)
        for index in range(DRIFT_TIMES):
            track.drift[index] += DRIFT_GAINS[index] * (evidence - track.drift[index])
        track.surprise += SURPRISE_GAIN * (sigmas * sigmas - track.surprise)
        track.level_s = (track.level_s + measured.dt_s) * min(1.0, LEVEL_TIME_KEPT + level)
        track.past_climb_mps += (
            (belief.climb_mps - track.past_climb_mps) * measured.dt_s / (measured.dt_s + CLIMB_MEMORY_S)
        )
        track.unsettled += UNSETTLED_GAIN * (4 * level * (1 - level) - track.unsettled)
    track.track_gap_m += TRACK_GAP_GAIN * (track_alt_m - alt_m - track.track_gap_m)

    out.innovation = sigmas
    out.moved = squashed(measured.moved_m, 2 * sigma_m)
    out.sigma = squashed(sigma_m, site.tracker_rmse_m / 2)
    out.noise = squashed(sigma_m, measured.noise_m) if measured.noise_m > 0 else 0.0
    out.slope = measured.slope
    out.climb = squashed(belief.climb_mps, CLIMB_MPS)
    out.climb_sigma = squashed(math.sqrt(belief.climb_var), CLIMB_SIGMA_MPS)
    out.surprise = squashed(track.surprise, 1.0)
    out.level_time = squashed(track.level_s, LEVEL_TIME_S)
    out.unsettled = track.unsettled
    out.correction = squashed(estimate.correction_m, 4 * sigma_m)
    out.track_gap = squashed(track_alt_m - alt_m, 4 * sigma_m)
    out.slow_track_gap = squashed(track.track_gap_m, 4 * sigma_m)
    out.climb_gap = squashed(track.v_up_mps - belief.climb_mps, CLIMB_GAP_MPS) if site.uses_climb else 0.0
    out.climb_change = squashed(belief.climb_mps - track.past_climb_mps, CLIMB_GAP_MPS)
    out.plot_age = squashed(track.time - track.filter_time, PLOT_AGE_S)
    out.level = level
    for index in range(MODES):
        out.mode_weight[index] = math.sqrt(track.modes[index].weight)
        out.mode_gap[index] = squashed(track.modes[index].alt_m - belief.alt_m, 3 * sigma_m)
    for index in range(DRIFT_TIMES):
        out.drift[index] = track.drift[index]


@approximate
def describe_window(site: Site, track: Track, dt_s: float, climb_mps: float, estimate: Estimate, out: Features) -> None:
    """The tracker's error over the window, as it looked then and as it looks from the present estimate."""
    latest, count = track.updates % WINDOW_UPDATES, min(track.updates + 1, WINDOW_UPDATES)
    last_error_m = expected_size(estimate.correction_m, estimate.sigma_m)
    track.window_ago_s[latest], track.window_alt_m[latest] = -dt_s, track.alt_m
    track.window_error_m[latest], track.window_sigma_m[latest] = last_error_m, estimate.sigma_m
    alt_m, level_alt_m = track.alt_m + estimate.correction_m, track.modes[LEVEL].alt_m
    error_m = sigma_m = hindsight_m = hindsight_level_m = 0.0
    for index in range(count):
        track.window_ago_s[index] += dt_s
        error_m += track.window_error_m[index]
        sigma_m += track.window_sigma_m[index]
        hindsight_m += abs(alt_m - climb_mps * track.window_ago_s[index] - track.window_alt_m[index])
        hindsight_level_m += abs(level_alt_m - track.window_alt_m[index])
    estimate.window_error_m, estimate.window_sigma_m = error_m / count, sigma_m / count
    out.hindsight = squashed(hindsight_m - error_m, 3 * sigma_m)
    out.hindsight_level = squashed(hindsight_level_m - error_m, 3 * sigma_m)
    out.mean_error = squashed(error_m, 2 * sigma_m)
    out.mean_sigma = squashed(sigma_m / count, site.tracker_rmse_m / 2)
    out.last_error = squashed(last_error_m * count - error_m, 2 * sigma_m)
    out.fill = count / WINDOW_UPDATES


@compiled
def scaled(network_input: Input, features: NDArray[np.float32]) -> float:
    """One input of a network, within the range that int8 holds at 1/128 a step."""
    value = (features[np.uint32(network_input.feature)] - network_input.centre) * network_input.gain
    return clipped(value, _INPUT_LIMITS[0], _INPUT_LIMITS[1])


@entry_point
def scale_all(inputs: Inputs, features: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    for row in range(len(features)):
        for column in range(len(inputs)):
            out[row, column] = scaled(inputs[column], features[row])
