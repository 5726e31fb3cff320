"""Score a model on a recording against a truth log, through the device's engine."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trackalt_analysis.matching.match import Matching, match
from trackalt_analysis.readers.recordings import read_labelled
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs.rules import datum_warning
from trackalt_analysis.replay import Replay
from trackalt_analysis.scores import Scores, score
from trackalt_analysis.screening.odd_truth import find_odd_truth, warnings_of
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import Answers, Updates
from trackalt_edge.model.file import Model

log = logging.getLogger("trackalt")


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

    def table(self) -> str:
        """Before and after, for people."""
        s = self.scores
        rows = [
            ("RMSE", s.tracker_rmse_m, s.corrected_rmse_m),
            ("bias", s.tracker_bias_m, s.corrected_bias_m),
            ("95th percentile", s.tracker_p95_m, s.corrected_p95_m),
        ]
        lines = [f"{'':<16}{'tracker':>10}{'corrected':>12}"]
        lines += [f"{name:<16}{before_m:>8.1f} m{after_m:>10.1f} m" for name, before_m, after_m in rows]
        lines += [
            f"The 95% bound, {s.mean_bound95_m:.0f} m on average, held for {s.coverage95:.1%} of updates.",
            f"Measured from the int8 model against the truth log, on {s.matched:,} of {s.updates:,} updates "
            f"({self.matching.flights:,} flight{'s' * (self.matching.flights != 1)}).",
        ]
        return "\n".join(lines)


def evaluate(
    model: Model, tracks: Sequence[Path], truth: Sequence[Path], feed: Feed = PLAIN_FEED, truth_datum: str | None = None
) -> Evaluation:
    updates, truth_log = read_labelled(tracks, truth, Tally(), model.manifest.training.feed(feed), truth_datum)
    doubt = datum_warning(model.manifest.datum, truth_log.datum)
    matching = match(updates, truth_log)
    log.info(matching.summary())
    replay, training = Replay(model), model.manifest.training
    answers = replay.answer(updates)
    if doubt:
        replay.warnings.once(doubt)
    replay.warnings.once(*warnings_of(find_odd_truth(updates, matching, answers)))
    overlaps = bool(updates["time"][0] <= training.last_time and training.first_time <= updates["time"][-1])
    if overlaps:
        replay.warnings.once(
            "This recording overlaps the model's training data in time, so the figures may flatter it."
        )
    scores = score(updates, answers, matching.true_alt_m)
    return Evaluation(model, updates, answers, matching, scores, list(replay.warnings), tracks, truth, overlaps)
