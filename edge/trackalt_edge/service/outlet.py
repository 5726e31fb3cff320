"""Where answers go out: a port, its encoder and its queue."""

import msgspec
import numpy as np

from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS, Outbox
from trackalt_bridge.ports.port import Port
from trackalt_bridge.records import ANSWER, Answers
from trackalt_bridge.wire.protocol import AnswerFormat
from trackalt_edge.status import StatusRecord


class Outlet(Outbox):
    """It never waits. If it may not drop answers either, the service stops reading while any are queued."""

    def __init__(self, port: Port, wire: AnswerFormat, may_drop: bool) -> None:
        super().__init__(port, wire.terminator, may_drop)
        self._wire = wire
        self._sent = self._dropped_before = 0
        wire.encode(np.zeros(1, ANSWER))  # loads the compiled code, so that the first answer is as quick as any

    def answer(self, answers: Answers) -> None:
        self._sent += len(answers)
        self.send(self._wire.encode(answers), len(answers))

    def describe(self, status: StatusRecord) -> None:
        self.make_room(not self.port.gone)  # for the status itself, so that its counts hold for what the reader gets
        status.dropped, status.queued = self.dropped, self.unsent_answers()
        status.answered = self._sent - status.dropped - status.queued

    def warnings(self) -> list[str]:
        """About the time since the last call."""
        before, self._dropped_before = self._dropped_before, self.dropped
        warning = f"Answers are being dropped: {self.port.name} does not take them as fast as they come."
        return [warning] if self.dropped > before else []

    def report(self, status: StatusRecord, routine: bool) -> None:
        # Behind a stalled pipe nothing is dropped, so routine status lines would pile up for ever.
        if not (self.port.gone or (routine and self.queued > MAX_QUEUED_ANSWERS + 1)):
            self.send(self._wire.encode_status(msgspec.json.encode(status)), 1, are_answers=False)
