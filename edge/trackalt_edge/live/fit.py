"""Fit the site's shifts to what is left of the error along the aircraft that are heard, trusting none of them.

The error is linear in the shifts. Each aircraft keeps the moments of its terms and its error, which fade with time. So
any aircraft can be given less say, or be left out, at no cost. The first term is 1: an offset common to all.
"""

import math
from typing import NamedTuple

from trackalt_bridge.jit import approximate, compiled
from trackalt_bridge.records import Floats
from trackalt_edge.estimation.arithmetic import clipped, weighed
from trackalt_edge.live.aircraft import CORRELATED_S, AircraftRows
from trackalt_edge.live.paths import Rows

# Honest aircraft differ by about this much in the height that they report.
AIRCRAFT_SPREAD_M = 10.0
# An aircraft has half its say when its mean square error is this many times the median aircraft's: 2.5 sigmas.
HALF_SAY_SURPRISE = 6.0
# An aircraft counts in full once it has been heard for this long.
COUNTS_AFTER_S = 60.0
# With up to the first number of aircraft nothing moves, and from the second they have their full say.
WITNESSES = (1.5, 3.0)


class Scratch(NamedTuple):
    """The first three have room for each aircraft, and the others for one's moments."""

    values: Floats
    presence: Floats
    say: Floats
    total: Floats
    system: Floats


@approximate
def weighted_median(values: Floats, weights: Floats) -> float:
    """The least value with half the weight at or below it. It closes in from both sides, and moves nothing."""
    low, high = -math.inf, math.inf
    for value in values:
        if low < value < high:
            balance = 0.0
            for row in range(len(values)):
                balance += weights[row] if values[row] <= value else -weights[row]
            low, high = (low, value) if balance >= 0 else (value, high)
    return high


@approximate
def _add_shared(system: Floats, base: Floats, moments: Floats, weight: float) -> None:
    """Each aircraft's own offset is unknown too, and is taken out of its moments. Only the upper triangle is set."""
    for row in range(len(moments)):
        own = moments[0, row] / (moments[0, 0] + AIRCRAFT_SPREAD_M**-2)
        for column in range(row, len(moments)):
            system[row, column] = base[row, column] + weight * (moments[row, column] - own * moments[0, column])


@approximate
def _solve(system: Floats, witnesses: float, shifts: Floats) -> None:
    """By elimination, in the upper triangle of a positive definite system. The last column is its right side."""
    for pivot in range(len(shifts)):
        for row in range(pivot + 1, len(shifts)):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, len(system)):
                system[row, column] -= factor * system[pivot, column]
    share = clipped((witnesses - WITNESSES[0]) / (WITNESSES[1] - WITNESSES[0]), 0.0, 1.0)
    for row in range(len(shifts) - 1, -1, -1):
        shifts[row] = (share * system[row, -1] - weighed(shifts[row + 1 :], system[row, row + 1 :])) / system[row, row]


@compiled
def _misfit(moments: Floats, shifts: Floats, offset_m: float) -> float:
    """The sum of squared errors over variance that these shifts leave, with a further common offset."""
    total = moments[-1, -1] + offset_m * (offset_m * moments[0, 0] - 2 * _pull(moments, shifts))
    for row in range(len(shifts)):
        total += shifts[row] * (weighed(shifts, moments[row]) - 2 * moments[row, -1])
    return total


@compiled
def _pull(moments: Floats, shifts: Floats) -> float:
    """The sum of errors over variance that these shifts leave."""
    return moments[0, -1] - weighed(shifts, moments[0])


@compiled
def _weigh_aircraft(fleet: AircraftRows, moments: Floats, before: Floats, scratch: Scratch) -> float:
    """Set each one's presence and say. Returns the usual aircraft's surprise."""
    values, presence = scratch.values[: len(fleet)], scratch.presence
    # The first guess goes by the median aircraft, so that a shift of any size is not taken for everyone lying.
    for row in range(len(fleet)):
        presence[row] = min(fleet[row].heard_s / COUNTS_AFTER_S, 1.0)
        values[row] = _pull(moments[row], before) / moments[row, 0, 0] if presence[row] else 0.0
    offset_m = weighted_median(values, presence)
    for row in range(len(fleet)):
        if presence[row]:
            values[row] = _misfit(moments[row], before, offset_m) * CORRELATED_S / fleet[row].heard_s
    usual = max(weighted_median(values, presence), 1.0)
    for row in range(len(fleet)):
        scratch.say[row] = 1 / (1 + (values[row] / (HALF_SAY_SURPRISE * usual)) ** 3)
    return usual


@compiled
def fit_shifts(
    fleet: AircraftRows, moments: Floats, variances: Floats, left_out: Rows, scratch: Scratch, shifts: Floats
) -> None:
    """Replace the first row of `shifts` by a fit to all aircraft. Each further row is without one of those `left_out`.

    `moments` has, for each aircraft, the sum of z zᵀ / variance, where z is the terms and then the error. `variances`
    are those of the shifts on an ordinary day.
    """
    usual, witnesses = _weigh_aircraft(fleet, moments, shifts[0], scratch), 0.0
    _, presence, say, total, system = scratch
    total.fill(0.0)
    # A shift that has grown large is also free to move. So an ordinary night holds them still, and a change does not.
    for term in range(len(variances)):
        total[term, term] = 1 / (variances[term] + shifts[0, term] ** 2)
    for row in range(len(fleet)):
        if presence[row]:
            _add_shared(total, total, moments[row], say[row] / usual)
            witnesses += say[row] * presence[row]
    for at, row in enumerate(left_out):
        _add_shared(system, total, moments[row], -say[row] / usual)
        _solve(system, witnesses - say[row] * presence[row], shifts[1 + at])
    _solve(total, witnesses, shifts[0])
