"""Time a whole process over a port, from another core, and make sure that it answers every update."""

import os
import re
import select
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from trackalt_bridge.errors import InputError
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS
from trackalt_bridge.records import Floats, Status, Updates, track_ids
from trackalt_bridge.wire.protocol import UpdateFormat
from trackalt_hardware.local_run import LocalRun, Started

# How a status's own keys start, in every format.
STATUS_START = b'"model_id":'
# A first start compiles, which takes minutes on a small board.
READY_WITHIN_S = 1800.0
ANSWER_WITHIN_S = 20.0
# Long enough for the process to fall asleep between lone updates.
PAUSE_S = 0.0005

_BLOCK_UPDATES = 1000
# Linux's usual receive buffer holds this many datagrams.
_DATAGRAMS_AHEAD = 64
_SAMPLES = 500


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Keep this thread, and the processes that it starts, on one core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def measured_core() -> int:
    """The core for what is timed. The driver takes the lowest."""
    if not hasattr(os, "sched_getaffinity"):
        raise InputError("Measuring speed needs Linux. Run this on the device.")
    return max(os.sched_getaffinity(0))


def memory_mb(pid: int, kind: str = "VmHWM") -> float:
    """A size in proc_pid_status(5), by default the most that the process has had resident. It is 0 once that ends."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:")) * 1024 / 1e6


class Driver:
    """Starts a command, by default on a pty, and waits for its first status. Closing it stops the command."""

    def __init__(
        self, command: Sequence[str], wire: UpdateFormat, start: Callable[[Sequence[str]], Started] = LocalRun
    ) -> None:
        self.ok_share = 0.0  # of a sample of the latest answers
        self._wire, self._unfinished = wire, b""
        self._received: list[bytes] = []
        measured, self._core = measured_core(), min(os.sched_getaffinity(0))
        self._has_own_core = measured != self._core
        with ExitStack() as stack:
            started = time.perf_counter()
            with pinned(measured):
                self._run = start(command)
            stack.callback(self._run.close)
            self._to, self._back = self._run.to, self._run.back
            while not self._received:
                self._wait(False, READY_WITHIN_S)
                self._receive()
            self.ready_s = time.perf_counter() - started
            os.write(self._to, wire.reset)  # a model may remember a vendor's columns
            self.close = stack.pop_all().close

    def cost_us(self, updates: Updates) -> float:
        """Time per update when they come as fast as they are taken, with no more unanswered than may be queued."""
        alone, size = bool(self._run.datagram_updates), self._run.datagram_updates or _BLOCK_UPDATES
        blocks = [self._wire.encode(updates[at : at + size]) for at in range(0, len(updates), size)]
        data, ends = memoryview(b"".join(blocks)), np.cumsum([len(block) for block in blocks]).tolist()
        blocks_ahead = _DATAGRAMS_AHEAD if alone else MAX_QUEUED_ANSWERS // size - 2
        written = answered = 0
        self._received, datagrams = [], iter(blocks)
        with pinned(self._core):
            started = time.perf_counter()
            while answered < len(updates):
                end = ends[min(answered // size + blocks_ahead, len(ends) - 1)]
                readable, writable = self._wait(written < end, ANSWER_WITHIN_S)
                while writable and written < end:
                    written += os.write(self._to, next(datagrams) if alone else data[written:end])
                    writable = alone
                if readable:
                    answered += self._receive()
            elapsed_s = time.perf_counter() - started
        self._check(updates)
        return elapsed_s / len(updates) * 1e6

    def latencies_us(self, updates: Updates) -> Floats:
        """For each update, sent alone: from the one write that holds it to the read that brings its answer."""
        records = [self._wire.encode(updates[row : row + 1]) for row in range(len(updates))]
        latencies_s = []
        self._received = []
        with pinned(self._core):
            for record in records:
                time.sleep(PAUSE_S)
                answered, started = 0, time.perf_counter()
                os.write(self._to, record)
                while not answered:
                    # Spinning leaves the driver's own waking out of the figure.
                    while self._has_own_core and time.perf_counter() < started + 0.01:
                        if select.select([self._back], [], [], 0)[0]:
                            break
                    else:
                        self._wait(False, ANSWER_WITHIN_S)
                    arrived = time.perf_counter()
                    answered = self._receive()
                latencies_s.append(arrived - started)
        self._check(updates)
        return np.array(latencies_s) * 1e6

    def memory_mb(self, kind: str = "VmHWM") -> float:
        return memory_mb(self._run.process.pid, kind)

    def idle_cpu_percent(self, wait_s: float) -> float:
        before_s = self._cpu_s()
        time.sleep(wait_s)
        return (self._cpu_s() - before_s) / wait_s * 100

    def _cpu_s(self) -> float:
        # proc_pid_stat(5): utime and stime are fields 14 and 15, and the name in brackets is field 2.
        user, system = Path(f"/proc/{self._run.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def _wait(self, to_write: bool, within_s: float) -> tuple[bool, bool]:
        """Whether there are answers to read, and whether there is room to write."""
        deadline = time.monotonic() + within_s
        while time.monotonic() < deadline:
            readable, writable, _ = select.select([self._back], [self._to] * to_write, [], 0.2)
            if readable or writable:
                return bool(readable), bool(writable)
            self._require_running()
        raise InputError(f"No answer came for {within_s:g} s. Measure again on a quiet machine.")

    def _require_running(self) -> None:
        if self._run.ended:
            raise InputError(f"The measured process ended: {self._run.messages()}")

    def _receive(self) -> int:
        """Read what waits, and count the answers that it completes."""
        if not (data := os.read(self._back, 2**16)):
            self._require_running()
        data = self._unfinished + data
        end = data.rfind(self._wire.answers.terminator) + 1
        whole, self._unfinished = data[:end], data[end:]
        if whole:
            self._received.append(whole)
        statuses = whole.count(STATUS_START)
        answers = whole.count(self._wire.answers.terminator) - statuses
        # A service that has lost an answer still reports its status, so waiting for the answer would never time out.
        if statuses and re.search(rb'"(unreadable|dropped)":[1-9]', whole):
            raise InputError(f"The measured process lost updates. Its status: {whole[whole.index(STATUS_START) :]!r}")
        return answers

    def _check(self, updates: Updates) -> None:
        """There must be as many answers as updates, and each of a sample must be for its own update's track."""
        records = b"".join(self._received).split(self._wire.answers.terminator)[:-1]
        records = [record for record in records if STATUS_START not in record]
        if len(records) != len(updates):
            raise InputError(f"{len(updates):,} updates got {len(records):,} answers, so the timing is void.")
        oks = []
        for row in np.linspace(0, len(updates) - 1, _SAMPLES).astype(int):
            answer = self._wire.answers.decode(records[row])
            if answer is None or track_ids(answer)[0] != track_ids(updates)[row]:
                raise InputError(f"Update {row + 1:,} got the answer {records[row]!r}, so the timing is void.")
            oks.append(answer["status"][0] == Status.OK)
        self.ok_share = float(np.mean(oks))
