"""Record a site's tracks and truth into a folder, with a running count. The bytes never wait for the count."""

import logging
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import TYPE_CHECKING

from trackalt_bridge.feed import Feed
from trackalt_bridge.recording.capture import Stop, Tap, capture
from trackalt_bridge.recording.recorder import MAX_QUEUED_BYTES, FolderRecorder

if TYPE_CHECKING:
    from trackalt_edge.service.site_count import SiteCount

log = logging.getLogger("trackalt")

# Longer than a radar's scan usually takes. Reports come this often while somebody may be watching, and then seldom.
REPORT_EVERY_S = 8.0
_WATCHED_S, _LATER_EVERY_S = 180.0, 60.0
# What Python spends on keeping one piece.
_PIECE_OVERHEAD_BYTES = 128


class SiteRecording:
    """Another thread loads the count's compiled code. What comes meanwhile is written at once, and counted later."""

    def __init__(self, tracks: Tap, truth: Tap | None, feed: Feed, recorder: FolderRecorder) -> None:
        self._taps, self._recorder = [tracks, *filter(None, [truth])], recorder
        self._uncounted: deque[tuple[Tap, list[bytes] | None]] = deque()
        self._uncounted_bytes = 0
        self._started_at = time.monotonic()
        loader = ThreadPoolExecutor(1)
        self._count = loader.submit(self._load, tracks, truth, feed)
        loader.shutdown(wait=False)

    def run(self, stop: Stop, duration_s: float) -> float:
        """Returns how long it ran."""
        report_s = REPORT_EVERY_S
        for reads in capture(self._taps, stop, duration_s):
            for tap, pieces in reads:
                while tap.port.patient and self._recorder.is_behind and not stop.made:
                    time.sleep(0.01)
                self._keep(tap, pieces)
            if (elapsed_s := time.monotonic() - self._started_at) >= report_s:
                report_s = elapsed_s + (REPORT_EVERY_S if elapsed_s < _WATCHED_S else _LATER_EVERY_S)
                self._report(elapsed_s)
        return time.monotonic() - self._started_at

    def report_last(self, elapsed_s: float) -> None:
        """It waits for the compiled code."""
        self._count.result()
        self._report(elapsed_s)

    def _keep(self, tap: Tap, pieces: list[bytes] | None) -> None:
        count = self._ready_count()
        self._recorder.add(pieces, tap.port.datagrams, count.context(tap) if count else None, tap.truth)
        if count:
            count.add(tap, pieces)
        elif self._uncounted_bytes < MAX_QUEUED_BYTES:
            self._uncounted.append((tap, pieces))
            self._uncounted_bytes += sum(len(piece) + _PIECE_OVERHEAD_BYTES for piece in pieces or ())

    def _load(self, tracks: Tap, truth: Tap | None, feed: Feed) -> "SiteCount":
        from trackalt_edge.service.site_count import SiteCount

        return self._caught_up(SiteCount(tracks, truth, feed))

    def _caught_up(self, count: "SiteCount") -> "SiteCount":
        while self._uncounted:
            count.add(*self._uncounted.popleft())
        return count

    def _ready_count(self) -> "SiteCount | None":
        return self._caught_up(self._count.result()) if self._count.done() else None

    def _report(self, elapsed_s: float) -> None:
        count, span = self._ready_count(), timedelta(seconds=round(elapsed_s))
        sizes = " and ".join(
            f"{tap.received_bytes:,} bytes of {'truth' if tap.truth else 'tracks'}" for tap in self._taps
        )
        log.info("%s  %s, in %s.", span, count or "Still loading the code that counts", sizes)
        for warning in [*(count.warnings(elapsed_s) if count else ()), *self._recorder.warnings()]:
            log.warning("%s", warning)
