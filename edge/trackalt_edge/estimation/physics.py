"""The physics stage: take each plot's bias off, filter what is left, and blend in the de-biased tracker."""

import math
from typing import NamedTuple

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import NEW_TRACK_AFTER_S
from trackalt_edge.estimation import State, Track, imm, radar_watch
from trackalt_edge.estimation import calibration as live
from trackalt_edge.estimation.arithmetic import clipped, length
from trackalt_edge.estimation.geometry import Place, Sight, cos_aspect, shifted, sight_from
from trackalt_edge.estimation.surface import bias_rad, bias_terms, plot_variance_m2
from trackalt_edge.site_model import Radar, Radars, Site

NO_RADAR = -1
# Until a track has this many measurements, its innovations say more about the filter's start than about a radar.
SETTLED_MEASUREMENTS = 5
# From this weight of the lost mode on, they say more about the track.
LOST_WEIGHT = 0.05
# The tracker's own weights are unknown, so an unfit radar may have this many times the say that its range gives.
UNFIT_SAY = 2.5
# Since its last measurement the target may have begun to climb: the altitude's variance grows with the time cubed.
COASTING_NOISE_M2PS3 = 0.1
# Answers are rounded to this, and features are divided by the sigma.
MIN_SIGMA_M = 0.1


class Measurement(NamedTuple):
    """What an update's new measurement did to the filter. All zero if it brought none."""

    sigmas: float  # the innovation
    noise_m: float
    slope: float
    moved_m: float
    dt_s: float


@compiled
def no_measurement() -> Measurement:
    return Measurement(0.0, 0.0, 0.0, 0.0, 0.0)


@compiled
def radar_of(site: Site, radars: Radars, radar_id: float) -> int:
    if not site.uses_radar_id:
        return 0 if len(radars) == 1 else NO_RADAR
    for index in range(len(radars)):
        if radars[index].radar_id == radar_id:
            return index
    return NO_RADAR


@compiled
def start_filter(site: Site, track: Track, time: float, alt_m: float, variance_m2: float) -> None:
    imm.start(site, track.modes, alt_m, site.start_spread * variance_m2)
    track.filter_time = time
    for shift in range(live.SHIFTS):
        track.alt_per_shift[shift] = track.climb_per_shift[shift] = 0.0


@compiled
def _advance(site: Site, state: State, track: Track, time: float) -> float:
    dt_s = max(time - track.filter_time, 0.0)
    imm.predict(site, track.modes, state.mode_scratch, dt_s)
    track.filter_time += dt_s
    return dt_s


@compiled
def _linearised_bias(site: Site, radar: Radar, sight: Sight, alt_var: float) -> tuple[float, float, float]:
    """Mean, slope and leftover variance of the plot's bias over the altitudes that the filter believes in.

    Near the ground the bias can change faster than the altitude, so one look-up at the estimate is not enough.
    This is three-point Gauss-Hermite quadrature: at 0 and ±√3 sigmas, with weights of 2/3 and 1/6.
    """
    terms = bias_terms(site, sight)
    reach_m = math.sqrt(3 * alt_var)
    reach = reach_m * (1 - sight.sin_elevation**2) / sight.range_m
    low = sight.range_m * bias_rad(radar.plot_surface, terms, sight.sin_elevation - reach)
    middle = sight.range_m * bias_rad(radar.plot_surface, terms, sight.sin_elevation)
    high = sight.range_m * bias_rad(radar.plot_surface, terms, sight.sin_elevation + reach)
    bend_m = low + high - 2 * middle
    return middle + bend_m / 6, (high - low) / (2 * reach_m), bend_m**2 / 18


@compiled
def _calibrate(
    state: State, radars: Radars, track: Track, index: int, range_m: float, innovation_m: float, innovation_var: float
) -> None:
    """Let the live calibration learn from a plot, once its `effect` is set."""
    watch, calibration, usual = state.radars, state.calibration, radars[index].usual_surprise
    sigmas = innovation_m / math.sqrt(innovation_var)
    radar_watch.glance(watch, index, usual, sigmas)
    if track.measurements > 0 and index != track.filter_radar:
        track.two_radars_time = track.time
    track.filter_radar = index
    # A track that one radar sees alone is no evidence: its plots would only be measured against themselves.
    checked = track.time - track.two_radars_time <= NEW_TRACK_AFTER_S
    # Nor is one that the filter may have lost.
    if checked and track.measurements >= SETTLED_MEASUREMENTS and track.modes[imm.LOST].weight < LOST_WEIGHT:
        radar_watch.watch_for_step(watch, calibration, index, usual, sigmas)
        radar_watch.watch_for_leap(watch, calibration, index, track.bucket, sigmas, innovation_m / range_m)
        shifts = live.offset_of(len(radars))
        live.learn(calibration, shifts, innovation_m, innovation_var * max(usual, 1.0), live.WILD_SIGMAS)
        radar_watch.review(watch, calibration, radars, index, state.clock.elapsed_s)


@compiled
def measure_plot(
    site: Site, radars: Radars, state: State, track: Track, index: int, place: Place, snr_db: float
) -> Measurement:
    """Filter the plot that `take_new_plot` took, and let the live calibration learn from it."""
    radar, effect, shifts = radars[index], state.calibration.effect, live.offset_of(len(radars))
    dt_s = _advance(site, state, track, track.plot_time)
    before = imm.belief(track.modes)
    age_s = track.time - track.plot_time
    sight = sight_from(radar, shifted(place, -track.v_east_mps * age_s, -track.v_north_mps * age_s), before.alt_m)
    bias_m, bias_slope, bias_var = _linearised_bias(site, radar, sight, before.alt_var)
    aspect = cos_aspect(sight, track.v_east_mps, track.v_north_mps)
    noise_var = site.noise_scale * plot_variance_m2(site, radar, sight, aspect, snr_db) + bias_var
    slope = 1 + site.slope_trust * bias_slope
    innovation_m = track.plot_alt_m - before.alt_m - bias_m - live.plot_lift_m(site, state.calibration, index, sight)
    innovation_var = slope * slope * before.alt_var + noise_var
    sigmas = innovation_m / math.sqrt(innovation_var)

    if site.compares_radars:
        # A shift moves this plot directly, and the track through the plots before it. The innovation sees the gap.
        for shift in range(shifts):
            track.alt_per_shift[shift] += dt_s * track.climb_per_shift[shift]
            effect[shift] = -slope * track.alt_per_shift[shift]
        live.add_effect(site, index, sight, 1.0, effect)
        _calibrate(state, radars, track, index, sight.range_m, innovation_m, innovation_var)
    if state.radars.unfit[index]:
        track.unfit_time = track.time
    # While the whole model is in doubt no answer uses the filter, which needs every plot to tell when it fits again.
    if abs(sigmas) >= live.WILD_SIGMAS or (state.radars.unfit[index] > 0 and not state.radars.misfit):
        return Measurement(sigmas, 0.0, 0.0, 0.0, dt_s)

    honest = imm.update(site, track.modes, before.alt_m, innovation_m, slope, noise_var)
    track.measurements += 1
    if site.compares_radars:
        gain = honest * slope / innovation_var
        for shift in range(shifts):
            track.alt_per_shift[shift] += gain * before.alt_var * effect[shift]
            track.climb_per_shift[shift] += gain * before.cross_var * effect[shift]
    return Measurement(sigmas, math.sqrt(noise_var), slope, imm.belief(track.modes).alt_m - before.alt_m, dt_s)


@compiled
def tracker_lift_m(radars: Radars, state: State) -> tuple[float, float]:
    """How much the absorbed shifts lift the tracker's altitude, and how far unfit radars may move it beyond that."""
    calibration, effect = state.calibration, state.tracker_effect
    lift_m, unabsorbed_m = live.lift_m(calibration, live.offset_of(len(radars)), effect), 0.0
    for index in range(len(radars) * state.radars.disturbed):
        if state.radars.unfit[index]:
            own_m = effect[live.offset_of(index)] * calibration.shift_rad[live.offset_of(index)]
            lift_m, unabsorbed_m = lift_m - own_m, length(unabsorbed_m, UNFIT_SAY * own_m)
    return lift_m, unabsorbed_m


@compiled
def measure_track(
    site: Site, state: State, track: Track, alt_m: float, variance_m2: float, jump_m: float, rise_m: float
) -> Measurement:
    """Where the feed has no plots, filter the tracker's own de-biased altitude.

    The tracker moved only part of the way towards its plot. Going on in that direction gives something like the plot:
    noisier, but with no lag, and with errors that are new each time, as the filter assumes.
    """
    dt_s = _advance(site, state, track, track.time)
    before = imm.belief(track.modes)
    alt_m += site.jump_lead * jump_m + site.rise_lead * (rise_m - before.climb_mps * dt_s)
    noise_var = site.noise_scale * variance_m2
    imm.update(site, track.modes, before.alt_m, alt_m - before.alt_m, 1.0, noise_var)
    track.measurements += 1
    sigmas = (alt_m - before.alt_m) / math.sqrt(before.alt_var + noise_var)
    return Measurement(sigmas, math.sqrt(noise_var), 1.0, imm.belief(track.modes).alt_m - before.alt_m, dt_s)


@compiled
def blend(site: Site, track: Track, belief: imm.Belief, track_alt_m: float, track_var: float) -> tuple[float, float]:
    """Altitude and sigma now, from the filter and from the de-biased tracker, whose errors overlap.

    The tracker has seen plots that a timed report leaves out, and it takes over as the filter coasts.
    """
    dt_s = track.time - track.filter_time
    alt_m = belief.alt_m + dt_s * belief.climb_mps
    alt_var = belief.alt_var + dt_s * (2 * belief.cross_var + dt_s * (belief.climb_var + dt_s * COASTING_NOISE_M2PS3))
    track_var *= site.track_spread
    if track.measurements == 0:
        return track_alt_m, max(math.sqrt(track_var), MIN_SIGMA_M)
    shared_var = site.track_overlap * min(alt_var, track_var)
    share = clipped((alt_var - shared_var) / (alt_var + track_var - 2 * shared_var), 0.0, 1.0)
    return alt_m + share * (track_alt_m - alt_m), max(math.sqrt(alt_var - share * (alt_var - shared_var)), MIN_SIGMA_M)
