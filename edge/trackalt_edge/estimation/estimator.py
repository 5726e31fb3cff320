"""The float half of the engine: each update, in order, through the track table, the physics stage and the features.

Training runs this same code, so there is no second implementation to drift from it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Bytes, Status, Update, Updates
from trackalt_edge.estimation import (
    Estimate,
    Estimates,
    State,
    Track,
    admission,
    doubts,
    envelope,
    flight_levels,
    imm,
    physics,
    reasons,
    trust,
)
from trackalt_edge.estimation import calibration as live
from trackalt_edge.estimation.arithmetic import clipped, copy, length
from trackalt_edge.estimation.column_checks import COLUMNS, Check, check_columns, fails, sound_part
from trackalt_edge.estimation.features import INTERVAL_S, describe_filter, describe_update, describe_window, squashed
from trackalt_edge.estimation.geometry import Place, dot, moved, place_at, sight_from
from trackalt_edge.estimation.level_flight import LEVEL_WATCH, follow_level
from trackalt_edge.estimation.physics import NO_RADAR
from trackalt_edge.estimation.plots import plot_age_s, take_new_plot
from trackalt_edge.estimation.radar_watch import RADAR_WATCH, pardon
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.estimation.steps import JUMPS, jump_m, learn_jump
from trackalt_edge.estimation.surface import TrackView, track_variance_m2, track_view
from trackalt_edge.estimation.tracks import MAX_TRACKS, NO_TRACK, TABLE, TRACK, Tracks, drop
from trackalt_edge.site_model import FEATURE_COUNT, FEATURES, MODES, Features, Radars, Site, SiteModel, Sites, Stage

# Horizontal manoeuvres are averaged over this long.
MOTION_TIME_S = 20.0
# What the CNN-LSTM knows of flights far slower than the recorded ones is from made-up flights, and about half true.
SLOW_SAY = 0.5
STEEP_MPS = 5.0

STATE = np.dtype(
    [
        ("clock", admission.CLOCK),
        ("counts", reasons.COUNTS),
        ("shares", reasons.SHARES),
        ("feed", trust.FEED),
        ("columns", COLUMNS),
        ("jumps", JUMPS),
        ("climb_gaps", doubts.CLIMB_GAPS),
        ("flight_levels", flight_levels.FLIGHT_LEVELS),
        ("radars", RADAR_WATCH),
        ("levels", LEVEL_WATCH),
        ("mode_scratch", imm.MODE, (MODES,)),
        ("tracker_effect", "f8", (live.SHIFTS,)),  # scratch: of each shift on the tracker's altitude
        ("calibration", live.CALIBRATION),
        ("table", TABLE),
    ],
    align=True,
)
# The bytes of the state that hold what has been learnt from the feed: all between the counts and the table.
_LEARNT_START, _LEARNT_END = (dict(STATE.fields or ())[name][1] for name in ("shares", "table"))

ESTIMATE = np.dtype(
    [
        ("correction_m", "f8"),  # the physics stage's
        ("sigma_m", "f8"),
        ("doubt_m", "f8"),  # see `doubts`
        ("say", "f8"),  # how much of the CNN-LSTM's correction is taken
        ("climbing", "f8"),  # 0 when level, and 1 from `STEEP_MPS` up or down
        ("window_error_m", "f8"),  # the physics stage's mean error level, which the SVM refines
        ("window_sigma_m", "f8"),
        ("slot", "i4"),  # NO_TRACK unless the CNN-LSTM takes a step
        ("first_step", "?"),
        ("new_plot", "?"),
        ("status", "u1"),
        ("reason", "u1"),  # if `outside`
        ("usable_stage", "u1"),  # the most that this update can be trusted with
    ],
    align=True,
)


class Move(NamedTuple):
    """From a track's last update to this one."""

    dt_s: float
    rise_m: float
    jump_m: float


@compiled
def _follow(site: Site, state: State, track: Track, update: Update, time: float, place: Place) -> Move:
    """Move the track to this update. Where the feed gives no velocity, it comes from the positions."""
    if track.updates == 0:
        track.time, track.alt_m, track.correction_m = time, update.alt_m, site.constant_m * site.uses_physics
        track.jump_size_m = 2 * state.jumps.size_m  # a young track is noisy
        track.v_east_mps = track.v_north_mps = track.v_up_mps = track.turn_radps = track.speedup_mps2 = 0.0
    dt_s = time - track.time
    move = Move(dt_s, update.alt_m - track.alt_m, jump_m(track, update, dt_s))
    if track.updates >= admission.SETTLED_UPDATES:
        learn_jump(site, state.jumps, track, update, dt_s)
    v_east_mps, v_north_mps = update.v_east_mps, update.v_north_mps
    if not site.uses_velocity or math.isnan(v_east_mps + v_north_mps):
        v_east_mps, v_north_mps = track.v_east_mps, track.v_north_mps
        if dt_s > 0:
            line = moved(place.ground_m, track.ground_m, -1.0)
            memory_s = dt_s + min(track.updates - 1, MOTION_TIME_S / 2)
            v_east_mps += (dot(line, place.east) - v_east_mps * dt_s) / memory_s
            v_north_mps += (dot(line, place.north) - v_north_mps * dt_s) / memory_s
    if track.updates >= trust.WARMING_UPDATES:
        speed_mps, was_mps = length(v_east_mps, v_north_mps), length(track.v_east_mps, track.v_north_mps)
        turned_rad = (track.v_north_mps * v_east_mps - track.v_east_mps * v_north_mps) / max(speed_mps * was_mps, 1.0)
        track.turn_radps += (turned_rad - track.turn_radps * dt_s) / (dt_s + MOTION_TIME_S)
        track.speedup_mps2 += (speed_mps - was_mps - track.speedup_mps2 * dt_s) / (dt_s + MOTION_TIME_S)
    track.time, track.alt_m, track.v_east_mps, track.v_north_mps = time, update.alt_m, v_east_mps, v_north_mps
    track.v_up_mps = update.v_up_mps if site.uses_climb and not math.isnan(update.v_up_mps) else 0.0
    for axis in range(3):
        track.ground_m[axis] = place.ground_m[axis]
    return move


@compiled
def _debiased_tracker(
    site: Site, radars: Radars, state: State, track: Track, update: Update, view: TrackView
) -> tuple[float, float, float]:
    """The tracker's altitude without its bias, the variance of what is left, and the live part of that bias."""
    if view.nearest_sight.range_m > site.reach_m:
        return update.alt_m, site.tracker_rmse_m**2, 0.0
    variance_m2 = track_variance_m2(site, view, track.updates, update.alt_sigma_m if site.uses_sigma else math.nan)
    lift_m, unabsorbed_m = physics.tracker_lift_m(radars, state)
    if state.feed.unknown_radar_share >= trust.NOTABLE_SHARE:
        variance_m2 += site.tracker_rmse_m**2
    if site.compares_radars:
        variance_m2 += ((doubts.TRACKER_LIFT * lift_m) ** 2 + unabsorbed_m**2) / site.track_spread
    return update.alt_m - view.bias_m - lift_m, variance_m2, lift_m


@compiled
def _estimate_tracked(
    site: Site,
    radars: Radars,
    state: State,
    track: Track,
    update: Update,
    time: float,
    place: Place,
    estimate: Estimate,
    out: Features,
) -> bool:
    """Fill in the estimate and the features. Returns whether they are fit for the CNN-LSTM."""
    usual_climb = envelope.within(track.v_up_mps, site.climb_span_mps) and not math.isnan(update.v_up_mps)
    move = _follow(site, state, track, update, time, place)
    view = track_view(site, radars, place, update.alt_m + track.correction_m, state.tracker_effect)
    track_alt_m, track_var, lift_m = _debiased_tracker(site, radars, state, track, update, view)

    radar = physics.radar_of(site, radars, update.radar_id)
    known = radar != NO_RADAR and (radars[radar].has_plots or not site.uses_plots)
    unknown_radar = not known and site.uses_radar_id and not math.isnan(update.radar_id)
    snr_db = update.snr_db if site.uses_snr and envelope.within(update.snr_db, site.snr_span_db) else math.nan
    in_reach = view.nearest_sight.range_m <= site.reach_m
    measurable = site.uses_physics and not fails(state.columns, Check.HEIGHT)
    measured = physics.no_measurement()
    if track.measurements == 0 or time - track.filter_time > 2 * NEW_TRACK_AFTER_S:
        track.measurements = 0
        physics.start_filter(site, track, time - max(plot_age_s(update), 0.0), track_alt_m, track_var)
    if site.uses_plots:
        estimate.new_plot = known and in_reach and take_new_plot(track, update, time)
        if estimate.new_plot and measurable:
            measured = physics.measure_plot(site, radars, state, track, radar, place, snr_db)
    elif measurable and (track.updates == 0 or (move.dt_s > 0 and not update.coasting)):
        jump_m = move.jump_m if usual_climb else 0.0
        measured = physics.measure_track(site, state, track, track_alt_m, track_var, jump_m, move.rise_m)
    belief = imm.belief(track.modes)
    alt_m, estimate.sigma_m = physics.blend(site, track, belief, track_alt_m, track_var)
    estimate.correction_m = alt_m - update.alt_m
    track.correction_m += (estimate.correction_m - track.correction_m) / 2  # damped, as it feeds back
    if not site.from_pressure:  # whose only doubt is the atmosphere's
        estimate.doubt_m = doubts.doubt_m(site, state.climb_gaps, track, update, belief.climb_mps, lift_m)
    speed_mps = length(track.v_east_mps, track.v_north_mps) * (measurable and in_reach)  # or it teaches nothing
    estimate.climbing = min(abs(belief.climb_mps) / STEEP_MPS, 1.0)
    estimate.say = clipped(speed_mps / site.slow_mps, SLOW_SAY, 1.0) if speed_mps < site.slow_mps else 1.0
    if site.self_calibrates and not site.compares_radars:
        follow_level(state, track, live.offset_of(len(radars)), view.bias_m, track_var, speed_mps, belief.climb_mps)

    from_first = sight_from(radars[0], place, update.alt_m)
    out.east, out.north = from_first.east_m, from_first.north_m
    out.interval, out.tracker_jump = squashed(move.dt_s, INTERVAL_S), squashed(move.jump_m, site.tracker_rmse_m)
    sight = sight_from(radars[radar], place, alt_m) if known else view.nearest_sight
    describe_update(site, track, update, radar, sight, snr_db, out)
    describe_filter(site, track, belief, measured, estimate, track_alt_m, out)
    out.on_level, higher_m = flight_levels.hint(state.flight_levels, track, speed_mps)
    out.level_pull = squashed(higher_m * track.modes[imm.LEVEL].weight, estimate.sigma_m)
    describe_window(site, track, move.dt_s, belief.climb_mps, estimate, out)
    track.updates += 1

    setting = trust.Setting(unknown_radar, not math.isnan(snr_db), in_reach, envelope.is_covered(site, from_first))
    return trust.judge(site, state, track, update, setting, measured.sigmas, estimate)


@compiled
def estimate_one(
    site: Site, radars: Radars, state: State, tracks: Tracks, stated: Update, estimate: Estimate, out: Features
) -> None:
    update = sound_part(state.columns, stated)
    estimate.slot, estimate.doubt_m, estimate.first_step, estimate.new_plot = NO_TRACK, 0.0, False, False
    slot, status, reason = NO_TRACK, Status.OUTSIDE, Reason.JUMP
    time, place = admission.unwrapped(state.clock, update.time), place_at(update.lat_deg, update.lon_deg)
    if not admission.has_altitude(update.alt_m):
        status = Status.UNUSABLE
    elif not admission.is_possible(update):
        reason = Reason.IMPOSSIBLE_VALUE
    elif envelope.has_new_source(site, update):
        reason = Reason.ALT_SOURCE
    else:
        slot, status = admission.admit(site, state, tracks, update, time, place)
    estimate.status, estimate.reason = status.value, reason.value
    estimate.usable_stage = Stage.NETWORK.value if status == Status.OK else Stage.NONE.value
    if slot == NO_TRACK:
        estimate.correction_m, estimate.sigma_m = 0.0, site.tracker_rmse_m
        estimate.window_error_m, estimate.window_sigma_m = math.sqrt(2 / math.pi) * site.tracker_rmse_m, 0.0
        if update.ended:
            admission.end(state, tracks, update, time)
    else:
        track = tracks[slot]
        check_columns(site, state.columns, track, stated, time, place)
        live.age(state.calibration, live.offset_of(len(radars)), state.clock.time, state.clock.elapsed_s)
        if state.radars.stepped and (fails(state.columns, Check.HEIGHT) or fails(state.columns, Check.PLOT_HEIGHT)):
            live.forget(state.calibration, live.offset_of(len(radars)))  # until now, the radars took the blame
            pardon(state.radars)
        if _estimate_tracked(site, radars, state, track, update, time, place, estimate, out):
            estimate.slot, estimate.first_step = slot, track.network_steps == 0
            track.network_steps += 1
        if update.ended:
            drop(state.table, tracks, slot)
    reasons.count(state.counts, state.shares, estimate)


@entry_point
def estimate_all(
    sites: Sites,
    radars: Radars,
    states: NDArray[np.void],
    tracks: Tracks,
    updates: Updates,
    estimates: Estimates,
    features: NDArray[np.void],
    learnt: Bytes,
    spare: Bytes,
) -> None:
    """`learnt` is a view of `states`. A made-up update is answered like any other, and what it taught is undone."""
    for row in range(len(updates)):
        if updates[row].made_up:
            copy(learnt, spare)
        estimate_one(sites[0], radars, states[0], tracks, updates[row], estimates[row], features[row])
        if updates[row].made_up:
            copy(spare, learnt)


def blank_estimates(count: int) -> tuple[NDArray[np.void], NDArray[np.void], NDArray[np.float32]]:
    """Room for estimates and features, and the same features as a matrix."""
    features = np.zeros(count, FEATURES)
    return np.zeros(count, ESTIMATE), features, features.view(np.float32).reshape(count, FEATURE_COUNT)


class Estimator:
    """The state of the float half, from one chunk of updates to the next."""

    def __init__(self, model: SiteModel) -> None:
        self.model = model
        self.state = np.zeros(1, STATE)
        self.reset()

    def reset(self) -> None:
        """Forget every track and the live calibration. The counts of answers carry on."""
        counts, self.state = self.state["counts"], np.zeros(1, STATE)
        self._learnt = self.state.view(np.uint8)[_LEARNT_START:_LEARNT_END]
        self._spare = np.empty_like(self._learnt)
        self.tracks = np.zeros(MAX_TRACKS + 1, TRACK)  # untouched pages cost no memory
        self.state["counts"], self.state["clock"]["time"] = counts, np.nan
        live.start_calibration(self.state["calibration"], bool(self.model.site["compares_radars"][0]))

    def estimate(self, updates: Updates) -> tuple[NDArray[np.void], NDArray[np.float32]]:
        """Each update's `ESTIMATE`, and its row of features."""
        estimates, features, rows = blank_estimates(len(updates))
        self.estimate_into(updates, estimates, features)
        return estimates, rows

    def estimate_into(self, updates: Updates, estimates: NDArray[np.void], features: NDArray[np.void]) -> None:
        """The same, into the first rows of arrays that can be used again."""
        site, radars = self.model.site, self.model.radars
        estimate_all(site, radars, self.state, self.tracks, updates, estimates, features, self._learnt, self._spare)

    def corrections_m(self, updates: Updates) -> NDArray[np.float64]:
        """The physics stage's correction for each update."""
        return self.estimate(updates)[0]["correction_m"]
