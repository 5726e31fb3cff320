"""Say what is off between tracks and a truth log: time span, whole hours, place or units."""

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.clock_offset import MAX_OFFSET_S, hours_ahead
from trackalt_analysis.flight_paths import BRIDGED_S, FlightPaths, earth_centred_m
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats, Updates
from trackalt_bridge.units import FOOT_M

# Farther apart than this, two recordings are not of one radar network.
ELSEWHERE_M = 700_000.0


def refuse_other_units(alt_m: Floats, true_alt_m: Floats) -> None:
    """Matching ignores altitude, so feet would match as well as metres and be learnt as the tracker's error."""
    known = np.isfinite(alt_m + true_alt_m)
    alt_m, true_alt_m = alt_m[known], true_alt_m[known]
    if not len(alt_m):
        return
    for name, metres, feet in (("truth", alt_m, true_alt_m), ("tracks", true_alt_m, alt_m)):
        if np.median(np.abs(metres - FOOT_M * feet)) < 0.05 * np.median(np.abs(metres - feet)):
            raise InputError(
                f"the altitudes in the {name} are 3.3 times the others, so they look like feet. "
                "Give metres, or state the unit with --columns."
            )


def why_nothing_matches(updates: Updates, paths: FlightPaths, nearest_m: Floats, near_m: float) -> str:
    points = paths.points
    spans = f"The tracks run from {_span(updates)} and the truth from {_span(points)}"
    places = f"The tracks lie around {_middle(updates)} and the truth around {_middle(points)}"
    if hours := hours_ahead(paths, updates["time"], earth_centred_m(updates), near_m):
        return (
            f"They would if the truth's clock were {abs(hours):g} h {'earlier' if hours > 0 else 'later'}: one is in "
            "another time zone. Give both in UTC, or state the offset with --columns."
        )
    if _apart_m(updates, points) > ELSEWHERE_M:
        return f"{places}. {_slip(updates, points)}"
    if updates["time"].min() > points["time"].max() or points["time"].min() > updates["time"].max():
        return f"{spans}, so their times do not overlap. Give truth for the same hours, and check both time zones."
    if not len(nearest_m):
        return (
            f"{spans}, but no update falls between two truth points of one aircraft. Give truth for the same hours, "
            f"with a point at least every {BRIDGED_S[1]:.0f} s."
        )
    return (
        f"The nearest aircraft is typically {np.median(nearest_m) / 1000:,.1f} km from a track. {places}. {spans}. "
        f"Check that both are from one place, in degrees, and that their clocks agree to {MAX_OFFSET_S:.0f} s."
    )


def _slip(updates: Updates, points: NDArray[np.void]) -> str:
    """The usual mistake, if any, that would put both in one place."""
    for own, other in ((points, updates), (updates, points)):
        lat, lon, mended = own["lat_deg"], own["lon_deg"], own.copy()
        for slip, place in (
            ("latitude and longitude are swapped", (lon, lat)),
            ("angles are in radians", (np.degrees(lat), np.degrees(lon))),
            ("longitude has the wrong sign", (lat, -lon)),
            ("latitude has the wrong sign", (-lat, lon)),
        ):
            mended["lat_deg"], mended["lon_deg"] = place
            if _apart_m(mended, other) < ELSEWHERE_M / 4:
                return f"In one of them, {slip}. Say so with --columns."
    return "Give both from one place, in degrees."


def _apart_m(a: NDArray[np.void], b: NDArray[np.void]) -> float:
    return float(np.linalg.norm(earth_centred_m(a).mean(axis=0) - earth_centred_m(b).mean(axis=0)))


def _span(records: NDArray[np.void]) -> str:
    ends = np.array([records["time"].min(), records["time"].max()]).astype("datetime64[s]")
    return " to ".join(np.datetime_as_string(ends, timezone="UTC"))


def _middle(records: NDArray[np.void]) -> str:
    x, y, z = earth_centred_m(records).mean(axis=0)
    return f"latitude {np.degrees(np.arctan2(z, np.hypot(x, y))):.2f}°, longitude {np.degrees(np.arctan2(y, x)):.2f}°"
