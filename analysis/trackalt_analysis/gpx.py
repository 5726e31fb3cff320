"""Read the track points of a GPX file as it streams by, in bounded memory.

<trk><trkseg><trkpt lat="degrees" lon="degrees"><ele>metres</ele><time>ISO 8601</time></trkpt>…

GPX does not say what an elevation is measured from. Waypoints and routes are plans, not flights.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.parsers import expat

from trackalt_analysis.formats import open_bytes
from trackalt_analysis.site import Logged, Point, batched_points
from trackalt_analysis.tally import Tally
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.spellings import Clock, number_of

CHUNK_BYTES = 1 << 16
# The parser holds a tag or a comment whole, and every element that is open.
MAX_TAG_BYTES = 1 << 20
MAX_DEPTH = 64
_MAX_VALUE_CHARS = 200


def is_gpx(head: str) -> bool:
    return head.lstrip().startswith("<") and ("<gpx" in head or ":gpx" in head)


def gpx_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    return batched_points(_points(path, tally))


def _points(path: Path, tally: Tally) -> Iterator[Point]:
    reader, parser, fed = _Reader(path), expat.ParserCreate(intern=None), 0
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler = reader.text
    parser.StartDoctypeDeclHandler = reader.refuse_doctype
    with open_bytes(path) as content:
        while chunk := content.read(CHUNK_BYTES):
            try:
                parser.Parse(chunk if fed else chunk.lstrip())
            except (expat.ExpatError, LookupError, ValueError) as error:
                if isinstance(error, InputError):
                    raise
                raise InputError(f"{path} is not well-formed GPX ({error}). Export it again.") from None
            fed += len(chunk)
            if fed - parser.CurrentByteIndex > MAX_TAG_BYTES:
                raise InputError(f"{path} has a tag of more than {MAX_TAG_BYTES:,} bytes. Export it again.")
            yield from reader.points
            reader.points.clear()
    if reader.open:
        tally.skipped["file cut short"] += 1
    if not reader.seen:
        tally.refusal = "it has no track point (<trkpt>). Export the recorded track, not a route or waypoints"


class _Reader:
    """Each <trk> is an aircraft of its own."""

    def __init__(self, path: Path) -> None:
        self.points: list[Point] = []
        self.open: list[str] = []
        self.seen = False
        self._path, self._tracks = path, 0
        self._values: dict[str, str] = {}

    def refuse_doctype(self, *_: object) -> None:
        # Without one there are no entities, so nothing can expand or be fetched.
        raise InputError(f"{self._path} has a DOCTYPE, which GPX does not use. Remove it.")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.open.append(name := tag.rpartition(":")[2])
        if len(self.open) > MAX_DEPTH:
            raise InputError(f"{self._path} nests more than {MAX_DEPTH} elements. Export it again.")
        if name == "trk":
            self._tracks += 1
        elif name == "trkpt":
            self._values = {"lat": attributes.get("lat", ""), "lon": attributes.get("lon", ""), "ele": "", "time": ""}

    def text(self, text: str) -> None:
        if self.open[-2:] in (["trkpt", "ele"], ["trkpt", "time"]):
            name = self.open[-1]
            self._values[name] = (self._values[name] + text).lstrip()[:_MAX_VALUE_CHARS]

    def end(self, tag: str) -> None:
        if self.open.pop() == "trkpt":
            time_s = math.nan
            with suppress(ValueError):
                time_s = Clock().time_s(self._values["time"].strip())
            place = (_number(self._values[name]) for name in ("lat", "lon", "ele"))
            self.points.append(Point(f"{self._path}#{self._tracks}", time_s, *place))
            self.seen = True


def _number(text: str) -> float:
    try:
        return number_of(text)
    except ValueError:
        return math.nan
