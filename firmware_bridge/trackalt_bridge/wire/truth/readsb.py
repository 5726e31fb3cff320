"""Decode one aircraft object of readsb's JSON: a line of its `--net-json-port`, or an entry of `aircraft.json`.

{"now": Unix seconds, "hex": address, "type": source, "alt_baro": feet or "ground", "alt_geom": feet over the
ellipsoid, "gs": knots, "lat", "lon", "seen_pos": seconds from the position to `now`, "seen": from any message, …}

In `aircraft.json`, `now` stands once, outside the list. dump1090 writes the same. Its `alt_baro` was
once `altitude`.
"""

import math

import msgspec

from trackalt_bridge.truth_points import NoTruth, Point, nan_if_absent
from trackalt_bridge.units import FOOT_M, KNOT_MPS

# The altitude goes on being updated after positions stop. Beyond two steps of 25 ft, it is no longer that position's,
# and is taken back along the rate of climb.
MAX_CLIMB_SINCE_POSITION_M = 15.0
_POSITION_FIELDS = frozenset({"lat", "lon", "alt_geom"})


class _Aircraft(msgspec.Struct, gc=False):
    hex: str
    now: float | None = None
    type: str | None = None
    lat: float | None = None
    lon: float | None = None
    alt_baro: float | str | None = None
    altitude: float | str | None = None
    alt_geom: float | None = None
    gs: float | None = None
    geom_rate: float | None = None
    baro_rate: float | None = None
    seen_pos: float = 0.0
    seen: float = 0.0
    mlat: list[str] | bool = False  # the fields that came by multilateration
    tisb: list[str] | bool = False


_DECODER = msgspec.json.Decoder(_Aircraft)


def decode_aircraft(text: bytes | str | msgspec.Raw, now: float = math.nan) -> Point | NoTruth:
    """`now` is the time of an object that has none of its own."""
    try:
        aircraft = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return NoTruth.DAMAGED
    pressure_ft = aircraft.altitude if aircraft.alt_baro is None else aircraft.alt_baro
    if aircraft.lat is None or aircraft.lon is None:
        return NoTruth.NO_POSITION
    if fault := fault_of(pressure_ft, aircraft.type) or ((aircraft.mlat or aircraft.tisb) and _borrowed(aircraft)):
        return fault
    climb_mps = FOOT_M / 60 * (aircraft.geom_rate or aircraft.baro_rate or 0.0)
    climbed_m = climb_mps * (aircraft.seen_pos - aircraft.seen)
    climbed_m *= abs(climbed_m) > MAX_CLIMB_SINCE_POSITION_M
    now = now if aircraft.now is None else aircraft.now
    return Point(
        aircraft.hex.lower(),
        now - aircraft.seen_pos,
        aircraft.lat,
        aircraft.lon,
        FOOT_M * nan_if_absent(aircraft.alt_geom) - climbed_m,
        FOOT_M * nan_if_absent(pressure_ft) - climbed_m,
        KNOT_MPS * nan_if_absent(aircraft.gs),
        heard_time=now,
    )


def fault_of(altitude: float | str | None, source: str | None) -> NoTruth | None:
    """Why a position with this altitude and source is no truth. MLAT and TIS-B are others' estimates of an aircraft."""
    if altitude == "ground":
        return NoTruth.GROUND
    if source == "mlat":
        return NoTruth.MLAT
    return NoTruth.TISB if source and source.startswith("tisb") else None


def _borrowed(aircraft: _Aircraft) -> NoTruth | None:
    for fields, fault in ((aircraft.mlat, NoTruth.MLAT), (aircraft.tisb, NoTruth.TISB)):
        if fields is True or (fields and not _POSITION_FIELDS.isdisjoint(fields)):
            return fault
    return None
