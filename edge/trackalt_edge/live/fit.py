"""Fit the site's shifts to what is left of the error along the aircraft that are heard, trusting none of them.

The error is linear in the shifts. Each aircraft keeps the moments of its terms and its error, which fade with time. So
any aircraft can be given less say, or be left out, at no cost. The first term is 1: an offset common to all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.records import Floats

# A flight's errors are about independent from one such stretch to the next.
CORRELATED_S = 180.0
# Honest aircraft differ by about this much in the height that they report.
AIRCRAFT_SPREAD_M = 10.0
# An aircraft has half its say when its mean square error is this many times the median aircraft's: 2.5 sigmas.
HALF_SAY_SURPRISE = 6.0
# An aircraft counts in full once it has been heard for this long.
COUNTS_AFTER_S = 60.0


class Prior(NamedTuple):
    variances: Floats  # of the shifts on an ordinary day
    witnesses: tuple[float, float]  # with up to the first number of aircraft nothing moves, and from the second, all


def weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    total = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(total, total[-1] / 2)]])


def fit_shifts(moments: Floats, heard_s: Floats, prior: Prior, before: Floats, left_out: NDArray[np.intp]) -> Floats:
    """A row of shifts from all aircraft, and then a row without each of those `left_out`.

    `moments` has, for each aircraft, the sum of z zᵀ / variance, where z is the terms and then the error.
    """
    sums, presence = moments[:, 0], np.minimum(heard_s / COUNTS_AFTER_S, 1.0)
    # Each aircraft's own offset is unknown too, and is taken out.
    shared = moments - sums[:, :, None] * (sums / (sums[:, :1] + AIRCRAFT_SPREAD_M**-2))[:, None, :]

    # The first guess goes by the median aircraft, so that a shift of any size is not taken for everyone lying.
    shifts = before.copy()
    shifts[0] += weighted_median(sums @ np.append(-before, 1.0) / sums[:, 0], presence)
    line = np.append(-shifts, 1.0)
    surprise = moments @ line @ line / (heard_s / CORRELATED_S)
    usual = max(weighted_median(surprise, presence), 1.0)
    say = 1 / (1 + (surprise / (HALF_SAY_SURPRISE * usual)) ** 3)

    weighed = shared * (say / usual)[:, None, None]
    total, witnesses = weighed.sum(axis=0), say * presence
    # A shift that has grown large is also free to move. So an ordinary night holds them still, and a change does not.
    total[:-1, :-1] += np.diag(1 / (prior.variances + before**2))
    systems = np.concatenate([total[None], total - weighed[left_out]])
    solved = np.linalg.solve(systems[:, :-1, :-1], systems[:, :-1, -1:])[:, :, 0]
    least, enough = prior.witnesses
    others = witnesses.sum() - np.append(0.0, witnesses[left_out])
    solved *= np.clip((others - least) / (enough - least), 0.0, 1.0)[:, None]
    return solved
