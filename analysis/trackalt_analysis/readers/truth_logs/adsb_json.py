"""Read ADS-B logs in JSON: readsb's traces, snapshots and lines, and answers of OpenSky's API.

A file may hold any number of documents, one after another or in an array. One is in memory at a time.

A trace's entry: [seconds after `timestamp`, lat, lon, feet or "ground", knots, track, flags, ft/min, details,
source, geometric feet, …]. Files from before 2022 end at the details, whose `alt_geom` is the geometric altitude.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from trackalt_analysis.readers.files import Head
from trackalt_analysis.readers.streams import CHUNK_BYTES, open_text_log, require_small_json
from trackalt_analysis.readers.tables import opensky
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.truth_points import NoTruth, Point, nan_if_absent
from trackalt_bridge.units import FOOT_M, KNOT_MPS
from trackalt_bridge.values import MAX_TIME_S
from trackalt_bridge.wire.truth import readsb

# A day's trace of one aircraft takes a few megabytes, and a snapshot of the whole world about ten.
MAX_DOCUMENT_CHARS = 1 << 25
# A log that has had nothing but damage for this long is not going to recover.
MAX_DAMAGED_IN_A_ROW = 100_000
# The flag that readsb calls "stale" marks the first position after a gap, which is itself fresh.
_ALTITUDE_IS_GEOMETRIC = 8
# A document starts straight after another, or with a key that no inner object starts with. That finds the next one
# even after a document that was cut short.
_DOCUMENT_START = re.compile(r'\{(?=\s*"(?:now|time|icao|states|aircraft|ac)"\s*:)|\}\s*\{')
_LONGEST_START_CHARS = 256
_BETWEEN_DOCUMENTS = " \t\n,[]"


class _Details(msgspec.Struct):
    alt_geom: float | None = None
    type: str | None = None


class _Entry(msgspec.Struct, array_like=True):
    after_s: float
    lat_deg: float | None
    lon_deg: float | None
    alt_ft: float | str | None
    speed_kt: float | None
    track_deg: float | None
    flags: int
    climb_fpm: float | None = None
    details: _Details | None = None
    source: str | None = None
    geometric_ft: float | None = None


class _State(msgspec.Struct, array_like=True):
    icao24: str
    callsign: str | None
    country: str | None
    time_position: float | None
    last_contact: float | None
    lon_deg: float | None
    lat_deg: float | None
    baro_alt_m: float | None
    on_ground: bool | None
    speed_mps: float | None
    track_deg: float | None
    climb_mps: float | None
    sensors: list[int] | None
    geo_alt_m: float | None = None
    squawk: str | int | None = None
    ident: bool | None = None
    position_source: int | None = None


class _Document(msgspec.Struct):
    icao: str = ""
    timestamp: float = math.nan
    trace: list[msgspec.Raw] | None = None
    states: list[msgspec.Raw] | None = None
    time: float | None = None
    now: float = math.nan
    aircraft: list[msgspec.Raw] | None = None
    ac: list[msgspec.Raw] | None = None  # as web services built on readsb call the list
    hex: str = ""


_DOCUMENTS, _ENTRIES, _STATES = map(msgspec.json.Decoder, (_Document, _Entry, _State))


def is_readsb(head: Head) -> bool:
    def has(*patterns: str) -> bool:
        return all(re.search(pattern, head.text) for pattern in patterns)

    address = r'"hex"\s*:\s*"~?[0-9a-fA-F]{6}"'
    return (
        has(r"^[\s\[]*\{", r'"trace"\s*:\s*\[\s*[\[\]]', r'"(icao|timestamp)"\s*:')
        or has(r"^[\s\[]*\{", r'"now"\s*:', r'"messages"\s*:', r'"aircraft"\s*:\s*\[')
        or has(r"(?m)^[\s\[]{0,80}\{", address, r'"(now|aircraft|ac)"\s*:', r'"(seen|seen_pos|alt_baro|alt_geom)"\s*:')
    )


def is_states(head: Head) -> bool:
    listed = re.search(r'"states"\s*:\s*\[\s*\[\s*"', head.text)
    empty = re.search(r'\{\s*"time"\s*:\s*\d+\s*,\s*"states"\s*:\s*(null|\[\s*\])\s*\}', head.text)
    return bool(re.search(r"(?m)^[\s\[]{0,80}\{", head.text) and (listed or empty))


def json_points(path: Path, feed: Feed, tally: Tally) -> Iterator[Point | NoTruth]:
    damaged_in_a_row = 0
    for text in _documents(path):
        for point in _points(text):
            damaged_in_a_row = damaged_in_a_row + 1 if point is NoTruth.DAMAGED else 0
            if damaged_in_a_row > MAX_DAMAGED_IN_A_ROW:
                raise InputError(
                    f"{path} has more than {MAX_DAMAGED_IN_A_ROW:,} entries in a row that are neither readsb's nor "
                    "OpenSky's. Check what wrote it."
                )
            yield point


def _documents(path: Path) -> Iterator[str]:
    """Each document's text, with whatever follows it before the next."""
    pending = ""
    with open_text_log(path) as text:
        # Reading more as a document grows keeps the copying in proportion.
        while chunk := text.read(max(CHUNK_BYTES, len(pending) // 4)):
            start, searched = 0, max(len(pending) - _LONGEST_START_CHARS, 1)
            pending += chunk
            for match in _DOCUMENT_START.finditer(pending, searched):
                yield pending[start : match.end() - 1]
                start = match.end() - 1
            pending = pending[start:]
            require_small_json(
                path, pending, MAX_DOCUMENT_CHARS, "Give each trace or snapshot as a document of its own"
            )
    yield pending


def _points(text: str) -> Iterator[Point | NoTruth]:
    if not (text := text.strip(_BETWEEN_DOCUMENTS)):
        return
    whole = text[: text.rfind("}") + 1]
    try:
        document = _DOCUMENTS.decode(whole)
    except (ValueError, RecursionError):
        yield NoTruth.DAMAGED
        return
    if document.trace is not None:
        yield from _traced(document)
    elif document.hex:
        yield readsb.decode_aircraft(whole)
    elif document.states is not None or document.time is not None:
        yield from map(_stated, document.states or ())
    elif document.aircraft is not None or document.ac is not None:
        now = document.now / 1000 if document.now > MAX_TIME_S else document.now  # those services count milliseconds
        yield from (readsb.decode_aircraft(raw, now) for raw in document.aircraft or document.ac or ())
    else:
        yield NoTruth.DAMAGED
    if whole != text:
        yield NoTruth.DAMAGED


def _traced(document: _Document) -> Iterator[Point | NoTruth]:
    source = None  # old traces name it only in the details, which come now and then
    for raw in document.trace or ():
        try:
            entry = _ENTRIES.decode(raw)
        except (ValueError, RecursionError):
            yield NoTruth.DAMAGED
            continue
        details = entry.details or _Details()
        source = entry.source or details.type or source
        pressure_ft, geometric_ft = entry.alt_ft, entry.geometric_ft
        if entry.flags & _ALTITUDE_IS_GEOMETRIC:
            pressure_ft, geometric_ft = None, nan_if_absent(entry.alt_ft)
        yield readsb.fault_of(entry.alt_ft, source) or Point(
            document.icao.lower(),
            document.timestamp + entry.after_s,
            nan_if_absent(entry.lat_deg),
            nan_if_absent(entry.lon_deg),
            FOOT_M * nan_if_absent(details.alt_geom if geometric_ft is None else geometric_ft),
            FOOT_M * nan_if_absent(pressure_ft),
            KNOT_MPS * nan_if_absent(entry.speed_kt),
        )


def _stated(text: msgspec.Raw) -> Point | NoTruth:
    """One entry of OpenSky's list `states`."""
    try:
        state = _STATES.decode(text)
    except (ValueError, RecursionError):
        return NoTruth.DAMAGED
    if fault := NoTruth.GROUND if state.on_ground else opensky.SOURCES.get(str(state.position_source)):
        return fault
    numbers = (state.time_position, state.lat_deg, state.lon_deg, state.geo_alt_m, state.baro_alt_m, state.speed_mps)
    return Point(state.icao24.lower(), *map(nan_if_absent, (*numbers, None, state.last_contact)))
