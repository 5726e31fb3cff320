"""Score the answers that a device really gave against a truth log."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trackalt_analysis.matching.match import match
from trackalt_analysis.readers.labelled import read_labelled
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.scores import Scores, score
from trackalt_bridge.datums import datum_warning
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import ANSWER, UPDATE, Updates, joined
from trackalt_bridge.wire.protocol import UpdateFormat


class Scorer:
    """Making one refuses a truth log that does not fit the recording, before a long replay is spent on it."""

    def __init__(self, tracks: Path, truth: Sequence[Path], feed: Feed, truth_datum: str | None, datum: str) -> None:
        updates, self._truth = read_labelled([tracks], truth, Tally(), feed, truth_datum)
        match(updates, self._truth)
        doubt = datum_warning(datum, self._truth.datum)
        self.warnings = [doubt] if doubt else []

    def scores(self, sent: list[Updates], records: dict[int, bytes], wire: UpdateFormat) -> Scores | None:
        """`records` are the device's answers, by their updates' places in `sent`. Lost ones are left out."""
        if not records:
            return None
        updates = joined(sent, UPDATE)[list(records)]
        decoded = (wire.answers.decode(record) for record in records.values())
        answers = np.frombuffer(b"".join(answer.tobytes() for answer in decoded if answer is not None), ANSWER)
        order = np.argsort(updates["time"], kind="stable")
        try:
            matching = match(updates[order], self._truth)
        except InputError:
            self.warnings.append("Too few updates were answered to match them with the truth log.")
            return None
        return score(updates[order], answers[order], matching.true_alt_m)
