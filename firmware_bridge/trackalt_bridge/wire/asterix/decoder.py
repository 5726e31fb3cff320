"""Read one tracker's CAT062 from a line or from datagrams, with no I/O: bytes in, updates out."""

import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np

from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.records import Updates
from trackalt_bridge.wire.asterix.blocks import Reports, Scanner
from trackalt_bridge.wire.asterix.items import TRACKS
from trackalt_bridge.wire.asterix.level_watch import LevelWatch
from trackalt_bridge.wire.protocol import Reset, UpdateDecoder

log = logging.getLogger("trackalt")

# Damage seldom makes the same wrong SAC/SIC this often; a tracker does within a scan or three.
STEADY_RECORDS = 3
OTHER_TRACKERS = "from another tracker"


def source_name(source: int) -> str:
    return f"{source >> 8}/{source & 0xFF}"


def source_counts(reports: Reports) -> dict[int, int]:
    if reports.source >= 0:
        return {reports.source: len(reports.updates)}
    sources, counts = np.unique(reports.origins["source"], return_counts=True)
    return dict(zip(sources.tolist(), counts.tolist(), strict=True))


class AsterixDecoder(UpdateDecoder):
    """Serves `feed.source`, or else the first tracker that is heard steadily.

    Until one is, it serves the first that was heard at all, and a change of tracker comes with a `Reset`.
    """

    def __init__(self, feed: Feed = PLAIN_FEED) -> None:
        self.source = feed.source
        self._settled = feed.source is not None
        self._scanner = Scanner(TRACKS, feed.altitude, feed.originals)
        self._levels = LevelWatch()
        self._heard: Counter[int] = Counter()
        self._from_others = 0

    @property
    def unreadable(self) -> int:  # type: ignore[override]
        """Damaged stretches of bytes, and records with no time, track number or position."""
        return self._scanner.damaged + self._scanner.noise + self._scanner.faults.total()

    @property
    def skipped(self) -> Counter[str]:
        """Blocks of other categories, and records of other trackers."""
        return self._scanner.other_blocks + Counter({OTHER_TRACKERS: self._from_others})

    @property
    def awaits_next(self) -> bool:
        return self._scanner.awaits_next

    @property
    def pressure_only(self) -> bool:
        return self._levels.pressure_only

    def feed(self, data: bytes) -> Iterator[Updates | Reset]:
        return self._served(self._scanner.stream(data))

    def finish(self) -> Iterator[Updates | Reset]:
        return self._served(self._scanner.stream(b"", final=True))

    def datagrams(self, datagrams: list[bytes]) -> Iterator[Updates | Reset]:
        return self._served(self._scanner.each_of(datagrams))

    def _served(self, batches: Iterator[Reports]) -> Iterator[Updates | Reset]:
        for reports in batches:
            while not self._settled and len(reports.updates):
                if self._consider(int(reports.origins["source"][0])):
                    self._levels = LevelWatch()
                    yield Reset()
                yield from self._of_source(Reports(reports.updates[:1], reports.origins[:1], reports.source))
                reports = Reports(reports.updates[1:], reports.origins[1:], reports.source)
            yield from self._of_source(reports)

    def _consider(self, source: int) -> bool:
        """Choose the tracker, given the source of one more record. Returns whether it replaces another."""
        before = self.source
        self._settled = self._heard[source] + 1 >= STEADY_RECORDS
        if self._settled or before is None:
            self.source = source
        if source == self.source:
            self._heard[source] += 1
        if self._settled:
            log.info("Serving the tracker with SAC/SIC %s.", source_name(source))
        return before is not None and before != self.source

    def _of_source(self, reports: Reports) -> Iterator[Updates]:
        if reports.source != self.source:
            for source, count in source_counts(reports).items():
                if source != self.source:
                    self._skip(source, count)
            reports = reports.of(self.source)
        if len(reports.updates):
            self._levels.note(reports)
            yield reports.updates

    def _skip(self, source: int, count: int) -> None:
        if self._heard[source] < STEADY_RECORDS <= self._heard[source] + count:
            log.warning(
                "Skipping the tracker with SAC/SIC %s. To serve it, name it with --source.", source_name(source)
            )
        self._heard[source] += count
        self._from_others += count
