"""Turn a recording into what to send, when to send it, and the answer to expect."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from trackalt_analysis.truth import Truth
from trackalt_bridge.days import Calendar, on_nearest_day
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import NEW_TRACK_AFTER_S, UPDATE, Updates
from trackalt_bridge.wire.protocol import Reset, UpdateFormat
from trackalt_edge.engine import Engine
from trackalt_hardware.harness.live_truth import LiveTruth

_BATCH_UPDATES = 4096


class Step(NamedTuple):
    """One update and its answer."""

    number: int
    sent: bytes  # empty if the update is among the bytes of an earlier step
    expected: bytes
    time: float
    due_s: float  # since the first step, at the recorded pace
    truth: bytes = b""  # for the truth port, ahead of the update


class Script:
    """Formats round, so the expected answers come from the bytes that are sent, and not from the recording."""

    def __init__(
        self, engine: Engine, wire: UpdateFormat, feed: Feed, datagrams: bool, keep: bool, truth: Truth | None = None
    ) -> None:
        # With `keep`: the updates as the device reads them, in the steps' order.
        self.kept: list[Updates] = []
        self._engine, self._wire, self._datagrams, self._keep = engine, wire, datagrams, keep
        self._decoder, self._calendar = wire.decoder(feed), Calendar(feed.date, in_order=True)
        self._live = LiveTruth(truth, engine) if truth else None
        self._unanswered = b""
        self._count = 0
        self._latest_time, self._due_s = -np.inf, 0.0

    def batches(self, chunks: Iterable[Updates]) -> Iterator[list[Step]]:
        """A few thousand steps at a time, so that memory does not grow with the recording."""
        for updates in chunks:
            for start in range(0, len(updates), _BATCH_UPDATES):
                if steps := self._steps(updates[start : start + _BATCH_UPDATES]):
                    yield steps

    def _steps(self, updates: Updates) -> list[Step]:
        wire = self._wire
        updates["checked"] = True
        sent: list[bytes] = []
        recorded_times: list[float] = []
        rows = bytearray()
        for record, time in zip(_records(updates, wire), updates["time"].tolist(), strict=True):
            events = [*wire.decode(self._decoder, [record], self._datagrams)]
            events += self._decoder.finish() if self._decoder.awaits_next else []
            read = [event for event in events if not isinstance(event, Reset)]
            # An update that the format cannot carry is left out. ASTERIX's decoder may wait for the next block.
            self._unanswered += record if read or not wire.terminator else b""
            for event in read:
                sent += [self._unanswered] + [b""] * (len(event) - 1)
                recorded_times += [time] * len(event)
                rows += event.tobytes()
                self._unanswered = b""
        carried = self._calendar.date(np.frombuffer(rows, UPDATE))
        truth = self._live.lines_before(recorded_times) if self._live else [b""] * len(sent)
        expected = wire.answers.encode(self._engine.answer(carried)).split(wire.answers.terminator)[:-1]
        steps = [
            Step(number, update, answer, time, self._due(time), lines)
            for number, (update, answer, time, lines) in enumerate(
                zip(sent, expected, carried["time"].tolist(), truth, strict=True), self._count
            )
        ]
        self._count += len(steps)
        if self._keep:
            if not wire.dated:  # a truth log needs the date back
                carried["time"] = on_nearest_day(carried["time"], np.array(recorded_times))
            self.kept.append(carried)
        return steps

    def _due(self, time: float) -> float:
        """A late update follows at once. So does a jump of the clock, since no track outlives it."""
        ahead_s = time - self._latest_time
        if abs(ahead_s) > NEW_TRACK_AFTER_S:
            self._latest_time = time
        elif ahead_s > 0:
            self._latest_time, self._due_s = time, self._due_s + ahead_s
        return self._due_s


def _records(updates: Updates, wire: UpdateFormat) -> list[bytes]:
    if wire.terminator:
        return [record + wire.terminator for record in wire.encode(updates).split(wire.terminator)[:-1]]
    return [wire.encode(updates[row : row + 1]) for row in range(len(updates))]
