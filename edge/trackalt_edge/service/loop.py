"""The service loop: wait for the inlets and the outlet, answer what comes, and keep house."""

import functools
import gc
import logging
import select
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from trackalt_bridge.records import Updates
from trackalt_bridge.wire.protocol import Reset
from trackalt_edge.engine import Engine
from trackalt_edge.service.inlet import Inlet
from trackalt_edge.service.log_limit import LogLimit
from trackalt_edge.service.monitor import Monitor
from trackalt_edge.service.outlet import Outlet
from trackalt_edge.service.saved_calibration import SavedCalibration
from trackalt_edge.service.stopping import StopRequest
from trackalt_edge.service.truth_inlet import TruthInlet
from trackalt_edge.service.watchdog import report_alive
from trackalt_edge.status import StatusRecord, status_of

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
    """One engine between one inlet and one outlet, which may also hear truth."""

    def __init__(
        self, engine: Engine, inlet: Inlet, outlet: Outlet, truth: TruthInlet | None, state_folder: Path | None
    ) -> None:
        self._engine, self._inlet, self._outlet, self._truth = engine, inlet, outlet, truth
        ports = dict.fromkeys([inlet.port, outlet.port])
        self._ports = [*ports, *([truth.port] if truth else [])]
        # A port that is also read shows its hang-up to the inlet, after its last bytes.
        self._watched = outlet.port if len(ports) > 1 and outlet.port.may_go else None
        self._monitor: Monitor | None = None
        self._warnings: list[str] = []
        self._reopened = 0
        self._status_due = self._due = self._read_at = 0.0
        # A replay announces itself with a reset. Where there is none, only its pace gives it away.
        live_only = not inlet.port.patient and (inlet.port.datagrams or not inlet.wire.reset)
        self._saved = SavedCalibration(state_folder, engine, live_only) if state_folder else None

    @property
    def title(self) -> str:
        model_id = self._engine.model.manifest.model_id
        return f"Model {model_id} is answering {self._inlet.port.name} on {self._outlet.port.name}"

    def serve(self, stop: StopRequest, monitor: Monitor | None = None) -> None:
        """Answer until the input ends, the output's pipe is closed, or `stop` is made."""
        self._monitor, inlet, outlet = monitor, self._inlet, self._outlet
        log.info("%s.", self.title)
        gc.freeze()  # so that no collection ever pauses an answer to look through the libraries
        gc.enable()
        log.addFilter(limit := LogLimit())
        try:
            with suppress(BrokenPipeError):
                self._report()
                while not (stop.made or (inlet.ended and not outlet.queued)):
                    self._take_turn(stop.fileno())
                if not inlet.ended:
                    self._report()
                self._drain()
        finally:
            if self._saved:
                self._saved.close()
            self._warn(status := self._look())
            log.removeFilter(limit)
        dropped = status.dropped + status.queued
        log.info("Stopped: %d updates, %d unreadable, %d dropped.", status.updates, status.unreadable, dropped)

    def _take_turn(self, stop_at: int) -> None:
        inlet, outlet = self._inlet, self._outlet
        reads = not (inlet.ended or (outlet.queued and not outlet.may_drop))
        in_at, out_at = inlet.port.fileno() if reads else _NOBODY, outlet.port.fileno()
        truth_at, watched_at = self._truth_at(), out_at if self._watched else _NOBODY
        poller = _poller((stop_at, in_at, truth_at), out_at if outlet.queued else _NOBODY, watched_at)
        awaits = reads and inlet.decoder.awaits_next
        alarm = self._read_at + SILENCE_S if awaits else self._due
        ready = dict(poller.poll(1000 * max(alarm - time.monotonic(), 0)))
        truth = self._truth if truth_at in ready else None
        if out_at in ready:
            self._write(ready[out_at])
        if ready.get(in_at, select.POLLOUT) != select.POLLOUT and not inlet.port.gone:
            self._answer(inlet.read(_READ_BYTES_WHEN_BEHIND if outlet.queued else _READ_BYTES), truth)
            self._read_at = time.monotonic()
        elif awaits and time.monotonic() >= alarm:
            self._answer(inlet.read_silence())
        elif truth:
            truth.read()
        gone = outlet.port.fileno() != out_at or self._truth_at() != truth_at
        if gone or (reads and (inlet.ended or inlet.port.fileno() != in_at)):
            self._report()  # an input has ended, or a port has gone
        elif time.monotonic() >= self._due:
            self._keep_house()

    def _truth_at(self) -> int:
        return self._truth.fileno() if self._truth else _NOBODY

    def _write(self, events: int) -> None:
        self._outlet.flush()
        if self._watched and events != select.POLLOUT:
            self._watched.lose()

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
                self._outlet.answer(answers := self._engine.answer(event))
                if self._monitor:
                    self._monitor.note(answers)

    def _keep_house(self) -> None:
        back = [port for port in self._ports if port.gone and port.reopen()]
        for port in back:
            log.info("%s is open now.", port.name)
            self._reopened += 1
            if port is self._outlet.port:
                self._outlet.start_afresh()
            if port is self._inlet.port:
                self._answer(self._inlet.start_afresh())
        if self._saved:
            self._saved.save_if_due()
        if back or time.monotonic() >= self._status_due:
            self._report(routine=True)
        if self._monitor:
            self._monitor.show(msgspec.structs.replace(self._look(), warnings=self._warnings))
        self._set_alarm()

    def _set_alarm(self) -> None:
        busy = self._monitor or any(port.gone for port in self._ports)
        self._due = min(self._status_due, time.monotonic() + HOUSEKEEPING_EVERY_S) if busy else self._status_due

    def _look(self) -> StatusRecord:
        """The status now, with the engine's warnings only."""
        status = status_of(self._engine)
        self._inlet.describe(status)
        self._outlet.describe(status)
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
            *self._outlet.warnings(),
        ]
        for warning in status.warnings:
            if warning not in self._warnings:
                log.warning(warning)  # as its own template, so that each warning has its own limit
        self._warnings = status.warnings

    def _report(self, routine: bool = False) -> None:
        self._warn(status := self._look())
        if not (routine and self._inlet.ended):
            self._outlet.report(status, routine)
        report_alive(status)
        self._status_due = time.monotonic() + STATUS_EVERY_S
        self._set_alarm()

    def _drain(self) -> None:
        """Write what time allows of the queue."""
        deadline, outlet = time.monotonic() + STOP_WITHIN_S, self._outlet
        while outlet.queued and not outlet.port.gone and (left_s := deadline - time.monotonic()) > 0:
            if _poller((), outlet.port.fileno(), _NOBODY).poll(left_s * 1000):
                outlet.flush()


@functools.lru_cache(maxsize=16)
def _poller(reading: tuple[int, ...], writing: int, watching: int) -> "select.poll":
    """Errors and hang-ups are reported for every descriptor, and are all that is reported for the one `watching`."""
    poller = select.poll()
    for descriptor in {*reading, writing, watching} - {_NOBODY}:
        poller.register(descriptor, select.POLLIN * (descriptor in reading) | select.POLLOUT * (descriptor == writing))
    return poller
