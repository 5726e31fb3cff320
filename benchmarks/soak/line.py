"""A `trackalt run` on a pty that can be unplugged, and a count of all that it writes."""

import os
import re
import select
import time
from pathlib import Path

import msgspec

from trackalt_bridge.records import ANSWER_NUMBERS, blank_updates, track_ids
from trackalt_bridge.wire.formats import CSV
from trackalt_edge.health import LiveScore
from trackalt_hardware.bench.driver import READY_WITHIN_S, memory_mb
from trackalt_hardware.local_run import LocalRun, Pty, run_command

_SILENT_FOR_S = 60.0
_STATUS_LINE = re.compile(rb"^#(.*)\n", re.MULTILINE)
_NO_NUMBERS = b"," * (len(ANSWER_NUMBERS) + 1) + b"unusable"
# Reading back every answer would take longer than the rest of the test.
_READ_BACK_EVERY = 20


class SoakFailed(Exception):
    """The test cannot go on."""


class Counts(msgspec.Struct):
    """What we use of a status line."""

    updates: int = 0
    unreadable: int = 0
    dropped: int = 0
    tracks: int = 0
    live: LiveScore = msgspec.field(default_factory=LiveScore)


class Line:
    """`run` opens a symbolic link, as it would under /dev/serial/by-id."""

    def __init__(self, model: Path, folder: Path, truth_port: str) -> None:
        self.sent = self.answered = self.ok = self.not_finite = self.broken = self.most_tracks = self.most_aircraft = 0
        self.counts = Counts()
        self.kept: list[bytes] | None = None  # set to a list to collect answers
        self._statuses = self._reads = 0
        self._unfinished = self._awaited = b""
        self._link = folder / "port"
        self._run = LocalRun(run_command(model, "--truth", truth_port), self._link)
        self.close = self._run.close

    def await_status(self) -> None:
        before = self._statuses
        while self._statuses == before:
            self._exchange(memoryview(b""), True, READY_WITHIN_S if not before else _SILENT_FOR_S)

    def send(self, data: bytes, updates: int, reading: bool = True) -> None:
        """`updates` is how many whole ones the data holds. Without `reading`, the reader is stalled meanwhile."""
        self.sent += updates
        rest = memoryview(data)
        while rest:
            rest = rest[self._exchange(rest, reading, _SILENT_FOR_S) :]

    def catch_up(self, then: bytes = b"") -> None:
        """Wait for the answer to one more update. Being the newest, it is never dropped."""
        marker = blank_updates(1)
        marker["time"] = marker["lat_deg"] = marker["lon_deg"] = marker["checked"] = 1
        track_ids(marker)[0] = self._awaited = b"marker-%d" % self.sent
        self.send(CSV.encode(marker) + then, 1)
        deadline = time.monotonic() + _SILENT_FOR_S
        while self._awaited:
            if time.monotonic() > deadline:
                raise SoakFailed(f"Update {self.sent:,} got no answer.")
            self._exchange(memoryview(b""), True, _SILENT_FOR_S)

    def unplug(self, half_a_record: bytes) -> None:
        """With no answer on its way, since nobody could count what is lost in a cable."""
        self.catch_up(then=half_a_record)
        self._run.pty.close()
        self._run.pty, self._unfinished = Pty(self._link), b""
        self.await_status()

    def resident_mb(self) -> float:
        return memory_mb(self._run.process.pid, "VmRSS")

    def stop(self) -> int:
        """Returns the exit status, with `counts` as they were at the end."""
        self.catch_up()
        self._run.process.terminate()
        status = self._run.process.wait(_SILENT_FOR_S)
        while select.select([self._ours], [], [], 0.2)[0]:
            self._receive()
        return status

    @property
    def _ours(self) -> int:
        return self._run.pty.ours

    def _exchange(self, data: memoryview, reading: bool, within_s: float) -> int:
        """Returns how much of the data was written."""
        deadline = time.monotonic() + within_s
        while time.monotonic() < deadline and not self._run.ended:
            readable, writable, _ = select.select([self._ours] * reading, [self._ours] * bool(data), [], 0.5)
            if readable:
                self._receive()
            if readable or writable:
                return os.write(self._ours, data) if writable else 0
        raise SoakFailed(f"`run` has ended or hangs. Its log ends:\n{self._run.messages()[-2000:]}")

    def _receive(self) -> None:
        whole, end, self._unfinished = (self._unfinished + os.read(self._ours, 2**16)).rpartition(b"\n")
        answers = whole + end
        if b"#{" in answers:
            for status in _STATUS_LINE.findall(answers):
                self.counts = msgspec.json.decode(status, type=Counts)
                self.most_tracks = max(self.most_tracks, self.counts.tracks)
                self.most_aircraft = max(self.most_aircraft, self.counts.live.aircraft)
                self._statuses += 1
            answers = _STATUS_LINE.sub(b"", answers)
        answers = answers.lstrip(b"\n")  # a port that is back starts with a line end
        count = answers.count(b"\n")
        self.answered += count
        self.ok += answers.count(b",ok*")
        # A number that is not finite is written as an empty field, which only `unusable` may have.
        self.not_finite += answers.replace(_NO_NUMBERS, b"").count(b",,")
        self.not_finite += answers.count(b"nan") + answers.count(b"inf")
        self._reads += 1
        if count and not self._reads % _READ_BACK_EVERY:
            answer = CSV.answers.decode(answers[: answers.index(b"\n")])
            self.broken += answer is None or not answer["checked"][0]
        if self._awaited and self._awaited in answers:
            self._awaited = b""
        if self.kept is not None:
            self.kept.append(answers)
