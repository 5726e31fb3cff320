"""Tracks, flights and other runs of consecutive rows, without a loop over them."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trackalt_bridge.records import NEW_TRACK_AFTER_S, Floats, Updates, track_ids

Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

# Nights that begin a day apart, give or take some hours, are different days.
NEW_DAY_AFTER_S = 18 * 3600.0


class Grouped(NamedTuple):
    """Rows sorted by a label, such as their track. Those with the same label keep their order."""

    rows: Ints
    label: Ints
    first: Ints  # where in `rows` the same label begins

    @property
    def earlier(self) -> Ints:
        """How many rows with the same label come before each."""
        return np.arange(len(self.rows)) - self.first

    def split(self) -> list[Ints]:
        """Each label's rows."""
        return np.split(self.rows, np.flatnonzero(self.earlier == 0)[1:])


def grouped(labels: NDArray[np.integer], wanted: Mask | None = None) -> Grouped:
    """All rows, or the wanted ones, label by label."""
    rows = np.arange(len(labels)) if wanted is None else np.flatnonzero(wanted)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    label = labels[rows].astype(np.int64)
    return Grouped(rows, label, np.searchsorted(label, label))


def track_numbers(updates: Updates) -> Ints:
    """Each update's track, numbered from 0 in order of appearance. A silence or an end starts a new one."""
    order, ids, _ = grouped(pd.factorize(track_ids(updates))[0])
    ends = np.cumsum(updates["ended"][order]) - updates["ended"][order]
    track = np.empty(len(updates), np.int64)
    track[order] = run_numbers(ids + ends, updates["time"][order], NEW_TRACK_AFTER_S)
    return in_order_of_appearance(track)


def day_numbers(start: Floats) -> Ints:
    """The day of each of these ascending times."""
    firsts = [0]
    while (later := int(np.searchsorted(start, start[firsts[-1]] + NEW_DAY_AFTER_S))) < len(start):
        firsts.append(later)
    return np.searchsorted(firsts, np.arange(len(start)), "right") - 1


def in_order_of_appearance(labels: Ints) -> Ints:
    """The labels, renumbered from 0."""
    return pd.factorize(labels)[0].astype(np.int64)


def run_numbers(labels: Ints, time: Floats, longest_gap_s: float | Floats) -> Ints:
    """Number the runs in rows grouped by label: a new one begins with each label and after each longer gap."""
    return np.cumsum((np.diff(labels, prepend=-1) != 0) | (np.diff(time, prepend=time[:1]) > longest_gap_s)) - 1


def run_bounds(run: Ints) -> tuple[Ints, Ints]:
    """For each row of ascending run numbers, its run's first row and the row after its last."""
    sizes = np.bincount(run)
    ends = np.cumsum(sizes)
    return (ends - sizes)[run], ends[run]


def moving_mean(values: Floats, run: Ints, before: int, after: int) -> Floats:
    """The mean of each row and its neighbours within its run, ignoring NaN. Run numbers ascend."""
    first, end = run_bounds(run)
    row = np.arange(len(run))
    first, end = np.maximum(row - before, first), np.minimum(row + after + 1, end)
    known = np.isfinite(values)
    sums, counts = (np.concatenate([[0], np.cumsum(each)]) for each in (np.where(known, values, 0.0), known))
    count = counts[end] - counts[first]
    return np.divide(sums[end] - sums[first], count, out=np.full(len(run), np.nan), where=count > 0)
