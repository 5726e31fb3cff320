"""Pair each answer with its update, and count what is lost, damaged or different."""

from array import array
from collections import deque
from typing import NamedTuple

import numpy as np

from trackalt_bridge.records import ANSWER_NUMBERS, Answers, Status, track_ids
from trackalt_bridge.wire.protocol import UpdateFormat
from trackalt_edge.engine import differing
from trackalt_hardware.harness.script import Step

# Wider than any format's rounding of a time. It only spares decoding the answers that cannot be the one.
_NEAR_S = 0.01


class Awaited(NamedTuple):
    step: Step
    sent_at: float


class Ledger:
    """`tolerance` is as for `differing`: zero asks for identical numbers."""

    def __init__(self, wire: UpdateFormat, tolerance: float, keep: bool) -> None:
        self.tolerance = tolerance
        self.awaited: deque[Awaited] = deque()
        self.awaited_bytes = 0
        self.latencies_s = array("f")
        self.sent = self.identical = self.mismatched = self.garbled = self.unasked = 0
        self.largest_difference_m = 0.0
        self.first_mismatch = ""
        self.answered_at = 0.0
        # With `keep`: the device's records, by their steps' numbers.
        self.kept: dict[int, bytes] = {}
        self._wire, self._keep = wire, keep
        self._first_passed_over: Step | None = None

    @property
    def answered(self) -> int:
        return len(self.latencies_s)

    def expect(self, step: Step, now: float) -> None:
        self.awaited.append(Awaited(step, now))
        self.awaited_bytes += len(step.sent)
        self.sent += 1

    def take(self, record: bytes, now: float) -> None:
        """Account for a record that is not a status."""
        if self.awaited and record == self.awaited[0].step.expected:
            self.identical += 1
            self._settle(0, record, now)
        elif (answer := self._wire.answers.decode(record)) is None:
            self.garbled += 1
        elif (found := self._find(answer)) is None:
            self.unasked += 1
        else:
            place, expected, agrees = found
            self._compare(answer, expected, agrees)
            self._settle(place, record, now)

    def first_lost(self) -> str:
        """Which update was the first to get no answer, if any."""
        step = self._first_passed_over or (self.awaited[0].step if self.awaited else None)
        expected = self._wire.answers.decode(step.expected) if step else None
        return "" if expected is None else _subject(expected)

    def _find(self, answer: Answers) -> tuple[int, Answers, bool] | None:
        """By time and track, so that a lost answer leaves the rest in step. Of twins, one that agrees is taken."""
        time, subject, first = float(answer["time"][0]), _subject(answer), None
        for place, (step, _) in enumerate(self.awaited):
            expected = self._wire.answers.decode(step.expected) if abs(step.time - time) < _NEAR_S else None
            if expected is not None and _subject(expected) == subject:
                if answer["checked"] == expected["checked"] and not differing(answer, expected, self.tolerance)[0]:
                    return place, expected, True
                first = first or (place, expected, False)
        return first

    def _compare(self, answer: Answers, expected: Answers, agrees: bool) -> None:
        differences = []
        for name in ANSWER_NUMBERS:
            theirs, ours = float(answer[name][0]), float(expected[name][0])
            if theirs != ours and not (np.isnan(theirs) and np.isnan(ours)):
                differences.append(f"{name} {theirs} instead of {ours}")
                if np.isfinite(theirs - ours):
                    self.largest_difference_m = max(self.largest_difference_m, round(abs(theirs - ours), 1))
        if answer["status"] != expected["status"]:
            differences.append(f"status {_status(answer)} instead of {_status(expected)}")
        if answer["checked"] != expected["checked"]:
            differences.append("no checksum" if expected["checked"] else "a checksum that was not asked for")
        self.identical += not differences
        if not agrees:
            self.mismatched += 1
            self.first_mismatch = self.first_mismatch or f"{_subject(answer)} has {', '.join(differences)}"

    def _settle(self, place: int, record: bytes, now: float) -> None:
        if place:  # answers come in order, so those before it are lost
            self._first_passed_over = self._first_passed_over or self.awaited[0].step
        for _ in range(place + 1):
            step, sent_at = self.awaited.popleft()
            self.awaited_bytes -= len(step.sent)
        self.latencies_s.append(now - sent_at)
        self.answered_at = now
        if self._keep:
            self.kept[step.number] = record


def _subject(answer: Answers) -> str:
    return f"track {track_ids(answer)[0].decode(errors='backslashreplace')!r} at {answer['time'][0]}"


def _status(answer: Answers) -> str:
    number = answer["status"][0]
    return next((status.name.lower() for status in Status if status == number), str(number))
