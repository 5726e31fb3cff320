"""The float half of the engine: each update, in order, through the track table, the physics stage and the features.

Training runs this same code, so there is no second implementation to drift from it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Record, Status, Updates
from trackalt_edge import admission, envelope, imm, physics, trust
from trackalt_edge.calibration import CALIBRATION, start_calibration, tracker_shift_m
from trackalt_edge.features import describe_filter, describe_update, describe_window, squashed
from trackalt_edge.geometry import Place, dot, length, moved, place_at, sight_from
from trackalt_edge.physics import NO_RADAR
from trackalt_edge.site_model import FEATURE_COUNT, FEATURES, MODES, SiteModel, Stage
from trackalt_edge.surface import TrackView, track_variance_m2, track_view
from trackalt_edge.tracks import MAX_TRACKS, NO_TRACK, TABLE, TRACK, drop

# Horizontal manoeuvres are averaged over this long.
MOTION_TIME_S = 20.0

STATE = np.dtype(
    [
        ("clock", admission.CLOCK),
        ("calibration", CALIBRATION),
        ("mode_scratch", imm.MODE, (MODES,)),
        ("feed", trust.FEED),
        ("table", TABLE),
    ],
    align=True,
)

ESTIMATE = np.dtype(
    [
        ("correction_m", "f8"),  # the physics stage's
        ("sigma_m", "f8"),
        ("window_error_m", "f8"),  # the physics stage's mean error level, which the SVM refines
        ("window_sigma_m", "f8"),
        ("slot", "i4"),  # NO_TRACK unless the CNN-LSTM takes a step
        ("first_step", "?"),
        ("new_plot", "?"),
        ("status", "u1"),
        ("usable_stage", "u1"),  # the most that this update can be trusted with
    ],
    align=True,
)


@compiled
def _follow(site: Record, track: Record, update: Record, time: float, place: Place, out: Record) -> float:
    """Move the track to this update. Where the feed gives no velocity, it comes from the positions."""
    if track.updates == 0:
        track.time, track.alt_m, track.correction_m = time, update.alt_m, site.constant_m * site.uses_physics
        track.v_east_mps = track.v_north_mps = track.v_up_mps = track.turn_radps = track.speedup_mps2 = 0.0
    dt_s = time - track.time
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
    out.interval = squashed(dt_s, 4.0)
    out.tracker_jump = squashed(update.alt_m - track.alt_m - track.v_up_mps * dt_s, site.tracker_rmse_m)
    track.time, track.alt_m, track.v_east_mps, track.v_north_mps = time, update.alt_m, v_east_mps, v_north_mps
    track.v_up_mps = update.v_up_mps if site.uses_climb and not math.isnan(update.v_up_mps) else 0.0
    for axis in range(3):
        track.ground_m[axis] = place.ground_m[axis]
    return dt_s


@compiled
def _debiased_tracker(
    site: Record, radars: Record, state: Record, track: Record, update: Record, place: Place, view: TrackView
) -> tuple[float, float]:
    """The tracker's altitude without its bias, and the variance of what is left."""
    if view.nearest_sight.range_m > site.reach_m:
        return update.alt_m, site.tracker_rmse_m**2
    variance_m2 = track_variance_m2(site, view, track.updates, update.alt_sigma_m if site.uses_sigma else math.nan)
    shift_m, doubt_m = tracker_shift_m(site, radars, state.calibration, place, update.alt_m)
    if state.feed.unknown_radar_share >= trust.NOTABLE_SHARE:
        variance_m2 += site.tracker_rmse_m**2
    return update.alt_m - view.bias_m - shift_m, variance_m2 + doubt_m**2 / site.track_spread


@compiled
def _estimate_tracked(
    site: Record,
    radars: Record,
    state: Record,
    track: Record,
    update: Record,
    place: Place,
    estimate: Record,
    out: Record,
) -> bool:
    """Fill in the estimate and the features. Returns whether they are fit for the CNN-LSTM."""
    time = admission.unwrapped(state.clock, update.time)
    dt_s = _follow(site, track, update, time, place, out)
    view = track_view(site, radars, place, update.alt_m + track.correction_m)
    track_alt_m, track_var = _debiased_tracker(site, radars, state, track, update, place, view)

    radar = physics.radar_of(site, radars, update.radar_id)
    known = radar != NO_RADAR and (radars[radar].has_plots or not site.uses_plots)
    unknown_radar = not known and site.uses_radar_id and not math.isnan(update.radar_id)
    snr_db = update.snr_db if site.uses_snr and envelope.within(update.snr_db, site.snr_span_db) else math.nan
    in_reach = view.nearest_sight.range_m <= site.reach_m
    measured = physics.no_measurement()
    if track.measurements == 0 or time - track.filter_time > 2 * NEW_TRACK_AFTER_S:
        track.measurements = 0
        physics.start_filter(site, track, time - max(physics.plot_age_s(update), 0.0), track_alt_m, track_var)
    if site.uses_plots:
        estimate.new_plot = known and in_reach and physics.take_new_plot(track, update, time)
        if estimate.new_plot and site.uses_physics:
            measured = physics.measure_plot(site, radars, state, track, radar, place, snr_db)
    elif site.uses_physics and (track.updates == 0 or (dt_s > 0 and not update.coasting)):
        measured = physics.measure_track(site, state, track, track_alt_m, track_var)
    belief = imm.belief(track.modes)
    alt_m, estimate.sigma_m = physics.blend(site, track, belief, track_alt_m, track_var)
    estimate.correction_m = alt_m - update.alt_m
    track.correction_m += (estimate.correction_m - track.correction_m) / 2  # damped, as it feeds back

    from_first = sight_from(radars[0], place, update.alt_m)
    out.east, out.north = from_first.east_m, from_first.north_m
    sight = sight_from(radars[radar], place, alt_m) if known else view.nearest_sight
    describe_update(site, track, update, radar, sight, snr_db, out)
    describe_filter(site, track, belief, measured, estimate, track_alt_m, out)
    describe_window(site, track, dt_s, belief.climb_mps, estimate, out)
    track.updates += 1

    covered = envelope.is_covered(site, from_first)
    setting = trust.Setting(known, unknown_radar, not math.isnan(snr_db), in_reach, covered)
    return trust.judge(site, state, track, update, setting, measured.sigmas, estimate)


@compiled
def estimate_one(
    site: Record, radars: Record, state: Record, tracks: Record, update: Record, estimate: Record, out: Record
) -> None:
    estimate.slot, estimate.usable_stage = NO_TRACK, Stage.NETWORK.value
    estimate.first_step = estimate.new_plot = False
    slot, status = NO_TRACK, Status.OUTSIDE
    place = place_at(update.lat_deg, update.lon_deg)
    if not admission.has_altitude(update.alt_m):
        status = Status.UNUSABLE
    elif admission.is_possible(update) and not envelope.has_new_source(site, update):
        time = admission.unwrapped(state.clock, update.time)
        slot, status = admission.admit(site, state, tracks, update, time, place)
    estimate.status = status.value
    if status != Status.OK:
        estimate.usable_stage = Stage.NONE.value
    if slot == NO_TRACK:
        estimate.correction_m, estimate.sigma_m = 0.0, site.tracker_rmse_m
        estimate.window_error_m, estimate.window_sigma_m = math.sqrt(2 / math.pi) * site.tracker_rmse_m, 0.0
    elif _estimate_tracked(site, radars, state, tracks[slot], update, place, estimate, out):
        estimate.slot, estimate.first_step = slot, tracks[slot].network_steps == 0
        tracks[slot].network_steps += 1
    if update.ended:
        drop(state.table, tracks, slot)


@entry_point
def estimate_all(
    sites: Record, radars: Record, states: Record, tracks: Record, updates: Record, estimates: Record, features: Record
) -> None:
    for row in range(len(updates)):
        estimate_one(sites[0], radars, states[0], tracks, updates[row], estimates[row], features[row])


def blank_estimates(count: int) -> tuple[NDArray[np.void], NDArray[np.void], NDArray[np.float32]]:
    """Room for estimates and features, and the same features as a matrix."""
    features = np.zeros(count, FEATURES)
    return np.zeros(count, ESTIMATE), features, features.view(np.float32).reshape(count, FEATURE_COUNT)


class Estimator:
    """The state of the float half, from one chunk of updates to the next."""

    def __init__(self, model: SiteModel) -> None:
        self.model = model
        self.reset()

    def reset(self) -> None:
        """Forget every track and the live calibration."""
        self.state = np.zeros(1, STATE)
        self.tracks = np.zeros(MAX_TRACKS + 1, TRACK)  # untouched pages cost no memory
        self.state["clock"]["time"] = np.nan
        start_calibration(self.state["calibration"])

    def estimate(self, updates: Updates) -> tuple[NDArray[np.void], NDArray[np.float32]]:
        """Each update's `ESTIMATE`, and its row of features."""
        estimates, features, rows = blank_estimates(len(updates))
        self.estimate_into(updates, estimates, features)
        return estimates, rows

    def estimate_into(self, updates: Updates, estimates: NDArray[np.void], features: NDArray[np.void]) -> None:
        """The same, into the first rows of arrays that can be used again."""
        estimate_all(self.model.site, self.model.radars, self.state, self.tracks, updates, estimates, features)

    def corrections_m(self, updates: Updates) -> NDArray[np.float64]:
        """The physics stage's correction for each update."""
        return self.estimate(updates)[0]["correction_m"]
