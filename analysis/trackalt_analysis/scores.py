"""How good a set of answers is, against true altitudes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import grouped, moving_mean, track_numbers
from trackalt_bridge.records import WINDOW_UPDATES, Answers, Floats, Updates

# A track is made worse when its RMSE grows by more than a tenth.
WORSE_RATIO = 1.1
# Resamples are drawn in batches, which bounds the memory.
RESAMPLES, RESAMPLE_BATCHES = 2000, 20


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


def score(updates: Updates, answers: Answers, true_alt_m: Floats) -> Scores:
    """Score the updates that have both altitudes. An empty answer keeps the tracker's error and a bound of zero."""
    before_m = true_alt_m - updates["alt_m"]
    known = np.isfinite(before_m)
    if not known.any():
        return Scores(updates=len(updates), matched=0)
    correction_m, bound_m, error_m, window_error_m = (
        np.nan_to_num(answers[name][known]) for name in ("correction_m", "bound95_m", "error_m", "window_error_m")
    )
    before_m, track = before_m[known], track_numbers(updates[known])
    after_m = before_m - correction_m
    worse = np.bincount(track, after_m**2) > WORSE_RATIO**2 * np.bincount(track, before_m**2)
    return Scores(
        updates=len(updates),
        matched=len(before_m),
        tracker_rmse_m=rms(before_m),
        corrected_rmse_m=rms(after_m),
        tracker_bias_m=float(before_m.mean()),
        corrected_bias_m=float(after_m.mean()),
        tracker_p95_m=percentile_m(before_m, 0.95),
        corrected_p95_m=percentile_m(after_m, 0.95),
        tracks_worse=float(worse.mean()),
        coverage95=float(np.mean(np.abs(after_m) <= bound_m)),
        mean_bound95_m=float(bound_m.mean()),
        error_r2=_r2(np.abs(before_m), error_m),
        window_r2=_r2(window_mean(np.abs(before_m), track), window_error_m),
    )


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


def resampled_means(group: NDArray[np.integer], *values: Floats, seed: int = 0) -> Floats:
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
    rmse_a, rmse_b = np.sqrt(resampled_means(group[known], errors_a[known] ** 2, errors_b[known] ** 2, seed=seed))
    return interval(rmse_a - rmse_b, confidence)


def percentile_m(errors: Floats, share: float) -> float:
    """The size of error that this share of them does not exceed."""
    rank = int(share * len(errors))
    return float(np.partition(np.abs(errors), rank)[rank])


def _r2(actual: Floats, guess: Floats) -> float | None:
    if np.allclose(actual, actual[0], rtol=0, atol=1e-6):
        return None
    return float(1 - np.mean((actual - guess) ** 2) / actual.var())
