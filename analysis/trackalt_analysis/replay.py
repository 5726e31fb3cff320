"""A recording through the device's engine, with the warnings that an operator would have seen on the way."""

import logging
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from trackalt_analysis.readers.file_series import Limit
from trackalt_analysis.readers.labelled import MOST_HELD
from trackalt_analysis.readers.recordings import stream_tracks, why_no_altitude
from trackalt_analysis.readers.sources import hold_truth
from trackalt_analysis.readers.tally import Tally
from trackalt_analysis.readers.truth_logs.rules import require_same_calendar
from trackalt_analysis.readers.truth_reading import MOST_POINTS, SpooledTruth, spool_truth
from trackalt_analysis.spool import MINUTE_S, minutes_of
from trackalt_analysis.threads import one_blas_thread
from trackalt_analysis.truth import Truth
from trackalt_bridge.datums import UNSTATED, datum_warning
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, Feed
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.records import ANSWER, Answers, Updates
from trackalt_bridge.wire.outputs import feed_for, output_for
from trackalt_edge.engine import Engine
from trackalt_edge.health import Health, WarningLog
from trackalt_edge.live.waiting import WaitingTruth
from trackalt_edge.model.file import Model
from trackalt_edge.status import StatusRecord, status_of

log = logging.getLogger("trackalt")

# A warning outlasts its cause by about this many updates. Looking for one takes as long as fifty.
HEALTH_EVERY_UPDATES = 768


# A longer truth log is given to the engine half an hour at a time. Its matcher looks back by less than the margin.
AT_ONCE_POINTS, DOSE_MINUTES, MARGIN_MINUTES = 1_000_000, 30, 10


class _Doses:
    """Gives an engine the truth around the updates that it is about to answer."""

    def __init__(self, truth: SpooledTruth, engine: Engine) -> None:
        minutes = truth.points.minutes
        sizes = np.bincount(np.unique(minutes // DOSE_MINUTES, return_inverse=True)[1], truth.points.counts(minutes))
        self._waiting: WaitingTruth = engine.listen(max(4 * int(sizes.max()), AT_ONCE_POINTS))
        self._truth, self._given = truth, set[int]()

    def before(self, updates: Updates) -> None:
        minutes = minutes_of(updates)
        if not self._given:
            require_same_calendar(float(np.median(updates["time"])), self._truth.points.middle_time)
        doses = np.unique((minutes[:, None] + (-MARGIN_MINUTES, MARGIN_MINUTES)) // DOSE_MINUTES).tolist()
        # Or the ends of earlier nights would fill the room, and crowd out the start of a later one.
        for dose in [dose for dose in self._given if dose < doses[0]]:
            self._given.remove(dose)
            self._waiting.forget((dose + 1) * DOSE_MINUTES * MINUTE_S)
        for dose in sorted({*doses} - self._given):
            self._given.add(dose)
            self._waiting.add(self._truth.during(dose * DOSE_MINUTES + np.arange(DOSE_MINUTES)).heard())


class Replay:
    """An engine that logs each warning once, and keeps it."""

    def __init__(self, model: Model, live_truth: Truth | SpooledTruth | None = None) -> None:
        self.engine = Engine(model)
        self.warnings = WarningLog()
        self._doses = None
        if isinstance(live_truth, SpooledTruth) and len(live_truth.points) > AT_ONCE_POINTS:
            self._doses = _Doses(live_truth, self.engine)
        elif live_truth:
            truth = live_truth if isinstance(live_truth, Truth) else live_truth.during()
            self.engine.listen(max(len(truth.points), 1)).add(truth.heard())

    def answer(self, updates: Updates, health: list[Health] | None = None, warns: bool = True) -> Answers:
        """The engine's `health` after every HEALTH_EVERY_UPDATES can be collected."""
        answers = np.zeros(len(updates), ANSWER)
        for start in range(0, len(updates), HEALTH_EVERY_UPDATES):
            rows = slice(start, start + HEALTH_EVERY_UPDATES)
            if self._doses:
                self._doses.before(updates[rows])
            answers[rows] = self.engine.answer(updates[rows])
            if warns:
                self.warnings.once(*(now := self.engine.health()).warnings)
                if health is not None:
                    health.append(now)
        return answers


def read_live_truth(model: Model, paths: Sequence[Path], feed: Feed) -> Truth | None:
    """As `spool_live_truth`, in memory."""
    return truth.during() if (truth := spool_live_truth(model, paths, feed, MOST_HELD[1])) else None


def spool_live_truth(
    model: Model, paths: Sequence[Path], feed: Feed, limit: Limit = MOST_POINTS
) -> SpooledTruth | None:
    """A log that states no datum has the model's, as on a truth port."""
    if not paths:
        return None
    truth = spool_truth(paths, None, feed, live=True, limit=limit)
    if truth.datum != UNSTATED and (doubt := datum_warning(model.manifest.datum, truth.datum)):
        log.warning(doubt)
    return truth


@one_blas_thread()
def correct(
    model: Model,
    tracks: Path,
    outputs: Sequence[tuple[PortName, BinaryIO]],
    feed: Feed = PLAIN_FEED,
    live_truth: Sequence[Path] = (),
) -> StatusRecord:
    """Give each output one record for each update, in the file's order. Returns the last status, with every warning.

    Memory does not grow with the tracks or the truth.
    """
    feed, tally = feed_for([name for name, _ in outputs], model.manifest.training.feed(feed)), Tally()
    writers = [(output_for(name, feed, model.manifest.datum), file) for name, file in outputs]
    if feed.altitude == PRESSURE and not live_truth and hold_truth([tracks]):  # it corrects nothing without
        live_truth = [tracks]
    replay = Replay(model, spool_live_truth(model, live_truth, feed))
    chunks = stream_tracks(tracks, tally, feed, "Correcting")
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
