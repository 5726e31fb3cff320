"""Count the tracks, aircraft and matches in what is being recorded, and say in words what training will lack."""

import dataclasses
import math

import numpy as np

from trackalt_bridge.days import on_nearest_day
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.heard import heard_points
from trackalt_bridge.recording.capture import Tap
from trackalt_bridge.records import Updates, blank_updates, track_ids
from trackalt_bridge.values import UNDATED_BELOW_S
from trackalt_bridge.wire.formats import FORMATS
from trackalt_bridge.wire.protocol import Reset
from trackalt_bridge.wire.sniffing import likely_format
from trackalt_bridge.wire.truth.formats import TRUTH_FORMATS
from trackalt_edge.live.matcher import Matcher
from trackalt_edge.live.waiting import WaitingTruth

# A match takes a minute or so of path, and truth counts half a minute late.
MATCH_WITHIN_S = 120.0
# Far more than a tracker and a receiver are late. Less than any time zone.
_CLOCKS_APART_S = 300.0
# Each count stops here, so that memory is bounded.
_MOST_COUNTED = 100_000
_SAMPLE_BYTES = 4096


class SiteCount:
    """Making one loads all the compiled code that it needs, which may take minutes on a new device."""

    def __init__(self, tracks: Tap, truth: Tap | None, feed: Feed) -> None:
        self._tracks_tap, self._truth_tap, self._wire = tracks, truth, FORMATS[tracks.format_name]
        self._decoder = self._wire.decoder(dataclasses.replace(feed, controls=not tracks.port.datagrams))
        self._truth = TRUTH_FORMATS[truth.format_name]() if truth else None
        self._matcher = Matcher(WaitingTruth())
        self._tracks: set[bytes] = set()
        self._aircraft: set[int] = set()
        self._matches: set[tuple[int, int]] = set()
        self._has_altitude, self._sample = False, b""
        self._track_time = self._truth_time = math.nan
        self._rehearse()

    def _rehearse(self) -> None:
        updates, matcher = blank_updates(int(2 * MATCH_WITHIN_S)), Matcher(WaitingTruth())
        track_ids(updates)[:], updates["time"] = b"1", np.arange(len(updates))
        updates["lat_deg"] = updates["lon_deg"] = updates["alt_m"] = 1.0
        list(self._wire.decode(self._wire.decoder(PLAIN_FEED), [self._wire.encode(updates[:1])], datagrams=True))
        if self._truth:
            matcher.waiting.add(heard_points(1, updates["time"], 1.0, 1.0, 1.0))
            matcher.follow(updates)

    def context(self, tap: Tap) -> bytes:
        """What a new file would need of the feed's earlier bytes."""
        if tap.truth and self._truth:
            return self._truth.context
        return b"" if tap.port.datagrams else self._decoder.context

    def add(self, tap: Tap, pieces: list[bytes] | None) -> None:
        decoder, datagrams = self._decoder, tap.port.datagrams
        if tap.truth and self._truth:
            if len(heard := self._truth.decode(pieces, datagrams)):
                self._matcher.waiting.add(heard)
                _count(self._aircraft, heard["aircraft"].tolist())
                self._truth_time = float(heard["time"][-1])
            return
        if pieces and not self._tracks:
            self._sample = (self._sample + b"".join(pieces))[-_SAMPLE_BYTES:]
        for event in decoder.finish() if pieces is None else self._wire.decode(decoder, pieces, datagrams):
            if not isinstance(event, Reset) and len(event):
                self._follow(event)

    def _follow(self, updates: Updates) -> None:
        _count(self._tracks, track_ids(updates).tolist())
        self._has_altitude = self._has_altitude or not np.isnan(updates["alt_m"]).all()
        self._track_time = float(updates["time"][-1])
        if self._truth:
            _count(self._matches, self._matcher.follow(updates))

    def __str__(self) -> str:
        of_truth = f", {len(self._aircraft):,} aircraft, {len(self._matches):,} matches" if self._truth else ""
        return f"{len(self._tracks):,} tracks{of_truth}"

    def warnings(self, elapsed_s: float) -> list[str]:
        warnings = [*self._about_tracks(), *self._about_truth()]
        if self._tracks and self._aircraft and not self._matches:
            warnings += self._about_matches(elapsed_s)
        return warnings

    def _about_tracks(self) -> list[str]:
        name, given = self._tracks_tap.port.name, self._wire.name
        if self._decoder.pressure_only:
            return ["The tracks have only pressure altitude so far. To train on them, give --altitude pressure."]
        if self._tracks:
            return [] if self._has_altitude else ["No track has a geometric altitude from a radar so far."]
        if not self._tracks_tap.received_bytes:
            return [f"No tracks so far: nothing has come from {name}. Check the port and the tracker."]
        likely = likely_format(self._sample)
        cure = "Check --format and a serial line's --baud. For a vendor's lines, give --columns"
        if likely not in (None, given):
            cure = f"It looks like {likely}: give --format {likely}"
        return [f"No tracks so far: nothing from {name} reads as {given} tracks. {cure}."]

    def _about_truth(self) -> list[str]:
        if not (self._truth and self._truth_tap):
            return []
        if (warnings := self._truth.warnings()) or self._aircraft:
            return warnings
        name = self._truth_tap.port.name
        if not self._truth_tap.received_bytes:
            return [f"No truth so far: nothing has come from {name}. Check the port and the receiver."]
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self._truth.skipped.most_common(3))
        return [f"No truth so far: {name} has sent no usable position ({reasons or 'no whole message'})."]

    def _about_matches(self, elapsed_s: float) -> list[str]:
        undated = min(self._track_time, self._truth_time) < UNDATED_BELOW_S
        truth_time = on_nearest_day(self._truth_time, self._track_time) if undated else self._truth_time
        if abs(ahead_s := truth_time - self._track_time) > _CLOCKS_APART_S:
            side = "ahead of" if ahead_s > 0 else "behind"
            return [
                f"No matches so far: the truth's time is {abs(ahead_s):,.0f} s {side} "
                "the tracks'. Set both clocks to UTC. SBS has the receiver's local time."
            ]
        cure = "Check that the receiver hears the sky that the radars see, and that both clocks are right."
        return [f"No matches so far: no track follows the path of an aircraft. {cure}"] * (elapsed_s >= MATCH_WITHIN_S)


def _count(seen: set, more: list) -> None:
    if len(seen) < _MOST_COUNTED:
        seen.update(more)
