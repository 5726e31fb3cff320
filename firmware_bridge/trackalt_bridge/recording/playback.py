"""Replay a recording, or a file that simply holds `jsonl` or `frames`, through its format's decoder."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from trackalt_bridge.columns.column_map import LineLayout
from trackalt_bridge.days import CLOCK_TOLERANCE_S, Arrivals
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.recording.file import Entry, EntryKind, RecordingReader
from trackalt_bridge.records import Updates
from trackalt_bridge.values import FIRST_NAME_NUMBER, read_radar_names
from trackalt_bridge.wire.asterix.decoder import OTHER_TRACKERS, STEADY_RECORDS
from trackalt_bridge.wire.formats import FORMATS
from trackalt_bridge.wire.protocol import Reset, UpdateDecoder
from trackalt_bridge.wire.sniffing import HEAD_BYTES, evident_format

# An arrival before 2020 counts from start-up: the recorder did not know the date.
EARLIEST_CLOCK_TIME = 1_577_836_800.0

_BATCH_BYTES = 2**18
# A radar whose id is a large number has no name to find.
_MOST_SEARCHES = 20
_BATCH_SPAN_S = CLOCK_TOLERANCE_S / 2


class _Batch(NamedTuple):
    kind: int
    arrival_time: float
    pieces: list[bytes]


class RecordedUpdates:
    """Iterate once, for chunks of updates in the order that they came. The counts are complete after that.

    `plain_format` is the wire format of a file that is not a recording. Resets are passed over.
    `feed.date` is for the caller's calendar to add.
    """

    def __init__(self, file: BinaryIO, feed: Feed = PLAIN_FEED, plain_format: str | None = None) -> None:
        self._file, self._feed = file, feed
        self._name = getattr(file, "name", "The recording")
        self._reader = None if plain_format else RecordingReader(file)
        self.format_name = self._reader.format_name if self._reader else str(plain_format)
        self._entries = iter(self._reader or self._plain_entries())
        if self.format_name == "csv":  # the default, so it is also what a forgotten --format leaves
            head = _first_entries(self._entries)
            self._entries = itertools.chain(head, self._entries)
            self.format_name = evident_format(b"".join(entry.data for entry in head)) or "csv"
        if self.format_name not in FORMATS:
            raise InputError(f"{self._name} holds {self.format_name!r}, which this release cannot read. Upgrade it.")
        self._wire = FORMATS[self.format_name]
        self._decoder: UpdateDecoder | None = None
        self._earlier_unreadable = self._strays = self._searches = 0
        self._arrivals, self._after_damage = Arrivals(self._name), False

    @property
    def unreadable(self) -> int:
        """Records that could not be decoded, and stretches of the file that were damaged or cut short."""
        latest = self._decoder.unreadable if self._decoder else 0
        return self._earlier_unreadable + latest + (self._reader.damaged if self._reader else 0)

    @property
    def skipped(self) -> Counter[str]:
        """Readable records that gave no update, by reason."""
        return (self._decoder.skipped if self._decoder else Counter()) + Counter({OTHER_TRACKERS: self._strays})

    @property
    def source(self) -> int | None:
        """The tracker that was taken, from ASTERIX."""
        return self._decoder.source if self._decoder else None

    @property
    def layout(self) -> LineLayout | None:
        """That of a vendor's CSV lines."""
        return self._decoder.layout if self._decoder else None

    def __iter__(self) -> Iterator[Updates]:
        # The first few updates wait: the ASTERIX decoder may yet settle on another tracker than theirs.
        held: list[Updates] = []
        count = 0
        for batch in self._batches():
            for event in self._events(batch):
                if not isinstance(event, Reset):
                    held.append(self._dated(event, batch.arrival_time))
                    self._name_radars(event, batch)
                    count += len(event)
                elif not self._wire.reset:
                    self._strays += sum(map(len, held))
                    held.clear()
                if count >= STEADY_RECORDS:
                    yield from held
                    held.clear()
        yield from held

    def _batches(self) -> Iterator[_Batch]:
        for batch in _batches(self._entries):
            yield batch
        if self._decoder and self._decoder.awaits_next:
            yield _Batch(EntryKind.END, batch.arrival_time, [b""])

    def _name_radars(self, updates: Updates, batch: _Batch) -> None:
        if self.format_name == "csv" and self._searches < _MOST_SEARCHES:
            named = np.unique(updates["radar_id"][updates["radar_id"] >= FIRST_NAME_NUMBER])
            self._searches += read_radar_names(b"".join(batch.pieces), named.tolist())

    def _plain_entries(self) -> Iterator[Entry]:
        while data := self._file.read(_BATCH_BYTES):
            yield Entry(EntryKind.STREAM, 0.0, data)
        yield Entry(EntryKind.END, 0.0, b"")

    def _events(self, batch: _Batch) -> Iterator[Updates | Reset]:
        if batch.kind == EntryKind.DAMAGE:
            self._after_damage = True
            return
        if batch.kind == EntryKind.RESUME and self._decoder:
            if self._wire.terminator:
                self._earlier_unreadable += self._decoder.unreadable
                self._decoder = None
            else:  # it finds its step again by itself, and must keep its tracker and its day
                yield from self._decoder.finish()
        if batch.kind == EntryKind.RESUME and not batch.pieces[0]:
            return
        if not self._decoder:
            self._decoder = self._wire.decoder(
                dataclasses.replace(self._feed, controls=batch.kind != EntryKind.DATAGRAM)
            )
        if self._after_damage and batch.kind in (EntryKind.STREAM, EntryKind.END):
            yield from self._wire.decode(self._decoder, [BAD_BYTES], datagrams=False)
        self._after_damage = False
        if batch.kind == EntryKind.END:
            yield from self._decoder.finish()
        else:
            yield from self._wire.decode(self._decoder, batch.pieces, batch.kind == EntryKind.DATAGRAM)

    def _dated(self, updates: Updates, arrival_time: float) -> Updates:
        """ASTERIX has only the time of day: each record gets the day that puts it nearest to its arrival."""
        if not (self._wire.dated or self._feed.date or arrival_time < EARLIEST_CLOCK_TIME):
            self._arrivals.date(updates, arrival_time)
        return updates


def _first_entries(entries: Iterator[Entry]) -> list[Entry]:
    head, size = [], 0
    while size < HEAD_BYTES and (entry := next(entries, None)):
        head.append(entry)
        size += len(entry.data) + 1
    return head


def _batches(entries: Iterable[Entry]) -> Iterator[_Batch]:
    """Entries of one kind that came close together, so that the decoder is called seldom."""
    batch, size = None, 0
    for kind, arrival_time, data in entries:
        joins = kind in (EntryKind.STREAM, EntryKind.DATAGRAM) and size < _BATCH_BYTES
        if not (batch and joins and kind == batch.kind and abs(arrival_time - batch.arrival_time) < _BATCH_SPAN_S):
            if batch:
                yield batch
            batch, size = _Batch(kind, arrival_time, []), 0
        batch.pieces.append(data)
        size += len(data) + 1
    if batch:
        yield batch
