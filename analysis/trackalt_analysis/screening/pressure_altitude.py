"""Recognise pressure altitude in the tracks or in the truth, whose error is the day's weather and not the radars'."""

import numpy as np
from scipy.spatial import KDTree

from trackalt_analysis.by_track import Mask
from trackalt_analysis.matching.match import Matching
from trackalt_analysis.screening.legs import PRECISION_POWER, Legs, weighted_quantile
from trackalt_analysis.screening.standing_apart import Gap, Part, standing_apart
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats, Updates
from trackalt_bridge.units import ALT_STEP_M, FLIGHT_LEVEL_M

# It takes this many flights to tell the air from one radar's error along a path, or a flight level from chance.
LEAST_FLIGHTS = 5
# Above this, nearly all countries' aircraft keep to flight levels. A leg is level if it climbs by less than the second.
LEVELS_ABOVE_M, LEVEL_MPS = 5500.0, 1.0
# A tracker's pressure altitude is at most this late.
LAG_S = 2.5
# Air 4 °C off the standard gives more than these. Strong refraction can reach one of them, but seldom both.
LEAST_SCALE, LEAST_SCALE_IN_ONE_PLACE = 0.015, 0.013
CURES = (
    "If the tracks have pressure altitude, as a civil tracker's do, add --altitude pressure.",
    "If the truth has it, give a log of geometric (GNSS) heights instead.",
    "If neither has, add --odd-truth keep.",
)


def refuse_pressure_altitude(updates: Updates, matching: Matching) -> None:
    """Stop where a model of the radars would learn the weather. Both altitudes are supposed to be geometric."""
    rows = np.isfinite(matching.true_alt_m - updates["alt_m"])
    if len(np.unique(matching.flight[rows])) < LEAST_FLIGHTS:
        return
    updates, true_alt_m, legs = updates[rows], matching.true_alt_m[rows], Legs(updates, matching, rows)
    cruising = (legs.alt_m > LEVELS_ABOVE_M) & (_climb_mps(legs, updates["time"], true_alt_m) < LEVEL_MPS)
    in_tracks, in_truth = (_on_flight_levels(legs, cruising, alt_m) for alt_m in (updates["alt_m"], true_alt_m))
    if gap := _scale_of_the_air(legs):
        found = (
            f"the error follows height rather than the radars. It changes by {abs(gap.scale):.1%} of the height, and "
            f"at {gap.alt_m:,.0f} m the truth lies {abs(gap.offset_m):,.0f} m "
            f"{'above' if gap.offset_m > 0 else 'below'} the tracker."
        )
    elif in_tracks:
        found = "the tracks' altitudes do not look like heights that radars measured."
    else:
        return
    cause = (
        "The likely cause is pressure altitude, in the tracks or in the truth. Its error changes by the hour, so a "
        "model would learn this weather and apply it on other days."
    )
    raise InputError("\n".join([found, cause, *_likelier(updates, in_tracks, in_truth), *CURES]))


def truth_is_pressure_too(updates: Updates, matching: Matching) -> bool:
    """Whether the truth just equals the tracks' altitude, low and high, to within its steps and the lag in climbs."""
    rows = np.isfinite(matching.true_alt_m - updates["alt_m"])
    if not rows.any():
        return False
    legs = Legs(updates, matching, rows)
    beyond_m = np.abs(legs.error_m) - LAG_S * _climb_mps(legs, updates["time"][rows], matching.true_alt_m[rows])
    return all(np.median(beyond_m[third]) < ALT_STEP_M / 2 for third in legs.thirds(np.zeros_like(legs.flight)))


def _climb_mps(legs: Legs, time: Floats, alt_m: Floats) -> Floats:
    """How fast each leg climbs or descends."""
    time_s, alt_m = (each - legs.means(each)[legs.leg] for each in (time, alt_m))
    return np.asarray(np.abs(legs.means(time_s * alt_m)) / np.maximum(legs.means(time_s**2), 1.0))


def _on_steps(alt_m: Floats, step_m: float, within_m: float) -> Mask:
    return np.abs(alt_m - step_m * np.round(alt_m / step_m)) < within_m


def _on_flight_levels(legs: Legs, cruising: Mask, alt_m: Floats) -> bool:
    """Whether most cruising is at whole thousands of feet, and not because the altitudes are rounded to them."""
    if len(np.unique(legs.flight[cruising])) < LEAST_FLIGHTS or _on_steps(alt_m, FLIGHT_LEVEL_M / 2, 1.0).all():
        return False
    on_a_level = _on_steps(legs.means(alt_m), FLIGHT_LEVEL_M, 0.6 * ALT_STEP_M)
    return bool(np.average(on_a_level[cruising], weights=legs.votes[cruising]) > 0.6)


def _scale_of_the_air(legs: Legs) -> Gap | None:
    """The whole truth's scale against the tracker, if it also holds between low and high legs over the same place.

    A radar's error grows with range, and passes for a scale only because high aircraft are seen farther out.
    """
    whole, scatter_m = np.zeros_like(legs.flight), legs.scatter_m(legs.error_m)
    gap = standing_apart(legs, legs.error_m, scatter_m, whole, Part.WHOLE).get(0)
    if not gap or abs(gap.scale) < LEAST_SCALE:
        return None
    low, high = map(np.flatnonzero, legs.thirds(whole))
    high = high[KDTree(legs.place_m[high]).query(legs.place_m[low])[1]]
    scales = (legs.error_m[high] - legs.error_m[low]) / (legs.alt_m[high] - legs.alt_m[low])
    scale = weighted_quantile(scales, np.hypot(scatter_m[low], scatter_m[high]) ** -PRECISION_POWER, whole[low])[0]
    return gap if np.sign(gap.scale) * scale > LEAST_SCALE_IN_ONE_PLACE else None


def _likelier(updates: Updates, in_tracks: bool, in_truth: bool) -> list[str]:
    """Which of the two has pressure altitude, if the data tell."""
    if in_tracks and in_truth:
        return ["It is probably in both, since aircraft cruise exactly on flight levels in both."]
    signs = (
        (in_tracks, "tracks", "their aircraft cruise exactly on flight levels"),
        (in_truth, "truth", "its aircraft cruise exactly on flight levels"),
        (np.isfinite(updates["plot_alt_m"]).any(), "truth", "the tracks come with the heights of radar plots"),
        (_on_steps(updates["alt_m"], ALT_STEP_M, 0.6).mean() > 0.9, "tracks", "they move in steps of 25 ft"),
    )
    return [f"It is more likely in the {where}, since {why}." for seen, where, why in signs if seen][:1]
