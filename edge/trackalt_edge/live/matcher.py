"""Match live truth to the tracks as they go, a round at a time and in bounded memory. It needs no model."""

from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import entry_point
from trackalt_bridge.records import Floats, Updates
from trackalt_edge import matching_rule as rule
from trackalt_edge.estimation.geometry import place_at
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
# An odd number, which spreads a key's low bits over its high ones.
_MIXER, _NUMBERS = 0x2545F4914F6CDD1D, np.arange(MAX_ROUND_POINTS)


class Matches(NamedTuple):
    """What one round has found out, until the next. Each of the `pairs` has a run of the other two."""

    pairs: paths.Pairs
    rows: paths.Rows  # of the samples that had no truth before, in time order
    true_alt_m: Floats


@entry_point
def _follow(samplings: Samples, samples: Samples, updates: Updates) -> int:
    for row in range(len(updates)):
        update = updates[row]
        ground_m = place_at(update.lat_deg, update.lon_deg).ground_m
        take_sample(samplings[0], samples, update, track_key(update.track_id), ground_m)
        if is_round_due(samplings[0]):
            return row + 1
    return -1


@entry_point
def _rows_within(samples: Samples, first: int, count: int, start: float, end: float, rows: paths.Rows) -> int:
    found = 0
    for number in range(max(first, count - MAX_SAMPLES), count):
        rows[found] = number % MAX_SAMPLES
        found += start <= samples[rows[found]].time < end
    return found


def _grouped(rows: paths.Rows, keys: NDArray[np.int64]) -> paths.Rows:
    """The rows with those of each key together, still in their order. Plain numbers sort many times faster."""
    packed = keys[rows] * _MIXER & -MAX_ROUND_POINTS | _NUMBERS[: len(rows)]
    packed.sort()
    return rows[packed & MAX_ROUND_POINTS - 1]


class Matcher:
    """Give it truth through `waiting`, at any time, and the updates in their order."""

    def __init__(self, waiting: WaitingTruth, first_miss_m: float = FIRST_MISS_M) -> None:
        self.waiting, self.sampling, self.samples = waiting, new_sampling(), np.zeros(MAX_SAMPLES, SAMPLE)
        self.truth_ahead_s, self.usual_miss_m = 0.0, first_miss_m
        self.points_heard = 0  # in the last round
        self._misses_m: deque[float] = deque(maxlen=MEMORY_PAIRS)
        self._aheads_s: deque[float] = deque(maxlen=MEMORY_PAIRS)
        self._counts = deque([0], maxlen=round((TRUTH_LAG_S + PATH_S + 2 * rule.MAX_OFFSET_S) / ROUND_S) + 1)
        self._points, self._aircraft = np.empty(MAX_ROUND_POINTS, paths.POINT), np.empty(MAX_ROUND_POINTS, paths.PATH)
        self._tracks, self._pairs = np.empty(MAX_SAMPLES, paths.PATH), np.empty(MAX_SAMPLES, paths.PAIR)
        self._rows, self._true_alt_m = np.empty(MAX_SAMPLES, np.intp), np.empty(MAX_SAMPLES)
        self._known = self._pairs[:0]

    @property
    def now(self) -> float:
        """The start of the round that the feed is in."""
        return float(self.sampling["round"][0]) * ROUND_S

    def follow(self, updates: Updates) -> list[tuple[int, int]]:
        """The aircraft and the track of each match, for a caller that has no answers to keep with the samples."""
        pairs = []
        while (taken := _follow(self.sampling, self.samples, updates)) >= 0:
            pairs += self.match().pairs[["aircraft", "track"]].tolist()
            updates = updates[taken:]
        return pairs

    def match(self) -> Matches:
        """When a round is due."""
        end = self.now - TRUTH_LAG_S
        heard = self.waiting.between(end - PATH_S - rule.BRIDGED_S[1], end)
        self.points_heard, points = len(heard), _NUMBERS[: len(heard)]
        if len(heard) > MAX_ROUND_POINTS:
            points = np.argsort(~np.isin(heard["aircraft"], self._known["aircraft"]), kind="stable")[:MAX_ROUND_POINTS]
        count = paths.find_aircraft(heard, _grouped(points, heard["aircraft"]), self._points, self._aircraft)
        aircraft, order = self._aircraft[:count], self._recent(end - self.truth_ahead_s)
        tracks = self._tracks[: paths.find_tracks(self.samples, order, self._tracks)]
        found = self.samples, order, tracks, self._points, aircraft, self.truth_ahead_s
        paths.pair_paths(*found, self.usual_miss_m)
        self._known = self._pairs[: paths.take_truth(*found, self._pairs, self._rows, self._true_alt_m)]
        self._misses_m.extend(self._known["path_m"].tolist())
        self._learn_settings(tracks["ahead_s"])
        return Matches(self._known, self._rows, self._true_alt_m)

    def _recent(self, end: float) -> paths.Rows:
        """The samples of the path that ends then, by track."""
        first, count = self._counts[0], int(self.sampling["count"][0])
        self._counts.append(count)
        found = _rows_within(self.samples, first, count, end - PATH_S, end, self._rows)
        return _grouped(self._rows[:found], self.samples["track"])

    def _learn_settings(self, aheads_s: Floats) -> None:
        self._aheads_s.extend(aheads_s[np.isfinite(aheads_s)].tolist())
        if len(self._aheads_s) >= FIRST_PAIRS:
            self.truth_ahead_s = median(self._aheads_s)
        if len(self._misses_m) >= FIRST_PAIRS:
            self.usual_miss_m = min(max(median(self._misses_m), rule.USUAL_MISS_M[0]), rule.USUAL_MISS_M[1])
