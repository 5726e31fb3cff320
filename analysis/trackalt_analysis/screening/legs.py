"""Measure how far the truth of a file, a night or a flight lies from that of the other flights in the same places.

A radar's height error grows with range, and so does the weather's part in it. Another datum is the same everywhere.
So the two are told apart where the tracker is most precise, and those places get nearly all the weight.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from trackalt_analysis.by_track import Ints, Mask
from trackalt_analysis.matching.flight_paths import earth_centred_m
from trackalt_analysis.matching.match import Matching
from trackalt_bridge.records import Floats, Updates

LEG_S = 30.0
NEIGHBOURS = 24
# Neighbours are sought among the other shares of the flights, so that a flight is never its own neighbour.
SHARES = 4
# In finding neighbours, the span of heights counts for this much of the span of places.
HEIGHT_WEIGHT = 0.3
# Truth logs are no better than this, and a radar's error may change by this much for each metre to a neighbour.
LEAST_SCATTER_M, ERROR_GRADIENT = 5.0, 0.004
MAD_SIGMAS = 1.4826
PRECISION_POWER = 4
# Chance may name one of the groups in about one recording of this many, were the errors' tails normal.
CHANCE_RECORDINGS = 30
# The weather and a repair move a night's errors by less than this share of their scatter in the same places.
WEATHER_SHARE = 0.75
MOST_ROUNDS, SETTLED_M = 12, 2.0
# The groups between these shares of the flights are equally fit to be the norm, and the tracker decides among them.
MIDDLE_SHARES = (0.42, 0.58)


@dataclass(frozen=True)
class Gaps:
    """For each group: how far its truth lies above the norm, and how much of that chance or weather could explain."""

    offset_m: Floats
    doubt_m: Floats
    alt_m: Floats  # the height at which that holds


def weighted_quantile(values: Floats, weights: Floats, group: Ints, share: float = 0.5) -> Floats:
    """For each group, numbered from 0 with none missing."""
    order = np.lexsort((values, group))
    shares = np.cumsum((weights / np.bincount(group, weights)[group])[order])
    return np.asarray(values[order][np.searchsorted(shares, np.arange(group.max() + 1) + share)])


def mad_sigma(values: Floats) -> Floats:
    """The scatter along the last axis, which a few wild values do not change."""
    return np.asarray(MAD_SIGMAS * np.median(np.abs(values - np.median(values, axis=-1, keepdims=True)), axis=-1))


class Legs:
    """Half minutes of the matched flights, each beside the nearest legs of other flights."""

    def __init__(self, updates: Updates, matching: Matching, rows: Mask) -> None:
        self._source = matching.flight * (matching.log.max() + 1) + matching.log
        updates, flight, log = updates[rows], matching.flight[rows], matching.log[rows]
        keys = pd.DataFrame({"flight": flight, "log": log, "slot": updates["time"] // LEG_S})
        self.leg = keys.groupby(list(keys)).ngroup().to_numpy()  # of each of the rows
        self.first_row = np.flatnonzero(rows)[np.unique(self.leg, return_index=True)[1]]
        self.flight = np.unique(matching.flight[self.first_row], return_inverse=True)[1]
        self.votes = 1 / np.bincount(self.flight)[self.flight]  # so that each flight counts as one
        self.alt_m, tracked_m = self.means(matching.true_alt_m[rows]), self.means(updates["alt_m"])
        self.error_m = self.alt_m - tracked_m
        self.place_m = place_m = np.column_stack([self.means(axis_m) for axis_m in earth_centred_m(updates).T])
        self._neighbours = self._nearest(place_m, tracked_m)
        self._remote_m = np.linalg.norm(place_m[self._neighbours[:, 0]] - place_m, axis=1)

    def means(self, values: Floats) -> Floats:
        """Over each leg, of a value for each of the rows."""
        return np.asarray(np.bincount(self.leg, values) / np.bincount(self.leg))

    def rows_of(self, own: Mask) -> Ints:
        """All the matched updates of the flights and logs that these legs are from."""
        return np.flatnonzero(np.isin(self._source, self._source[self.first_row[own]]))

    def _nearest(self, place_m: Floats, alt_m: Floats) -> Ints:
        stretch = HEIGHT_WEIGHT * np.sqrt(place_m.var(axis=0).sum() / max(alt_m.var(), 1.0))
        points, share = np.column_stack([place_m, stretch * alt_m]), self.flight % SHARES
        neighbours = np.zeros((len(points), NEIGHBOURS), np.int64)
        for own in np.unique(share):
            others = np.flatnonzero((share != own) | (not share.any()))  # a lone flight has only itself
            found = KDTree(points[others]).query(points[share == own], NEIGHBOURS)[1]
            neighbours[share == own] = others[found[:, np.arange(NEIGHBOURS) % len(others)]]
        return neighbours

    def scatter_m(self, error_m: Floats) -> Floats:
        """How much the errors differ from flight to flight around each leg."""
        scatter_m = mad_sigma(error_m[self._neighbours])[self._neighbours].mean(axis=1)
        return np.asarray(np.hypot(np.maximum(scatter_m, LEAST_SCATTER_M), ERROR_GRADIENT * self._remote_m))

    def above_others_m(self, error_m: Floats, group: Ints, gross_m: float) -> tuple[Floats, Floats]:
        """Each leg's error above what the usual group has in its place, and the scatter there.

        This is a median polish: an error is a part for its place plus a part for its group.
        """
        flights = np.bincount(group, self.votes).astype(float)
        everything, offset_m = np.zeros(len(flights), np.int64), np.zeros(len(flights))
        weights = self.scatter_m(error_m) ** -PRECISION_POWER
        for _ in range(MOST_ROUNDS):
            above_m = error_m - np.median((error_m - offset_m[group])[self._neighbours], axis=1)
            change_m = weighted_quantile(above_m, weights, group) - offset_m
            offset_m += change_m / 2  # two groups would each take the whole step, and change places
            if np.quantile(np.abs(change_m), 0.95) < SETTLED_M:
                break
        low_m, high_m = (weighted_quantile(offset_m, flights, everything, share)[0] for share in MIDDLE_SHARES)
        norm_m = np.clip(np.median(above_m - error_m), low_m, high_m)
        norm_m = offset_m[np.abs(offset_m - norm_m).argmin()]
        offset_m -= norm_m
        return above_m - norm_m, self.scatter_m(error_m - np.where(np.abs(offset_m) > gross_m, offset_m, 0)[group])

    def gaps(self, above_m: Floats, scatter_m: Floats, group: Ints, only: Mask | None = None) -> Gaps:
        """From these legs, or from all of a group that has none of them."""
        rows = slice(None) if only is None else only | (np.bincount(group, only) == 0)[group]
        group, scatter_m = group[rows], scatter_m[rows]
        weights = scatter_m**-PRECISION_POWER
        parts, part = np.unique(self.flight[rows] * len(self.flight) + group, return_inverse=True)
        # Legs of one flight share their error, so it is the flights that count, by their weights.
        squares = np.bincount(parts % len(self.flight), np.bincount(part, weights) ** 2)
        sigmas = np.sqrt(2 * np.log(CHANCE_RECORDINGS * len(squares)))
        chance = sigmas * np.sqrt(squares) / np.bincount(group, weights)
        offset_m, usual_m, alt_m = (
            weighted_quantile(each, weights, group) for each in (above_m[rows], scatter_m, self.alt_m[rows])
        )
        return Gaps(offset_m, usual_m * np.maximum(chance, WEATHER_SHARE), alt_m)

    def without_weightiest_flight(self, scatter_m: Floats, group: Ints, rows: Mask) -> Mask:
        """These legs, but for those of the flight that counts most among them in each group."""
        weights = pd.Series(np.bincount(self.flight, rows * scatter_m**-PRECISION_POWER)[self.flight])
        return np.asarray(rows & (weights < weights.groupby(group).transform("max")))

    def thirds(self, group: Ints) -> list[Mask]:
        """The legs in the lowest and in the highest third of their group's heights."""
        heights_m = pd.Series(self.alt_m).groupby(group)
        low_m, high_m = (heights_m.quantile(share).to_numpy()[group] for share in (0.05, 0.95))
        third_m = (high_m - low_m) / 3
        return [self.alt_m <= low_m + third_m, self.alt_m >= high_m - third_m]
