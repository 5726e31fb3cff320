"""How far each update can be trusted, and whether the model fits the feed at all."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Record, Status
from trackalt_edge import envelope
from trackalt_edge.admission import has_altitude
from trackalt_edge.calibration import WILD_SIGMAS, is_alarmed
from trackalt_edge.physics import plot_age_s
from trackalt_edge.site_model import Stage

WARMING_UPDATES = 5
# Longer than two turns of a slow surveillance radar.
COASTING_AFTER_S = 25.0
# The feed's shares forget over this many updates.
MEMORY_UPDATES = 200.0
# One update in twenty is a pattern, not a damaged line.
NOTABLE_SHARE = 0.05
# Where the traffic flies is judged over many flights: one that wanders off the map says nothing about the model.
MAP_MEMORY_UPDATES = 5000.0
# One track coasts now and then. This many updates in a row with no plot mean that the feed has stopped giving them.
PLOTLESS_UPDATES = 30

FEED = np.dtype(
    [
        ("updates", "i8"),
        ("off_map_share", "f8"),
        ("unknown_radar_share", "f8"),
        ("lacking_share", "f8"),
        ("plotless_updates", "i8"),
        ("misfit", "i8"),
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

    known_radar: bool
    unknown_radar: bool  # an update that names no radar has neither
    usual_snr: bool
    in_reach: bool
    covered: bool


@compiled
def _lacks_a_column(site: Record, feed: Record, track: Record, update: Record, setting: Setting) -> bool:
    if envelope.lacks_track_columns(site, update):
        return True
    if site.uses_plots and math.isnan(update.plot_alt_m):
        return track.measurements == 0 or feed.plotless_updates >= PLOTLESS_UPDATES
    return site.uses_plots and (not setting.known_radar or (site.uses_snr and not setting.usual_snr))


@compiled
def _has_wild_plot(site: Record, track: Record, update: Record, sigmas: float) -> bool:
    if not site.uses_plots or math.isnan(update.plot_alt_m):
        return False
    age_s = plot_age_s(update)
    # A long-coasting track repeats an old plot honestly. One that has just had a fresh plot cannot.
    misdated = age_s <= -1 or (age_s > NEW_TRACK_AFTER_S and track.time - track.plot_time < COASTING_AFTER_S)
    return abs(sigmas) >= WILD_SIGMAS or misdated or not has_altitude(update.plot_alt_m)


@compiled
def _watch_feed(feed: Record, calibration: Record, setting: Setting, lacking: bool) -> None:
    # Where radars check one another, their plots say whether the model fits. Otherwise only the map can.
    off_map = not setting.in_reach or not (setting.covered or calibration.confirmed)
    feed.updates += 1
    feed.off_map_share += (off_map - feed.off_map_share) / min(MEMORY_UPDATES + feed.updates, MAP_MEMORY_UPDATES)
    feed.unknown_radar_share += (setting.unknown_radar - feed.unknown_radar_share) / MEMORY_UPDATES
    lacking = lacking and setting.in_reach and not setting.unknown_radar
    feed.lacking_share += (lacking - feed.lacking_share) / MEMORY_UPDATES
    if feed.off_map_share >= (NOTABLE_SHARE if feed.misfit == Misfit.PLACE.value else 0.2):
        feed.misfit = Misfit.PLACE.value
    elif feed.unknown_radar_share >= (0.7 if feed.misfit == Misfit.RADAR_IDS.value else 0.9):
        feed.misfit = Misfit.RADAR_IDS.value
    else:
        feed.misfit = Misfit.ERRORS.value if calibration.misfit else Misfit.NONE.value


@compiled
def _distrust(estimate: Record, stage: Stage) -> None:
    estimate.usable_stage = min(estimate.usable_stage, stage.value)
    if estimate.status != Status.LATE.value:
        estimate.status = Status.OUTSIDE.value


@compiled
def judge(
    site: Record, state: Record, track: Record, update: Record, setting: Setting, sigmas: float, estimate: Record
) -> bool:
    """Set the estimate's status and usable stage. Returns whether its features are fit for the CNN-LSTM."""
    feed = state.feed
    feed.plotless_updates = feed.plotless_updates + 1 if math.isnan(update.plot_alt_m) else 0
    lacking = _lacks_a_column(site, feed, track, update, setting)
    _watch_feed(feed, state.calibration, setting, lacking)
    if setting.unknown_radar and feed.unknown_radar_share >= NOTABLE_SHARE:
        track.unfit_time = track.time
    whole = not (lacking or setting.unknown_radar or _has_wild_plot(site, track, update, sigmas))
    disturbed = track.time - track.unfit_time < COASTING_AFTER_S

    if estimate.status == Status.OK.value:
        if update.coasting or (site.uses_plots and track.time - track.plot_time > COASTING_AFTER_S):
            estimate.status = Status.COASTING.value
        elif track.updates <= WARMING_UPDATES:
            estimate.status = Status.WARMING.value
    # The track surface holds for the radars and places of training. Beyond those, only fresh plots can be trusted.
    on_plots = site.uses_plots and track.measurements > 0 and track.time - track.filter_time < COASTING_AFTER_S
    unsupported = not on_plots and (setting.unknown_radar or disturbed or not setting.covered)
    # Until the radars have borne the model out, a surprise may as well mean another site as one changed radar.
    doubted = not state.calibration.confirmed and (is_alarmed(state.calibration) or not setting.covered)
    if not (site.validated and setting.in_reach) or feed.misfit != Misfit.NONE.value or unsupported or doubted:
        _distrust(estimate, Stage.NONE)
    elif not (whole and setting.covered and envelope.flies_as_usual(site, track)) or disturbed:
        _distrust(estimate, Stage.PHYSICS)
    return whole
