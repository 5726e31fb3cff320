"""Cut the flights into folds. Each is held out in turn, to choose the stages, set the bounds and give the figures."""

from dataclasses import dataclass

import numpy as np

from trackalt_analysis.by_track import Ints, Mask, day_numbers, in_order_of_appearance
from trackalt_bridge.records import Floats
from trackalt_edge.model.manifest import Flights

# From this many flights on, a fold is whole days or hours, so that it does not share its weather with the others.
FLIGHTS_FOR_BLOCKS = 40
BLOCKS = 3
# A day with more than this share of the flights cannot be held out: too little would be left to learn from.
LARGEST_FOLD_SHARE = 0.7
# With fewer flights, they are dealt out to this many folds.
FOLDS = 4
STRETCH_S = 600.0
# The least that can be cross-validated: flights or stretches, and updates in each.
MIN_GROUPS = 3
MIN_GROUP_UPDATES = 20


@dataclass
class Split:
    """The model that ships learns from every flight. Each fold is answered by a model that learnt from the others."""

    folds: list[Mask]
    flight: Ints  # -1 with no truth
    group: Ints  # the unit that is resampled: a flight, or a stretch of one; -1 with no truth
    across_days: bool  # whether no fold shares a day with another
    method: str

    def flights_in(self, rows: Mask, time: Floats) -> Flights:
        return Flights(len(np.unique(self.flight[rows])), int(rows.sum()), float(time[rows][0]), float(time[rows][-1]))


def _blocks(unit: Ints) -> Ints:
    """Cut ascending units into `BLOCKS` runs, or as many as there are units, that are about equally long."""
    sizes = np.bincount(unit)
    middles = (np.cumsum(sizes) - sizes / 2) / len(unit)
    return in_order_of_appearance((middles * BLOCKS).astype(np.int64)[unit]) if len(sizes) > BLOCKS else unit


def _in_blocks(flight: Ints, start: Floats) -> Split:
    order, block = np.argsort(start, kind="stable"), np.zeros(len(start), np.int64)
    day = day_numbers(start[order])
    block[order] = _blocks(day)
    across_days = bool(np.bincount(block).max() <= LARGEST_FOLD_SHARE * len(start))
    if not across_days:
        block[order] = _blocks(np.arange(len(start)))
    folds = [(flight >= 0) & (block[flight] == number) for number in range(block.max() + 1)]
    parts = f"whole days (of {day[-1] + 1})" if across_days else "hours"
    method = f"all {len(start):,} flights in turn, by {parts} ({len(folds)}-fold cross-validation)"
    return Split(folds, flight, flight, across_days, method)


def split_flights(flight: Ints, time: Floats) -> Split:
    """Flights are numbered in order of their start, and -1 marks an update with none."""
    matched, flights = flight >= 0, int(flight.max()) + 1
    start = np.full(flights, time.max())
    np.minimum.at(start, flight[matched], time[matched])
    if flights >= FLIGHTS_FOR_BLOCKS:
        return _in_blocks(flight, start)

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
            f"with truth ({len(large)} such part{'s' * (len(large) != 1)} so far), and {FLIGHTS_FOR_BLOCKS} flights "
            "for a good model"
        )
        return Split([], flight, group, False, method)
    count = min(FOLDS, len(large))
    turn = np.searchsorted(large, group) % count
    parts = "flights and ten-minute stretches" if stretch.any() else "flights"
    method = f"each of {group.max() + 1} {parts} in turn ({count}-fold cross-validation)"
    return Split([matched & (turn == number) for number in range(count)], flight, group, False, method)
