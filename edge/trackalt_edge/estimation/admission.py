"""Decide which track an update belongs to, if any, and keep the feed's clock.

An update that contradicts its track leaves that track untouched and starts a rival on trial. The rival is dropped
as soon as the track goes on, and takes over when enough updates in a row agree with it.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Status, Update
from trackalt_bridge.units import DAY_S
from trackalt_bridge.values import MAX_ALT_M, MAX_TIME_S, MIN_ALT_M
from trackalt_edge.estimation import State, Track
from trackalt_edge.estimation import tracks as table_of
from trackalt_edge.estimation.arithmetic import length, nearest_day
from trackalt_edge.estimation.geometry import Place, dot, moved
from trackalt_edge.estimation.steps import is_step
from trackalt_edge.estimation.tracks import NO_TRACK, Tracks
from trackalt_edge.site_model import Site

AGREEING_UPDATES = 3
# Until then a tracker's gains are high, and its jumps large.
SETTLED_UPDATES = 8
# Nothing that a radar tracks as an aircraft goes beyond these.
MAX_SPEED_MPS = 2_000.0
MAX_SNR_DB = 150.0
# How far a target may stray from its straight line, and from its altitude, between updates.
MAX_ACCELERATION_MPS2 = 20.0
MAX_CLIMB_MPS = 100.0
# An update this far ahead of the feed's clock must have travelled accordingly, or its time is damaged.
AHEAD_S = 10.0

CLOCK = np.dtype(
    [
        ("time", "f8"),  # the latest believable time; NaN before the first
        ("elapsed_s", "f8"),  # never runs back, and skips restarts
        ("other_time", "f8"),  # of the updates in a row that disagree with `time`
        ("other_count", "i8"),
    ],
    align=True,
)
FeedClock: TypeAlias = Any


@compiled
def is_possible(update: Update) -> bool:
    """Whether every number is one that a tracker could mean. An absent one (NaN) passes each negated test."""
    return (
        abs(update.time) <= MAX_TIME_S
        and abs(update.lat_deg) <= 90
        and abs(update.lon_deg) <= 360
        and not abs(update.v_east_mps) > MAX_SPEED_MPS
        and not abs(update.v_north_mps) > MAX_SPEED_MPS
        and not abs(update.v_up_mps) > MAX_SPEED_MPS
        and not abs(update.snr_db) > MAX_SNR_DB
        and not (update.alt_sigma_m < 0 or update.alt_sigma_m > MAX_ALT_M)
    )


@compiled
def has_altitude(alt_m: float) -> bool:
    """False for NaN and for placeholders such as -9999 and 99999."""
    return MIN_ALT_M <= alt_m <= MAX_ALT_M


@compiled
def unwrapped(clock: FeedClock, time: float) -> float:
    """An undated feed counts seconds of the day: carry them over midnight."""
    if 0 <= time < DAY_S and abs(clock.time) < 1e4 * DAY_S:
        return nearest_day(time, clock.time)
    return time


@compiled
def tick(clock: FeedClock, time: float, believed: bool) -> None:
    if abs(time - clock.time) <= NEW_TRACK_AFTER_S:
        clock.other_count = 0
        if believed and time > clock.time:
            clock.elapsed_s += time - clock.time
            clock.time = time
        return
    clock.other_count = clock.other_count + 1 if abs(time - clock.other_time) <= NEW_TRACK_AFTER_S else 1
    clock.other_time = time
    if math.isnan(clock.time) or clock.other_count >= AGREEING_UPDATES:
        if time > clock.time:  # a quiet spell
            clock.elapsed_s += min(time - clock.time, NEW_TRACK_AFTER_S)
        clock.time, clock.other_count = time, 0


@compiled
def strays_m(track: Track, place: Place, dt_s: float) -> float:
    """How far the update lies from where the track was heading."""
    line = moved(place.ground_m, track.ground_m, -1.0)
    line = moved(moved(line, place.east, -track.v_east_mps * dt_s), place.north, -track.v_north_mps * dt_s)
    return math.sqrt(dot(line, line))


@compiled
def continues(
    site: Site, state: State, track: Track, update: Update, time: float, place: Place, has_rival: bool
) -> bool:
    dt_s = time - track.time
    if not 0 <= dt_s <= NEW_TRACK_AFTER_S:
        return False
    young = track.updates < AGREEING_UPDATES  # its velocity is a guess
    if time - state.clock.time > AHEAD_S and not young:
        travelled_m = strays_m(track, place, 0.0)
        if travelled_m < length(track.v_east_mps, track.v_north_mps) * dt_s / 2:
            return False
    leeway_mps = MAX_SPEED_MPS / 4 if young else MAX_ACCELERATION_MPS2 * dt_s / 2
    # A radar that is far out tugs the tracker's altitude with each plot.
    tug_m = state.radars.unabsorbed_rad * site.range_scale_m
    return (
        strays_m(track, place, dt_s) <= site.jump_m + leeway_mps * dt_s
        and abs(update.alt_m - track.alt_m) <= site.alt_jump_m + tug_m + MAX_CLIMB_MPS * dt_s
        and (track.updates < SETTLED_UPDATES or not is_step(site, state.jumps, track, update, dt_s, has_rival))
    )


@compiled
def admit(site: Site, state: State, tracks: Tracks, update: Update, time: float, place: Place) -> tuple[int, Status]:
    """The update's track (NO_TRACK if it must touch none), and `OK`, `LATE` or `OUTSIDE`."""
    clock, table = state.clock, state.table
    holder, rival = table_of.find(table, tracks, update.track_id)
    dt_s = time - tracks[holder].time
    on_clock = abs(time - clock.time) <= NEW_TRACK_AFTER_S
    slot, status = holder, Status.OK
    if holder != NO_TRACK and continues(site, state, tracks[holder], update, time, place, rival != NO_TRACK):
        table_of.drop(table, tracks, rival)
    elif holder != NO_TRACK and -NEW_TRACK_AFTER_S <= dt_s < 0:
        return NO_TRACK, Status.LATE
    else:
        # With no holder, or one left behind by the clock, there is nothing to contradict.
        vacant = holder == NO_TRACK or (on_clock and abs(tracks[holder].time - clock.time) > 2 * NEW_TRACK_AFTER_S)
        if rival != NO_TRACK and continues(site, state, tracks[rival], update, time, place, False):
            slot = rival
        else:
            table_of.drop(table, tracks, rival)
            slot = NO_TRACK
        if vacant or (slot != NO_TRACK and tracks[slot].updates + 1 >= AGREEING_UPDATES):
            table_of.drop(table, tracks, holder)
            vacant = True
        elif dt_s <= NEW_TRACK_AFTER_S:
            status = Status.LATE if dt_s < 0 else Status.OUTSIDE
        if slot == NO_TRACK:
            slot = table_of.add(table, tracks, update.track_id, not vacant, clock.elapsed_s)
        tracks[slot].on_trial = not vacant
        if status == Status.OUTSIDE:
            tracks[slot].upset_time = time
    tick(clock, time, status == Status.OK)
    table_of.hear(tracks, slot, clock.elapsed_s)
    return slot, status


@compiled
def end(state: State, tracks: Tracks, update: Update, time: float) -> None:
    """End the track of an update that cannot join it, unless the id has been heard since."""
    for slot in table_of.find(state.table, tracks, update.track_id):
        if not time < tracks[slot].time:
            table_of.drop(state.table, tracks, slot)
