"""Replay a recording, or a file that simply holds `jsonl` or `frames`, through its format's decoder."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from trackalt_bridge.columns.column_map import LineLayout, utc_offset_s
from trackalt_bridge.days import CLOCK_TOLERANCE_S, Arrivals
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.ports.parity import BAD_BYTES
from trackalt_bridge.recording.file import NO_EXTRAS, Entry, EntryKind, RecordingReader
from trackalt_bridge.records import Updates
from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.values import FIRST_NAME_NUMBER, UNDATED_BELOW_S, read_radar_names
from trackalt_bridge.wire.asterix.decoder import OTHER_TRACKERS, STEADY_RECORDS
from trackalt_bridge.wire.formats import FORMATS
from trackalt_bridge.wire.protocol import Reset, UpdateDecoder
from trackalt_bridge.wire.sniffing import HEAD_BYTES, evident_format, is_text
from trackalt_bridge.wire.truth.decoder import TruthDecoder
from trackalt_bridge.wire.truth.formats import TRUTH_FORMATS
from trackalt_bridge.wire.truth.sbs_feed import SbsFeedDecoder
from trackalt_bridge.wire.truth.sniffing import likely_truth_format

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
        extras = self._reader.extras if self._reader else NO_EXTRAS
        self._has_truth = bool(extras.truth_format)
        if feed.source is None:
            self._feed = dataclasses.replace(feed, source=extras.source)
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
    def pressure_only(self) -> bool:
        """Whether the tracks have pressure altitude and no other, and it was not asked for."""
        return bool(self._decoder and self._decoder.pressure_only)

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
        """ASTERIX has only the time of day: each record gets the day that puts it nearest to its arrival.

        So do other formats' undated records beside a truth feed, whose own are dated in the same way.
        """
        undated = not self._wire.dated or (self._has_truth and len(updates) and updates["time"].max() < UNDATED_BELOW_S)
        if undated and not (self._feed.date or arrival_time < EARLIEST_CLOCK_TIME):
            self._arrivals.date(updates, arrival_time)
        return updates


class RecordedTruth:
    """Iterate once, for the points of a recording's truth feed. `skipped` is complete after that."""

    def __init__(self, file: BinaryIO, feed: Feed = PLAIN_FEED) -> None:
        self._reader, self._feed = RecordingReader(file, truth=True), feed
        self._name = getattr(file, "name", "The recording")
        self.format_name, self._entries = self._reader.extras.truth_format, iter(self._reader)
        if self.format_name == "csv":  # the default, so it is also what a forgotten format= leaves
            head = _first_entries(self._entries)
            self._entries = itertools.chain(head, self._entries)
            sample = b"".join(
                each.data + b"\n" * (each.kind == EntryKind.DATAGRAM and is_text(each.data)) for each in head
            )
            self.format_name = likely_truth_format(sample) or "csv"
        if self.format_name not in TRUTH_FORMATS:
            raise InputError(f"{self._name} holds {self.format_name!r}, which this release cannot read. Upgrade it.")
        self.decoder = self._new_decoder()
        self.skipped: Counter[str] = Counter()

    def _new_decoder(self) -> TruthDecoder:
        if self.format_name == "sbs" and self._feed.columns:
            return SbsFeedDecoder(utc_offset_s(self._feed.columns.sbs_utc_offset))
        return TRUTH_FORMATS[self.format_name]()

    def __iter__(self) -> Iterator[Point]:
        arrivals, arrival_time = Arrivals(self._name), 0.0
        for kind, arrival_time, pieces in _batches(self._entries):
            if kind == EntryKind.RESUME:
                pieces = [*self.decoder.break_pieces, *pieces]
            given = None if kind == EntryKind.END else [BAD_BYTES] if kind == EntryKind.DAMAGE else pieces
            yield from self._dated(self.decoder.points(given, kind == EntryKind.DATAGRAM), arrivals, arrival_time)
        if self.format_name == "asterix":  # its last positions wait for a height, while a last line may have been cut
            yield from self._dated(self.decoder.points(None), arrivals, arrival_time)
        self.skipped = self.decoder.skipped + Counter({NoTruth.DAMAGED.value: self._reader.damaged})

    def _dated(self, points: list[Point], arrivals: Arrivals, arrival_time: float) -> list[Point]:
        undated = [at for at, point in enumerate(points) if 0 <= point.time < UNDATED_BELOW_S]
        if undated and not (self._feed.date or arrival_time < EARLIEST_CLOCK_TIME):
            times = np.array([(points[at].time,) for at in undated], [("time", "f8")])
            arrivals.date(times, arrival_time)
            for at, time in zip(undated, times["time"].tolist(), strict=True):
                points[at] = points[at]._replace(time=time)
        return points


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
