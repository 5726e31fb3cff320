"""Match live truth to the tracks as they go, a round at a time and in bounded memory. It needs no model."""

from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.heard import Heard
from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats, Updates
from trackalt_edge import matching_rule as rule
from trackalt_edge.live import paths
from trackalt_edge.live.samples import (
    MAX_SAMPLES,
    ROUND_S,
    SAMPLE,
    Samples,
    is_round_due,
    new_sampling,
    take_sample,
    track_key,
)
from trackalt_edge.live.waiting import WaitingTruth

# A truth point counts once the feed's time is this far past it. So it does not matter which port was read first.
TRUTH_LAG_S = 30.0
# The length of path that is compared.
PATH_S = 75.0
# So much truth in one round is a flood. The points of aircraft that were matched in the last round are kept first.
MAX_ROUND_POINTS = 2**16
# The usual miss and the clocks' offset are medians over this many recent pairs, once there are the first few.
MEMORY_PAIRS, FIRST_PAIRS = 64, 6
# Until then: a long-range radar's.
FIRST_MISS_M = 500.0


class Match(NamedTuple):
    """What one round has found out about one aircraft."""

    aircraft: int
    track: int
    rows: NDArray[np.intp]  # of the samples that had no truth before, in time order
    true_alt_m: Floats


@entry_point
def _follow(samplings: Samples, samples: Samples, updates: Updates) -> int:
    for row in range(len(updates)):
        take_sample(samplings[0], samples, updates[row], track_key(updates[row].track_id))
        if is_round_due(samplings[0]):
            return row + 1
    return -1


def _by_aircraft(heard: Heard) -> NDArray[np.intp]:
    """And then by time. A point that came twice is taken once, or a spike would vouch for itself."""
    order = np.lexsort((heard["alt_m"], heard["lat_deg"], heard["time"], heard["aircraft"]))
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(heard["time"][order]) != 0) | (np.diff(heard["aircraft"][order]) != 0)
    return order[is_new]


class Matcher:
    """Give it truth through `waiting`, at any time, and the updates in their order."""

    def __init__(self, waiting: WaitingTruth, first_miss_m: float = FIRST_MISS_M) -> None:
        self.waiting, self.sampling, self.samples = waiting, new_sampling(), np.zeros(MAX_SAMPLES, SAMPLE)
        self.truth_ahead_s, self.usual_miss_m = 0.0, first_miss_m
        self.aircraft_heard = 0  # in the last round
        self._misses_m: deque[float] = deque(maxlen=MEMORY_PAIRS)
        self._aheads_s: deque[float] = deque(maxlen=MEMORY_PAIRS)
        self._counts = deque([0], maxlen=round((TRUTH_LAG_S + PATH_S + 2 * rule.MAX_OFFSET_S) / ROUND_S) + 1)
        self._known: list[int] = []

    @property
    def now(self) -> float:
        """The start of the round that the feed is in."""
        return float(self.sampling["round"][0]) * ROUND_S

    def follow(self, updates: Updates) -> list[Match]:
        """For a caller that has no answers to keep with the samples."""
        matches = []
        while (taken := _follow(self.sampling, self.samples, updates)) >= 0:
            matches += self.match()
            updates = updates[taken:]
        return matches

    def match(self) -> list[Match]:
        """When a round is due."""
        end = self.now - TRUTH_LAG_S
        heard = self.waiting.between(end - PATH_S - rule.BRIDGED_S[1], end)
        if len(heard) > MAX_ROUND_POINTS:
            heard = heard[np.argsort(~np.isin(heard["aircraft"], self._known), kind="stable")[:MAX_ROUND_POINTS]]
        order = self._recent(end - self.truth_ahead_s)
        points, aircraft = np.empty(len(heard), paths.POINT), np.empty(len(heard), paths.PATH)
        self.aircraft_heard = paths.find_aircraft(heard, _by_aircraft(heard), points, aircraft)
        if not self.aircraft_heard:
            return []
        aircraft, tracks = aircraft[: self.aircraft_heard], np.empty(len(order), paths.PATH)
        tracks, true_alt_m = tracks[: paths.find_tracks(self.samples, order, tracks)], np.full(len(order), np.nan)
        settings = self.truth_ahead_s, self.usual_miss_m
        paths.pair_paths(self.samples, order, tracks, points, aircraft, *settings, true_alt_m)

        fresh = np.isfinite(true_alt_m) & ~self.samples["used"][order]
        self.samples["used"][order[fresh]] = True
        matches, keys = [], aircraft["key"].tolist()
        for key, first, after, other, path_m in tracks[["key", "first", "end", "other", "path_m"]].tolist():
            if other != paths.NOBODY and len(rows := first + np.flatnonzero(fresh[first:after])):
                matches.append(Match(keys[other], key, order[rows], true_alt_m[rows]))
                self._misses_m.append(path_m)
        self._known = [match.aircraft for match in matches]
        self._learn_settings(tracks["ahead_s"])
        return matches

    def _recent(self, end: float) -> NDArray[np.intp]:
        """The samples of the path that ends then, by track and time."""
        count = int(self.sampling["count"][0])
        rows = np.arange(max(self._counts[0], count - MAX_SAMPLES), count) % MAX_SAMPLES
        self._counts.append(count)
        time = self.samples["time"][rows]
        within = (time >= end - PATH_S) & (time < end)
        return rows[within][np.lexsort((time[within], self.samples["track"][rows[within]]))]

    def _learn_settings(self, aheads_s: Floats) -> None:
        self._aheads_s.extend(aheads_s[np.isfinite(aheads_s)].tolist())
        if len(self._aheads_s) >= FIRST_PAIRS:
            self.truth_ahead_s = median(self._aheads_s)
        if len(self._misses_m) >= FIRST_PAIRS:
            self.usual_miss_m = min(max(median(self._misses_m), rule.USUAL_MISS_M[0]), rule.USUAL_MISS_M[1])
