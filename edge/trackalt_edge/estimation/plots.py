"""Whether an update brings a new plot. A timed report repeats its latest one, and a dead one measures nothing."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import COASTING_AFTER_S, NEW_TRACK_AFTER_S, SAME_PLOT_S, Update, Updates
from trackalt_edge.estimation import Track
from trackalt_edge.estimation.admission import has_altitude
from trackalt_edge.estimation.tracks import Tracks

# Of dead plots in a row, the first may be chance, and is used. From the last on, the track has no plots.
UNUSED_DEAD_PLOTS, DEAD_PLOTS = 2, 5


@compiled
def plot_age_s(update: Update) -> float:
    """How long before the update its plot was made."""
    return 0.0 if math.isnan(update.plot_time) else update.time - update.plot_time


@compiled
def _is_another(update: Update, radar_id: float, later_s: float, patience_s: float) -> bool:
    """Whether its plot is another than an earlier one of the same height. With no `plot_time`, only waiting tells."""
    longest_s = patience_s if math.isnan(update.plot_time) else SAME_PLOT_S
    return later_s > longest_s or abs(update.radar_id - radar_id) > 0


@compiled
def count_dead_plots(track: Track, update: Update, time: float, copy_m: float) -> None:
    """A plot is dead if it is another with the same height, or is within `copy_m` of the tracker's altitude."""
    later_s = time - track.shown_since if math.isnan(update.plot_time) else update.plot_time - track.shown_plot_time
    another = _is_another(update, track.shown_radar_id, later_s, math.inf if update.coasting else COASTING_AFTER_S)
    if track.updates == 0 or update.plot_alt_m != track.shown_alt_m:
        copied = abs(update.plot_alt_m - update.alt_m) <= copy_m
        track.dead_plots, track.shown_since = (track.dead_plots + 1) * copied, time
    elif another or abs(update.snr_db - track.shown_snr_db) > 0:
        track.dead_plots, track.shown_since = track.dead_plots + 1, time
    track.shown_alt_m, track.shown_plot_time = update.plot_alt_m, update.plot_time
    track.shown_radar_id, track.shown_snr_db = update.radar_id, update.snr_db


@compiled
def take_new_plot(track: Track, update: Update, time: float) -> bool:
    """Whether the update brings a plot that this track has not seen; it is then remembered."""
    age_s = plot_age_s(update)
    later_s = time - age_s - track.plot_time
    timely = -SAME_PLOT_S <= age_s <= NEW_TRACK_AFTER_S and later_s >= -SAME_PLOT_S
    if not (timely and has_altitude(update.plot_alt_m)) or track.dead_plots >= UNUSED_DEAD_PLOTS:
        return False
    if update.plot_alt_m == track.plot_alt_m and not _is_another(
        update, track.plot_radar_id, later_s, NEW_TRACK_AFTER_S
    ):
        return False
    track.plot_time, track.plot_radar_id, track.plot_alt_m = time - max(age_s, 0.0), update.radar_id, update.plot_alt_m
    return True


@entry_point
def mark_new_plots(
    updates: Updates, earlier_updates: NDArray[np.int64], scratch: Tracks, new: NDArray[np.bool_]
) -> None:
    """The same for training, on updates grouped by track. Copies count, since a model may learn such a feed."""
    track = scratch[0]
    for row in range(len(updates)):
        update, track.updates = updates[row], earlier_updates[row]
        if track.updates == 0:
            track.plot_time, track.dead_plots = -math.inf, 0
        if not math.isnan(update.plot_alt_m):
            count_dead_plots(track, update, update.time, -math.inf)
        new[row] = take_new_plot(track, update, update.time)
