"""The service loop: wait for the inlets and the outlets, answer what comes, and keep house."""

import functools
import gc
import logging
import math
import select
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from trackalt_bridge.records import ANSWER, Updates
from trackalt_bridge.wire.protocol import Reset
from trackalt_edge.engine import Engine
from trackalt_edge.service.inlet import Inlet
from trackalt_edge.service.log_limit import LogLimit
from trackalt_edge.service.monitor import Monitor
from trackalt_edge.service.outlet import STALLED_AFTER_S, Outlet
from trackalt_edge.service.saved_calibration import SavedCalibration
from trackalt_edge.service.stopping import StopRequest
from trackalt_edge.service.truth_inlet import TruthInlet
from trackalt_edge.service.watchdog import report_alive
from trackalt_edge.status import StatusRecord, status_of

if TYPE_CHECKING:
    from trackalt_edge.service.web import StatusServer

log = logging.getLogger("trackalt")

STATUS_EVERY_S = 5.0
HOUSEKEEPING_EVERY_S = 0.5
# After SIGTERM, a slow or dead reader gets this long to take what is queued.
STOP_WITHIN_S = 3.0
# Longer than a USB adapter holds bytes back, and than a byte takes at 300 baud.
SILENCE_S = 0.05

_READ_BYTES = 2**18
# While answers are queued, small reads give the output more turns, so that a reader that can keep up loses nothing.
_READ_BYTES_WHEN_BEHIND = 2**12
# As a port's descriptor, this is not waited for.
_NOBODY = -1


class Service:
    """One engine between one inlet and its outlets, which may also hear truth."""

    def __init__(
        self, engine: Engine, inlet: Inlet, outlets: list[Outlet], truth: TruthInlet | None, state_folder: Path | None
    ) -> None:
        self._engine, self._inlet, self._outlets, self._truth = engine, inlet, outlets, truth
        self._ports = [*dict.fromkeys([inlet.port, *(each.port for each in outlets)]), *([truth.port] if truth else [])]
        # A port that is also read shows its hang-up to the inlet, after its last bytes.
        self._watched = [each.port for each in outlets if each.port is not inlet.port and each.port.may_go]
        self._server: StatusServer | None = None
        self._monitor: Monitor | None = None
        self._warnings: list[str] = []
        self._reopened, self._lone_answer = 0, np.zeros(1, ANSWER)
        self._status_due = self._due = self._read_at = 0.0
        # A replay announces itself with a reset. Where there is none, only its pace gives it away.
        live_only = not inlet.port.patient and (inlet.port.datagrams or not inlet.wire.reset)
        self._saved = SavedCalibration(state_folder, engine, live_only) if state_folder else None

    @property
    def title(self) -> str:
        model_id, outputs = self._engine.model.manifest.model_id, ", ".join(each.port.name for each in self._outlets)
        return f"Model {model_id} is answering {self._inlet.port.name} on {outputs}"

    def serve(self, stop: StopRequest, monitor: Monitor | None = None, server: "StatusServer | None" = None) -> None:
        """Answer until the input ends, the output's pipe is closed, or `stop` is made."""
        self._monitor, self._server, inlet = monitor, server, self._inlet
        log.info("%s.", self.title)
        gc.freeze()  # so that no collection ever pauses an answer to look through the libraries
        gc.enable()
        log.addFilter(limit := LogLimit())
        try:
            with suppress(BrokenPipeError):
                self._report()
                while not (stop.made or (inlet.ended and self._is_all_out())):
                    self._take_turn(stop.fileno())
                if not inlet.ended:
                    self._report()
                self._drain()
        finally:
            if self._saved:
                self._saved.close()
            self._warn(status := self._look())
            log.removeFilter(limit)
        dropped = sum(each.dropped + each.unsent_answers() for each in self._outlets)
        log.info("Stopped: %d updates, %d unreadable, %d dropped.", status.updates, status.unreadable, dropped)

    def _is_all_out(self) -> bool:
        """After the input's end, one of several outputs that has stalled is not waited for."""
        return not any(each.is_awaited() if len(self._outlets) > 1 else each.queued for each in self._outlets)

    def _take_turn(self, stop_at: int) -> None:
        inlet, queued = self._inlet, [each for each in self._outlets if each.queued]
        held_up = bool(queued) and any(each.is_awaited() for each in queued)
        reads = not (inlet.ended or held_up)
        in_at, truth_at = inlet.port.fileno() if reads else _NOBODY, self._truth.fileno() if self._truth else _NOBODY
        writing = tuple([each.port.fileno() for each in queued])
        poller = _poller((stop_at, in_at, truth_at), writing, tuple([port.fileno() for port in self._watched]))
        awaits = reads and inlet.decoder.awaits_next
        alarm = self._read_at + SILENCE_S if awaits else self._due
        gone, only_updates = [port.gone for port in self._ports], [(in_at, select.POLLIN)]
        limit_bytes = _READ_BYTES_WHEN_BEHIND if queued else _READ_BYTES
        ready = poller.poll(1000 * max(min(alarm - time.monotonic(), STALLED_AFTER_S if held_up else math.inf), 0))
        # An update waits for every step from here on, so the usual turn takes none that it can do without.
        readable = [in_at] if ready == only_updates else self._tend_outputs(dict(ready), queued, writing)
        truth = self._truth if truth_at in readable else None
        if in_at in readable and not inlet.port.gone:
            self._answer(inlet.read(limit_bytes), truth)
            self._read_at = time.monotonic()
        elif awaits and time.monotonic() >= alarm:
            self._answer(inlet.read_silence())
        elif truth:
            truth.read()
        if (reads and inlet.ended) or gone != [port.gone for port in self._ports]:
            self._report()
        elif time.monotonic() >= self._due:
            self._keep_house()

    def _tend_outputs(self, ready: dict[int, int], queued: list[Outlet], writing: tuple[int, ...]) -> list[int]:
        """Write where there is room, and give up ports that have hung up. Returns the descriptors to be read."""
        for outlet, out_at in zip(queued, writing, strict=True):
            if ready.get(out_at, select.POLLIN) != select.POLLIN:
                outlet.flush()
        for port in self._watched:
            if ready.get(port.fileno(), select.POLLOUT) != select.POLLOUT:
                port.lose()
        return [descriptor for descriptor, events in ready.items() if events != select.POLLOUT]

    def _answer(self, events: Iterable[Updates | Reset], waiting: TruthInlet | None = None) -> None:
        for event in events:
            if isinstance(event, Reset):
                self._engine.reset()
                if self._saved:
                    self._saved.note_reset()
                self._report()
            else:
                if waiting:
                    waiting.catch_up(event)
                answers = self._lone_answer if len(event) == 1 else np.zeros(len(event), ANSWER)
                self._engine.answer_into(event, answers)
                for outlet in self._outlets:
                    outlet.answer(event, answers)
                if self._monitor:
                    self._monitor.note(answers)

    def _keep_house(self) -> None:
        back = [port for port in self._ports if port.gone and port.reopen()]
        for port in back:
            log.info("%s is open now.", port.name)
            self._reopened += 1
            for outlet in self._outlets:
                if port is outlet.port:
                    outlet.start_afresh()
            if port is self._inlet.port:
                self._answer(self._inlet.start_afresh())
        if self._saved:
            self._saved.save_if_due()
        if back or time.monotonic() >= self._status_due:
            self._report(routine=True)
        if self._monitor or self._server:
            status = msgspec.structs.replace(self._look(), warnings=self._warnings)
            if self._monitor:
                self._monitor.show(status)
            if self._server:
                self._server.status = status
        self._set_alarm()

    def _set_alarm(self) -> None:
        busy = self._monitor or self._server or any(port.gone for port in self._ports)
        self._due = min(self._status_due, time.monotonic() + HOUSEKEEPING_EVERY_S) if busy else self._status_due

    def _look(self) -> StatusRecord:
        """The status now, with the engine's warnings only."""
        status = status_of(self._engine)
        self._inlet.describe(status)
        counts = {each.port.name: each.counts() for each in self._outlets}
        status.answered, status.dropped, status.queued = msgspec.structs.astuple(next(iter(counts.values())))
        status.outputs = counts if len(counts) > 1 else msgspec.UNSET
        status.time, status.device = round(time.time(), 1), socket.gethostname()
        if self._truth:
            self._truth.describe(status)
        status.reopened = self._reopened
        if self._saved:
            status.calibration_resumed = self._saved.resumed
        return status

    def _warn(self, status: StatusRecord) -> None:
        """Complete the status's warnings, and log those that are new."""
        status.warnings = [
            *(port.problem for port in self._ports if port.gone),
            *self._inlet.warnings(),
            *(self._truth.warnings() if self._truth else []),
            *status.warnings,
            *(self._saved.warnings if self._saved else []),
            *(warning for each in self._outlets for warning in each.warnings()),
        ]
        for warning in status.warnings:
            if warning not in self._warnings:
                log.warning(warning)  # as its own template, so that each warning has its own limit
        self._warnings = status.warnings

    def _report(self, routine: bool = False) -> None:
        self._warn(status := self._look())
        if not (routine and self._inlet.ended):
            for outlet in self._outlets:
                outlet.report(status, routine)
        if self._server:
            self._server.status = status
        report_alive(status)
        self._status_due = time.monotonic() + STATUS_EVERY_S
        self._set_alarm()

    def _drain(self) -> None:
        """Write what time allows of the queue."""
        deadline = time.monotonic() + STOP_WITHIN_S
        while (left_s := deadline - time.monotonic()) > 0 and (
            queued := {each.port.fileno(): each for each in self._outlets if each.queued and not each.port.gone}
        ):
            for descriptor, _ in _poller((), tuple(queued), ()).poll(left_s * 1000):
                queued[descriptor].flush()


@functools.lru_cache(maxsize=32)
def _poller(reading: tuple[int, ...], writing: tuple[int, ...], watching: tuple[int, ...]) -> "select.poll":
    """Errors and hang-ups are reported for every descriptor, and are all that is reported for those `watching`."""
    poller = select.poll()
    for descriptor in {*reading, *writing, *watching} - {_NOBODY}:
        poller.register(descriptor, select.POLLIN * (descriptor in reading) | select.POLLOUT * (descriptor in writing))
    return poller
