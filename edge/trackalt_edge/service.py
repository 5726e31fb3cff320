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

from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.outbox import Outbox
from trackalt_bridge.ports import Port
from trackalt_bridge.recorder import FolderRecorder
from trackalt_bridge.records import Updates, blank_updates, track_ids
from trackalt_bridge.udp import UdpPort
from trackalt_bridge.wire import Reset, WireFormat, context_of, skipped_by
from trackalt_edge.engine import Engine
from trackalt_edge.interpreters import CPU, Runtime
from trackalt_edge.model_file import load_model
from trackalt_edge.stopping import StopRequest
from trackalt_edge.watchdog import report_alive

log = logging.getLogger("trackalt")

STATUS_EVERY_S = 5.0
# After SIGTERM, a slow or dead reader gets this long to take what is queued.
STOP_WITHIN_S = 3.0

_READ_BYTES = 2**18
# While answers are queued, small reads give the output more turns, so that a reader that can keep up loses nothing.
_READ_BYTES_WHEN_BEHIND = 2**12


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
    ) -> None:
        model = load_model(model_path)
        self._manifest = model.manifest
        self._engine = Engine(model, runtime)
        self._source, self._sink, self._wire = source, sink, wire
        feed = dataclasses.replace(model.manifest.training.feed(feed), controls=not source.datagrams)
        self._decoder = wire.decoder(feed)
        self._recorder = recorder
        # If either end is a file or a pipe nothing is dropped: reading waits for the output instead.
        self._may_drop = not (source.patient or sink.patient)
        self._outbox = Outbox(sink, wire.terminator, self._may_drop)
        self._updates = 0
        self._warnings: list[str] = []
        self._status_due = 0.0
        self._warm_up()

    def serve(self, stop: StopRequest) -> None:
        """Answer until the input ends, the output's pipe is closed, or `stop` is made."""
        log.info("Model %s is answering %s on %s.", self._manifest.model_id, self._source.name, self._sink.name)
        gc.freeze()  # so that no collection ever pauses an answer to look through the libraries
        gc.enable()
        with suppress(BrokenPipeError):
            self._send_status()
            self._answer_input(stop)
            self._send_status()
            self._drain(stop)
        dropped = self._outbox.dropped + self._outbox.unsent_answers()
        log.info("Stopped: %d updates, %d unreadable, %d dropped.", self._updates, self._decoder.unreadable, dropped)

    def _warm_up(self) -> None:
        sample = blank_updates(1)
        track_ids(sample)[0] = b"1"
        sample["time"] = sample["lat_deg"] = sample["lon_deg"] = sample["alt_m"] = 1.0
        for event in self._wire.decode(self._wire.decoder(PLAIN_FEED), [self._wire.encode_updates(sample)], True):
            if not isinstance(event, Reset):
                self._wire.encode_answers(self._engine.answer(event))
        self._engine.reset()

    def _answer_input(self, stop: StopRequest) -> None:
        source, sink, outbox = self._source.fileno(), self._sink.fileno(), self._outbox
        when_idle = _poller(reading=[stop.fileno(), source], writing=[])
        when_behind = _poller(reading=[stop.fileno(), source] if self._may_drop else [stop.fileno()], writing=[sink])
        while not stop.made:
            poller = when_behind if outbox.queued else when_idle
            for descriptor, events in poller.poll(max(self._status_due - time.monotonic(), 0) * 1000):
                if descriptor == sink:
                    outbox.flush()
                if descriptor == source and events != select.POLLOUT:
                    pieces = self._source.receive(_READ_BYTES_WHEN_BEHIND if outbox.queued else _READ_BYTES)
                    self._take(pieces)
                    if pieces is None:
                        return
            if time.monotonic() >= self._status_due:
                self._send_status()

    def _take(self, pieces: list[bytes] | None) -> None:
        datagrams = self._source.datagrams
        if self._recorder:
            self._recorder.add(pieces, datagrams, b"" if datagrams else context_of(self._decoder))
        self._answer(self._decoder.finish() if pieces is None else self._wire.decode(self._decoder, pieces, datagrams))

    def _answer(self, events: Iterable[Updates | Reset]) -> None:
        for event in events:
            if isinstance(event, Reset):
                self._engine.reset()
                self._send_status()
            else:
                self._outbox.send(self._wire.encode_answers(self._engine.answer(event)), len(event))
                self._updates += len(event)

    def _send_status(self) -> None:
        health = self._engine.health()
        warnings = [*health.warnings, *(self._recorder.warnings() if self._recorder else [])]
        for warning in warnings:
            if warning not in self._warnings:
                log.warning("%s", warning)
        self._warnings = warnings
        status = {
            "model_id": self._manifest.model_id,
            "datum": self._manifest.datum,
            "updates": self._updates,
            "unreadable": self._decoder.unreadable,
            "dropped": self._outbox.dropped,
            "skipped": skipped_by(self._decoder),
            **msgspec.structs.asdict(health),
            "warnings": warnings,
        }
        if isinstance(self._source, UdpPort):
            status["lost_datagrams"] = self._source.lost_datagrams()
        if self._recorder:
            status["unrecorded_bytes"] = self._recorder.unrecorded_bytes
        self._outbox.send(self._wire.encode_status(msgspec.json.encode(status)), 1, are_answers=False)
        report_alive(status)
        self._status_due = time.monotonic() + STATUS_EVERY_S

    def _drain(self, stop: StopRequest) -> None:
        """Write what is queued: all of it at the end of input, and what time allows once told to stop."""
        until_stopped = _poller(reading=[stop.fileno()], writing=[self._sink.fileno()])
        while self._outbox.queued and not stop.made:
            until_stopped.poll()
            self._outbox.flush()
        until_late = _poller(reading=[], writing=[self._sink.fileno()])
        deadline = time.monotonic() + STOP_WITHIN_S
        while self._outbox.queued and until_late.poll(max(deadline - time.monotonic(), 0) * 1000):
            self._outbox.flush()


def _poller(reading: list[int], writing: list[int]) -> "select.poll":
    poller = select.poll()
    for descriptor in {*reading, *writing}:
        poller.register(descriptor, select.POLLIN * (descriptor in reading) | select.POLLOUT * (descriptor in writing))
    return poller
