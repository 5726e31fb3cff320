"""A recording through the device's engine, with the warnings that an operator would have seen on the way."""

import logging
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from trackalt_analysis.readers.recordings import stream_tracks, why_no_altitude
from trackalt_analysis.readers.sources import hold_truth
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_reading import read_truth
from trackalt_analysis.truth import Truth
from trackalt_bridge.datums import UNSTATED, datum_warning
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, Feed
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.records import ANSWER, Answers, Updates, joined
from trackalt_bridge.wire.outputs import feed_for, output_for
from trackalt_edge.engine import Engine
from trackalt_edge.health import WarningLog
from trackalt_edge.model.file import Model
from trackalt_edge.status import StatusRecord, status_of

log = logging.getLogger("trackalt")

# A warning outlasts its cause by about this many updates. Looking for one takes as long as fifty.
HEALTH_EVERY_UPDATES = 768


class Replay:
    """An engine that logs each warning once, and keeps it."""

    def __init__(self, model: Model, live_truth: Truth | None = None) -> None:
        self.engine = Engine(model)
        self.warnings = WarningLog()
        if live_truth:
            self.engine.listen(max(len(live_truth.points), 1)).add(live_truth.heard())

    def answer(self, updates: Updates) -> Answers:
        starts = range(0, len(updates), HEALTH_EVERY_UPDATES)
        return joined((self._watched(updates[start : start + HEALTH_EVERY_UPDATES]) for start in starts), ANSWER)

    def _watched(self, updates: Updates) -> Answers:
        answers = self.engine.answer(updates)
        self.warnings.once(*self.engine.health().warnings)
        return answers


def read_live_truth(model: Model, paths: Sequence[Path], feed: Feed) -> Truth | None:
    """A log that states no datum has the model's, as on a truth port."""
    if not paths:
        return None
    truth = read_truth(paths, None, feed, live=True)
    if truth.datum != UNSTATED and (doubt := datum_warning(model.manifest.datum, truth.datum)):
        log.warning(doubt)
    return truth


def correct(
    model: Model,
    tracks: Path,
    outputs: Sequence[tuple[PortName, BinaryIO]],
    feed: Feed = PLAIN_FEED,
    live_truth: Sequence[Path] = (),
) -> StatusRecord:
    """Give each output one record for each update, in the file's order. Returns the last status, with every warning.

    Memory does not grow with the tracks.
    """
    feed, tally = feed_for([name for name, _ in outputs], model.manifest.training.feed(feed)), Tally()
    writers = [(output_for(name, feed, model.manifest.datum), file) for name, file in outputs]
    if feed.altitude == PRESSURE and not live_truth and hold_truth([tracks]):  # it corrects nothing without
        live_truth = [tracks]
    replay = Replay(model, read_live_truth(model, live_truth, feed))
    chunks = stream_tracks(tracks, tally, feed)
    first = next(chunks)  # an unreadable file is refused before anything is written
    for output, file in writers:
        file.write(output.header)
    had_altitude = False
    for updates in chain([first], chunks):
        had_altitude = had_altitude or not np.isnan(updates["alt_m"]).all()
        answers = replay.answer(updates)
        for output, file in writers:
            file.write(output.encode(updates, answers))
    if not had_altitude:
        replay.warnings.once(f"Every answer is `unusable`, since {why_no_altitude(tally, feed)}.")
    status = status_of(replay.engine)
    status.updates = status.answered = tally.usable
    status.skipped, status.warnings = dict(tally.skipped), list(replay.warnings)
    return status
