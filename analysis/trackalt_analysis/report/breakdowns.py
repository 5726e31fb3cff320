"""What the report needs beside the comparison: the stages' gains, single flights, and samples to draw."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trackalt_analysis import progress
from trackalt_analysis.by_track import grouped, track_numbers
from trackalt_analysis.evaluation import Evaluation, Piece
from trackalt_analysis.judging.comparison import Comparison, Estimate, Group
from trackalt_analysis.judging.samples import SAMPLE, Samples, is_of_pressure, samples_of
from trackalt_analysis.report.places import place
from trackalt_analysis.scores import window_mean
from trackalt_bridge.records import ANSWER, UPDATE, Floats, Updates, joined, track_ids
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.inference.answers import HEADS, answer_all
from trackalt_edge.model.file import Model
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
# A chart is drawn from evenly spaced updates if there are more than this, in all or of its one flight.
MOST_DRAWN, MOST_DRAWN_OF_A_FLIGHT = 400_000, 20_000
BATCH_UPDATES = 4096


@dataclass(frozen=True)
class StageGain:
    name: str
    rmse_m: float
    gain_m: Estimate | None  # over the stage before
    share: float | None  # of the whole gain, where there is one


@dataclass
class FlightScore:
    summary: Group
    samples: Samples  # those to draw, or else only the first
    aircraft_id: str = ""
    track_ids: list[str] = dataclasses.field(default_factory=list)


class Breakdowns:
    """From one more pass over the recording."""

    def __init__(self, evaluation: Evaluation, compared: Comparison) -> None:
        self._flights, self._stage = compared.by_flight, Stage(evaluation.model.site_model.site["stage"][0])
        stages = [] if is_of_pressure(evaluation) else _earlier_stages(evaluation.model)
        self._estimator = Estimator(evaluation.model.site_model)
        self._squares_m2 = {stage: np.zeros(compared.flights) for stage in stages}
        sums = self._flights.sums
        self._telling, self._listed = (
            {
                number: FlightScore(Group.of(name, sums.loc[number]), np.zeros(0, SAMPLE))
                for number, name in names.items()
            }
            for names in (_telling_flights(sums), _listed_flights(sums))
        )
        self.telling_flights, self.listed_flights = list(self._telling.values()), list(self._listed.values())
        self.drawn_every = math.ceil(compared.updates / MOST_DRAWN)
        drawn = [self._take(fetch()) for fetch in progress.each_of("Making the report", evaluation.pieces)]
        self.samples = joined((samples for samples, _ in drawn), SAMPLE)
        self.samples["row"] = np.arange(len(self.samples))
        place(self.samples, joined((updates for _, updates in drawn), UPDATE), evaluation)

    def _take(self, piece: Piece) -> tuple[Samples, Updates]:
        """Returns the samples to draw, and their updates."""
        samples, sums = samples_of(piece), self._flights.sums
        updates, at = piece.updates.take(samples["row"]), np.searchsorted(sums.index, samples["flight"])
        for stage, corrections_m in self._earlier_corrections_m(piece.updates).items():
            errors_m = samples["before_m"] - np.nan_to_num(corrections_m[samples["row"]])
            self._squares_m2[stage] += np.bincount(at, errors_m**2, len(sums))
        if not len(samples):
            return samples, updates
        samples["real_window_m"] = window_mean(np.abs(samples["before_m"]), track_numbers(updates))
        picked = grouped(samples["flight"], np.isin(samples["flight"], [*self._telling, *self._listed]))
        for rows in filter(len, picked.split()):
            first = samples[rows[0]]
            ids = {each.decode(errors="replace") for each in np.unique(track_ids(updates)[rows])}
            for flights in (self._telling, self._listed):
                if flight := flights.get(int(first["flight"])):
                    flight.aircraft_id = piece.matching.aircraft_ids[piece.matching.aircraft[first["row"]]]
                    flight.track_ids = sorted(ids.union(flight.track_ids))
                    every = math.ceil(flight.summary.updates / MOST_DRAWN_OF_A_FLIGHT)
                    kept = rows[::every] if flights is self._telling else rows[:1]
                    flight.samples = joined([flight.samples, samples[kept]], SAMPLE)
        return samples[:: self.drawn_every].copy(), updates[:: self.drawn_every].copy()

    def _earlier_corrections_m(self, updates: Updates) -> dict[Stage, Floats]:
        """Of the engine stopped at each earlier stage, none of which takes anything from the networks."""
        corrections_m = {stage: np.zeros(len(updates)) for stage in self._squares_m2}
        site, outputs = self._estimator.model.site.copy(), np.zeros((BATCH_UPDATES, HEADS), np.int8)
        for start in range(0, len(updates) if corrections_m else 0, BATCH_UPDATES):
            batch = updates[start : start + BATCH_UPDATES]
            estimates, answers = self._estimator.estimate(batch)[0], np.zeros(len(batch), ANSWER)
            for stage, own_m in corrections_m.items():
                site["stage"] = stage
                answer_all(site, batch, estimates, outputs, outputs, answers)
                own_m[start : start + len(batch)] = answers["correction_m"]
        return corrections_m

    def stage_gains(self) -> list[StageGain]:
        """The stages that the model uses, each against the one before."""
        flights = self._flights
        earlier_m2, last_m2 = flights.sums["before_m2"], flights.sums["after_m2"]
        whole_m = flights.rmse_m(earlier_m2) - flights.rmse_m(last_m2)
        gains = [StageGain(STAGE_LABELS[Stage.NONE], flights.rmse_m(earlier_m2), None, None)]
        for stage, own_m2 in (self._squares_m2 | ({self._stage: last_m2} if self._stage else {})).items():
            gain_m = flights.gain_m(earlier_m2, own_m2)
            share = gain_m.value / whole_m if whole_m > 0 else None
            gains.append(StageGain(STAGE_LABELS[stage], flights.rmse_m(own_m2), gain_m, share))
            earlier_m2 = own_m2
        return gains


def _earlier_stages(model: Model) -> list[Stage]:
    site = model.site_model.site[0]
    return [
        Stage(each) for each in range(Stage.CONSTANT, site["stage"]) if each != Stage.PHYSICS or site["uses_physics"]
    ]


def _telling_flights(sums: pd.DataFrame) -> dict[int, str]:
    """The median, the best and the worst flight by RMSE gained, and the one with most error left. None twice."""
    before_m, after_m = (np.sqrt(sums[name] / sums["updates"]).to_numpy() for name in ("before_m2", "after_m2"))
    ranked = np.lexsort((-after_m, before_m - after_m))
    picks = [ranked[len(ranked) // 2], ranked[-1], ranked[0], after_m.argmax()]
    titles = UNCORRECTED_PICKS if np.array_equal(before_m, after_m) else PICKS
    names: dict[int, list[str]] = {}
    for name, pick in zip(titles, picks, strict=False):
        names.setdefault(int(sums.index[pick]), []).append(name)
    return {
        number: ", and ".join(own).capitalize() if len(ranked) > 1 else "The only flight"
        for number, own in names.items()
    }


def _listed_flights(sums: pd.DataFrame) -> dict[int, str]:
    """Those with the most error left, largest first. They are numbered as in the file of pairs."""
    return {number: str(number + 1) for number in (sums["after_m2"] / sums["updates"]).nlargest(MOST_FLIGHT_ROWS).index}
