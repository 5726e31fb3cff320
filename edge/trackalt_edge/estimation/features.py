"""What the two networks see. Distances are in units of the physics stage's sigma, and no feature is unbounded."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import WINDOW_UPDATES, Update
from trackalt_edge.estimation import Estimate, Track
from trackalt_edge.estimation.geometry import Sight, clipped, cos_aspect, length
from trackalt_edge.estimation.imm import LEVEL, Belief
from trackalt_edge.estimation.physics import Measurement
from trackalt_edge.estimation.surface import WARP
from trackalt_edge.site_model import DRIFT_TIMES, MODES, Features, Input, Inputs, Site

DRIFT_MEMORY = (0.25, 0.08, 0.025)  # per measurement
CLIMB_MEMORY_S = 60.0
_INPUT_LIMITS: Any = (np.float32(-1), np.float32(127 / 128))


@compiled
def squashed(value: float, scale: float) -> float:
    """Linear near zero, and within (-1, 1) everywhere; an absent value is 0."""
    return 0.0 if math.isnan(value) else value / (abs(value) + scale)


@compiled
def expected_size(mean: float, sigma: float) -> float:
    """Mean absolute value of a Gaussian, to within 7%. Plain arithmetic, so that training can apply it to tensors."""
    return (mean * mean + 0.6366 * sigma * sigma) ** 0.5


@compiled
def describe_update(
    site: Site, track: Track, update: Update, radar: int, sight: Sight, snr_db: float, out: Features
) -> None:
    """What the update itself says, as seen from its radar or else the nearest one."""
    out.youth = 1 / (1 + track.updates / 8)
    out.tracker_sigma = squashed(update.alt_sigma_m, site.tracker_rmse_m) if site.uses_sigma else 0.0
    out.elevation = squashed(sight.sin_elevation, WARP)
    out.range = squashed(sight.range_m, site.range_scale_m)
    out.speed = squashed(length(track.v_east_mps, track.v_north_mps), 150.0)
    out.turn = squashed(abs(track.turn_radps), 0.02)
    out.speedup = squashed(track.speedup_mps2, 0.5)
    out.cos_aspect = cos_aspect(sight, track.v_east_mps, track.v_north_mps)
    out.broadside = 1 - out.cos_aspect**2
    out.snr = 0.0 if math.isnan(snr_db) else snr_db
    out.alt, out.v_east, out.v_north, out.v_up = update.alt_m, track.v_east_mps, track.v_north_mps, track.v_up_mps
    out.plot_gap = squashed(update.plot_alt_m - update.alt_m, 8 * site.tracker_rmse_m) if site.uses_plots else 0.0
    out.cos_azimuth, out.sin_azimuth, out.radar = sight.cos_azimuth, sight.sin_azimuth, radar


@compiled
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
    sigmas = clipped(measured.sigmas, -4.0, 4.0)
    if measured.noise_m > 0:
        evidence = sigmas * measured.slope * sigma_m / length(measured.noise_m, measured.slope * sigma_m)
        for index in range(DRIFT_TIMES):
            track.drift[index] += DRIFT_MEMORY[index] * (evidence - track.drift[index])
        track.surprise += 0.04 * (sigmas * sigmas - track.surprise)
        track.level_s = (track.level_s + measured.dt_s) * min(1.0, 0.7 + level)
        track.past_climb_mps += (
            (belief.climb_mps - track.past_climb_mps) * measured.dt_s / (measured.dt_s + CLIMB_MEMORY_S)
        )
        track.unsettled += 0.01 * (4 * level * (1 - level) - track.unsettled)
    track.track_gap_m += 0.1 * (track_alt_m - alt_m - track.track_gap_m)

    out.innovation = sigmas
    out.moved = squashed(measured.moved_m, 2 * sigma_m)
    out.sigma = squashed(sigma_m, site.tracker_rmse_m / 2)
    out.noise = squashed(sigma_m, measured.noise_m) if measured.noise_m > 0 else 0.0
    out.slope = measured.slope
    out.climb = squashed(belief.climb_mps, 5.0)
    out.climb_sigma = squashed(math.sqrt(belief.climb_var), 2.0)
    out.surprise = squashed(track.surprise, 1.0)
    out.level_time = squashed(track.level_s, 200.0)
    out.unsettled = track.unsettled
    out.correction = squashed(estimate.correction_m, 4 * sigma_m)
    out.track_gap = squashed(track_alt_m - alt_m, 4 * sigma_m)
    out.slow_track_gap = squashed(track.track_gap_m, 4 * sigma_m)
    out.climb_gap = squashed(track.v_up_mps - belief.climb_mps, 8.0) if site.uses_climb else 0.0
    out.climb_change = squashed(belief.climb_mps - track.past_climb_mps, 8.0)
    out.plot_age = squashed(track.time - track.filter_time, 5.0)
    out.level = level
    for index in range(MODES):
        out.mode_weight[index] = math.sqrt(track.modes[index].weight)
        out.mode_gap[index] = squashed(track.modes[index].alt_m - belief.alt_m, 3 * sigma_m)
    for index in range(DRIFT_TIMES):
        out.drift[index] = track.drift[index]


@compiled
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
