"""Read files that hold what a line or a network carried."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from trackalt_analysis.readers.files import open_bytes
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.feed import Feed
from trackalt_bridge.records import Updates


def recorded_updates(plain_format: str | None, path: Path, feed: Feed, tally: Tally) -> Iterator[Updates]:
    from trackalt_bridge.recording.playback import RecordedUpdates
    from trackalt_bridge.wire.asterix.decoder import source_name

    with open_bytes(path) as file:
        recorded = RecordedUpdates(cast(BinaryIO, file), feed, plain_format)
        yield from recorded
    tally.skipped += recorded.skipped + Counter({"unreadable": recorded.unreadable})
    if recorded.source is not None:
        tally.sources[recorded.source] = source_name(recorded.source)
    tally.layout = recorded.layout
    if recorded.unreadable:
        tally.refusal = f"none of it reads as {recorded.format_name}. For a vendor's lines, give --columns"
