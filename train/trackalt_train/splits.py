"""Which flights fit weights, which make choices, and which calibrate the bounds and give the figures."""

from dataclasses import dataclass

import numpy as np

from trackalt_analysis.runs import Ints, Mask, in_order_of_appearance
from trackalt_bridge.records import Floats

# With fewer flights, a held-out share is too small to trust, so each is held out in turn.
FLIGHTS_FOR_A_SPLIT = 40
HELD_OUT_SHARE = 0.12
MIN_HELD_OUT_FLIGHTS = 8
FOLDS = 4
STRETCH_S = 600.0
# The least that can be cross-validated: flights or stretches, and updates in each.
MIN_GROUPS = 3
MIN_GROUP_UPDATES = 20


@dataclass
class Fold:
    """Masks over the updates."""

    fit: Mask
    choose: Mask
    report: Mask


@dataclass
class Split:
    """The model that ships is fitted on `fit`. Each fold's model is judged on rows that it never saw."""

    fit: Mask
    folds: list[Fold]
    group: Ints  # the unit that is resampled: a flight, or a stretch of one; -1 with no truth
    method: str


def split_flights(flight: Ints, time: Floats) -> Split:
    """Flights are numbered in order of their start, and -1 marks an update with none."""
    matched, flights = flight >= 0, int(flight.max()) + 1
    if flights >= FLIGHTS_FOR_A_SPLIT:
        each = max(round(HELD_OUT_SHARE * flights), MIN_HELD_OUT_FLIGHTS)
        held_out = flight >= flights - 2 * each
        fold = Fold(matched & ~held_out, held_out & (flight % 2 == 0), held_out & (flight % 2 == 1))
        method = f"the latest {2 * each} flights: {each} to choose, and {each} for the bounds and these figures"
        return Split(fold.fit, [fold], flight, method)

    start = np.full(flights, np.inf)
    np.minimum.at(start, flight[matched], time[matched])
    stretch = np.zeros(len(flight), np.int64)
    if flights < 2 * FOLDS:
        stretch[matched] = (time[matched] - start[flight[matched]]) // STRETCH_S
    group = np.full(len(flight), -1, np.int64)
    group[matched] = in_order_of_appearance((flight + flights * stretch)[matched])
    large = np.flatnonzero(np.bincount(group[matched]) >= MIN_GROUP_UPDATES)
    if len(large) < MIN_GROUPS:
        minutes = round(MIN_GROUPS * STRETCH_S / 60)
        method = (
            f"nothing: there is too little data. Record at least {MIN_GROUPS} flights or {minutes} minutes of flight "
            f"with truth ({len(large)} such part{'s' * (len(large) != 1)} so far), and {FLIGHTS_FOR_A_SPLIT} flights "
            "for a good model"
        )
        return Split(matched, [], group, method)
    count = min(FOLDS, len(large))
    turn = np.searchsorted(large, group) % count
    folds = [Fold(matched & (turn != k), matched & (turn == k), matched & (turn == k)) for k in range(count)]
    parts = "flights and ten-minute stretches" if stretch.any() else "flights"
    return Split(matched, folds, group, f"each of {group.max() + 1} {parts} in turn ({count}-fold cross-validation)")
