"""Score a model on a recording against a truth log, through the device's engine."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from trackalt_analysis.matching.match import Dropped, Matching, match
from trackalt_analysis.readers.recordings import read_labelled
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.replay import HEALTH_EVERY_UPDATES, Replay
from trackalt_analysis.scores import Scores, score
from trackalt_analysis.screening.odd_truth import find_odd_truth, warnings_of
from trackalt_analysis.truth import Truth
from trackalt_bridge.datums import UNSTATED, datum_warning
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, Feed
from trackalt_bridge.records import ANSWER, Answers, Status, Updates, joined
from trackalt_edge.engine import Engine
from trackalt_edge.health import Health
from trackalt_edge.model.file import Model

log = logging.getLogger("trackalt")

OVERLAPS = "This recording overlaps the model's training data in time, so the figures may flatter it."


@dataclass(frozen=True)
class OldModel:
    """Another model's answers to the same updates."""

    model_id: str
    answers: Answers
    scores: Scores


@dataclass(frozen=True)
class Drift:
    """How far live calibration moved a radar's elevation from what training learnt."""

    last_shift_deg: float
    largest_shift_deg: float
    drifted: bool  # whether the engine ever said so


@dataclass
class Evaluation:
    """A model's answers to a recording, beside the truth."""

    model: Model
    updates: Updates
    answers: Answers
    matching: Matching
    scores: Scores
    warnings: list[str]
    tracks: Sequence[Path]
    truth: Sequence[Path]
    overlaps_training: bool
    without_live: Scores | None = None  # where live truth was heard: the same updates' scores with none
    against: OldModel | None = None
    health: Sequence[Health] = field(default=(), repr=False)  # after every HEALTH_EVERY_UPDATES, and at the end

    def drifts(self) -> dict[str, Drift]:
        """By the radar's name."""
        named = {name for each in self.health for name in (*each.drifted_radars, *each.unfit_radars)}
        radars = self.health[-1].radar_shift_deg if self.health else {}
        shifts_deg = {name: [each.radar_shift_deg[name] for each in self.health] for name in radars}
        return {name: Drift(own[-1], max(own, key=abs), name in named) for name, own in shifts_deg.items()}

    def table(self) -> str:
        """Before and after, for people."""
        s = self.scores
        columns = {"tracker": (s.tracker_rmse_m, s.tracker_bias_m, s.tracker_p95_m)}
        for name, each in (
            {"no receiver": self.without_live, "live truth": s} if self.without_live else {"corrected": s}
        ).items():
            columns[name] = (each.corrected_rmse_m, each.corrected_bias_m, each.corrected_p95_m)
        if old := self.against and self.against.scores:
            columns["old model"] = (old.corrected_rmse_m, old.corrected_bias_m, old.corrected_p95_m)
        lines = [" " * 16 + "".join(f"{name:>12}" for name in columns)]
        for name, *errors_m in zip(("RMSE", "bias", "95th percentile"), *columns.values(), strict=True):
            lines.append(f"{name:<16}" + "".join(f"{error_m:>10.1f} m" for error_m in errors_m))
        lines += [
            f"The 95% bound, {s.mean_bound95_m:.0f} m on average, held for {s.coverage95:.1%} of updates.",
            f"Measured from the int8 model against the truth log, on {s.matched:,} of {s.updates:,} updates "
            f"({self.matching.flights:,} flight{'s' * (self.matching.flights != 1)}).",
        ]
        if self.without_live:
            lines.append(
                "These are the third of the aircraft that the engine did not hear. "
                f"With no receiver, the bound held for {self.without_live.coverage95:.1%}."
            )
        elif self.model.manifest.training.altitude == PRESSURE:
            lines.append("The engine heard the log as live truth, and corrected each aircraft from the others.")
        return "\n".join(lines)


def evaluate(
    model: Model,
    tracks: Sequence[Path],
    truth: Sequence[Path],
    feed: Feed = PLAIN_FEED,
    truth_datum: str | None = None,
    live: bool = False,
    against: Model | None = None,
) -> Evaluation:
    """With `live`, the engine hears two thirds of the aircraft, and the others are scored.

    Otherwise a model of pressure altitude hears them all, since it corrects nothing without live truth.
    The model `against` gets the same updates, and hears the same truth.
    """
    if against:
        _refuse_unlike(model, against)
    updates, truth_log = read_labelled(tracks, truth, Tally(), model.manifest.training.feed(feed), truth_datum)
    doubt = datum_warning(model.manifest.datum, truth_log.datum)
    matching = match(updates, truth_log)
    log.info(matching.summary())
    from_pressure = model.manifest.training.altitude == PRESSURE
    heard, without_live = truth_log if from_pressure else None, None
    if live:
        heard, matching = _split_aircraft(truth_log, matching)
        without_live = score(updates, Engine(model).answer(updates), matching.true_alt_m)
    replay = Replay(model, heard)
    answers, health = _answers_and_health(replay, updates)
    if doubt:
        replay.warnings.once(doubt)
    if from_pressure:  # days may differ by any amount, so the truth is held against the corrected altitudes
        lifted = updates.copy()
        lifted["alt_m"] = np.where(answers["status"] == Status.OK, answers["corrected_alt_m"], np.nan)
        replay.warnings.once(*warnings_of(find_odd_truth(lifted, matching)))
    else:
        replay.warnings.once(*warnings_of(find_odd_truth(updates, matching, answers)))
    if overlaps := _overlaps_training(model, updates):
        replay.warnings.once(OVERLAPS)
    scores = score(updates, answers, matching.true_alt_m)
    old = None
    if against:
        engine = Replay(against, heard).engine
        old_answers = engine.answer(updates)
        old = OldModel(against.manifest.model_id, old_answers, score(updates, old_answers, matching.true_alt_m))
        doubts = [datum_warning(against.manifest.datum, truth_log.datum), *engine.health().warnings]
        doubts += [OVERLAPS] * _overlaps_training(against, updates)
        replay.warnings.once(*(f"For the old model: {each}" for each in doubts if each))
    warnings = list(replay.warnings)
    return Evaluation(
        model, updates, answers, matching, scores, warnings, tracks, truth, overlaps, without_live, old, health
    )


def _refuse_unlike(model: Model, old: Model) -> None:
    ours, theirs = model.manifest, old.manifest
    if ours.training.altitude != theirs.training.altitude:
        raise InputError(
            f"The model corrects {ours.training.altitude} altitude and the old one {theirs.training.altitude} "
            "altitude, so they cannot be compared. Give --against a model of the same tracker."
        )
    if ours.datum != theirs.datum and UNSTATED not in (ours.datum, theirs.datum):
        raise InputError(
            f"The model's altitudes are in the datum {ours.datum} and the old one's in {theirs.datum}, "
            "so they cannot be compared. Evaluate each alone, with truth in its own datum."
        )


def _answers_and_health(replay: Replay, updates: Updates) -> tuple[Answers, list[Health]]:
    answers, health = [], []
    for start in range(0, len(updates), HEALTH_EVERY_UPDATES):
        answers.append(replay.answer(updates[start : start + HEALTH_EVERY_UPDATES]))
        health.append(replay.engine.health())
    return joined(answers, ANSWER), health


def _overlaps_training(model: Model, updates: Updates) -> bool:
    training = model.manifest.training
    return bool(updates["time"][0] <= training.last_time and training.first_time <= updates["time"][-1])


def _split_aircraft(truth: Truth, matching: Matching) -> tuple[Truth, Matching]:
    """Every third aircraft, in the order of their first matches, is not heard and is scored."""
    matched, first = np.unique(matching.aircraft[matching.flight >= 0], return_index=True)
    if len(matched) < 3:
        raise InputError(f"--live needs three aircraft or more, and {len(matched)} matched. Give a longer recording.")
    unheard = matched[np.argsort(first)][2::3]
    heard = replace(truth, points=truth.points[~np.isin(truth.points["aircraft"], unheard)])
    return heard, matching.without((matching.flight >= 0) & ~np.isin(matching.aircraft, unheard), Dropped.HEARD)
