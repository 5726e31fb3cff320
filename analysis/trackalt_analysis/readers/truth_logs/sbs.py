"""Read a log of SBS (BaseStation) lines."""

import math
from collections.abc import Iterator
from pathlib import Path

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.streams import lines_of
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.column_map import utc_offset_s
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.truth_points import NoTruth, Point
from trackalt_bridge.wire.truth.sbs import MESSAGE, SbsDecoder


def is_sbs(head: Head) -> bool:
    return bool(MESSAGE.search(head.text))


def sbs_points(path: Path, feed: Feed, tally: Tally) -> Iterator[Point | NoTruth]:
    decoder = SbsDecoder(utc_offset_s(feed.columns.sbs_utc_offset if feed.columns else ""))
    placed = timed = False
    for number, line in enumerate(lines_of(path), 1):
        if not line.strip(" ,;\t|\n"):
            continue
        try:
            point = decoder.message_of(line)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if isinstance(point, Point):
            placed, timed = True, timed or not math.isnan(point.time)
        yield point
    if placed and not timed:
        tally.refusal = (
            "its SBS messages carry no date or time (fields 7 to 10 are empty or unreadable), so they cannot be "
            "matched to tracks. Log again with a receiver that fills them in, such as readsb or a current dump1090"
        )
