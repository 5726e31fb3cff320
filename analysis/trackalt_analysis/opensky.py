"""The columns of OpenSky state vectors, as its database and its API name them. All are in SI units."""

from collections.abc import Collection

from trackalt_bridge.column_map import Column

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
}
NUMERIC = frozenset(name for names in _NAMES.values() for name in names) - {ADDRESS}
# Tools that convert state vectors to feet and knots rename these to `altitude` and `groundspeed`.
_RENAMED_IN_FEET = ("altitude", "groundspeed")


def columns(names: Collection[str]) -> dict[str, Column]:
    """How a table with these columns maps to a truth log. Empty if it does not hold state vectors."""
    found = {ours: Column(name) for ours, theirs in _NAMES.items() for name in reversed(theirs) if name in names}
    placed = found.keys() >= {"time", "aircraft_id", "lat_deg", "lon_deg"}
    if not placed or not found.keys() & {"alt_m", "pressure_alt_m"} or any(name in names for name in _RENAMED_IN_FEET):
        return {}
    return {"alt_m": Column(value=float("nan"))} | found
