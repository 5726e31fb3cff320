"""Where track updates come in: a port, its decoder and its recorder."""

import dataclasses
from collections.abc import Iterator

from trackalt_bridge.days import Calendar
from trackalt_bridge.feed import PLAIN_FEED, USE_PRESSURE, Feed
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.ports.port import Port
from trackalt_bridge.recording.recorder import FolderRecorder
from trackalt_bridge.records import Updates, blank_updates, track_ids
from trackalt_bridge.wire.protocol import Reset, UpdateFormat
from trackalt_edge.service.diagnosis import Diagnosis
from trackalt_edge.status import StatusRecord

_PRESSURE_ONLY = f"The tracks have only pressure altitude so far, and are answered `unusable`. {USE_PRESSURE}."


class Inlet:
    """Each method that reads gives dated updates and resets. Take them all."""

    def __init__(self, port: Port, wire: UpdateFormat, feed: Feed, recorder: FolderRecorder | None = None) -> None:
        self.port, self.wire, self.ended = port, wire, False
        self.decoder = wire.decoder(dataclasses.replace(feed, controls=not port.datagrams))
        self._recorder = recorder
        self._date, self._calendar = feed.date, Calendar(feed.date, in_order=True)
        self._diagnosis = Diagnosis(port.name, wire, port.serial, port.datagrams)
        self._updates, self._last_read = 0, b""
        sample = blank_updates(1)  # loads the compiled code, so that the first update is as quick as any
        track_ids(sample)[0], sample["time"], sample["lat_deg"], sample["lon_deg"] = b"1", 1.0, 1.0, 1.0
        list(wire.decode(wire.decoder(PLAIN_FEED), [wire.encode(sample)], datagrams=True))

    def read(self, limit_bytes: int) -> Iterator[Updates | Reset]:
        """Once `poll` says that something is waiting."""
        pieces, before = self.port.receive(limit_bytes), self._updates
        yield from self._decoded(pieces)
        self.ended = pieces is None
        if pieces:
            self._last_read = pieces[-1]
            if self._updates == before:
                self._diagnosis.hear(pieces)

    def read_silence(self) -> Iterator[Updates | Reset]:
        """Give up a record that the decoder holds until the next comes."""
        return self._decoded(None, recorded=False)

    def start_afresh(self) -> Iterator[Updates | Reset]:
        """The port is back. Half a record must not be answered, nor joined to what follows, here or on disk."""
        terminator, last, self._last_read = self.wire.terminator, self._last_read, b""
        if not terminator:
            yield from self._decoded(None)
        elif last and not last.endswith((b"\n", b"\r") if terminator == b"\n" else terminator):
            yield from self._decoded([BAD_BYTES + terminator])

    def describe(self, status: StatusRecord) -> None:
        status.updates, status.unreadable = self._updates, self.decoder.unreadable
        status.skipped = dict(self.decoder.skipped)
        status.lost_datagrams = self.port.lost_datagrams()
        if self._recorder:
            status.unrecorded_bytes = self._recorder.unrecorded_bytes

    def warnings(self) -> list[str]:
        """About the time since the last call."""
        recorders = self._recorder.warnings() if self._recorder else []
        altitudes = [_PRESSURE_ONLY] if self.decoder.pressure_only else []
        return self._diagnosis.warnings(self._updates, self.decoder.unreadable) + altitudes + recorders

    def _decoded(self, pieces: list[bytes] | None, recorded: bool = True) -> Iterator[Updates | Reset]:
        decoder, datagrams = self.decoder, self.port.datagrams
        if self._recorder and recorded:
            self._recorder.add(pieces, datagrams, b"" if datagrams else decoder.context)
        for event in decoder.finish() if pieces is None else self.wire.decode(decoder, pieces, datagrams):
            if isinstance(event, Reset):
                self._calendar = Calendar(self._date, in_order=True)
            else:
                self._updates += len(event)
                if self._date:
                    self._calendar.date(event)
            yield event
