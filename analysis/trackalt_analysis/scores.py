"""How good a set of answers is, against true altitudes."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import grouped, moving_mean, track_numbers
from trackalt_analysis.spool import Shelf
from trackalt_bridge.records import NEW_TRACK_AFTER_S, UPDATE, WINDOW_UPDATES, Answers, Floats, Updates, joined

# A track is made worse when its RMSE grows by more than a tenth.
WORSE_RATIO = 1.1
# Resamples are drawn in batches, which bounds the memory.
RESAMPLES, RESAMPLE_BATCHES = 2000, 20
# A track that goes on for longer than this is scored in parts.
MOST_HELD_UPDATES = 200_000
_NUMBERS = ("correction_m", "bound95_m", "error_m", "window_error_m")
_SCORED = np.dtype(
    [
        *((name, UPDATE[name]) for name in ("track_id", "time", "ended")),
        *((name, "f8") for name in ("before_m", *_NUMBERS)),
    ]
)


@dataclass(frozen=True)
class Scores:
    """Figures over the matched updates; None where one is undefined. An error is true minus reported altitude."""

    updates: int
    matched: int
    tracker_rmse_m: float | None = None
    corrected_rmse_m: float | None = None
    tracker_bias_m: float | None = None
    corrected_bias_m: float | None = None
    tracker_p95_m: float | None = None
    corrected_p95_m: float | None = None
    tracks_worse: float | None = None  # a share of the tracks
    coverage95: float | None = None
    mean_bound95_m: float | None = None
    error_r2: float | None = None
    window_r2: float | None = None


class _Fit:
    """R², of values that come in parts."""

    def __init__(self) -> None:
        self._parts: list[tuple[Any, ...]] = []

    def add(self, actual: Floats, guess: Floats) -> None:
        misfit = np.mean((actual - guess) ** 2)
        self._parts.append((len(actual), actual.mean(), actual.var(), misfit, actual.min(), actual.max()))

    def r2(self) -> float | None:
        count, mean, variance, misfit, least, most = np.array(self._parts).T
        if most.max() - least.min() <= 1e-6:
            return None
        share = count / count.sum()
        return float(1 - share @ misfit / (share @ (variance + (mean - share @ mean) ** 2)))


class Scoring:
    """Scores a recording that comes in pieces, in time order, as if it were whole.

    Only updates that have both altitudes count. An empty answer keeps the tracker's error and a bound of zero.
    """

    def __init__(self) -> None:
        self._updates = self._matched = self._tracks = self._worse = 0
        self._sums, self._error, self._window = np.zeros(6), _Fit(), _Fit()
        self._shelf, self._held = Shelf(), np.zeros(0, _SCORED)
        self._errors_m: tuple[list[Callable[[], Floats]], ...] = [], []

    def add(self, updates: Updates, answers: Answers, true_alt_m: Floats, is_last: bool = False) -> None:
        before_m = true_alt_m - updates["alt_m"]
        known = np.isfinite(before_m)
        rows = np.zeros(np.count_nonzero(known), _SCORED)
        rows["before_m"] = before_m[known]
        for name in ("track_id", "time", "ended"):
            rows[name] = updates[name][known]
        for name in _NUMBERS:
            rows[name] = np.nan_to_num(answers[name][known])
        self._updates += len(updates)
        rows = joined([self._held, rows], _SCORED) if len(self._held) else rows
        if not len(rows):
            return
        track = track_numbers(rows)
        goes_on = np.bincount(track, rows["time"] >= updates["time"][-1] - NEW_TRACK_AFTER_S)[track] > 0
        goes_on &= not is_last and np.count_nonzero(goes_on) <= MOST_HELD_UPDATES
        self._held = rows[goes_on]
        if not goes_on.all():
            self._count({name: rows[name][~goes_on] for name in ("before_m", *_NUMBERS)}, track[~goes_on])

    def _count(self, own: dict[str, Floats], track: NDArray[np.integer]) -> None:
        before_m, bound_m = own["before_m"], own["bound95_m"]
        after_m = before_m - own["correction_m"]
        self._matched += len(track)
        self._tracks += int(np.sum(np.bincount(track) > 0))
        self._worse += int(np.sum(np.bincount(track, after_m**2) > WORSE_RATIO**2 * np.bincount(track, before_m**2)))
        self._sums += [
            each.sum() for each in (before_m**2, after_m**2, before_m, after_m, abs(after_m) <= bound_m, bound_m)
        ]
        self._error.add(np.abs(before_m), own["error_m"])
        self._window.add(window_mean(np.abs(before_m), track), own["window_error_m"])
        for parts, errors_m in zip(self._errors_m, (before_m, after_m), strict=True):
            parts.append(self._shelf.put(errors_m))

    def scores(self) -> Scores:
        """Once the last piece has been added."""
        if not self._matched:
            return Scores(updates=self._updates, matched=0)
        before_m2, after_m2, before_m, after_m, held, bound_m = (self._sums / self._matched).tolist()
        p95_m = [
            percentile_m(sorted_sizes((fetch() for fetch in parts), self._matched), 0.95) for parts in self._errors_m
        ]
        return Scores(
            updates=self._updates,
            matched=self._matched,
            tracker_rmse_m=math.sqrt(before_m2),
            corrected_rmse_m=math.sqrt(after_m2),
            tracker_bias_m=before_m,
            corrected_bias_m=after_m,
            tracker_p95_m=p95_m[0],
            corrected_p95_m=p95_m[1],
            tracks_worse=float(self._worse / self._tracks),
            coverage95=held,
            mean_bound95_m=bound_m,
            error_r2=self._error.r2(),
            window_r2=self._window.r2(),
        )


def score(updates: Updates, answers: Answers, true_alt_m: Floats) -> Scores:
    """Of a recording in one piece."""
    scoring = Scoring()
    scoring.add(updates, answers, true_alt_m, is_last=True)
    return scoring.scores()


def rms(values: Floats) -> float:
    """The root of the mean square."""
    return float(np.sqrt(np.mean(np.square(values))))


def window_mean(values: Floats, track: NDArray[np.integer]) -> Floats:
    """For each update, the mean over its track's last WINDOW_UPDATES updates; NaN if none of them has a value."""
    order, run, _ = grouped(track)
    means = np.empty(len(values))
    means[order] = moving_mean(values[order].astype(float), run, WINDOW_UPDATES - 1, 0)
    return means


def resampled_totals(sums: Floats, seed: int = 0) -> Floats:
    """Draw whole groups with replacement, since their updates share errors. A row of `sums` is one group's.

    Returns a row of totals for each resample.
    """
    random, count = np.random.default_rng(seed), len(sums)
    batches = (random.integers(count, size=(RESAMPLES // RESAMPLE_BATCHES, count)) for _ in range(RESAMPLE_BATCHES))
    return np.vstack([np.array([np.bincount(drawn, minlength=count) for drawn in batch]) @ sums for batch in batches])


def _resampled_means(group: NDArray[np.integer], *values: Floats, seed: int = 0) -> Floats:
    """For each array of values, its mean in each resample."""
    member = np.unique(group, return_inverse=True)[1]
    sums = np.transpose([np.bincount(member), *(np.bincount(member, each) for each in values)])
    totals = resampled_totals(sums, seed).T
    return totals[1:] / totals[0]


def interval(resampled: Floats, confidence: float = 0.95) -> tuple[float, float]:
    low, high = np.quantile(resampled, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def rmse_gain_interval(
    errors_a: Floats, errors_b: Floats, group: NDArray[np.integer], seed: int = 0, confidence: float = 0.95
) -> tuple[float, float]:
    """The interval of RMSE(a) − RMSE(b), from resampling whole groups. Rows with a NaN are left out.

    One group says nothing about the next, so with fewer than two the interval is unbounded.
    """
    known = np.isfinite(errors_a) & np.isfinite(errors_b)
    if len(np.unique(group[known])) < 2:
        return -np.inf, np.inf
    rmse_a, rmse_b = np.sqrt(_resampled_means(group[known], errors_a[known] ** 2, errors_b[known] ** 2, seed=seed))
    return interval(rmse_a - rmse_b, confidence)


def sorted_sizes(parts: Iterable[Floats], count: int) -> Floats:
    """Of `count` errors in all, with no second copy of them."""
    sizes, at = np.empty(count), 0
    for errors in parts:
        sizes[at : at + len(errors)] = np.abs(errors)
        at += len(errors)
    sizes.sort()
    return sizes


def percentile_m(sizes: Floats, share: float) -> float:
    """The one of these sorted sizes that this share of them does not exceed."""
    return float(sizes[int(share * len(sizes))])
