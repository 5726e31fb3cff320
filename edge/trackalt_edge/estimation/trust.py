"""How far each update can be trusted, why no further, and whether the model fits the feed at all."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import COASTING_AFTER_S, NEW_TRACK_AFTER_S, Status, Update
from trackalt_edge.estimation import Estimate, State, Track, envelope
from trackalt_edge.estimation.admission import has_altitude
from trackalt_edge.estimation.calibration import WILD_SIGMAS
from trackalt_edge.estimation.column_checks import Check, fails
from trackalt_edge.estimation.plots import DEAD_PLOTS, plot_age_s
from trackalt_edge.estimation.radar_watch import is_alarmed
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.site_model import Site, Stage

WARMING_UPDATES = 5
# The feed's shares forget over this many updates.
MEMORY_UPDATES = 200.0
# One update in twenty is a pattern, not a damaged line.
NOTABLE_SHARE = 0.05
# Where the traffic flies is judged over many flights: one that wanders off the map says nothing about the model.
MAP_MEMORY_UPDATES = 5000.0
# One track coasts now and then. This many updates in a row with no plot mean that the feed has stopped giving them.
PLOTLESS_UPDATES = 30
# The shares of the feed at which a misfit begins, and at which it ends: apart, so that it does not flicker.
OFF_MAP_BEGINS, OFF_MAP_ENDS = 0.2, NOTABLE_SHARE
UNKNOWN_RADARS_BEGIN, UNKNOWN_RADARS_END = 0.9, 0.7
# Rounded times put a plot a little after its report, but never this long after.
FUTURE_PLOT_S = 1.0

FEED = np.dtype(
    [
        ("updates", "i8"),
        ("off_map_share", "f8"),
        ("unknown_radar_share", "f8"),
        ("plotless_updates", "i8"),
        ("misfit", "i8"),
        ("latest_lacking", "i8"),  # a bit for each of `envelope.NEEDED_COLUMNS`
    ],
    align=True,
)


class Misfit(IntEnum):
    """Why the model does not fit the feed."""

    NONE = 0
    PLACE = 1
    RADAR_IDS = 2
    ERRORS = 3


class Setting(NamedTuple):
    """Where an update stands against training."""

    unknown_radar: bool  # false too if it names none
    usual_snr: bool
    in_reach: bool
    covered: bool


@compiled
def _has_wild_plot(site: Site, track: Track, update: Update, sigmas: float) -> bool:
    if not site.uses_plots or math.isnan(update.plot_alt_m):
        return False
    age_s = plot_age_s(update)
    # A long-coasting track repeats an old plot honestly. One that has just had a fresh plot cannot.
    misdated = age_s <= -FUTURE_PLOT_S or (
        age_s > NEW_TRACK_AFTER_S and track.time - track.plot_time < COASTING_AFTER_S
    )
    return abs(sigmas) >= WILD_SIGMAS or misdated or not has_altitude(update.plot_alt_m)


@compiled
def _is_off_map(state: State, setting: Setting) -> bool:
    """Where radars check one another, their plots say whether the model fits. Otherwise only the map can."""
    return not setting.in_reach or not (setting.covered or state.radars.confirmed)


@compiled
def _watch_feed(state: State, update: Update, setting: Setting) -> None:
    feed = state.feed
    off_map = _is_off_map(state, setting)
    feed.updates += 1
    feed.plotless_updates = feed.plotless_updates + 1 if math.isnan(update.plot_alt_m) else 0
    feed.off_map_share += (off_map - feed.off_map_share) / min(MEMORY_UPDATES + feed.updates, MAP_MEMORY_UPDATES)
    feed.unknown_radar_share += (setting.unknown_radar - feed.unknown_radar_share) / MEMORY_UPDATES
    unknown_limit = UNKNOWN_RADARS_END if feed.misfit == Misfit.RADAR_IDS.value else UNKNOWN_RADARS_BEGIN
    if feed.off_map_share >= (OFF_MAP_ENDS if feed.misfit == Misfit.PLACE.value else OFF_MAP_BEGINS):
        feed.misfit = Misfit.PLACE.value
    elif feed.unknown_radar_share >= unknown_limit:
        feed.misfit = Misfit.RADAR_IDS.value
    else:
        feed.misfit = Misfit.ERRORS.value if state.radars.misfit or state.levels.foreign else Misfit.NONE.value


@compiled
def _fault_of_columns(
    site: Site, state: State, track: Track, update: Update, setting: Setting, sigmas: float
) -> Reason:
    """Why the update's columns are not fit for the CNN-LSTM."""
    if fails(state.columns, Check.SPEED):
        return Reason.SPEED_UNIT
    if fails(state.columns, Check.CLIMB):
        return Reason.CLIMB_UNIT
    if fails(state.columns, Check.PLOT_HEIGHT):
        return Reason.PLOT_UNIT
    if track.dead_plots >= DEAD_PLOTS:
        return Reason.DEAD_PLOTS
    if setting.unknown_radar:
        return Reason.UNKNOWN_RADAR
    needs_plot = track.measurements == 0 or state.feed.plotless_updates >= PLOTLESS_UPDATES
    lacking = envelope.lacking_columns(site, update, needs_plot)
    if lacking:
        state.feed.latest_lacking = lacking
        return Reason.MISSING_COLUMN
    if site.uses_plots and site.uses_snr and not (setting.usual_snr or math.isnan(update.plot_alt_m)):
        return Reason.SNR
    return Reason.DAMAGED_PLOT if _has_wild_plot(site, track, update, sigmas) else Reason.NONE


@compiled
def _why_nothing_is_corrected(site: Site, state: State, setting: Setting) -> Reason:
    if fails(state.columns, Check.HEIGHT):
        return Reason.HEIGHT_UNIT
    if not site.validated:
        return Reason.UNCHECKED_MODEL
    if state.feed.misfit != Misfit.NONE.value:
        return Reason.MISFIT
    if _is_off_map(state, setting):
        return Reason.PLACE
    # Until the radars have borne the model out, a surprise may as well mean another site as one changed radar.
    return Reason.RADARS_DISAGREE if is_alarmed(state.radars) and not state.radars.confirmed else Reason.NONE


@compiled
def _is_disturbed(track: Track) -> bool:
    """Whether a changed or unknown radar has lately had a say in the track."""
    return track.time - track.unfit_time < COASTING_AFTER_S


@compiled
def _why_unlike_training(site: Site, state: State, track: Track, setting: Setting) -> Reason:
    if _is_disturbed(track):
        return Reason.UNKNOWN_RADAR if state.feed.unknown_radar_share >= NOTABLE_SHARE else Reason.CHANGED_RADAR
    return envelope.unusual_flight(site, track) if setting.covered else Reason.PLACE


@compiled
def _fallback(site: Site, track: Track, setting: Setting, reason: Reason) -> Stage:
    """The track surface holds for the radars, places and climbs of training. Beyond those, only fresh plots do."""
    on_plots = site.uses_plots and track.measurements > 0 and track.time - track.filter_time < COASTING_AFTER_S
    beyond = setting.unknown_radar or _is_disturbed(track) or not setting.covered or reason == Reason.CLIMB
    return Stage.PHYSICS if on_plots or not beyond else Stage.NONE


@compiled
def _set_outside(estimate: Estimate, reason: Reason, stage: Stage) -> None:
    estimate.reason, estimate.usable_stage = reason.value, min(estimate.usable_stage, stage.value)
    if estimate.status != Status.LATE.value:
        estimate.status = Status.OUTSIDE.value


@compiled
def _status_inside(site: Site, track: Track, update: Update) -> int:
    if update.coasting or (site.uses_plots and track.time - track.plot_time > COASTING_AFTER_S):
        return Status.COASTING.value
    return Status.WARMING.value if track.updates <= WARMING_UPDATES else Status.OK.value


@compiled
def judge(
    site: Site, state: State, track: Track, update: Update, setting: Setting, sigmas: float, estimate: Estimate
) -> bool:
    """Set the estimate's status, reason and usable stage. Returns whether its features are fit for the CNN-LSTM."""
    _watch_feed(state, update, setting)
    if setting.unknown_radar and state.feed.unknown_radar_share >= NOTABLE_SHARE:
        track.unfit_time = track.time
    fault = _fault_of_columns(site, state, track, update, setting, sigmas)
    ban, unlike = _why_nothing_is_corrected(site, state, setting), _why_unlike_training(site, state, track, setting)
    reason = fault if fault != Reason.NONE else unlike
    if ban != Reason.NONE:
        _set_outside(estimate, ban, Stage.NONE)
    elif reason != Reason.NONE:
        _set_outside(estimate, reason, _fallback(site, track, setting, reason))
    elif estimate.status == Status.OK.value:
        estimate.status = _status_inside(site, track, update)
    return fault == Reason.NONE
