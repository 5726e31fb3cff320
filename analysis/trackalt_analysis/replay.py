"""A recording through the device's engine, with the warnings that an operator would have seen on the way."""

from itertools import chain
from pathlib import Path
from typing import BinaryIO

from trackalt_analysis.readers.recordings import stream_tracks
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import ANSWER, Answers, Updates, joined
from trackalt_bridge.wire.csv.encoder import ANSWER_HEADER, encode_answers
from trackalt_edge.engine import Engine
from trackalt_edge.health import WarningLog
from trackalt_edge.model.file import Model
from trackalt_edge.status import StatusRecord, status_of

# A warning outlasts its cause by about this many updates. Looking for one takes as long as fifty.
HEALTH_EVERY_UPDATES = 768


class Replay:
    """An engine that logs each warning once, and keeps it."""

    def __init__(self, model: Model) -> None:
        self.engine = Engine(model)
        self.warnings = WarningLog()

    def answer(self, updates: Updates) -> Answers:
        starts = range(0, len(updates), HEALTH_EVERY_UPDATES)
        return joined((self._watched(updates[start : start + HEALTH_EVERY_UPDATES]) for start in starts), ANSWER)

    def _watched(self, updates: Updates) -> Answers:
        answers = self.engine.answer(updates)
        self.warnings.once(*self.engine.health().warnings)
        return answers


def correct(model: Model, tracks: Path, out: BinaryIO, feed: Feed = PLAIN_FEED) -> StatusRecord:
    """Write one CSV row for each update, in the file's order, and return the last status, with every warning.

    Memory does not grow with the file.
    """
    replay, tally = Replay(model), Tally()
    chunks = stream_tracks(tracks, tally, model.manifest.training.feed(feed))
    first = next(chunks)  # an unreadable file is refused before anything is written
    out.write(ANSWER_HEADER)
    for updates in chain([first], chunks):
        out.write(encode_answers(replay.answer(updates)))
    status = status_of(replay.engine)
    status.updates = status.answered = tally.usable
    status.skipped, status.warnings = dict(tally.skipped), list(replay.warnings)
    return status
