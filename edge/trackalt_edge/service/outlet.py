"""Where answers go out: a port, its encoder and its queue."""

import math
import time
from enum import Enum, auto

import msgspec
import numpy as np

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS, Outbox
from trackalt_bridge.ports.port import Port
from trackalt_bridge.records import ANSWER, Answers, Updates, blank_updates
from trackalt_bridge.wire.outputs import Output
from trackalt_edge.status import OutputCounts, StatusRecord

# One of several outputs that has taken nothing for this long is no longer waited for.
STALLED_AFTER_S = 1.0


class Patience(Enum):
    """Whether the service stops reading while an outlet has answers queued. Otherwise its oldest are dropped."""

    NONE = auto()
    WHILE_IT_MOVES = auto()
    ENDLESS = auto()

    @classmethod
    def between(cls, source: Port, sink: Port, outputs: int) -> "Patience":
        """A file or a pipe can wait, but one output must not hold up another."""
        if outputs == 1:
            return cls.ENDLESS if source.patient or sink.patient else cls.NONE
        return cls.WHILE_IT_MOVES if source.patient else cls.NONE


class Outlet(Outbox):
    """It never waits."""

    def __init__(self, port: Port, output: Output, patience: Patience, status_every_s: float | None = None) -> None:
        super().__init__(port, output.framing, may_drop=patience is not Patience.ENDLESS)
        self._output, self._patience = output, patience
        self._status_every_s = output.status_every_s if status_every_s is None else status_every_s
        self._sent, self._dropped_before, self._refusal = 0, 0, ""
        self._moved_at = self._reported_at = time.monotonic()
        sample = blank_updates(1)  # loads the compiled code, so that the first answer is as quick as any
        sample["time"] = sample["lat_deg"] = sample["lon_deg"] = 1.0
        output.encode(sample, np.zeros(1, ANSWER))

    def is_awaited(self) -> bool:
        """Whether reading waits for it now."""
        if not self.queued or self._patience is not Patience.WHILE_IT_MOVES:
            return bool(self.queued) and self._patience is Patience.ENDLESS
        return time.monotonic() < self._moved_at + STALLED_AFTER_S

    def answer(self, updates: Updates, answers: Answers) -> None:
        self._sent += len(answers)
        queued = self.queued
        try:
            self.send(self._output.encode(updates, answers), len(answers))
        except InputError as refusal:
            self.dropped += len(answers)
            self._refusal = f"Nothing is sent to {self.port.name}. {refusal}"
        if not queued:
            self._moved_at = time.monotonic()

    def flush(self) -> None:
        """Once `poll` says that the port has room."""
        super().flush()
        self._moved_at = time.monotonic()

    def counts(self) -> OutputCounts:
        # Room for the status itself, so that its counts hold for what the reader gets.
        self.make_room(not self.port.gone and self._status_every_s < math.inf)
        queued = self.unsent_answers()
        return OutputCounts(self._sent - self.dropped - queued, self.dropped, queued)

    def warnings(self) -> list[str]:
        """About the time since the last call."""
        before, self._dropped_before = self._dropped_before, self.dropped
        warning = f"Answers are being dropped: {self.port.name} does not take them as fast as they come."
        return [self._refusal or warning] if self.dropped > before else []

    def report(self, status: StatusRecord, routine: bool) -> None:
        if self.port.gone or not self._output.encode_status or self._status_every_s == math.inf:
            return
        now = time.monotonic()
        # Behind a stalled pipe nothing is dropped, so routine status lines would pile up for ever.
        if not (routine and (self.queued > MAX_QUEUED_ANSWERS + 1 or now < self._reported_at + self._status_every_s)):
            self._reported_at = now
            self.send(self._output.encode_status(msgspec.json.encode(status)), 1, are_answers=False)
