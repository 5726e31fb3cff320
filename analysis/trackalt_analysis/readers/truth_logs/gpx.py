"""Read the track points of a GPX file as it streams by, in bounded memory.

<trk><trkseg><trkpt lat="degrees" lon="degrees"><ele>metres</ele><time>ISO 8601</time><fix>3d</fix></trkpt>…

GPX does not say what an elevation is measured from. Waypoints and routes are plans, not flights.
"""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.streams import CHUNK_BYTES, open_log
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.spellings import Clock, number_of
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.truth_points import NoTruth, Point

# The parser holds a tag, a text or a comment whole, and every element that is open.
MAX_TAG_BYTES = 1 << 20
MAX_DEPTH = 64
_FIX_FAULTS = {"none": NoTruth.NO_FIX, "2d": NoTruth.FIX_2D}


def is_gpx(head: Head) -> bool:
    return head.text.lstrip().startswith("<") and ("<gpx" in head.text or ":gpx" in head.text)


def gpx_points(path: Path, feed: Feed, tally: Tally) -> Iterator[Point | NoTruth]:
    """Each <trk> is an aircraft of its own."""
    parents: list[Element] = []
    values: dict[str, str] = {}
    tracks, seen, timed = 0, False, False
    for event, element in _events(path):
        name = element.tag.rpartition("}")[2]
        if event == "start":
            parents.append(element)
            tracks += name == "trk"
            if len(parents) > MAX_DEPTH:
                raise InputError(f"{path} nests more than {MAX_DEPTH} elements. Export it again.")
            continue
        parents.pop()
        if name == "trkpt":
            yield _point(f"{path}#{tracks}", element.attrib | values)
            values, seen, timed = {}, True, timed or "time" in values
        elif name in ("ele", "time", "fix") and parents and parents[-1].tag.endswith("trkpt"):
            values[name] = element.text or ""
        if parents:
            del parents[-1][:]
    if parents:
        yield NoTruth.CUT_FILE
    if not seen:
        tally.refusal = "it has no track point (<trkpt>). Export the recorded track, not a route or waypoints"
    elif not timed:
        tally.refusal = "its track points have no <time>, as in a drawn path. Export the recorded track, with its times"


def _events(path: Path) -> Iterator[tuple[str, Element]]:
    parser: XMLPullParser = XMLPullParser(("start", "end"))
    pending, in_prolog = b"", True  # what was fed since the last event
    with open_log(path) as content:
        while chunk := content.read(CHUNK_BYTES):
            chunk = chunk.lstrip() if in_prolog and not pending else chunk
            pending += chunk
            # Without one there are no entities, so nothing can expand or be fetched.
            if in_prolog and b"<!DOCTYPE" in pending:
                raise InputError(f"{path} has a DOCTYPE, which GPX does not use. Remove it.")
            try:
                parser.feed(chunk)
                events = cast(list[tuple[str, Element]], list(parser.read_events()))
            except (ParseError, LookupError, ValueError) as error:
                raise InputError(f"{path} is not well-formed GPX ({error}). Export it again.") from None
            if events:
                pending, in_prolog = b"", False
            elif len(pending) > MAX_TAG_BYTES:
                raise InputError(f"{path} has a tag of more than {MAX_TAG_BYTES:,} bytes. Export it again.")
            yield from events


def _point(aircraft_id: str, values: dict[str, str]) -> Point | NoTruth:
    def value(name: str, read: Callable[[str], float] = number_of) -> float:
        try:
            return read(values.get(name, "").strip())
        except ValueError:
            return math.nan

    fault = _FIX_FAULTS.get(values.get("fix", "").strip().lower())
    return fault or Point(aircraft_id, value("time", Clock().time_s), value("lat"), value("lon"), value("ele"))
