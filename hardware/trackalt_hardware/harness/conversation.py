"""The conversation with a device: greet it, send a script at a pace, and leave it reset."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from trackalt_bridge.wire.csv.encoder import UPDATE_HEADER
from trackalt_bridge.wire.protocol import UpdateFormat
from trackalt_edge.status import StatusRecord
from trackalt_hardware.harness.ledger import Ledger
from trackalt_hardware.harness.link import DeviceFailed, Link
from trackalt_hardware.harness.live_truth import TruthLine
from trackalt_hardware.harness.script import Step

log = logging.getLogger("trackalt")

# What is in flight fits the 4 KB that Linux keeps for a serial port's input, so a device that stalls loses none.
IN_FLIGHT = 24
_IN_FLIGHT_BYTES = 4000
# A tracker does not wait for answers, so neither does a paced replay, until it is this far ahead.
_PACED_IN_FLIGHT = 10_000
_RESET_EVERY_S = 1.0
_LAST_STATUS_WITHIN_S = 2.0
_PROGRESS_EVERY_S = 10.0


class WrongModel(DeviceFailed):
    """The device answers with another model than ours."""


class Conversation:
    """Each stage raises `DeviceFailed` if there is no point in going on."""

    def __init__(self, link: Link, wire: UpdateFormat, model_id: str, ledger: Ledger, truth: TruthLine | None) -> None:
        self.first_status: StatusRecord | None = None
        self.last_status: StatusRecord | None = None
        # From the first update to the last answer.
        self.duration_s = 0.0
        self.sent_bytes = self.received_bytes = 0
        self.behind_s = 0.0  # the most that an update was sent after its time
        self._link, self._wire, self._model_id, self._ledger = link, wire, model_id, ledger
        self._truth, self._paused_s, self._timeout_s = truth, 0.0, math.inf

    def greet(self, timeout_s: float) -> None:
        """Reset the device again and again, since one that is still starting discards its input.

        Where there is no reset, wait instead for a status which shows that the device has read nothing yet.
        """
        deadline, ask_at = time.monotonic() + timeout_s, 0.0
        while (now := time.monotonic()) < deadline:
            if now >= ask_at:
                self._link.send(self._wire.reset)
                ask_at = now + _RESET_EVERY_S
            for record in self._link.exchange(min(ask_at, deadline) - now):
                status = self._status_in(record)
                if status and status.updates and not self._wire.reset:
                    raise DeviceFailed(
                        f"The device has already read {status.updates:,} updates, and ASTERIX and UDP have no reset. "
                        "Disconnect its feed and restart its service."
                    )
                if status and self._truth and not status.truth:
                    raise DeviceFailed(
                        "The device has no truth port. Give its `run` --truth, or leave out --live-truth."
                    )
                if status and status.tracks == 0:  # a status with tracks was written before the reset
                    self.first_status = status
                    self._link.send(self._wire.reset)  # it may have just started, and missed every reset so far
                    return
        raise DeviceFailed(self._why_no_greeting(timeout_s))

    def play(self, batches: Iterator[list[Step]], pace: float | None, timeout_s: float) -> None:
        """Send every step, at `pace` times the recorded speed, or with None as fast as answers come back."""
        link, ledger, self._timeout_s = self._link, self._ledger, timeout_s
        upcoming: deque[Step] = deque()
        started_at = logged_at = self._now()
        sent_before, received_before = link.sent_bytes, link.received_bytes
        while True:
            wait_s = self._send_due(upcoming, batches, pace, started_at)
            if not ledger.awaited and not upcoming:
                return
            records, answered = link.exchange(min(wait_s, timeout_s, 1.0)), ledger.answered
            now = self._now()
            for record in records:
                self._take(record, now)
            if ledger.answered > answered:
                self.duration_s = now - started_at
                self.sent_bytes = link.sent_bytes - sent_before
                self.received_bytes = link.received_bytes - received_before
            # One lost answer before a pause in the recording is not yet a silent device.
            elif len(ledger.awaited) >= IN_FLIGHT or (ledger.awaited and wait_s == math.inf):
                asked_at = ledger.awaited[min(len(ledger.awaited), IN_FLIGHT) - 1].sent_at
                if now - max(ledger.answered_at, asked_at) > timeout_s:
                    raise DeviceFailed(f"The device gave no awaited answer for {timeout_s:g} s.")
            if now - logged_at > _PROGRESS_EVERY_S:
                log.info("%d updates sent, %d answered", ledger.sent, ledger.answered)
                logged_at = now

    def part(self) -> None:
        """Reset the device, so that the replay's tracks and calibration do not colour live answers."""
        # Without our header, the device goes back to a vendor's columns.
        self._link.send(self._wire.reset.removesuffix(UPDATE_HEADER))
        deadline, before = time.monotonic() + _LAST_STATUS_WITHIN_S, self.last_status
        while self._wire.reset and self.last_status is before and (left_s := deadline - time.monotonic()) > 0:
            for record in self._link.exchange(left_s):
                self._take(record, self._now())

    def _now(self) -> float:
        """A clock that stands still during our own work, so that this is not the device's latency."""
        return time.monotonic() - self._paused_s

    def _send_due(
        self, upcoming: deque[Step], batches: Iterator[list[Step]], pace: float | None, started_at: float
    ) -> float:
        """Returns the time until the next step is due: infinite at the end, or if it must wait for answers."""
        ledger = self._ledger
        while upcoming or self._refill(upcoming, batches):
            step, now = upcoming[0], self._now()
            if pace is None:
                full = len(ledger.awaited) >= IN_FLIGHT or ledger.awaited_bytes + len(step.sent) > _IN_FLIGHT_BYTES
                if full and ledger.awaited and step.sent:
                    break
            elif len(ledger.awaited) >= _PACED_IN_FLIGHT:
                break
            elif (early_s := started_at + step.due_s / pace - now) > 0 and step.sent:
                return early_s
            else:
                self.behind_s = max(self.behind_s, -early_s)
            if self._truth and step.truth:
                with self._pause():
                    self._truth.send(step.truth, self._timeout_s)
            self._link.send(step.sent)
            ledger.expect(upcoming.popleft(), now)
        return math.inf

    def _refill(self, upcoming: deque[Step], batches: Iterator[list[Step]]) -> bool:
        with self._pause():
            upcoming.extend(next(batches, []))
        return bool(upcoming)

    @contextmanager
    def _pause(self) -> Iterator[None]:
        began_at = time.monotonic()
        yield
        self._paused_s += time.monotonic() - began_at

    def _take(self, record: bytes, now: float) -> None:
        awaited = self._ledger.awaited
        if (awaited and record == awaited[0].step.expected) or not self._status_in(record):
            self._ledger.take(record, now)

    def _status_in(self, record: bytes) -> StatusRecord | None:
        try:
            status = msgspec.json.decode(self._wire.answers.decode_status(record) or b"", type=StatusRecord)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        self.last_status = status
        if status.model_id != self._model_id:
            raise WrongModel(f"The device runs model {status.model_id}, not {self._model_id}.")
        return status

    def _why_no_greeting(self, timeout_s: float) -> str:
        if self.last_status:
            return (
                f"The device kept its tracks through {timeout_s:g} s of resets. "
                "Check the wire to its input, and disconnect any other feed."
            )
        if received := self._link.received_bytes:
            return (
                f"The device sent {received:,} bytes in {timeout_s:g} s, but they are garbled or not "
                f"{self._wire.name}: none was a status. Check --baud, --parity and --format, and the ground wire."
            )
        return (
            f"The device was silent for {timeout_s:g} s. Check the wiring and the baud rate, and that it runs "
            "`trackalt run` with its --in on our --port, and its --out on the same or on our --answers."
        )
