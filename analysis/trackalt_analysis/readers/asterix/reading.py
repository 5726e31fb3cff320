"""Read CAT062 tracks and CAT021 truth from raw, final-format, pcap and pcapng files, in bounded memory."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.readers.asterix.captures import CHUNK_BYTES, CUT, datagram_batches
from trackalt_analysis.readers.asterix.containers import RAW
from trackalt_analysis.readers.files import open_bytes
from trackalt_analysis.readers.logged import Logged, logged_columns
from trackalt_analysis.readers.source import Source
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.column_map import FileKind
from trackalt_bridge.days import Arrivals
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import Updates
from trackalt_bridge.wire.asterix.blocks import Reports, Scanner
from trackalt_bridge.wire.asterix.decoder import OTHER_TRACKERS, STEADY_RECORDS, source_counts, source_name
from trackalt_bridge.wire.asterix.heights import POSITION, HeightPairing, Positions, aircraft_id
from trackalt_bridge.wire.asterix.level_watch import LevelWatch

_TRACKS, _ADSB = 62, 21
_EDITIONS = {_TRACKS: "1.17 or later", _ADSB: "2.1 or later"}
_PLOT_CATEGORIES = {"CAT001", "CAT048"}
# With this many blocks unreadable, and more than were read, those that were read fitted by chance.
_MANY_DAMAGED = 8


def asterix_source(path: Path, container: str, wanted: FileKind | None) -> Source:
    raw = container == RAW
    if (wanted if wanted in ("tracks", "truth") else _kind(path, raw)) == "tracks":
        return Source(container, "tracks", partial(_updates, raw))
    return Source(container, "truth", partial(_truth, raw), "wgs84", has_pressure=True)


def _kind(path: Path, raw: bool) -> FileKind:
    """By what the file starts with. One that has both holds tracks, and can be given as truth too."""
    tracks, truth = _Reading(path, raw, _TRACKS), _Reading(path, raw, _ADSB)
    for _ in zip(tracks.chunks(), truth.chunks(), strict=True):
        if tracks.readable or truth.readable:
            return "tracks" if tracks.readable else "truth"
    raise (truth if truth.scanner.damaged > tracks.scanner.damaged else tracks).refusal()


def _updates(raw: bool, path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
    """One tracker's updates, in the file's order. `tally` gets the CAT062 records that are not yielded."""
    heard: Counter[int] = Counter()
    source, mixed, levels = feed.source, False, LevelWatch()
    for reports in _Reading(path, raw, _TRACKS, feed).reports(tally):
        heard.update(source_counts(reports))
        if source is None:
            source = heard.most_common(1)[0][0]
        # A few records under another SAC/SIC are damage. A second tracker is refused once all have been counted.
        least = min(STEADY_RECORDS, heard[source])
        mixed = feed.source is None and any(count >= least for other, count in heard.items() if other != source)
        if len((own := reports.of(source)).updates):
            levels.note(own)
            yield own.updates
    if source is None:
        return
    if mixed or not heard[source]:
        problem = "holds several trackers" if mixed else f"has no tracker {source_name(source)}"
        found = ", ".join(f"{source_name(other)} ({count:,} records)" for other, count in heard.most_common(10))
        raise InputError(f"{path} {problem}. Choose a SAC/SIC with --source: {found}.")
    tally.sources[source], tally.pressure_only = source_name(source), levels.pressure_only
    tally.skip(OTHER_TRACKERS, heard.total() - heard[source])


def _truth(raw: bool, path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    """The reports of every ground station."""
    pairing = HeightPairing(tally.skipped)
    for reports in _Reading(path, raw, _ADSB, feed).reports(tally):
        yield from _logged(pairing.add(reports))
    yield from _logged(pairing.finish())


def _logged(positions: Positions) -> Iterator[Logged]:
    if len(positions):
        targets, aircraft = np.unique(positions["target"], return_inverse=True)
        columns = {name: positions[name] for name in POSITION.names or ()}
        yield logged_columns(list(map(aircraft_id, targets.tolist())), aircraft=aircraft, **columns)


class _Reading:
    """One pass over a file, for one category."""

    def __init__(self, path: Path, raw: bool, category: int, feed: Feed = PLAIN_FEED) -> None:
        self.scanner = Scanner(category, feed.altitude, feed.originals if category == _TRACKS else None)
        self._path, self._category, self._raw = path, category, raw
        self._arrivals = None if feed.date else Arrivals(path)
        self._lost: Counter[str] = Counter()
        self._records = 0

    @property
    def readable(self) -> bool:
        damaged = self.scanner.damaged
        return self._records + self.scanner.faults.total() > (damaged if damaged >= _MANY_DAMAGED else 0)

    def chunks(self) -> Iterator[tuple[list[Reports], NDArray[np.float64] | None]]:
        """The records of each stretch of the file, and the arrival times that their origins index."""
        if self._raw:
            with open_bytes(self._path) as file:
                while data := file.read(CHUNK_BYTES):
                    yield self._counted(self.scanner.stream(data)), None
            yield self._counted(self.scanner.stream(b"", final=True)), None
        else:
            for data, datagrams in datagram_batches(self._path, self._lost):
                yield self._counted(self.scanner.datagrams(data, datagrams)), datagrams["time"]

    def reports(self, tally: Tally) -> Iterator[Reports]:
        """The records, dated by a capture's clock unless the user gives a date. `tally` gets the others at the end."""
        for batch, arrivals in self.chunks():
            for reports in batch:
                if self._arrivals and arrivals is not None and not np.isnan(arrivals).all():
                    # A packet with no time of its own is dated by one that has.
                    known = np.nan_to_num(arrivals, nan=np.nanmax(arrivals))
                    self._arrivals.date(reports.updates, known[reports.origins["datagram"]])
                yield reports
        if not self.readable:
            raise self.refusal()
        # A capture holds other traffic too, which is no fault.
        damaged = self.scanner.damaged + (self.scanner.noise if self._raw else 0)
        tally.skipped += self.scanner.faults + self._lost + Counter({CUT: damaged})

    def refusal(self) -> InputError:
        name, others = f"CAT{self._category:03}", self.scanner.other_blocks
        if self.scanner.damaged:
            return InputError(
                f"{self._path}: {self.scanner.damaged:,} {name} blocks do not fit the layout of edition "
                f"{_EDITIONS[self._category]}. They are of an old edition, damaged, or cut by the capture's "
                "snapshot length. Record whole blocks of a current edition."
            )
        found = ", ".join(sorted(category for category, _ in others.most_common(8)))
        if _PLOT_CATEGORIES & set(others):
            holds = f"radar plots ({found})"
        else:
            holds = found or ("no ASTERIX" if self._raw else "no ASTERIX in UDP datagrams")
        wanted = (
            "tracks. Record the tracker's output" if self._category == _TRACKS else "reports. Record an ADS-B station"
        )
        return InputError(f"{self._path} holds {holds}, and no {name} {wanted}.")

    def _counted(self, batches: Iterator[Reports]) -> list[Reports]:
        kept = [reports for reports in batches if len(reports.updates)]
        self._records += sum(len(reports.updates) for reports in kept)
        return kept
