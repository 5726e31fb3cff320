"""Judge which groups of legs lie farther from the rest, in bias or in scale, than chance and the weather explain."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from trackalt_analysis.by_track import Ints, Mask
from trackalt_analysis.matching.mismatch import FEET_APART_M, FEET_FIT
from trackalt_analysis.screening.legs import Legs, weighted_quantile
from trackalt_bridge.records import Floats
from trackalt_bridge.units import FOOT_M

# Where a tracker is most precise, weather moves it by less than the first figure, and a drone's sorties differ by less
# than the second. Sea level lies up to the third from the ellipsoid.
NOTICED_M, GROSS_M, GEOID_M = 35.0, 65.0, 110.0
# Air 3 °C and 45 °C off the standard changes pressure altitude by these shares. It takes this span of heights to tell.
NOTICED_SCALE, LARGEST_SCALE, SCALE_SPAN_M = 0.01, 0.17, 1000.0
# A radar's error changes along a flight, and a datum does not. So this share of its legs must be clearly off.
AGREEING_LEGS, CLEAR_SIGMAS, LEAST_LEGS = 0.9, 2.0, 2


class Part(Enum):
    """What the legs are grouped by."""

    FILE, NIGHT, FLIGHT, WHOLE = range(4)


@dataclass(frozen=True)
class Gap:
    """A group's truth lies `offset_m` above the norm at the height `alt_m`, and gains `scale` for each metre higher."""

    offset_m: float
    alt_m: float
    scale: float
    gross: bool
    may_be_feet: bool = False  # read as feet, it would agree

    def at_m(self, alt_m: Floats) -> Floats:
        return self.offset_m + self.scale * (alt_m - self.alt_m)

    def in_words(self, against: str) -> str:
        size = f"lies {abs(self.offset_m):,.0f} m {'above' if self.offset_m > 0 else 'below'} {against}"
        if self.scale:
            return (
                f"{size} at a height of {self.alt_m:,.0f} m, and its heights are {abs(self.scale):.1%} too "
                f"{'large' if self.scale > 0 else 'small'} for that. The likely cause is pressure altitude, in the "
                "truth or in the tracks."
            )
        if self.may_be_feet:
            return f"{size}. The likely cause is feet, in the truth, or else another datum."
        geoid = "sea level for the ellipsoid, " if abs(self.offset_m) < GEOID_M else ""
        return f"{size}. The likely cause is another datum: {geoid}height above take-off or pressure altitude."


def _fits_as_feet(legs: Legs, above_m: Floats, group: Ints) -> Mask:
    """Which groups would agree with the others, leg by leg, if their truth were read as feet."""
    as_metres_m, as_feet_m = (
        weighted_quantile(np.abs(above_m - share * legs.alt_m), legs.votes, group) for share in (0, 1 - FOOT_M)
    )
    return (as_feet_m < FEET_FIT * as_metres_m) & (np.bincount(group) >= LEAST_LEGS)


def standing_apart(legs: Legs, above_m: Floats, scatter_m: Floats, group: Ints, part: Part) -> dict[int, Gap]:
    """The groups that stand apart, by their numbers."""
    gaps, thirds = legs.gaps(above_m, scatter_m, group), legs.thirds(group)
    toward_m, size_m = np.sign(gaps.offset_m)[group] * above_m, np.abs(gaps.offset_m)
    if part == Part.FLIGHT or not legs.flight.any():
        sizes, clear = np.bincount(group), np.bincount(group, toward_m > CLEAR_SIGMAS * scatter_m)
        judged = agrees = (clear >= AGREEING_LEGS * sizes) & (sizes >= LEAST_LEGS)
    else:  # no one flight may make the finding, and a file or a night of one flight is judged as a flight
        others, *thirds = (
            legs.without_weightiest_flight(scatter_m, group, rows) for rows in (np.ones(len(group), bool), *thirds)
        )
        judged = np.bincount(group, others) > 0
        rest = legs.gaps(toward_m, scatter_m, group, others)
        agrees = judged & (rest.offset_m > np.maximum(size_m, rest.doubt_m) / 2)
    shifted = agrees & (size_m > np.maximum(gaps.doubt_m, NOTICED_M))
    feet = (size_m > FEET_APART_M) & _fits_as_feet(legs, above_m, group)
    shifted |= feet
    gross = feet | (shifted & (size_m > GROSS_M))
    if part != Part.FLIGHT and not gross.any():  # two on either side of the norm may be grossly apart from each other
        ends = [np.where(agrees, side * gaps.offset_m - gaps.doubt_m, -np.inf).argmax() for side in (1, -1)]
        width_m = np.ptp(gaps.offset_m[ends])
        if (
            agrees[ends].all()
            and size_m[ends].min() > NOTICED_M / 2
            and width_m > max(GROSS_M, np.hypot(*gaps.doubt_m[ends]))
        ):
            shifted[ends] = gross[ends] = True

    low, high = (legs.gaps(above_m, scatter_m, group, rows) for rows in thirds)
    rise_m, span_m = high.offset_m - low.offset_m, high.alt_m - low.alt_m
    least_m = np.maximum(np.maximum(np.hypot(low.doubt_m, high.doubt_m), NOTICED_SCALE * span_m), GROSS_M)
    scaled = judged & (span_m > SCALE_SPAN_M) & (np.abs(rise_m) > least_m) & (np.abs(rise_m) < LARGEST_SCALE * span_m)
    return {
        number: Gap(high.offset_m[number], high.alt_m[number], rise_m[number] / span_m[number], True)
        if scaled[number]
        else Gap(gaps.offset_m[number], gaps.alt_m[number], 0.0, bool(gross[number]), bool(feet[number]))
        for number in np.flatnonzero(shifted | scaled).tolist()
    }
