"""Sum up the aircraft that were matched lately, less those that report a wrong height."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.arithmetic import weighed
from trackalt_edge.live.aircraft import RATIO_EDGES, Aircraft, AircraftRows, mix_score

SCORED_S = 3600.0
# An aircraft whose mean error is this many bounds is taken to report a wrong height, unless that many do.
WRONG_BOUNDS, MOST_WRONG_SHARE = 1.75, 1 / 3


class Summary(NamedTuple):
    trusted: int
    set_aside: int
    harmed: int  # of the trusted, by correcting
    lift_m: float  # what the shifts add to an aircraft on average,
    lift_spread_m: float  # and how unevenly


@compiled
def _is_scored(aircraft: Aircraft, now_s: float) -> bool:
    return aircraft.heard_at_s > now_s - SCORED_S and aircraft.score.samples > 0


@compiled
def _is_wrong(aircraft: Aircraft) -> bool:
    return abs(aircraft.score.error_m) > WRONG_BOUNDS * aircraft.score.bound_m


@entry_point
def sum_up(
    fleet: AircraftRows, moments: Floats, now_s: float, shifts: Floats, totals: NDArray[np.void]
) -> tuple[int, int, int, float, float]:
    """Returns a `Summary`'s fields, and makes the one `SCORE` in `totals` that of the trusted aircraft."""
    scored = wrong = harmed = 0
    heard_s = lifts_m = lifts_m2 = 0.0
    for row, aircraft in enumerate(fleet):
        scored += _is_scored(aircraft, now_s)
        wrong += _is_scored(aircraft, now_s) and _is_wrong(aircraft)
        lift_m = weighed(shifts, moments[row, 0]) / max(moments[row, 0, 0], 1e-300)
        heard_s += aircraft.heard_s
        lifts_m, lifts_m2 = lifts_m + aircraft.heard_s * lift_m, lifts_m2 + aircraft.heard_s * lift_m**2
    set_aside = wrong if wrong <= max(MOST_WRONG_SHARE * scored, 1) else 0
    mix_score(totals[0], 0.0, totals[0], 0.0)
    for aircraft in fleet:
        if _is_scored(aircraft, now_s) and not (set_aside and _is_wrong(aircraft)):
            mix_score(totals[0], 1.0, aircraft.score, 1.0)
            harmed += aircraft.score.corrected_m2 > aircraft.score.tracker_m2
    mean_m = lifts_m / max(heard_s, 1e-300)
    return scored - set_aside, set_aside, harmed, mean_m, math.sqrt(abs(lifts_m2 / max(heard_s, 1e-300) - mean_m**2))


@entry_point
def ratio_at(totals: NDArray[np.void], share: float) -> float:
    """The ratio of error to the engine's bound that this share of the errors are within. NaN if none is counted."""
    ratios, count, below = totals[0].ratios, 0.0, 0.0
    for counted in ratios:
        count += counted
    for step, edge in enumerate(RATIO_EDGES):
        before, below = below, below + ratios[step]
        if below > share * count:
            gap = edge - RATIO_EDGES[max(step - 1, 0)]
            return edge - gap * (below - share * count) / (below - before)
    return RATIO_EDGES[-1] if count else math.nan
