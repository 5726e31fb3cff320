"""Say what is off between tracks and a truth log: time span, whole hours, place, track ids or units."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import Ints, grouped
from trackalt_analysis.matching.clock_offset import hours_ahead
from trackalt_analysis.matching.flight_paths import FlightPaths, earth_centred_m
from trackalt_analysis.truth import Truth
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats, Updates, track_ids
from trackalt_bridge.units import FOOT_M
from trackalt_edge.matching_rule import BRIDGED_S, MAX_OFFSET_S

# Farther apart than this, two recordings are not of one radar network.
ELSEWHERE_M = 700_000.0
# Heights that differ by less than this may be in a ratio of 3.3 by chance, as a low drone's are over another datum.
FEET_APART_M = 50.0
# Read as feet, they must usually differ by less than this share of the height.
FEET_FIT = 0.25
# Climbs show the unit if the truth's heights scatter by this much, or this share, and the tracker's follow so closely.
CLIMB_SCATTER_M, CLIMB_SCATTER_SHARE, CLIMB_CORRELATION = 15.0, 0.03, 0.85
# How far from a unit's own ratio the ratio of the climbs may be.
UNIT_TOLERANCE = 1.35
# No target moves this fast, and no tracker's noise is this large.
LEAP_MPS, LEAP_M = 600.0, 2000.0
# An update returns to another target if it is this many times nearer to one of its track's recent updates than to the
# last, and the last is beyond noise. Noise alone does that to 1 in 13 at the most.
RETURN_RATIO, RETURN_UPDATES, RETURN_M = 20.0, 32, 50.0
# So many hops are too many: under a constant id, and in a feed that has other ids too.
HOPPING_SHARES = (0.1, 0.3)
LEAST_HOPS = 5
SAMPLE_UPDATES = 4000
# A truth point returns to another aircraft if it follows on from one of the few points just before it, while the last
# lies farther off than a receiver's noise and a lag between two logs of one aircraft can explain.
TRUTH_RETURN_POINTS, TRUTH_RETURN_S, TRUTH_NOISE_M, TRUTH_LAG_S = 12, 8.0, 20.0, 3.0


def in_feet(alt_m: Floats, true_alt_m: Floats) -> str | None:
    """Which of "truth" and "tracks" is in feet, if either: by the size of their climbs, or else of their heights."""
    known = np.isfinite(alt_m + true_alt_m)
    alt_m, true_alt_m = alt_m[known], true_alt_m[known]
    if not len(alt_m):
        return None
    apart_m, slope = np.median(np.abs(alt_m - true_alt_m)), np.nan
    varies = true_alt_m.std() > max(CLIMB_SCATTER_M, CLIMB_SCATTER_SHARE * abs(true_alt_m.mean())) and np.ptp(alt_m) > 0
    if varies and (correlation := np.corrcoef(alt_m, true_alt_m)[0, 1]) > CLIMB_CORRELATION:
        slope = correlation * alt_m.std() / true_alt_m.std()

    def climbs_by(ratio: float) -> bool:
        return bool(1 / UNIT_TOLERANCE < slope / ratio < UNIT_TOLERANCE)

    for name, metres, feet, ratio in (("truth", alt_m, true_alt_m, FOOT_M), ("tracks", true_alt_m, alt_m, 1 / FOOT_M)):
        fits = np.median(np.abs(metres - FOOT_M * feet)) < FEET_FIT * np.median(np.abs(metres))
        signs = apart_m > FEET_APART_M, fits, climbs_by(ratio)
        if sum(map(bool, signs)) >= 2 and not climbs_by(1):
            return name
    return None


def refuse_other_units(alt_m: Floats, true_alt_m: Floats, log: Ints, logs: Sequence[Path]) -> None:
    """Matching ignores altitude, so feet would match as well as metres and be learnt as the tracker's error."""
    if not (name := in_feet(alt_m, true_alt_m)):
        return
    if name == "truth" and logs:
        files = [str(logs[each]) for each in np.unique(log) if in_feet(alt_m[log == each], true_alt_m[log == each])]
        name += f" ({', '.join(files)})" * bool(files)
    raise InputError(
        f"the altitudes in the {name} are 3.3 times the others, so they look like feet. Give metres, or state the "
        'unit with --columns: alt_m = { column = "…", unit = "ft" }. If they are metres, give both in one datum.'
    )


def refuse_shared_track_id(updates: Updates, place_m: Floats, track: Ints) -> None:
    """Targets under one id make a track that hops between them, which can be neither matched nor corrected."""
    rows, earlier = _with_earlier(track, RETURN_UPDATES)
    away_m = np.linalg.norm(place_m[earlier] - place_m[rows, None], axis=2)
    leaps = away_m[:, 0] > LEAP_M + LEAP_MPS * (updates["time"][rows] - updates["time"][earlier[:, 0]])
    hops = leaps | (away_m[:, 0] > np.maximum(RETURN_RATIO * away_m.min(axis=1), RETURN_M))
    several_ids = bool((track_ids(updates)[rows] != track_ids(updates)[0]).any())
    if hops.sum() >= max(HOPPING_SHARES[several_ids] * len(hops), LEAST_HOPS):
        ids, counts = np.unique(track_ids(updates)[rows[hops]], return_counts=True)
        raise InputError(
            f"many targets share one track id: {hops.mean():.0%} of the updates jump to another target, most of them "
            f"under the id {ids[counts.argmax()].decode(errors='replace')!r}. Give each target its own track_id: with "
            "--columns, map it to the tracker's track number, not to a constant or to the sensor's name."
        )


def refuse_shared_aircraft_id(truth: Truth) -> None:
    """Aircraft under one id make a flight that zigzags between them."""
    rows, earlier = _with_earlier(truth.points["aircraft"], TRUTH_RETURN_POINTS)
    own, others = truth.points[rows], truth.points[earlier]
    level_m = np.linalg.norm(
        earth_centred_m(others.ravel()).reshape(*others.shape, 3) - earth_centred_m(own)[:, None], axis=2
    )
    away_m, ago_s = np.hypot(level_m, others["alt_m"] - own["alt_m"][:, None]), own["time"][:, None] - others["time"]
    recent = (ago_s > 0) & (ago_s < TRUTH_RETURN_S)
    nearest = np.arange(len(rows)), np.where(recent, away_m, np.inf).argmin(axis=1)
    lag_m = away_m[nearest] * np.maximum(TRUTH_LAG_S / np.where(recent, ago_s, np.nan)[nearest], 1)
    hops = (level_m[:, 0] > TRUTH_NOISE_M) & (away_m[:, 0] > TRUTH_NOISE_M + lag_m)
    if hops.sum() >= max(HOPPING_SHARES[0] * len(hops), LEAST_HOPS):
        raise InputError(
            f"several aircraft share one id in the truth: {hops.mean():.0%} of its points jump to another aircraft, "
            f"most of them under the id {truth.aircraft_ids[np.bincount(own['aircraft'][hops]).argmax()]!r}. "
            "Give each aircraft its own aircraft_id."
        )


def _with_earlier(target: Ints, count: int) -> tuple[Ints, Ints]:
    """A sample of rows in time order and, for each, the `count` rows of its target before it, latest first."""
    order, _, first = grouped(target)
    sample = np.arange(len(order))[:: -(-len(order) // SAMPLE_UPDATES)]
    return order[sample], order[np.maximum(sample[:, None] - np.arange(1, count + 1), first[sample, None])]


def other_time_zone(updates: Updates, paths: FlightPaths, near_m: float) -> str | None:
    if not (hours := hours_ahead(paths, updates["time"], earth_centred_m(updates), near_m)):
        return None
    return (
        f"They would if the truth's clock were {abs(hours):g} h {'earlier' if hours > 0 else 'later'}: one is in "
        "another time zone. Give both in UTC, or state the offset with --columns."
    )


def why_nothing_matches(updates: Updates, paths: FlightPaths, nearest_m: Floats, near_m: float) -> str:
    points = paths.points
    spans = f"The tracks run from {_span(updates)} and the truth from {_span(points)}"
    places = f"The tracks lie around {_middle(updates)} and the truth around {_middle(points)}"
    if zone := other_time_zone(updates, paths, near_m):
        return zone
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
