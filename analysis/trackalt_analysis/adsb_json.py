"""Read ADS-B logs in JSON: readsb's traces, and answers of OpenSky's API. A file may hold several, one after another.

A trace's entry: [seconds after `timestamp`, lat, lon, feet or "ground", knots, track, flags, ft/min, details,
source, geometric feet, …]. Files from before 2022 end at the details, whose `alt_geom` is the geometric altitude.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from trackalt_analysis.formats import open_bytes
from trackalt_analysis.site import Logged, Point, batched_points
from trackalt_analysis.tally import Tally
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import Feed
from trackalt_bridge.units import FOOT_M, KNOT_MPS

# A day's trace of one aircraft takes a few megabytes.
MAX_BYTES = 1 << 28
# The flag that readsb calls "stale" marks the first position after a gap, which is itself fresh.
_ALTITUDE_IS_GEOMETRIC = 8


class _Details(msgspec.Struct):
    alt_geom: float | None = None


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


class _Document(msgspec.Struct):
    icao: str = ""
    timestamp: float = math.nan
    trace: list[msgspec.Raw] = []
    states: list[msgspec.Raw] | None = None


def is_trace(head: str) -> bool:
    return bool(re.match(r'\s*\{.*"trace"\s*:', head, re.DOTALL))


def is_states(head: str) -> bool:
    return bool(re.match(r'\s*\{.*"states"\s*:', head, re.DOTALL))


def json_truth(path: Path, feed: Feed, tally: Tally) -> Iterator[Logged]:
    return batched_points(_points(path, tally))


def _points(path: Path, tally: Tally) -> Iterator[Point]:
    with open_bytes(path) as content:
        text = content.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES >> 20} MB of JSON. Give a folder of smaller files.")
    try:
        documents = msgspec.json.Decoder(_Document).decode_lines(text.removeprefix("\ufeff".encode()))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: the JSON is cut short or damaged ({error}). Copy it again.") from None
    entries, states = msgspec.json.Decoder(_Entry), msgspec.json.Decoder(_State)
    for document in documents:
        for raw in document.trace or document.states or ():
            try:
                yield _traced(document, entries.decode(raw)) if document.trace else _stated(states.decode(raw))
            except (ValueError, RecursionError):
                tally.skipped["damaged entry"] += 1


def _traced(document: _Document, entry: _Entry) -> Point:
    pressure_ft, geometric_ft = entry.alt_ft, entry.geometric_ft
    if entry.flags & _ALTITUDE_IS_GEOMETRIC:
        pressure_ft, geometric_ft = None, _number(entry.alt_ft)
    elif geometric_ft is None and entry.details:
        geometric_ft = entry.details.alt_geom
    return Point(
        document.icao.lower(),
        document.timestamp + entry.after_s,
        _number(entry.lat_deg),
        _number(entry.lon_deg),
        FOOT_M * _number(geometric_ft),
        FOOT_M * _number(pressure_ft),
        KNOT_MPS * _number(entry.speed_kt),
    )


def _stated(state: _State) -> Point:
    numbers = (state.time_position, state.lat_deg, state.lon_deg, state.geo_alt_m, state.baro_alt_m, state.speed_mps)
    return Point(state.icao24.lower(), *map(_number, (*numbers, state.last_contact)))


def _number(value: float | str | None) -> float:
    return value if isinstance(value, float) else math.nan
