"""Tracker against corrected in numbers, with intervals from resampling whole flights."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri, stdtrit

from trackalt_analysis import progress
from trackalt_analysis.by_track import Ints
from trackalt_analysis.evaluation import Evaluation
from trackalt_analysis.judging.samples import Samples, is_within_bound, samples_of
from trackalt_analysis.scores import WORSE_RATIO, interval, percentile_m, resampled_totals, sorted_sizes
from trackalt_analysis.spool import Shelf
from trackalt_analysis.threads import one_blas_thread
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats, Status
from trackalt_bridge.values import radar_name

# Resampled percentiles are read from a histogram with edges at these quantiles, closer together in the tail.
EDGE_QUANTILES = np.append(1 - np.geomspace(1, 1e-4, 400), 1.0)
MOST_RADAR_ROWS = 32
# Should the column hold something else than radars, each piece keeps the sums of only its commonest values.
MOST_RADARS_SUMMED = 1024
# More flights than this are dealt into so many lots, which are resampled whole. That gives the same spread.
MOST_LOTS = 10_000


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
class Group:
    """Some of the samples, summed up."""

    name: str
    updates: int
    tracker_rmse_m: float
    corrected_rmse_m: float
    mean_bound95_m: float
    coverage95: float

    @classmethod
    def of(cls, name: str, sums: pd.Series) -> "Group":
        means = sums / sums["updates"]
        errors_m = np.sqrt(means["before_m2"]), np.sqrt(means["after_m2"])
        return cls(name, int(sums["updates"]), *errors_m, means["bound95_m"], means["held"])


class Flights:
    """Figures with their intervals, from each flight's sums."""

    def __init__(self, sums: pd.DataFrame) -> None:
        """A row for each flight, under its number."""
        self.sums, self.sizes = sums, sums["updates"].to_numpy()
        self._lot = np.arange(len(sums)) % MOST_LOTS

    def _resampled_means(self, *sums: pd.Series) -> Floats:
        totals = resampled_totals(np.transpose([np.bincount(self._lot, each) for each in (self.sizes, *sums)])).T
        return totals[1:] / totals[0]

    def _estimate(self, value: float, resampled: Floats) -> Estimate:
        return Estimate(float(value), interval(resampled) if len(self.sizes) > 1 else None)

    def mean(self, sums: pd.Series) -> Estimate:
        return self._estimate(sums.sum() / self.sizes.sum(), self._resampled_means(sums))

    def rmse_m(self, squares_m2: pd.Series) -> float:
        return float(np.sqrt(squares_m2.sum() / self.sizes.sum()))

    def rms(self, squares_m2: pd.Series) -> Estimate:
        return self._estimate(self.rmse_m(squares_m2), np.sqrt(self._resampled_means(squares_m2)))

    def gain_m(self, before_m2: pd.Series, after_m2: pd.Series) -> Estimate:
        """Of RMSE. It is paired: each resample takes the same flights for both."""
        before_m, after_m = np.sqrt(self._resampled_means(before_m2, after_m2))
        gain_m = self._estimate(self.rmse_m(before_m2) - self.rmse_m(after_m2), before_m - after_m)
        return _allowing_for_few(gain_m, self.sizes)

    def percentiles(self, parts: list[Callable[[], tuple[Ints, Floats]]], *shares: float) -> list[Estimate]:
        """Each function fetches some updates' flights and errors."""
        sizes_m = sorted_sizes((fetch()[1] for fetch in parts), int(self.sizes.sum()))
        edges_m = np.unique(sizes_m[np.ceil(EDGE_QUANTILES * (len(sizes_m) - 1)).astype(int)])
        counts = np.zeros((self._lot.max() + 1, len(edges_m)))
        for flight, errors_m in (fetch() for fetch in parts):
            lot = self._lot[np.searchsorted(self.sums.index, flight)]
            np.add.at(counts, (lot, np.searchsorted(edges_m, np.abs(errors_m))), 1.0)
        below = resampled_totals(counts.cumsum(axis=1))
        return [
            self._estimate(percentile_m(sizes_m, share), edges_m[np.argmax(below > share * below[:, -1:], axis=1)])
            for share in shares
        ]


@dataclass(frozen=True)
class Comparison:
    updates: int
    flights: int
    measures: list[Measure]
    gain_m: Estimate  # of RMSE
    flights_worse: Estimate  # a share
    coverage95: Estimate
    over_old_m: Estimate | None  # the old model's RMSE less this one's, if there is an old one
    corrects: bool  # whether any update was changed
    by_radar: list[Group]  # of the latest plot; only the busiest
    by_status: list[Group]
    by_flight: Flights = field(repr=False)


def _allowing_for_few(estimate: Estimate, sizes: Floats, least: float = -np.inf, most: float = np.inf) -> Estimate:
    """Resampling a few flights gives too narrow an interval, so widen it as Student's t does the normal one.

    Short flights beside a long one count for less than one each, by Kish's effective sample size.
    """
    if estimate.interval is None:
        return estimate
    count = max(sizes.sum() ** 2 / (sizes**2).sum(), 2.0)
    widening = np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975)
    low, high = np.clip(estimate.value + widening * (np.array(estimate.interval) - estimate.value), least, most)
    return Estimate(estimate.value, (float(low), float(high)))


def _share(count: int, flights: int) -> Estimate:
    """With the Clopper-Pearson interval, since resampling would call a count of none certain."""
    low = betaincinv(count, flights - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, flights - count, 0.975) if count < flights else 1.0
    return Estimate(count / flights, (float(low), float(high)) if flights > 1 else None)


def _summands(samples: Samples) -> pd.DataFrame:
    errors_m = {name: samples[name] for name in ("before_m", "after_m", "old_m")}
    return pd.DataFrame(
        {
            "updates": 1.0,
            **errors_m,
            **{f"{name}2": each_m**2 for name, each_m in errors_m.items()},
            "bound95_m": samples["bound95_m"],
            "held": is_within_bound(samples).astype(float),
            "changed": (samples["before_m"] != samples["after_m"]).astype(float),
        }
    )


@one_blas_thread()
def comparison_of(evaluation: Evaluation) -> Comparison:
    return compare(samples_of(fetch()) for fetch in progress.each_of("Comparing", evaluation.pieces))


def compare(parts: Iterable[Samples]) -> Comparison:
    """Of all these samples, with only one part in memory at a time."""
    sums: dict[str, list[pd.DataFrame]] = {"flight": [], "radar_id": [], "status": []}
    errors_m: dict[str, list[Callable[[], tuple[Ints, Floats]]]] = {"before_m": [], "after_m": []}
    shelf, has_old = Shelf(), False
    for samples in filter(len, parts):
        summands, has_old = _summands(samples), not np.isnan(samples["old_m"][0])
        for key, tables in sums.items():
            table = summands.groupby(samples[key]).sum()
            tables.append(table.nlargest(MOST_RADARS_SUMMED, "updates") if key == "radar_id" else table)
        for name, own in errors_m.items():
            own.append(shelf.put((samples["flight"], samples[name])))
    if not sums["flight"]:
        raise InputError("No matched update has an altitude, so there is nothing to judge. Check the alt_m column.")
    total, radars, statuses = (pd.concat(tables).groupby(level=0).sum() for tables in sums.values())
    flights, radars = (
        Flights(total),
        radars[np.isfinite(radars.index)].nlargest(MOST_RADAR_ROWS, "updates").sort_index(),
    )

    p95, p99 = zip(*(flights.percentiles(own, 0.95, 0.99) for own in errors_m.values()), strict=True)
    measures = [
        Measure("RMSE", flights.rms(total["before_m2"]), flights.rms(total["after_m2"])),
        Measure("Bias", flights.mean(total["before_m"]), flights.mean(total["after_m"])),
        Measure("P95", *p95),
        Measure("P99", *p99),
    ]
    return Comparison(
        int(flights.sizes.sum()),
        len(total),
        measures,
        flights.gain_m(total["before_m2"], total["after_m2"]),
        _share(int((total["after_m2"] > WORSE_RATIO**2 * total["before_m2"]).sum()), len(total)),
        _allowing_for_few(flights.mean(total["held"]), flights.sizes, 0, 1),
        flights.gain_m(total["old_m2"], total["after_m2"]) if has_old else None,
        bool(total["changed"].any()),
        [Group.of(radar_name(radar_id), own) for radar_id, own in radars.iterrows()],
        [Group.of(Status(status).name.lower(), own) for status, own in statuses.iterrows()],
        flights,
    )
