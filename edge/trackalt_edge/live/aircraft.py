"""What is remembered of each aircraft that has been matched: its errors, and its evidence about the shifts."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.records import SIGMAS_95
from trackalt_edge.live.fit import CORRELATED_S
from trackalt_edge.live.matcher import Match
from trackalt_edge.live.samples import ROUND_S, Samples

# An hour's traffic within one receiver's range. Beyond it, the aircraft that was heard longest ago goes.
MAX_AIRCRAFT = 512
FORGOTTEN_AFTER_S = 7200.0
# Scores fade over this long, so that they are of about the last hour.
SCORE_MEMORY_S = 1800.0
# Errors are counted by their ratio to the engine's bound, in steps of about a tenth.
RATIO_EDGES = np.geomspace(0.3, 30.0, 49)

# Sums over its samples, which fade.
_SUMS = ("samples", "scored_s", "tracker_m2", "corrected_m2", "error_m", "bound_m", "covered")
AIRCRAFT = np.dtype(
    [
        ("key", "i8"),
        ("track", "i8"),
        ("heard_at_s", "f8"),
        ("heard_s", "f8"),  # how much of it the fit remembers
        ("surprise", "f8"),  # its latest errors, in sigmas
        *((name, "f8") for name in _SUMS),
        ("ratios", "f8", (len(RATIO_EDGES) + 1,)),
    ]
)


class Fleet:
    """`rows` and `moments` have one entry for each aircraft. `fit` says what the moments are."""

    def __init__(self, terms: int) -> None:
        self.rows, self.moments = np.zeros(0, AIRCRAFT), np.zeros((0, terms + 1, terms + 1))
        self._at: dict[int, int] = {}

    def find(self, keys: list[int], now_s: float) -> list[int]:
        """Where each aircraft is, or is now put."""
        if new := [key for key in keys if key not in self._at]:
            age_s = np.where(np.isin(self.rows["key"], keys), 0.0, now_s - self.rows["heard_at_s"])
            kept = np.sort(np.argsort(age_s, kind="stable")[: max(MAX_AIRCRAFT, len(keys)) - len(new)])
            kept = kept[age_s[kept] < FORGOTTEN_AFTER_S]
            self.rows = np.concatenate([self.rows[kept], np.zeros(len(new), AIRCRAFT)])
            self.moments = np.concatenate([self.moments[kept], np.zeros((len(new), *self.moments.shape[1:]))])
            self.rows["key"][len(kept) :] = new
            self._at = {key: at for at, key in enumerate(self.rows["key"].tolist())}
        return [self._at[key] for key in keys]

    def note(self, at: int, match: Match, samples: Samples, terms: NDArray[np.float32], now_s: float) -> None:
        """Take in a round of one aircraft."""
        aircraft, errors_m = self.rows[at], match.true_alt_m - samples["corrected_alt_m"]
        aircraft["track"], aircraft["heard_at_s"] = match.track, now_s
        aircraft["samples"] += len(samples)
        aircraft["scored_s"] += ROUND_S
        aircraft["tracker_m2"] += np.square(match.true_alt_m - samples["alt_m"]).sum()
        aircraft["corrected_m2"] += errors_m @ errors_m
        aircraft["error_m"] += errors_m.sum()
        aircraft["bound_m"] += samples["bound_m"].sum()
        aircraft["covered"] += np.count_nonzero(abs(errors_m) <= samples["bound_m"])
        if (teaches := samples["teaches"]).any():
            errors_m, bounds_m = errors_m[teaches], samples["engine_bound_m"][teaches]
            np.add.at(aircraft["ratios"], np.searchsorted(RATIO_EDGES, abs(errors_m) / bounds_m), 1)
            sigma_m, share = bounds_m.mean() / SIGMAS_95, ROUND_S / CORRELATED_S
            line = np.append(terms[teaches].mean(axis=0), (match.true_alt_m - samples["engine_alt_m"])[teaches].mean())
            self.moments[at] += np.outer(line, line) * (share / sigma_m**2)
            aircraft["heard_s"] += ROUND_S
            aircraft["surprise"] += share * (errors_m.mean() / sigma_m - aircraft["surprise"])

    def fade_scores(self, dt_s: float) -> None:
        for name in (*_SUMS, "ratios"):
            self.rows[name] *= math.exp(-dt_s / SCORE_MEMORY_S)

    def fade_evidence(self, kept: float) -> None:
        self.moments *= kept
        self.rows["heard_s"] *= kept
