"""Score a model on a recording against a truth log, through the device's engine."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from trackalt_analysis import progress
from trackalt_analysis.by_track import Ints
from trackalt_analysis.matching.flight_paths import NEW_FLIGHT_AFTER_S
from trackalt_analysis.matching.match import Dropped, MatchCounts, Matching, joined_matchings
from trackalt_analysis.readers.labelled import Labelled, spool_labelled
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.replay import Replay
from trackalt_analysis.scores import Scores, Scoring
from trackalt_analysis.screening.odd_truth import Finding, find_odd_truth, warnings_of
from trackalt_analysis.screening.standing_apart import Part
from trackalt_analysis.spool import Shelf
from trackalt_analysis.stretches import matched_pieces, pieces_of
from trackalt_analysis.threads import one_blas_thread
from trackalt_bridge.datums import UNSTATED, datum_warning
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, Feed
from trackalt_bridge.records import ANSWER, UPDATE, Answers, Status, Updates, joined
from trackalt_edge.health import Health
from trackalt_edge.model.file import Model

log = logging.getLogger("trackalt")

OVERLAPS = "This recording overlaps the model's training data in time, so the figures may flatter it."
# Of a recording in pieces, odd files and nights are looked for among about this many updates.
SCREENED = 400_000


@dataclass(frozen=True)
class Piece:
    """Some hours of an evaluation, or all of a short one. Flights are numbered across the pieces."""

    updates: Updates
    matching: Matching
    answers: Answers
    old_answers: Answers | None = None


@dataclass(frozen=True)
class OldModel:
    """Another model's scores on the same updates."""

    model_id: str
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
    pieces: Sequence[Callable[[], Piece]] = field(repr=False)  # each function fetches one, since all may not fit
    matching: MatchCounts
    scores: Scores
    first_time: float
    last_time: float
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


@one_blas_thread()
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
    labelled = spool_labelled(tracks, truth, Tally(), model.manifest.training.feed(feed), truth_datum)
    minutes, shelf, refusals = pieces_of(labelled), Shelf(), list[str]()
    shelved = [(shelf.put(each), each.matched) for each in matched_pieces(labelled, minutes, refusals)]
    matchings, thinning = [fetch for fetch, _ in shelved], math.ceil(sum(count for _, count in shelved) / SCREENED)
    from_pressure = model.manifest.training.altitude == PRESSURE
    unheard = _every_third_aircraft(matchings) if live else np.zeros(0, np.int64)
    heard = labelled.truth.without(unheard) if live or from_pressure else None

    replay, scoring, health = Replay(model, heard), Scoring(), list[Health]()
    old_replay, old_scoring = against and Replay(against, heard), Scoring()
    deaf_replay, deaf_scoring = Replay(model) if live else None, Scoring()
    numbers, counts, pieces = _FlightNumbers(), [], list[Callable[[], Piece]]()
    screening = _Screening(from_pressure, thinning if len(minutes) > 1 else 0)
    for own, fetch in progress.each_of("Answering", list(zip(minutes, matchings, strict=True))):
        updates, matching, is_last = labelled.updates(own), fetch(), own is minutes[-1]
        if live:
            matching = matching.without((matching.flight >= 0) & ~np.isin(matching.aircraft, unheard), Dropped.HEARD)
        matching = numbers.continued(matching, updates) if len(minutes) > 1 else matching
        counts.append(matching.counts)
        answers, old_answers = replay.answer(updates, health), None
        scoring.add(updates, answers, matching.true_alt_m, is_last)
        if deaf_replay:
            deaf_scoring.add(updates, deaf_replay.answer(updates, warns=False), matching.true_alt_m, is_last)
        if old_replay:
            old_answers = old_replay.answer(updates, warns=False)
            old_scoring.add(updates, old_answers, matching.true_alt_m, is_last)
        screening.add(updates, matching, answers)
        pieces.append(partial(_piece, labelled, own, shelf.put((matching, answers, old_answers))))

    total, span = _in_all(counts), (labelled.tracks.first_time, labelled.tracks.last_time)
    log.info(total.summary())
    overlaps = _overlaps_training(model, *span)
    doubts = [datum_warning(model.manifest.datum, labelled.truth.datum), *refusals, *screening.warnings()]
    replay.warnings.once(*filter(None, doubts), *[OVERLAPS] * overlaps)
    old = None
    if against and old_replay:
        old = OldModel(against.manifest.model_id, old_scoring.scores())
        doubts = [datum_warning(against.manifest.datum, labelled.truth.datum), *old_replay.engine.health().warnings]
        doubts += [OVERLAPS] * _overlaps_training(against, *span)
        replay.warnings.once(*(f"For the old model: {each}" for each in doubts if each))
    warnings, without_live = list(replay.warnings), deaf_scoring.scores() if live else None
    return Evaluation(
        model, pieces, total, scoring.scores(), *span, warnings, tracks, truth, overlaps, without_live, old, health
    )


def _piece(labelled: Labelled, minutes: Ints, fetch: Callable[[], tuple[Matching, Answers, Answers | None]]) -> Piece:
    return Piece(labelled.updates(minutes), *fetch())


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


def _overlaps_training(model: Model, first_time: float, last_time: float) -> bool:
    training = model.manifest.training
    return first_time <= training.last_time and training.first_time <= last_time


def _every_third_aircraft(matchings: list[Callable[[], Matching]]) -> Ints:
    """In the order of their first matches. These are not heard, and are scored."""
    firsts = [pd.unique(matching.aircraft[matching.flight >= 0]) for matching in (fetch() for fetch in matchings)]
    if len(matched := pd.unique(np.concatenate(firsts))) < 3:
        raise InputError(f"--live needs three aircraft or more, and {len(matched)} matched. Give a longer recording.")
    return np.asarray(matched[2::3])


def _in_all(parts: list[MatchCounts]) -> MatchCounts:
    """The gate and the clock are those of the median piece."""
    some = [each for each in parts if np.isfinite(each.gate_m)]
    return MatchCounts(
        sum(each.matched for each in parts),
        max(each.flights for each in parts),
        sum((Counter(each.dropped) for each in parts), Counter()),
        sum(each.truth_spikes for each in parts),
        float(np.median([each.gate_m for each in some])),
        any(each.moved for each in some),
        round(float(np.median([each.truth_ahead_s for each in some])), 2),
    )


class _FlightNumbers:
    """A flight that is cut between two pieces keeps its number."""

    def __init__(self) -> None:
        self._count, self._latest = 0, dict[int, tuple[int, float]]()  # by aircraft: its flight, and its last time

    def continued(self, matching: Matching, updates: Updates) -> Matching:
        rows = np.flatnonzero(matching.flight >= 0)
        table = pd.DataFrame({"aircraft": matching.aircraft[rows], "time": updates["time"][rows]})
        flights = table.groupby(matching.flight[rows], sort=False).agg(
            aircraft=("aircraft", "first"), start=("time", "first"), end=("time", "last")
        )
        numbers = np.full(matching.flights + 1, -1)  # the last stands for no flight
        for own, aircraft, start, end in flights.itertuples():
            number, last = self._latest.get(aircraft, (0, -math.inf))
            if start - last > NEW_FLIGHT_AFTER_S:
                number, self._count = self._count, self._count + 1
            numbers[own], self._latest[aircraft] = number, (number, end)
        return replace(matching, flight=numbers[matching.flight])


class _Screening:
    """Looks for odd flights in each piece, and for odd files and nights among one flight in `thinning` of them all.

    With a `thinning` of 0, the one piece is all there is.
    """

    def __init__(self, from_pressure: bool, thinning: int) -> None:
        self._from_pressure, self._thinning = from_pressure, thinning
        self._findings: list[Finding] = []
        self._kept: list[Piece] = []

    def add(self, updates: Updates, matching: Matching, answers: Answers) -> None:
        findings = self._found(updates, matching, answers)
        if self._thinning:
            findings = [replace(each, rows=each.rows[:0].copy()) for each in findings if each.part == Part.FLIGHT]
            rows = (matching.flight >= 0) & (matching.flight % self._thinning == 0)
            rows &= np.cumsum(rows) <= 2 * matching.matched / self._thinning  # one flight may be most of a recording
            self._kept.append(Piece(updates[rows], matching.among(rows), answers[rows]))
        self._findings += findings

    def warnings(self) -> list[str]:
        if kept := self._kept:
            updates, answers = (
                joined((each.updates for each in kept), UPDATE),
                joined((each.answers for each in kept), ANSWER),
            )
            findings = self._found(updates, joined_matchings([each.matching for each in kept]), answers)
            self._findings += [each for each in findings if each.part != Part.FLIGHT]
            kept.clear()
        return warnings_of(self._findings)

    def _found(self, updates: Updates, matching: Matching, answers: Answers) -> list[Finding]:
        if not self._from_pressure:
            return find_odd_truth(updates, matching, answers)
        lifted = updates.copy()  # days may differ by any amount, so the truth is held against the corrected altitudes
        lifted["alt_m"] = np.where(answers["status"] == Status.OK, answers["corrected_alt_m"], np.nan)
        return find_odd_truth(lifted, matching)
