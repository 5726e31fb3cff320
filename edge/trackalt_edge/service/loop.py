"""The service loop: read updates from one port, and write answers and status lines to another."""

import dataclasses
import gc
import logging
import select
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from trackalt_bridge.days import Calendar
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.ports.opening import Port, SerialPort
from trackalt_bridge.ports.outbox import MAX_QUEUED_ANSWERS, Outbox
from trackalt_bridge.ports.udp import UdpPort
from trackalt_bridge.recording.recorder import FolderRecorder
from trackalt_bridge.records import ANSWER, Updates, blank_updates, track_ids
from trackalt_bridge.wire.protocol import Reset, WireFormat, awaits_next, context_of, skipped_by
from trackalt_edge.engine import Engine
from trackalt_edge.inference.interpreters import CPU, Runtime
from trackalt_edge.model.file import load_model
from trackalt_edge.service.diagnosis import Diagnosis
from trackalt_edge.service.log_limit import LogLimit
from trackalt_edge.service.monitor import Monitor, Snapshot
from trackalt_edge.service.saved_calibration import SavedCalibration
from trackalt_edge.service.stopping import StopRequest
from trackalt_edge.service.watchdog import report_alive

log = logging.getLogger("trackalt")

STATUS_EVERY_S = 5.0
# After SIGTERM, a slow or dead reader gets this long to take what is queued.
STOP_WITHIN_S = 3.0
REOPEN_EVERY_S = 0.5
# Longer than a USB adapter holds bytes back, and than a byte takes at 300 baud.
SILENCE_MS = 50

_READ_BYTES = 2**18
# While answers are queued, small reads give the output more turns, so that a reader that can keep up loses nothing.
_READ_BYTES_WHEN_BEHIND = 2**12
# Longer than any record, so that no format reads the one that it ends.
_SPOILER = b"\xff" * 2**13


class Service:
    """Making one loads the model and every compiled function, so that the first update is as quick as any."""

    def __init__(
        self,
        model_path: Path,
        source: Port,
        sink: Port,
        wire: WireFormat,
        feed: Feed = PLAIN_FEED,
        recorder: FolderRecorder | None = None,
        runtime: Runtime = CPU,
        state_folder: Path | None = None,
    ) -> None:
        model = load_model(model_path)
        self._manifest = model.manifest
        self._engine = Engine(model, runtime)
        self._source, self._sink, self._wire = source, sink, wire
        feed = dataclasses.replace(model.manifest.training.feed(feed), controls=not source.datagrams)
        self._decoder = wire.decoder(feed)
        self._date, self._calendar = feed.date, Calendar(feed.date, in_order=True)
        self._recorder = recorder
        # If either end is a file or a pipe nothing is dropped: reading waits for the output instead.
        self._may_drop = not (source.patient or sink.patient)
        self._outbox = Outbox(sink, wire.terminator, self._may_drop)
        self._updates = 0
        self._warnings: list[str] = []
        self._status_due = self._reopen_due = 0.0
        self._serial_ports = [port for port in dict.fromkeys([source, sink]) if isinstance(port, SerialPort)]
        self._reopened = self._dropped_before = 0
        self._last_read = b""
        self._ended = False
        self._monitor: Monitor | None = None
        self._diagnosis = Diagnosis(source.name, wire, isinstance(source, SerialPort), source.datagrams)
        self._warm_up()
        # A replay announces itself with a reset. Where there is none, only its pace gives it away.
        live_only = not source.patient and (source.datagrams or not wire.reset)
        self._saved = SavedCalibration(state_folder, self._engine, live_only) if state_folder else None

    def serve(self, stop: StopRequest, monitor: Monitor | None = None) -> None:
        """Answer until the input ends, the output's pipe is closed, or `stop` is made."""
        self._monitor = monitor
        log.info("Model %s is answering %s on %s.", self._manifest.model_id, self._source.name, self._sink.name)
        gc.freeze()  # so that no collection ever pauses an answer to look through the libraries
        gc.enable()
        log.addFilter(limit := LogLimit())
        try:
            with suppress(BrokenPipeError):
                self._send_status()
                while not (stop.made or (self._ended and not self._outbox.queued)):
                    self._answer_input(stop)
                if not self._ended:
                    self._send_status()
                self._drain()
        finally:
            if self._saved:
                self._saved.close()
                self._log_new(self._saved.warnings)
            log.removeFilter(limit)
        dropped = self._outbox.dropped + self._outbox.unsent_answers()
        log.info("Stopped: %d updates, %d unreadable, %d dropped.", self._updates, self._decoder.unreadable, dropped)

    def _warm_up(self) -> None:
        sample = blank_updates(1)
        track_ids(sample)[0] = b"1"
        sample["time"] = sample["lat_deg"] = sample["lon_deg"] = sample["alt_m"] = 1.0
        for event in self._wire.decode(self._wire.decoder(PLAIN_FEED), [self._wire.encode_updates(sample)], True):
            if not isinstance(event, Reset):
                self._wire.encode_answers(np.zeros(len(event), ANSWER))

    def _answer_input(self, stop: StopRequest) -> None:
        """Carry on until a port goes or returns, the input ends, or the last answer after that is written."""
        source, sink, outbox = self._source, self._sink, self._outbox
        source_gone, sink_gone, ended = source.gone, sink.gone, self._ended
        source_at, sink_at = source.fileno(), sink.fileno()
        reading = [stop.fileno(), *([] if source_gone or ended else [source_at])]
        writing = [] if sink_gone else [sink_at]
        when_idle = _poller(reading, [], watching=writing if isinstance(sink, SerialPort) else [])
        when_behind = _poller(reading if self._may_drop else [stop.fileno()], writing)
        due = self._next_due()
        while not stop.made and source.gone is source_gone and sink.gone is sink_gone:
            poller = when_behind if outbox.queued else when_idle
            awaits = not self._wire.delimited and awaits_next(self._decoder)
            ready = poller.poll(SILENCE_MS if awaits else max(due - time.monotonic(), 0) * 1000)
            if awaits and not ready and (poller is when_idle or self._may_drop):
                self._answer(self._decoder.finish())
            for descriptor, events in ready:
                if descriptor == sink_at:
                    outbox.flush()
                if descriptor == source_at:
                    if events != select.POLLOUT and not source.gone:
                        self._take(source.receive(_READ_BYTES_WHEN_BEHIND if outbox.queued else _READ_BYTES))
                elif descriptor == sink_at and events != select.POLLOUT and isinstance(sink, SerialPort):
                    sink.lose()
            if self._ended and not (ended and outbox.queued):
                break
            if time.monotonic() >= due and source.gone is source_gone and sink.gone is sink_gone:
                if self._keep_house():
                    break
                due = self._next_due()
        if self._ended and not ended:
            self._send_status()
        elif source.gone > source_gone or sink.gone > sink_gone:
            self._reopen_due = time.monotonic() + REOPEN_EVERY_S
            self._send_status()

    def _next_due(self) -> float:
        due = min(self._status_due, self._monitor.due) if self._monitor else self._status_due
        return min(due, self._reopen_due) if self._source.gone or self._sink.gone else due

    def _keep_house(self) -> bool:
        """Returns whether a port has come back."""
        self._reopen_due = time.monotonic() + REOPEN_EVERY_S
        back = [port for port in self._serial_ports if port.gone and port.reopen()]
        for port in back:
            log.info("%s is open now.", port.name)
            self._reopened += 1
            if port is self._sink:
                self._outbox.start_afresh()
            if port is self._source:
                self._end_cut_record()
        if back or time.monotonic() >= self._status_due:
            # Behind a stalled pipe nothing is dropped, so status lines would pile up for ever.
            self._send_status(on_the_line=not self._ended and self._outbox.queued <= MAX_QUEUED_ANSWERS + 1)
        if self._saved:
            self._saved.save_if_due()
        if self._monitor:
            self._monitor.show(self._snapshot())
        return bool(back)

    def _snapshot(self) -> Snapshot:
        return Snapshot(
            title=f"Model {self._manifest.model_id}: {self._source.name} to {self._sink.name}",
            clock_s=time.monotonic(),
            updates=self._updates,
            unreadable=self._decoder.unreadable,
            dropped=self._outbox.dropped,
            queued=self._outbox.unsent_answers(),
            reopened=self._reopened,
            lost_datagrams=self._source.lost_datagrams() if isinstance(self._source, UdpPort) else None,
            unrecorded_bytes=self._recorder.unrecorded_bytes if self._recorder else None,
            health=msgspec.structs.replace(self._engine.health(), warnings=self._warnings),
        )

    def _end_cut_record(self) -> None:
        """Half a record must not be answered, nor joined to what follows, here or in the recording."""
        ends = (b"\n", b"\r") if self._wire.terminator == b"\n" else self._wire.terminator
        if not self._wire.delimited:
            self._decode(None)
        elif self._last_read and not self._last_read.endswith(ends):
            self._decode([_SPOILER + self._wire.terminator])
        self._last_read = b""

    def _take(self, pieces: list[bytes] | None) -> None:
        before = self._updates
        self._decode(pieces)
        if pieces:
            self._last_read = pieces[-1]
            if self._updates == before:
                self._diagnosis.hear(pieces)
        elif pieces is None:
            self._ended = True

    def _decode(self, pieces: list[bytes] | None) -> None:
        datagrams = self._source.datagrams
        if self._recorder:
            self._recorder.add(pieces, datagrams, b"" if datagrams else context_of(self._decoder))
        self._answer(self._decoder.finish() if pieces is None else self._wire.decode(self._decoder, pieces, datagrams))

    def _answer(self, events: Iterable[Updates | Reset]) -> None:
        for event in events:
            if isinstance(event, Reset):
                self._engine.reset()
                self._calendar = Calendar(self._date, in_order=True)
                if self._saved:
                    self._saved.note_reset()
                self._send_status()
            else:
                answers = self._engine.answer(self._calendar.date(event) if self._date else event)
                self._outbox.send(self._wire.encode_answers(answers), len(event))
                self._updates += len(event)
                if self._monitor:
                    self._monitor.note(answers)

    def _log_new(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._warnings:
                log.warning(warning)  # as its own template, so that each warning has its own limit
        self._warnings = warnings

    def _send_status(self, on_the_line: bool = True) -> None:
        health = self._engine.health()
        warnings = [
            *(port.problem for port in self._serial_ports if port.gone),
            *self._diagnosis.warnings(self._updates, self._decoder.unreadable),
            *health.warnings,
            *(self._recorder.warnings() if self._recorder else []),
            *(self._saved.warnings if self._saved else []),
        ]
        if self._outbox.dropped > self._dropped_before:
            warnings.append(f"Answers are being dropped: {self._sink.name} does not take them as fast as they come.")
        self._log_new(warnings)
        on_the_line = on_the_line and not self._sink.gone
        self._outbox.make_room(on_the_line)  # first, so that the counts hold for what the reader gets
        self._dropped_before, queued = self._outbox.dropped, self._outbox.unsent_answers()
        status = {
            "model_id": self._manifest.model_id,
            "datum": self._manifest.datum,
            "updates": self._updates,
            "unreadable": self._decoder.unreadable,
            "answered": self._updates - self._outbox.dropped - queued,
            "dropped": self._outbox.dropped,
            "queued": queued,
            "reopened": self._reopened,
            "skipped": skipped_by(self._decoder),
            **msgspec.structs.asdict(health),
            "warnings": warnings,
        }
        if isinstance(self._source, UdpPort):
            status["lost_datagrams"] = self._source.lost_datagrams()
        if self._recorder:
            status["unrecorded_bytes"] = self._recorder.unrecorded_bytes
        if self._saved:
            status["calibration_resumed"] = self._saved.resumed
        if on_the_line:
            self._outbox.send(self._wire.encode_status(msgspec.json.encode(status)), 1, are_answers=False)
        report_alive(status)
        self._status_due = time.monotonic() + STATUS_EVERY_S

    def _drain(self) -> None:
        """Write what time allows of the queue."""
        deadline = time.monotonic() + STOP_WITHIN_S
        while self._outbox.queued and not self._sink.gone and (left_s := deadline - time.monotonic()) > 0:
            if _poller([], [self._sink.fileno()]).poll(left_s * 1000):
                self._outbox.flush()


def _poller(reading: list[int], writing: list[int], watching: Iterable[int] = ()) -> "select.poll":
    """Errors and hang-ups are reported for every descriptor, and are all that is reported for those `watching`."""
    poller = select.poll()
    for descriptor in {*reading, *writing, *watching}:
        poller.register(descriptor, select.POLLIN * (descriptor in reading) | select.POLLOUT * (descriptor in writing))
    return poller
