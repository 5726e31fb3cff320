"""A truth log as flights whose place and altitude can be read at any time."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from trackalt_analysis.by_track import Ints, Mask, run_bounds, run_numbers
from trackalt_bridge.records import Floats
from trackalt_edge.matching_rule import BRIDGED_S

EARTH_RADIUS_M = 6_371_000.0
NEW_FLIGHT_AFTER_S = 600.0
# A gap is bridged if it lost at most two reports, or is short anyway; never if an aircraft could hide a climb in it.
BRIDGED_PERIODS = 3.5
# A spike is judged against this many neighbours, so that two in a row are still outvoted.
SPIKE_NEIGHBOURS = 6
SPIKE_FLOOR_M = 25.0  # above three steps of 25 ft
SPIKE_SPREADS = 5.0
# Judged so many at a time, since each takes some 400 bytes meanwhile.
SPIKE_BATCH = 1 << 15
# Flights are indexed by where they are in each slot of time.
SLOT_S = 10.0
CANDIDATES = 4


def earth_centred_m(records: NDArray[np.void]) -> Floats:
    """Places at ground level as x, y, z, in which distance knows no meridian and no pole."""
    lat, lon = np.radians(records["lat_deg"]), np.radians(records["lon_deg"])
    return EARTH_RADIUS_M * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


class FlightPaths:
    """TRUTH points, in any order, without their spikes and split into flights. Times are the truth log's own."""

    def __init__(self, points: NDArray[np.void]) -> None:
        points = points[np.isfinite(points["time"] + points["lat_deg"] + points["lon_deg"] + points["alt_m"])]
        points = points[np.lexsort((points["time"], points["aircraft"]))]
        points = points[(np.diff(points["time"], prepend=np.nan) != 0) | (np.diff(points["aircraft"], prepend=-1) != 0)]
        time = points["time"]
        flight = run_numbers(points["aircraft"], time, NEW_FLIGHT_AFTER_S)
        period_s = pd.Series(time).groupby(flight).diff().groupby(flight).transform("median").to_numpy()
        bridged_s = np.clip(BRIDGED_PERIODS * period_s, *BRIDGED_S)
        spike = _spikes(time, points["alt_m"], run_numbers(flight, time, bridged_s))

        self.spike_times = time[spike]
        self.points = points[~spike]
        self._flight, self._time, self._alt_m = flight[~spike], time[~spike], points["alt_m"][~spike]
        self._stretch = run_numbers(self._flight, self._time, bridged_s[~spike])
        self._place_m = earth_centred_m(self.points)
        self._key = self._flight + 1j * self._time  # complex numbers sort by flight, then time

    def nearby(self, time: Floats, place_m: Floats) -> tuple[Ints, Ints]:
        """The flights nearest to each place at about its time, as pairs: the place's row, and the flight."""
        first, end = run_bounds(self._stretch)
        starts = np.flatnonzero(first == np.arange(len(first)))
        first_slot, last_slot = (self._time[rows] // SLOT_S for rows in (starts, end[starts] - 1))
        stretch = np.repeat(np.arange(len(starts)), (last_slot - first_slot + 1).astype(int))
        slot = first_slot[stretch] + np.arange(len(stretch)) - run_bounds(stretch)[0]
        flight = self._flight[starts][stretch]
        middle = np.clip((slot + 0.5) * SLOT_S, self._time[starts][stretch], self._time[end[starts] - 1][stretch])
        once = np.diff(flight + 1j * slot, prepend=-1) != 0
        flight, slot, middle = flight[once], slot[once], middle[once]

        # Slots lie farther apart than any two places, so a search never leaves its own.
        apart_m = 4 * EARTH_RADIUS_M
        tree = KDTree(np.column_stack([self.place_m(flight, middle), slot * apart_m]), balanced_tree=False)
        wanted = np.column_stack([place_m, time // SLOT_S * apart_m])
        found = tree.query(wanted, CANDIDATES, distance_upper_bound=0.75 * apart_m)[1]
        row, rank = np.nonzero(found < len(flight))
        return row, flight[found[row, rank]]

    def place_m(self, flight: Ints, time: Floats) -> Floats:
        """Where each flight was at its time, earth-centred; NaN where the log does not say."""
        before, after, share = self._between(flight, time)
        return self._place_m[before] * (1 - share[:, None]) + self._place_m[after] * share[:, None]

    def alt_m(self, flight: Ints, time: Floats) -> Floats:
        """How high each flight was at its time; NaN where the log does not say."""
        before, after, share = self._between(flight, time)
        span_s, rise_m = self._time[after] - self._time[before], self._alt_m[after] - self._alt_m[before]
        # A cubic Hermite curve, since a straight line cuts the corner of every pull-up and level-off.
        leaving_m, arriving_m = (self._climb_mps(rows) * span_s - rise_m for rows in (before, after))
        bow_m = share * (1 - share) * ((1 - share) * leaving_m - share * arriving_m)
        return self._alt_m[before] + share * rise_m + bow_m

    def point_before(self, flight: Ints, time: Floats) -> NDArray[np.void]:
        """Each flight's latest point at its time."""
        return self.points[self._between(flight, time)[0]]

    def _climb_mps(self, rows: Ints) -> Floats:
        first, end = run_bounds(self._stretch)
        before, after = np.maximum(rows - 1, first[rows]), np.minimum(rows + 1, end[rows] - 1)
        span_s = np.where(after > before, self._time[after] - self._time[before], np.inf)
        return (self._alt_m[after] - self._alt_m[before]) / span_s

    def _between(self, flight: Ints, time: Floats) -> tuple[Ints, Ints, Floats]:
        """The points on either side of each time, and how far it is from one to the other: NaN across a gap."""
        before = np.maximum(np.searchsorted(self._key, flight + 1j * time, side="right") - 1, 0)
        elapsed_s = time - self._time[before]
        after = np.minimum(before + (elapsed_s > 0), len(self._time) - 1)
        span_s = self._time[after] - self._time[before]
        known = (self._flight[before] == flight) & (self._stretch[before] == self._stretch[after])
        known &= (elapsed_s >= 0) & (elapsed_s <= span_s)
        return before, after, np.where(known, elapsed_s / np.where(span_s > 0, span_s, 1.0), np.nan)


def _spikes(time: Floats, alt_m: Floats, stretch: Ints) -> Mask:
    """Altitudes far from what their neighbours foretell.

    Each neighbour foretells along the local rate of climb. In a manoeuvre they disagree among themselves, which
    widens the limit.
    """
    first, end = run_bounds(stretch)
    judged, spike = np.flatnonzero(end - first > SPIKE_NEIGHBOURS), np.zeros(len(time), bool)
    for rows in np.array_split(judged, len(judged) // SPIKE_BATCH + 1):
        start = np.clip(rows - SPIKE_NEIGHBOURS // 2, first[rows], end[rows] - SPIKE_NEIGHBOURS - 1)
        spike[rows] = _stands_out(time, alt_m, rows, start)
    return spike


def _stands_out(time: Floats, alt_m: Floats, rows: Ints, start: Ints) -> Mask:
    """Each row, from the neighbours that begin at its `start`."""
    others = start[:, None] + np.arange(SPIKE_NEIGHBOURS)
    others += others >= rows[:, None]
    away_s, above_m = time[others] - time[rows, None], alt_m[others] - alt_m[rows, None]
    climb_mps = _medians(np.diff(above_m) / np.diff(away_s))
    misses_m = above_m - climb_mps[:, None] * away_s
    miss_m = _medians(misses_m)
    spread_m = _medians(np.abs(misses_m - miss_m[:, None]))
    return np.asarray(np.abs(miss_m) > SPIKE_FLOOR_M + SPIKE_SPREADS * spread_m)


def _medians(values: Floats) -> Floats:
    """Of each short row. Sorting is several times as fast as `np.median`."""
    ordered, count = np.sort(values, axis=1), values.shape[1]
    return np.asarray((ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2)
