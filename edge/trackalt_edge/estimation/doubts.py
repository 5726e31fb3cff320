"""A further sigma for what training shows too seldom for the CNN-LSTM to learn. It only ever widens the bound."""

import math
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import Update
from trackalt_edge.estimation import Track
from trackalt_edge.estimation.admission import SETTLED_UPDATES
from trackalt_edge.estimation.envelope import unusual_flight, within
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.site_model import Site

# What the live calibration takes off is itself wrong by about this share: for a plot, and for the tracker's own
# altitude, where each radar's say is a guess too.
PLOT_LIFT, TRACKER_LIFT = 0.25, 0.5
# A track that has just taken another's id may be a mix of two aircraft. That doubt fades over this long.
UPSET_RMSES, UPSET_S = 0.5, 180.0
# For a height or motion that training never saw.
UNUSUAL_RMSES = 0.5
# The tracker's climb rate is often the first sign of a manoeuvre. Where it is further from the filter's than this many
# times the usual, the excess is taken to have lasted this long.
USUAL_GAPS, GAP_S = 3.0, 18.0
MOST_RMSES = 3.0  # beyond which the climb rate is likelier to be wrong
MEMORY_GAPS = 2000.0

CLIMB_GAPS = np.dtype([("count", "f8"), ("usual_mps", "f8")])
ClimbGaps: TypeAlias = Any


@compiled
def _unfollowed_climb_m(site: Site, gaps: ClimbGaps, track: Track, update: Update, climb_mps: float) -> float:
    gap_mps = abs(update.v_up_mps - climb_mps)
    if not site.uses_climb or math.isnan(gap_mps) or track.updates < SETTLED_UPDATES:
        return 0.0
    if within(update.v_up_mps, site.climb_span_mps):
        gaps.count += 1
        gaps.usual_mps += (gap_mps - gaps.usual_mps) / min(gaps.count, MEMORY_GAPS)
    behind_m = GAP_S * max(gap_mps - USUAL_GAPS * gaps.usual_mps, 0.0)
    return min(behind_m, MOST_RMSES * site.tracker_rmse_m)


@compiled
def doubt_m(site: Site, gaps: ClimbGaps, track: Track, update: Update, climb_mps: float, lift_m: float) -> float:
    """`lift_m` is what the live calibration takes off the tracker's altitude here."""
    calibration_m = lift_m * (PLOT_LIFT if site.compares_radars else TRACKER_LIFT)
    upset_m = UPSET_RMSES * site.tracker_rmse_m * max(1 - (track.time - track.upset_time) / UPSET_S, 0.0)
    unusual_m = UNUSUAL_RMSES * site.tracker_rmse_m * (unusual_flight(site, track) != Reason.NONE)
    behind_m = _unfollowed_climb_m(site, gaps, track, update, climb_mps)
    return math.sqrt(calibration_m**2 + upset_m**2 + unusual_m**2 + behind_m**2)
