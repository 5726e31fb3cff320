"""Tracker against corrected in numbers, with intervals from resampling whole flights."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from trackalt_analysis.by_track import Ints, in_order_of_appearance
from trackalt_analysis.evaluation import Evaluation
from trackalt_analysis.report.samples import Samples, is_within_bound
from trackalt_analysis.scores import (
    WORSE_RATIO,
    interval,
    percentile_m,
    resampled_means,
    resampled_totals,
    rms,
    rmse_gain_interval,
)
from trackalt_bridge.records import Floats, Status, track_ids
from trackalt_bridge.values import radar_name
from trackalt_edge.engine import Engine
from trackalt_edge.site_model import Stage

STAGE_LABELS = {
    Stage.NONE: "Tracker alone",
    Stage.CONSTANT: "Constant offset",
    Stage.PHYSICS: "Physics stage",
    Stage.NETWORK: "CNN-LSTM",
}
# Resampled percentiles are read from a histogram with edges at these quantiles, closer together in the tail.
EDGE_QUANTILES = np.append(1 - np.geomspace(1, 1e-4, 400), 1.0)
MOST_RADAR_ROWS = 32
PICKS = ("typical (median gain)", "best (most gain)", "worst (least gain)", "most error left")
UNCORRECTED_PICKS = ("typical (median error)", "least error", "most error")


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
    flights: int
    measures: list[Measure]
    gain_m: Estimate  # of RMSE
    flights_worse: Estimate  # a share
    coverage95: Estimate


@dataclass(frozen=True)
class StageGain:
    name: str
    rmse_m: float
    gain_m: Estimate | None  # over the stage before
    share: float | None  # of the whole gain, where there is one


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


@dataclass(frozen=True)
class FlightScore:
    track_ids: list[str]
    samples: Samples
    summary: Group


class _Flights:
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


def _gain_m(before_m: Floats, after_m: Floats, flight: Ints) -> Estimate:
    interval_m = rmse_gain_interval(before_m, after_m, flight)
    return Estimate(rms(before_m) - rms(after_m), interval_m if np.isfinite(interval_m).all() else None)


def _share(count: int, flights: int) -> Estimate:
    """With the Clopper-Pearson interval, since resampling would call a count of none certain."""
    low = betaincinv(count, flights - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, flights - count, 0.975) if count < flights else 1.0
    return Estimate(count / flights, (float(low), float(high)) if flights > 1 else None)


def compare(samples: Samples) -> Comparison:
    flights = _Flights(samples["flight"])
    before_m, after_m = errors_m = samples["before_m"], samples["after_m"]
    measures = [
        Measure("RMSE", *map(flights.rms, errors_m)),
        Measure("Bias", *map(flights.mean, errors_m)),
        Measure("P95", *(flights.percentile(each_m, 0.95) for each_m in errors_m)),
        Measure("P99", *(flights.percentile(each_m, 0.99) for each_m in errors_m)),
    ]
    worse = flights.sums(after_m**2) > WORSE_RATIO**2 * flights.sums(before_m**2)
    return Comparison(
        len(worse),
        measures,
        _gain_m(before_m, after_m, samples["flight"]),
        _share(int(worse.sum()), len(worse)),
        flights.mean(is_within_bound(samples).astype(float)),
    )


def _errors_up_to_m(stage: Stage, evaluation: Evaluation, samples: Samples) -> Floats:
    """The errors of the same engine, stopped at an earlier stage."""
    model = evaluation.model
    site_model = model.site_model.copy()
    site_model.site["stage"] = stage
    stopped = dataclasses.replace(model, site_model=site_model)
    corrections_m = Engine(stopped).answer(evaluation.updates)["correction_m"]
    return np.asarray(samples["before_m"] - np.nan_to_num(corrections_m[samples["row"]]))


def stage_gains(evaluation: Evaluation, samples: Samples) -> list[StageGain]:
    """The stages that the model uses, each against the one before."""
    site = evaluation.model.site_model.site[0]
    earlier_m = samples["before_m"]
    whole_m = rms(earlier_m) - rms(samples["after_m"])
    gains = [StageGain(STAGE_LABELS[Stage.NONE], rms(earlier_m), None, None)]
    for stage in map(Stage, range(Stage.CONSTANT, site["stage"] + 1)):
        if stage == Stage.PHYSICS and not site["uses_physics"]:
            continue
        errors_m = samples["after_m"] if stage == site["stage"] else _errors_up_to_m(stage, evaluation, samples)
        gain_m = _gain_m(earlier_m, errors_m, samples["flight"])
        share = gain_m.value / whole_m if whole_m > 0 else None
        gains.append(StageGain(STAGE_LABELS[stage], rms(errors_m), gain_m, share))
        earlier_m = errors_m
    return gains


def by_radar(samples: Samples) -> list[Group]:
    """By the radar of the latest plot; only the busiest, should the column hold something else."""
    radar_id = samples["radar_id"]
    ids, counts = np.unique(radar_id[np.isfinite(radar_id)], return_counts=True)
    busiest = np.sort(ids[np.argsort(-counts)[:MOST_RADAR_ROWS]])
    return [Group.of(radar_name(each), samples[radar_id == each]) for each in busiest]


def by_status(samples: Samples) -> list[Group]:
    status = samples["status"]
    return [Group.of(Status(each).name.lower(), samples[status == each]) for each in np.unique(status)]


def telling_flights(evaluation: Evaluation, samples: Samples) -> list[FlightScore]:
    """The median, the best and the worst flight by RMSE gained, and the one with most error left. None twice."""
    every = _Flights(samples["flight"])
    before_m, after_m = (np.sqrt(every.sums(samples[name] ** 2) / every.sizes) for name in ("before_m", "after_m"))
    ranked = np.lexsort((-after_m, before_m - after_m))
    picks = [ranked[len(ranked) // 2], ranked[-1], ranked[0], after_m.argmax()]
    titles = UNCORRECTED_PICKS if np.array_equal(before_m, after_m) else PICKS
    names: dict[int, list[str]] = {}
    for name, pick in zip(titles, picks, strict=False):
        names.setdefault(int(pick), []).append(name)
    flights = []
    for pick, own_names in names.items():
        own = samples[every.flight == pick]
        ids = [each.decode(errors="replace") for each in np.unique(track_ids(evaluation.updates)[own["row"]])]
        name = ", and ".join(own_names).capitalize() if len(ranked) > 1 else "The only flight"
        flights.append(FlightScore(ids, own, Group.of(name, own)))
    return flights
