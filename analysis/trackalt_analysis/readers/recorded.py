"""Read files that hold what a line or a network carried."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from trackalt_analysis.readers.files import Head, open_bytes
from trackalt_analysis.readers.logged import Logged, batched
from trackalt_analysis.readers.source import Source
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.column_map import FileKind
from trackalt_bridge.feed import Feed
from trackalt_bridge.recording.file import Extras, RecordingReader, is_recording
from trackalt_bridge.records import Updates
from trackalt_bridge.truth_points import Point


def recorded_updates(plain_format: str | None, path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
    from trackalt_bridge.recording.playback import RecordedUpdates
    from trackalt_bridge.wire.asterix.decoder import source_name

    with open_bytes(path) as file:
        recorded = RecordedUpdates(cast(BinaryIO, file), feed, plain_format)
        yield from recorded
    tally.skipped += recorded.skipped + Counter({"unreadable": recorded.unreadable})
    if recorded.source is not None:
        tally.sources[recorded.source] = source_name(recorded.source)
    tally.layout, tally.pressure_only = recorded.layout, recorded.pressure_only
    if recorded.unreadable:
        tally.refusal = f"none of it reads as {recorded.format_name}. For a vendor's lines, give --columns"


def has_recorded_truth(path: Path) -> bool:
    if not (path.is_file() and is_recording(Head(path).data)):
        return False
    return bool(_extras(path).truth_format)


def recording_source(head: Head, feed: Feed, wanted: FileKind | None) -> Source:
    """A recording holds tracks, and can be given as truth too."""
    if wanted != "truth":
        return Source("recording", "tracks", partial(recorded_updates, None))
    if not (extras := _extras(head.path)).truth_format:
        return Source("recording", "truth", _no_truth)
    from trackalt_bridge.recording.playback import RecordedTruth

    with open_bytes(head.path) as file:
        recorded = RecordedTruth(cast(BinaryIO, file), feed)
    datum, read = recorded.decoder.datum, batched(partial(_recorded_points, extras.geoid_m))
    # With a geoid its points have both heights, and the user's datum chooses between them.
    return Source(
        f"recording of {recorded.format_name}", "truth", read, datum if extras.geoid_m is None else None, bool(datum)
    )


def _extras(path: Path) -> Extras:
    with open_bytes(path) as file:
        return RecordingReader(cast(BinaryIO, file)).extras


def _no_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    tally.refusal = "it is a track recording with no truth feed. Give a truth log, or record with --truth"
    return iter(())


def _recorded_points(geoid_m: float | None, path: Path, feed: Feed, tally: Tally) -> Iterator[Point]:
    """A port's geoid says that CSV is over sea level. ADS-B is over the ellipsoid."""
    from trackalt_bridge.recording.playback import RecordedTruth

    with open_bytes(path) as file:
        recorded, point = RecordedTruth(cast(BinaryIO, file), feed), None
        for point in recorded:
            if geoid_m is None:
                yield point
            else:
                msl_alt_m = point.alt_m - geoid_m if recorded.decoder.datum else point.alt_m
                yield point._replace(alt_m=msl_alt_m + geoid_m, msl_alt_m=msl_alt_m)
    tally.skipped += recorded.skipped
    if point is None and (warnings := recorded.decoder.warnings()):
        tally.refusal = warnings[0][0].lower() + warnings[0][1:].rstrip(".")
    elif point is None and not recorded.skipped:
        tally.refusal = "nothing came from its truth port. Check the receiver, and record again"
