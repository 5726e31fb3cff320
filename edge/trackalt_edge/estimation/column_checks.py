"""Check the feed's columns against each other: for another unit, and for plot heights that measure nothing.

A column that fails counts as absent until it is right again. Nothing is converted, since the unit is only a guess.
"""

import math
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import UPDATE, Update
from trackalt_bridge.units import FOOT_M
from trackalt_edge.estimation import Track
from trackalt_edge.estimation.arithmetic import length
from trackalt_edge.estimation.geometry import Place, dot, moved
from trackalt_edge.estimation.plots import UNUSED_DEAD_PLOTS, count_dead_plots
from trackalt_edge.site_model import Site


class Check(IntEnum):
    """Models store these numbers."""

    SPEED = 0  # the reported speed, over how fast the track moves
    CLIMB = 1  # the reported climb, over how far the altitude moves
    PLOT_HEIGHT = 2  # over the tracker's altitude
    HEIGHT = 3  # tracks that are above any in training, and would not be if they were in feet
    DEAD_PLOTS = 4  # heights that stay the same from plot to plot, or copy the tracker's


RATIOS = 3  # the first checks
# How many comparisons each remembers. A climb is compared only once in `RISE_S`.
RATIO_MEMORY = (50.0, 10.0, 20.0)
RISE_S = 40.0
# Only a rise well beyond the tracker's noise shows a wrong unit.
LEAST_RISE_RMSES, TELLING_RISE_RMSES = 0.7, 2.5
# A ratio is believed only while the two sides go together this closely. Slow targets and damaged numbers do not.
CLEAR_CORRELATION = 0.9
# A ratio is wrong beyond these factors. Knots are 1.94 times too large. Climb rates are noisy, but never in knots.
WRONG_RATIO = (1.5, 2.2, 1.5)
NEAR_RATIO = 1.5
# A fault is over once this share of a memory's comparisons in a row have agreed.
AGREEING_SHARE = 0.7
# No unit explains more than this, and it would blind the sums.
MAX_STATED = 1e7
# Each new track votes once, so one high flyer proves nothing. Feet win when over two tracks in seven are too high.
FEET_VOTE, METRES_VOTE, FEET_VOTES, MOST_VOTES = 1.0, -0.4, 2.5, 5.0
VOTING_UPDATE = 3
# A track that is only a little too high has no vote: it may just fly higher than any did in training.
FAR_TOO_HIGH = 1.5
# A plot this near the tracker's altitude may be a copy: ASTERIX rounds the two to different steps, up to 4.8 m apart.
COPY_M, COPY_SHARE_OF_RMSE = 5.0, 0.04

RATIO = np.dtype(
    [
        (name, "f8")
        for name in (
            "count",
            "agreeing",
            "stated_squares",
            "products",
            "seen_squares",
            "ratio",
            "clearest",
            "clearest_ratio",
        )
    ]
)
COLUMNS = np.dtype(
    [
        ("ratios", RATIO, (RATIOS,)),  # `ratio` is the last clear one if that was wrong, and otherwise 0
        ("feet_votes", "f8"),
        ("voted_feet", "?"),
        ("sound", UPDATE, (1,)),  # scratch
    ],
    align=True,
)
Columns: TypeAlias = Any


@compiled
def is_made(site: Site, check: Check) -> bool:
    """A check that the training feed itself failed is left out: that is how the model knows the feed."""
    return not site.skipped_checks >> check.value & 1


@compiled
def _compare(site: Site, columns: Columns, check: Check, stated: float, seen: float, telling: bool) -> None:
    """Only a `telling` comparison can show a fault, but any can show that it has gone."""
    if not (abs(stated) < MAX_STATED and abs(seen) < MAX_STATED and is_made(site, check)):
        return
    sums, memory = columns.ratios[check.value], RATIO_MEMORY[check.value]
    sums.agreeing = (sums.agreeing + 1) * _is_near(stated / seen, 1.0)
    if sums.ratio != 0 and sums.agreeing >= memory * AGREEING_SHARE:
        sums.count = sums.stated_squares = sums.products = sums.seen_squares = sums.ratio = 0.0
    if not telling:
        return
    kept = 1 - 1 / memory
    sums.count += 1
    sums.stated_squares = kept * sums.stated_squares + stated * stated
    sums.products = kept * sums.products + stated * seen
    sums.seen_squares = kept * sums.seen_squares + seen * seen
    correlation = sums.products / math.sqrt(sums.stated_squares * sums.seen_squares)
    ratio, wrong = sums.stated_squares / sums.products, WRONG_RATIO[check.value]
    if 1 / wrong < ratio < wrong:
        sums.ratio = 0.0
    elif correlation > CLEAR_CORRELATION and sums.count >= memory / 2:
        if sums.ratio == 0 or correlation > sums.clearest:  # as a fault comes or goes, the ratio passes through others
            sums.clearest, sums.clearest_ratio = correlation, ratio
        sums.ratio = ratio


@compiled
def _is_near(ratio: float, factor: float) -> bool:
    return factor / NEAR_RATIO < ratio < factor * NEAR_RATIO


@compiled
def fails(columns: Columns, check: Check) -> bool:
    if check == Check.HEIGHT:
        # Beside an altitude in feet, metres look too small, and feet a minute just sixty times too large.
        climb, plot = columns.ratios[Check.CLIMB.value].ratio, columns.ratios[Check.PLOT_HEIGHT.value].ratio
        return columns.voted_feet or _is_near(plot, FOOT_M) or _is_near(climb, FOOT_M) or _is_near(climb, 60.0)
    return columns.ratios[check.value].ratio != 0


@compiled
def sound_part(columns: Columns, update: Update) -> Update:
    """The update without the columns that fail, until the next call."""
    if not (fails(columns, Check.SPEED) or fails(columns, Check.CLIMB) or fails(columns, Check.PLOT_HEIGHT)):
        return update
    columns.sound[0] = update
    sound = columns.sound[0]
    if fails(columns, Check.SPEED):
        sound.v_east_mps = sound.v_north_mps = math.nan
    if fails(columns, Check.CLIMB):
        sound.v_up_mps = math.nan
    if fails(columns, Check.PLOT_HEIGHT):
        sound.plot_alt_m = math.nan
    return sound


@compiled
def _check_climb(site: Site, columns: Columns, track: Track, update: Update, time: float) -> None:
    track.stated_rise_m += update.v_up_mps * (time - track.time)
    if track.updates > 0 and time - track.rise_time < RISE_S:
        return
    rise_m = update.alt_m - track.rise_alt_m
    rmses = max(abs(rise_m), abs(track.stated_rise_m)) / site.tracker_rmse_m
    if track.updates > 0 and rmses > LEAST_RISE_RMSES:
        _compare(site, columns, Check.CLIMB, track.stated_rise_m, rise_m, rmses > TELLING_RISE_RMSES)
    track.rise_time, track.rise_alt_m, track.stated_rise_m = time, update.alt_m, 0.0


@compiled
def _vote_on_height(site: Site, columns: Columns, alt_m: float) -> None:
    if alt_m <= site.alt_span_m[1]:
        columns.feet_votes = max(columns.feet_votes + METRES_VOTE, 0.0)
    elif FAR_TOO_HIGH < alt_m / site.alt_span_m[1] <= 1 / FOOT_M:
        columns.feet_votes = min(columns.feet_votes + FEET_VOTE, MOST_VOTES)
    columns.voted_feet = columns.feet_votes > (0.0 if columns.voted_feet else FEET_VOTES)


@compiled
def check_columns(site: Site, columns: Columns, track: Track, update: Update, time: float, place: Place) -> None:
    """Take in an update as it came, before its track has moved on to it."""
    if site.uses_velocity and track.updates > 0:
        speed_mps, line = length(update.v_east_mps, update.v_north_mps), moved(place.ground_m, track.ground_m, -1.0)
        ahead_m = (dot(line, place.east) * update.v_east_mps + dot(line, place.north) * update.v_north_mps) / speed_mps
        _compare(site, columns, Check.SPEED, speed_mps * (time - track.time), ahead_m, True)
    if site.uses_climb:
        _check_climb(site, columns, track, update, time)
    if track.updates == VOTING_UPDATE and is_made(site, Check.HEIGHT):
        _vote_on_height(site, columns, update.alt_m)
    if site.uses_plots and not math.isnan(update.plot_alt_m):
        if is_made(site, Check.DEAD_PLOTS):
            count_dead_plots(track, update, time, min(COPY_M, COPY_SHARE_OF_RMSE * site.tracker_rmse_m))
        if track.dead_plots < UNUSED_DEAD_PLOTS:
            _compare(site, columns, Check.PLOT_HEIGHT, update.plot_alt_m, update.alt_m, True)
