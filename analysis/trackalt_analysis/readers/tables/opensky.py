"""The columns of a table of OpenSky's state vectors. All values are in SI units."""

from collections.abc import Collection

from trackalt_bridge.columns.column_map import Column
from trackalt_bridge.truth_points import NoTruth

ADDRESS = "icao24"
# A state vector repeats the last position until there is a new one, so the position's own time comes first.
_NAMES = {
    "time": ("lastposupdate", "time_position", "time"),
    "heard_time": ("time", "lastcontact", "last_contact"),
    "aircraft_id": (ADDRESS,),
    "lat_deg": ("lat", "latitude"),
    "lon_deg": ("lon", "longitude"),
    "alt_m": ("geoaltitude", "geo_altitude"),
    "pressure_alt_m": ("baroaltitude", "baro_altitude"),
    "speed_mps": ("velocity",),
    "ground": ("onground", "on_ground"),
}
NUMERIC = frozenset(name for names in _NAMES.values() for name in names) - {ADDRESS, *_NAMES["ground"]}
# Tools that convert state vectors to feet and knots rename these to `altitude` and `groundspeed`.
_RENAMED_IN_FEET = ("altitude", "groundspeed")
# The other sources, 0 for ADS-B and 3 for FLARM, are the aircraft's own GNSS.
SOURCES = {
    **dict.fromkeys(("1", "1.0", "asterix"), NoTruth.RADAR),
    **dict.fromkeys(("2", "2.0", "mlat"), NoTruth.MLAT),
}
SOURCE = "position_source"


def columns(names: Collection[str]) -> dict[str, Column]:
    """How a table with these columns maps to a truth log. Empty if it does not hold state vectors."""
    found = {ours: Column(name) for ours, theirs in _NAMES.items() for name in reversed(theirs) if name in names}
    placed = found.keys() >= {"time", "aircraft_id", "lat_deg", "lon_deg"}
    if not placed or not found.keys() & {"alt_m", "pressure_alt_m"} or any(name in names for name in _RENAMED_IN_FEET):
        return {}
    return {"alt_m": Column(value=float("nan"))} | found
