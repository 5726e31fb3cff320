"""Tracker against corrected in numbers, with intervals from resampling whole flights."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from trackalt_analysis.by_track import Ints, in_order_of_appearance
from trackalt_analysis.evaluation import Evaluation
from trackalt_analysis.judging.samples import Samples, is_within_bound
from trackalt_analysis.scores import (
    WORSE_RATIO,
    interval,
    percentile_m,
    resampled_means,
    resampled_totals,
    rms,
    rmse_gain_interval,
)
from trackalt_bridge.records import Floats
from trackalt_bridge.values import radar_name

# Resampled percentiles are read from a histogram with edges at these quantiles, closer together in the tail.
EDGE_QUANTILES = np.append(1 - np.geomspace(1, 1e-4, 400), 1.0)
MOST_RADAR_ROWS = 32


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval, which one flight alone cannot give."""

    value: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Measure:
    name: str
    tracker_m: Estimate
    corrected_m: Estimate


@dataclass(frozen=True)
class Comparison:
    updates: int
    flights: int
    measures: list[Measure]
    gain_m: Estimate  # of RMSE
    flights_worse: Estimate  # a share
    coverage95: Estimate


@dataclass(frozen=True)
class Group:
    """Some of the samples, summed up."""

    name: str
    updates: int
    tracker_rmse_m: float
    corrected_rmse_m: float
    mean_bound95_m: float
    coverage95: float

    @classmethod
    def of(cls, name: str, samples: Samples) -> "Group":
        errors_m = rms(samples["before_m"]), rms(samples["after_m"])
        return cls(name, len(samples), *errors_m, samples["bound95_m"].mean(), is_within_bound(samples).mean())


class Flights:
    """Figures with their intervals over these flights."""

    def __init__(self, flight: Ints) -> None:
        self.flight = in_order_of_appearance(flight)
        self.sizes = np.bincount(self.flight)

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.flight, values).astype(float)

    def _estimate(self, value: float, resampled: Floats) -> Estimate:
        return Estimate(float(value), interval(resampled) if len(self.sizes) > 1 else None)

    def mean(self, values: Floats) -> Estimate:
        return self._estimate(values.mean(), resampled_means(self.flight, values))

    def rms(self, values: Floats) -> Estimate:
        return self._estimate(rms(values), np.sqrt(resampled_means(self.flight, values**2)))

    def percentile(self, errors_m: Floats, share: float) -> Estimate:
        edges_m = np.unique(np.quantile(np.abs(errors_m), EDGE_QUANTILES, method="higher"))
        counts = np.zeros((len(self.sizes), len(edges_m)))
        np.add.at(counts, (self.flight, np.searchsorted(edges_m, np.abs(errors_m))), 1.0)
        below = resampled_totals(counts.cumsum(axis=1))
        return self._estimate(percentile_m(errors_m, share), edges_m[np.argmax(below > share * below[:, -1:], axis=1)])


def _allowing_for_few(estimate: Estimate, flight: Ints, least: float = -np.inf, most: float = np.inf) -> Estimate:
    """Resampling a few flights gives too narrow an interval, so widen it as Student's t does the normal one.

    Short flights beside a long one count for less than one each, by Kish's effective sample size.
    """
    if estimate.interval is None:
        return estimate
    sizes = np.bincount(flight).astype(float)
    count = max(sizes.sum() ** 2 / (sizes**2).sum(), 2.0)
    widening = np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975)
    low, high = np.clip(estimate.value + widening * (np.array(estimate.interval) - estimate.value), least, most)
    return Estimate(estimate.value, (float(low), float(high)))


def rmse_gain_m(before_m: Floats, after_m: Floats, flight: Ints) -> Estimate:
    """Paired: each resample takes the same flights for both."""
    interval_m = rmse_gain_interval(before_m, after_m, flight)
    gain_m = Estimate(rms(before_m) - rms(after_m), interval_m if np.isfinite(interval_m).all() else None)
    return _allowing_for_few(gain_m, flight)


def _share(count: int, flights: int) -> Estimate:
    """With the Clopper-Pearson interval, since resampling would call a count of none certain."""
    low = betaincinv(count, flights - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, flights - count, 0.975) if count < flights else 1.0
    return Estimate(count / flights, (float(low), float(high)) if flights > 1 else None)


def compare(samples: Samples) -> Comparison:
    flights = Flights(samples["flight"])
    before_m, after_m = errors_m = samples["before_m"], samples["after_m"]
    measures = [
        Measure("RMSE", *map(flights.rms, errors_m)),
        Measure("Bias", *map(flights.mean, errors_m)),
        Measure("P95", *(flights.percentile(each_m, 0.95) for each_m in errors_m)),
        Measure("P99", *(flights.percentile(each_m, 0.99) for each_m in errors_m)),
    ]
    worse = flights.sums(after_m**2) > WORSE_RATIO**2 * flights.sums(before_m**2)
    return Comparison(
        len(samples),
        len(worse),
        measures,
        rmse_gain_m(before_m, after_m, samples["flight"]),
        _share(int(worse.sum()), len(worse)),
        _allowing_for_few(flights.mean(is_within_bound(samples).astype(float)), flights.flight, 0, 1),
    )


def gain_over_old_m(evaluation: Evaluation, samples: Samples) -> Estimate | None:
    """The old model's RMSE less this one's, if there is an old one."""
    if not evaluation.against:
        return None
    old_m = samples["before_m"] - np.nan_to_num(evaluation.against.answers["correction_m"][samples["row"]])
    return rmse_gain_m(old_m, samples["after_m"], samples["flight"])


def by_radar(samples: Samples) -> list[Group]:
    """By the radar of the latest plot; only the busiest, should the column hold something else."""
    radar_id = samples["radar_id"]
    ids, counts = np.unique(radar_id[np.isfinite(radar_id)], return_counts=True)
    busiest = np.sort(ids[np.argsort(-counts)[:MOST_RADAR_ROWS]])
    return [Group.of(radar_name(each), samples[radar_id == each]) for each in busiest]
