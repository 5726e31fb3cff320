"""The report's figures by stage, status and flight."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from trackalt_analysis.by_track import in_order_of_appearance
from trackalt_analysis.evaluation import Evaluation
from trackalt_analysis.judging.comparison import Estimate, Flights, Group, rmse_gain_m
from trackalt_analysis.judging.samples import Samples
from trackalt_analysis.scores import (
    rms,
)
from trackalt_bridge.records import Floats, Status, track_ids
from trackalt_edge.engine import Engine
from trackalt_edge.site_model import Stage

STAGE_LABELS = {
    Stage.NONE: "Tracker alone",
    Stage.CONSTANT: "Constant offset",
    Stage.PHYSICS: "Physics stage",
    Stage.NETWORK: "CNN-LSTM",
}
PICKS = ("typical (median gain)", "best (most gain)", "worst (least gain)", "most error left")
UNCORRECTED_PICKS = ("typical (median error)", "least error", "most error")
# A week has thousands of flights, and nobody reads more rows than these.
MOST_FLIGHT_ROWS = 200


@dataclass(frozen=True)
class StageGain:
    name: str
    rmse_m: float
    gain_m: Estimate | None  # over the stage before
    share: float | None  # of the whole gain, where there is one


@dataclass(frozen=True)
class FlightScore:
    aircraft_id: str
    track_ids: list[str]
    samples: Samples
    summary: Group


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
        gain_m = rmse_gain_m(earlier_m, errors_m, samples["flight"])
        share = gain_m.value / whole_m if whole_m > 0 else None
        gains.append(StageGain(STAGE_LABELS[stage], rms(errors_m), gain_m, share))
        earlier_m = errors_m
    return gains


def by_status(samples: Samples) -> list[Group]:
    status = samples["status"]
    return [Group.of(Status(each).name.lower(), samples[status == each]) for each in np.unique(status)]


def telling_flights(evaluation: Evaluation, samples: Samples) -> list[FlightScore]:
    """The median, the best and the worst flight by RMSE gained, and the one with most error left. None twice."""
    every = Flights(samples["flight"])
    before_m, after_m = (np.sqrt(every.sums(samples[name] ** 2) / every.sizes) for name in ("before_m", "after_m"))
    ranked = np.lexsort((-after_m, before_m - after_m))
    picks = [ranked[len(ranked) // 2], ranked[-1], ranked[0], after_m.argmax()]
    titles = UNCORRECTED_PICKS if np.array_equal(before_m, after_m) else PICKS
    names: dict[int, list[str]] = {}
    for name, pick in zip(titles, picks, strict=False):
        names.setdefault(int(pick), []).append(name)
    titled = {pick: ", and ".join(own).capitalize() for pick, own in names.items()}
    return _flight_scores(evaluation, samples, titled if len(ranked) > 1 else {0: "The only flight"})


def listed_flights(evaluation: Evaluation, samples: Samples) -> list[FlightScore]:
    """Those with the most error left, largest first. They are numbered as in the file of pairs."""
    every = Flights(samples["flight"])
    number = samples["flight"][np.unique(every.flight, return_index=True)[1]] + 1
    picks = np.argsort(-every.sums(samples["after_m"] ** 2) / every.sizes)[:MOST_FLIGHT_ROWS]
    return _flight_scores(evaluation, samples, {int(pick): str(number[pick]) for pick in picks})


def _flight_scores(evaluation: Evaluation, samples: Samples, names: dict[int, str]) -> list[FlightScore]:
    flight, scores = in_order_of_appearance(samples["flight"]), []
    for pick, name in names.items():
        own = samples[flight == pick]
        ids = [each.decode(errors="replace") for each in np.unique(track_ids(evaluation.updates[own["row"]]))]
        aircraft = evaluation.matching.aircraft_ids[evaluation.matching.aircraft[own["row"][0]]]
        scores.append(FlightScore(aircraft, ids, own, Group.of(name, own)))
    return scores
