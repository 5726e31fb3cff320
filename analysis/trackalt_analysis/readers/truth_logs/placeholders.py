"""Find the values that a logger writes when it has none: stuck altitudes, and rows from before the first fix.

A value is never a placeholder just for being zero or steady. What gives it away is a jump that nothing can fly,
or a journey at exactly zero.
The functions take LOGGED points, grouped by aircraft and in time order within each.
"""

import numpy as np
import pandas as pd

from trackalt_analysis.by_track import Ints, Mask, run_bounds, run_numbers
from trackalt_bridge.columns.mapping import Records
from trackalt_bridge.records import Floats

METRES_PER_DEGREE = 111_195.0
# After a longer silence, nothing can be said from one point about the next.
MAX_GAP_S = 120.0
# A step in altitude is a jump if it exceeds a floor, and what a climb at twice the rate beside it and this much more
# would give. The floor is above the 100 ft steps of old transponders, but lower for a step to or from zero.
JUMP_FLOOR_M, ZERO_JUMP_FLOOR_M = 35.0, 10.0
SUDDEN_CLIMB_MPS, MAX_CLIMB_MPS = 10.0, 100.0
# Fewer points than this between two jumps are a spike, which is no evidence against its neighbours.
MIN_EVIDENCE_POINTS = 4
# Taking out one placeholder can bring another up against real values.
_PASSES = 3
# Farther than a position wanders at rest, and faster than what a radar is tested with.
MOVED_M, MAX_SPEED_MPS = 100.0, 700.0
# One altitude throughout is believed for a moment, or of an aeroplane in cruise for a while.
MOMENT_S, MOMENT_POINTS = 60.0, 10
CRUISE_S, CRUISE_SPEED_MPS, CRUISE_ALT_M = 1800.0, 30.0, 300.0
# Clocks that have not been set start in 1970, or in 1980 with GPS time.
_YEAR_1981, _YEAR_2000 = 347_155_200, 946_684_800
_NULL_ISLAND_DEG = 1e-4
# No flight stays this close to zero.
_ABOUT_ZERO_M = 1.0


def before_first_fix(points: Records) -> Mask:
    """At 0° N 0° E, by a clock that is not yet set, or at a remembered position from which the log then leaps."""
    time = points["time"]
    early = (np.abs(points["lat_deg"]) < _NULL_ISLAND_DEG) & (np.abs(points["lon_deg"]) < _NULL_ISLAND_DEG)
    if time.max(initial=0) > _YEAR_2000:
        early |= time < _YEAR_1981
    rows = np.flatnonzero(~early)
    stretch, step_m = _stretches(points, rows), _steps_m(points, rows)
    first, end = run_bounds(np.cumsum((step_m != 0) | _starts(stretch)) - 1)
    leap = np.append((step_m > MOVED_M + MAX_SPEED_MPS * _steps(time[rows])) & ~_starts(stretch), False)
    early[rows] = _starts(stretch)[first] & (time[rows[end - 1]] > time[rows[first]]) & leap[end]
    return early


def has_no_real_altitude(points: Records) -> bool:
    """Whether the whole log stays at about zero, or at one altitude though it could not have."""
    alt_m = points["alt_m"]
    if len(points) > 1 and (np.abs(alt_m) < _ABOUT_ZERO_M).all():
        return True
    if len(points) < 2 or (alt_m != alt_m[0]).any():
        return False
    rows = np.arange(len(points))
    stretch = _stretches(points, rows)
    within = ~_starts(stretch)
    duration_s, path_m = _steps(points["time"])[within].sum(), _steps_m(points, rows)[within].sum()
    brief = duration_s < MOMENT_S or len(points) < MOMENT_POINTS
    cruise = alt_m[0] >= CRUISE_ALT_M and duration_s <= CRUISE_S and path_m >= CRUISE_SPEED_MPS * duration_s
    return not brief and not cruise and bool(_moved(points, rows, stretch).any())


def stuck_altitudes(points: Records) -> Mask:
    stuck = np.zeros(len(points), bool)
    for _ in range(_PASSES):
        rows = np.flatnonzero(~stuck)
        if not len(rows) or not (found := _stuck(points, rows)).any():
            break
        stuck[rows] = found
    return stuck


def _stuck(points: Records, rows: Ints) -> Mask:
    time, alt_m, stretch = points["time"][rows], points["alt_m"][rows], _stretches(points, rows)
    starts = _starts(stretch)
    jump = _jumps(time, alt_m, starts)
    level = np.cumsum((_steps(alt_m) != 0) | starts) - 1
    first, end = run_bounds(level)
    jumps_in, jumps_out = jump[first], np.append(jump, False)[end]
    opens, closes = starts[first], np.append(starts, True)[end]

    if (zeros := alt_m == 0).any():
        # Between sparse points any step could be flown, but an aircraft that has landed stays where it is.
        arrives = (_steps_m(points, rows) > MOVED_M) & ~starts
        zeros &= jumps_in | jumps_out | arrives[first] | _moved(points, rows, level)
    if zeros.any() or not jump.any():
        return zeros

    # Level flight between two runs of placeholders is cut off by jumps, too. The side with less evidence gives way.
    piece, after = np.cumsum(jump | starts) - 1, np.minimum(end, len(rows) - 1)
    evidence = _evidence(alt_m, stretch, piece)
    loses_in, loses_out = jumps_in & (evidence[first - 1] > evidence), jumps_out & (evidence[after] > evidence)
    cut_off = (jumps_in | opens) & (jumps_out | closes) & (loses_in | loses_out)

    # An altitude that froze in a climb catches up, when it thaws, by about what the climb would have given.
    earlier = np.maximum(first - MIN_EVIDENCE_POINTS, run_bounds(piece)[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        climb_mps = (alt_m - alt_m[earlier]) / (time[first] - time[earlier])
        caught_up = (alt_m[after] - alt_m) / (climb_mps * (time[after] - time[first]))
    thaws = jumps_out & (evidence[after] >= MIN_EVIDENCE_POINTS) & (caught_up > 0.5) & (caught_up < 2)
    return (end - first > 1) & (cut_off | (thaws & (np.arange(len(rows)) > first)))


def _jumps(time: Floats, alt_m: Floats, starts: Mask) -> Mask:
    """Which points the altitude jumps to."""
    rise_m, step_s = np.where(starts, 0.0, _steps(alt_m)), _steps(time)
    climb_mps = np.divide(rise_m, step_s, out=np.zeros(len(time)), where=step_s > 0)
    beside_mps = np.maximum(*(np.sign(rise_m) * np.roll(climb_mps, shift) for shift in (1, -1)))
    floor_m = np.where((alt_m == 0) | (np.roll(alt_m, 1) == 0), ZERO_JUMP_FLOOR_M, JUMP_FLOOR_M)
    possible_mps = SUDDEN_CLIMB_MPS + 2 * np.clip(beside_mps, 0, MAX_CLIMB_MPS)
    return ~starts & (np.abs(rise_m) > floor_m + possible_mps * step_s)


def _evidence(alt_m: Floats, stretch: Ints, piece: Ints) -> Floats:
    """Infinite where the altitude varies between two jumps, and else how many points of the stretch share it."""
    changes = np.bincount(piece, (_steps(alt_m) != 0) & ~_starts(piece))
    lives = ((changes > 0) & (np.bincount(piece) >= MIN_EVIDENCE_POINTS))[piece]
    sharing = pd.Series(alt_m).groupby([stretch, alt_m]).transform("size").to_numpy()
    return np.where(lives, np.inf, sharing)


def _moved(points: Records, rows: Ints, stretch: Ints) -> Mask:
    """For each row, whether its stretch goes anywhere."""
    away_m = _apart_m(points, rows, rows[run_bounds(stretch)[0]])
    return (np.bincount(stretch, away_m > MOVED_M) > 0)[stretch]


def _stretches(points: Records, rows: Ints) -> Ints:
    return run_numbers(points["aircraft"][rows], points["time"][rows], MAX_GAP_S)


def _starts(run: Ints) -> Mask:
    return np.diff(run, prepend=-1) != 0


def _steps(values: Floats) -> Floats:
    return np.diff(values, prepend=values[:1])


def _steps_m(points: Records, rows: Ints) -> Floats:
    return _apart_m(points, rows, np.concatenate([rows[:1], rows[:-1]]))


def _apart_m(points: Records, rows: Ints, others: Ints) -> Floats:
    lat_deg, lon_deg = points["lat_deg"], points["lon_deg"]
    east_deg = ((lon_deg[rows] - lon_deg[others] + 180) % 360 - 180) * np.cos(np.radians(lat_deg[rows]))
    return METRES_PER_DEGREE * np.hypot(lat_deg[rows] - lat_deg[others], east_deg)
