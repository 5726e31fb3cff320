"""What is remembered of each aircraft that has been matched: its errors, and its evidence about the shifts."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import SIGMAS_95, Floats
from trackalt_edge.live.matcher import Matches
from trackalt_edge.live.paths import NOBODY, Pairs, Rows
from trackalt_edge.live.samples import ROUND_S, Samples

# An hour's traffic within one receiver's range. Beyond it, the aircraft that was heard longest ago goes.
MAX_AIRCRAFT = 512
FORGOTTEN_AFTER_S = 7200.0
# Scores fade over this long, so that they are of about the last hour. So does evidence about the shifts.
MEMORY_S = 1800.0
# A flight's errors are about independent from one such stretch to the next.
CORRELATED_S = 180.0
# Errors are counted by their ratio to the engine's bound, in steps of about a tenth.
RATIO_EDGES = np.geomspace(0.3, 30.0, 49)
_LEAST_RATIO, _EDGES_PER_LOG = RATIO_EDGES[0], 1 / math.log(RATIO_EDGES[1] / RATIO_EDGES[0])

# Sums over samples, which fade.
SCORE = np.dtype(
    [
        *((name, "f8") for name in ("samples", "scored_s", "tracker_m2", "corrected_m2", "error_m", "bound_m")),
        ("covered", "f8"),
        ("ratios", "f8", (len(RATIO_EDGES) + 1,)),
    ]
)
AIRCRAFT = np.dtype(
    [
        ("key", "i8"),
        ("track", "i8"),
        ("heard_at_s", "f8"),
        ("heard_s", "f8"),  # how much of it the fit remembers
        ("surprise", "f8"),  # its latest errors, in sigmas
        ("score", SCORE),
    ]
)
Score: TypeAlias = Any
Aircraft: TypeAlias = Any
AircraftRows: TypeAlias = NDArray[np.void]
Terms: TypeAlias = NDArray[np.float32]


@compiled
def mix_score(score: Score, kept: float, other: Score, taken: float) -> None:
    score.samples = kept * score.samples + taken * other.samples
    score.scored_s = kept * score.scored_s + taken * other.scored_s
    score.tracker_m2 = kept * score.tracker_m2 + taken * other.tracker_m2
    score.corrected_m2 = kept * score.corrected_m2 + taken * other.corrected_m2
    score.error_m = kept * score.error_m + taken * other.error_m
    score.bound_m = kept * score.bound_m + taken * other.bound_m
    score.covered = kept * score.covered + taken * other.covered
    for step in range(len(score.ratios)):
        score.ratios[step] = kept * score.ratios[step] + taken * other.ratios[step]


@compiled
def fade_evidence(aircraft: Aircraft, moments: Floats, kept: float) -> None:
    aircraft.heard_s *= kept
    for row in range(len(moments)):
        for column in range(len(moments)):
            moments[row, column] *= kept


@compiled
def _row_of(fleet: AircraftRows, count: int, key: int, now_s: float) -> int:
    """Where an aircraft is, or may be put: NOBODY if every row is another's of this round."""
    oldest, oldest_s = NOBODY, now_s
    for row in range(count):
        if fleet[row].key == key:
            return row
        if fleet[row].heard_at_s < oldest_s:
            oldest, oldest_s = row, fleet[row].heard_at_s
    return count if count < len(fleet) and now_s - oldest_s < FORGOTTEN_AFTER_S else oldest


@compiled
def _note(
    aircraft: Aircraft, moments: Floats, samples: Samples, terms: Terms, rows: Rows, true_alt_m: Floats, line: Floats
) -> None:
    """Take in a round of one aircraft."""
    score, teaching, errors_m, bounds_m = aircraft.score, 0, 0.0, 0.0
    for term in range(len(line)):
        line[term] = 0.0
    score.scored_s += ROUND_S
    for at in range(len(rows)):
        sample = samples[rows[at]]
        error_m = true_alt_m[at] - sample.corrected_alt_m
        score.samples += 1
        score.tracker_m2 += (true_alt_m[at] - sample.alt_m) ** 2
        score.corrected_m2 += error_m**2
        score.error_m += error_m
        score.bound_m += sample.bound_m
        score.covered += abs(error_m) <= sample.bound_m
        if sample.teaches:
            step = _EDGES_PER_LOG * math.log(abs(error_m) / sample.engine_bound_m / _LEAST_RATIO)
            score.ratios[math.ceil(min(step, len(RATIO_EDGES))) if step > 0 else 0] += 1
            teaching, errors_m, bounds_m = teaching + 1, errors_m + error_m, bounds_m + sample.engine_bound_m
            for term in range(len(line) - 1):
                line[term] += terms[rows[at], term]
            line[-1] += true_alt_m[at] - sample.engine_alt_m
    if teaching:
        sigmas_m, share = bounds_m / SIGMAS_95, ROUND_S / CORRELATED_S
        for row in range(len(line)):
            for column in range(len(line)):
                moments[row, column] += line[row] * line[column] * (share / sigmas_m**2)
        aircraft.heard_s += ROUND_S
        aircraft.surprise += share * (errors_m / sigmas_m - aircraft.surprise)


@entry_point
def _take_round(
    fleet: AircraftRows,
    moments: Floats,
    count: int,
    now_s: float,
    dt_s: float,
    samples: Samples,
    terms: Terms,
    pairs: Pairs,
    rows: Rows,
    true_alt_m: Floats,
    line: Floats,
) -> int:
    for row in range(count):
        kept = math.exp(-dt_s / MEMORY_S) * (now_s - fleet[row].heard_at_s < FORGOTTEN_AFTER_S)
        if fleet[row].score.samples:
            mix_score(fleet[row].score, kept, fleet[row].score, 0.0)
            fade_evidence(fleet[row], moments[row], kept)
    for pair in pairs:
        at = _row_of(fleet, count, pair.aircraft, now_s)
        if at != NOBODY:
            aircraft, count = fleet[at], count + (at == count)
            if aircraft.key != pair.aircraft:
                mix_score(aircraft.score, 0.0, aircraft.score, 0.0)
                fade_evidence(aircraft, moments[at], 0.0)
                aircraft.key, aircraft.surprise = pair.aircraft, 0.0
            aircraft.track, aircraft.heard_at_s = pair.track, now_s
            _note(aircraft, moments[at], samples, terms, rows[pair.first : pair.end], true_alt_m[pair.first :], line)
    return count


class Fleet:
    """`rows` and `moments` have one entry for each aircraft. `fit` says what the moments are."""

    def __init__(self, terms: int) -> None:
        self._room = np.zeros(MAX_AIRCRAFT, AIRCRAFT), np.zeros((MAX_AIRCRAFT, terms + 1, terms + 1))
        self.rows, self.moments = self._room[0][:0], self._room[1]
        self._line = np.zeros(terms + 1)

    def take_round(self, now_s: float, dt_s: float, samples: Samples, terms: Terms, matches: Matches) -> None:
        """Let what is known fade by `dt_s`, and add what the matches show."""
        (room, moments), (pairs, rows, true_alt_m), count = self._room, matches, len(self.rows)
        count = _take_round(room, moments, count, now_s, dt_s, samples, terms, pairs, rows, true_alt_m, self._line)
        self.rows = room[:count]
