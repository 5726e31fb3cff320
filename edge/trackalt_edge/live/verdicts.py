"""What the matched aircraft say about the answers: their score, the width of the bounds, and warnings."""

import math

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.records import Floats
from trackalt_bridge.units import FOOT_M
from trackalt_edge.health import LiveScore
from trackalt_edge.live.aircraft import RATIO_EDGES, Fleet
from trackalt_edge.live.fit import CORRELATED_S
from trackalt_edge.live.matcher import Match
from trackalt_edge.live.samples import ROUND_S, Sample, Samples

SCORED_S = 3600.0
# An aircraft whose mean error is this many bounds is taken to report a wrong height, unless that many do.
WRONG_BOUNDS, MOST_WRONG_SHARE = 1.75, 1 / 3
# The bounds change only as far as the coverage is off by more than this many standard errors.
COVERAGE, COVERAGE_SIGMAS = 0.95, 1.5
# Aircraft that are heard fly more simply than those that are not, so they cannot vouch for a much narrower bound.
LEAST_BOUND_SCALE = 0.6
NOTABLE_BOUND_SCALE = 1.3
# How well aircraft know their height differs between fleets and seasons, so for pressure altitude the bounds follow the
# errors closely. Their usual scale starts here, counts for this many independent errors, and moves over this long.
FIRST_AIR_SCALE, USUAL_AIR_ERRORS, USUAL_AIR_S = 1.6, 8.0, 1800.0
# A share that is taken from few aircraft, and without the worst, holds for somewhat fewer of the others.
AIR_COVERAGE = 0.965
# Correcting does harm if it makes the RMSE this much worse, and so many of at least so many aircraft.
HARM_RATIO, HARMED_SHARE, LEAST_HARMED = 1.15, 2 / 3, 4
# An offset is named from this share of the tracker's error and of the bound on, if it is that even among the aircraft.
NOTABLE_OFFSET_RMSES, NOTABLE_OFFSET_BOUNDS, EVEN_SHARE = 0.15, 0.25, 0.4
# So much traffic with no truth is worth a warning.
UNHEARD_S = 600.0
# Truth is in feet if it is this many bounds off, and this near its height once converted.
FEET_BOUNDS, FEET_FIT = 3.0, 0.15
# No datum and no weather puts truth further from the tracker than this, this share of the height and its own errors.
POSSIBLE_M, POSSIBLE_SHARE, POSSIBLE_RMSES = 600.0, 0.15, 3.0
# Near the ground even a wrong unit is possible, so refusals are remembered over this long of matched flight.
REFUSED_S = 900.0

NO_RECEIVER = (
    "Pressure altitude cannot be corrected without live truth, and none has come. "
    "Attach an ADS-B receiver, and give it with --truth (or a log of it with --live-truth)."
)
NO_TRUTH = (
    "No live truth has come for the time of the tracks, so what it taught is fading. "
    "Check that a receiver is attached and running, and that its clock is the tracker's."
)
NO_MATCH = (
    "Live truth is heard, but matches no track, so what it taught is fading. "
    "Check that the receiver's clock is within a minute of the tracker's, and that both see the same sky."
)
FEET = "The live truth's heights look like feet, and are set aside. Send metres."
IMPOSSIBLE = "The live truth's heights are too far from the tracker's to be true, and are set aside. Check their unit."
HARM = "Against live truth, correcting does harm, so nothing is corrected. Check the feed and the truth, and retrain."
WIDENED = "The bounds did not hold against live truth, and have been widened until they do. Retrain if this lasts."
OFFSET = (
    "Live truth is {} than the corrected altitudes for all aircraft alike, and that offset is being absorbed. "
    "If this lasts, either the tracker's datum has changed since training, or the truth's datum is not the model's."
)


def _is_in_feet(sample: Sample, true_alt_m: float) -> bool:
    alt_m, bound_m = sample["corrected_alt_m"], sample["bound_m"]
    far = true_alt_m - alt_m > FEET_BOUNDS * bound_m
    return bool(far and abs(FOOT_M * true_alt_m - alt_m) < FEET_FIT * alt_m + bound_m)


class Watch:
    """Its attributes are as of the last round."""

    def __init__(self, tracker_rmse_m: float, from_pressure: bool) -> None:
        self._from_pressure, self._usual_scale = from_pressure, FIRST_AIR_SCALE
        self.score, self.bound_scale, self.harmful = LiveScore(), 1.0, False
        self.warnings: list[str] = []
        self._notable_offset_m, self._offset = NOTABLE_OFFSET_RMSES * tracker_rmse_m, ""
        self._unheard_s = self._unmatched_s = self._matches = self._in_feet = self._refused = 0.0
        self._possible_m = POSSIBLE_M + POSSIBLE_RMSES * tracker_rmse_m

    @property
    def lacks_truth(self) -> bool:
        return self._unmatched_s >= UNHEARD_S

    def believed(self, aircraft: int, matches: list[Match], samples: Samples) -> list[Match]:
        """Take in a round, and return the matches whose heights could be true: none, while most cannot be.

        A quiet spell of the tracks is no silence of the truth.
        """
        self._unheard_s = 0.0 if aircraft else self._unheard_s + ROUND_S
        self._unmatched_s = 0.0 if matches else self._unmatched_s + ROUND_S
        in_metres = [match for match in matches if not _is_in_feet(samples[match.rows[-1]], match.true_alt_m[-1])]
        possible = [match for match in in_metres if self._is_possible(samples["alt_m"][match.rows], match.true_alt_m)]
        kept = math.exp(-ROUND_S * bool(matches) / REFUSED_S)
        self._matches = kept * self._matches + len(matches)
        self._in_feet = kept * self._in_feet + len(matches) - len(in_metres)
        self._refused = kept * self._refused + len(matches) - len(possible)
        return [] if self.refuses_most else possible

    @property
    def refuses_most(self) -> bool:
        return self._refused > max(self._matches / 2, 0.5)

    def _is_possible(self, alt_m: Floats, true_alt_m: Floats) -> bool:
        return bool((abs(true_alt_m - alt_m) <= self._possible_m + POSSIBLE_SHARE * abs(alt_m)).all())

    def judge(self, fleet: Fleet, now_s: float, shifts: Floats, in_a_front: bool) -> None:
        """A passing front lifts all aircraft for a while too, so an offset must then be twice as large to be named."""
        rows = fleet.rows[(fleet.rows["heard_at_s"] > now_s - SCORED_S) & (fleet.rows["samples"] > 0)]
        wrong = abs(rows["error_m"]) > WRONG_BOUNDS * rows["bound_m"]
        trusted = rows[~wrong] if wrong.sum() <= max(MOST_WRONG_SHARE * len(rows), 1) else rows
        self.score = _score(trusted, set_aside=len(rows) - len(trusted))
        least_scale = _least_bound_scale(trusted)
        self.bound_scale = self._likeliest_scale(trusted) if self._from_pressure else least_scale
        self.harmful = _does_harm(trusted, 1.0 if self.harmful else HARM_RATIO)
        self._offset = self._common_offset(fleet, shifts / (1 + in_a_front), trusted)
        due = {
            NO_TRUTH if self._unheard_s >= UNHEARD_S / 2 else NO_MATCH: self.lacks_truth,
            FEET if self._in_feet > self._refused / 2 else IMPOSSIBLE: self.refuses_most,
            HARM: self.harmful,
            WIDENED: least_scale >= NOTABLE_BOUND_SCALE,
            OFFSET.format(self._offset): bool(self._offset),
        }
        self.warnings = [warning for warning, is_due in due.items() if is_due]

    def _likeliest_scale(self, trusted: NDArray[np.void]) -> float:
        if not trusted["ratios"].any():
            return self._usual_scale
        errors = trusted["scored_s"].sum() / CORRELATED_S
        shown = max(_ratios_at(trusted, [AIR_COVERAGE])[0], LEAST_BOUND_SCALE)
        scale = float((errors * shown + USUAL_AIR_ERRORS * self._usual_scale) / (errors + USUAL_AIR_ERRORS))
        self._usual_scale += (scale - self._usual_scale) * ROUND_S / USUAL_AIR_S
        return scale

    def _common_offset(self, fleet: Fleet, shifts: Floats, trusted: NDArray[np.void]) -> str:
        """Which way, if the shifts lift all aircraft alike. The weather and a moved radar lift the far ones more."""
        sums, weights = fleet.moments[:, 0], fleet.rows["heard_s"]
        if not (len(shifts) and weights.any() and len(trusted)):
            return ""
        lifts_m = sums[:, :-1] @ shifts / np.maximum(sums[:, 0], 1e-300)
        mean_m = weights @ lifts_m / weights.sum()
        spread_m = math.sqrt(weights @ (lifts_m - mean_m) ** 2 / weights.sum())
        bound_m = trusted["bound_m"].sum() / trusted["samples"].sum() / self.bound_scale
        least_m = max(self._notable_offset_m, NOTABLE_OFFSET_BOUNDS * bound_m) / (2 if self._offset else 1)
        return "" if abs(mean_m) < max(least_m, spread_m / EVEN_SHARE) else "higher" if mean_m > 0 else "lower"


def _score(trusted: NDArray[np.void], set_aside: int) -> LiveScore:
    if not len(trusted):
        return LiveScore(set_aside=set_aside)
    samples, tracker_m2, corrected_m2, covered = (
        float(trusted[name].sum()) for name in ("samples", "tracker_m2", "corrected_m2", "covered")
    )
    tracker_m, corrected_m = (round(math.sqrt(squares_m2 / samples), 1) for squares_m2 in (tracker_m2, corrected_m2))
    return LiveScore(len(trusted), tracker_m, corrected_m, round(covered / samples, 3), set_aside)


def _ratios_at(trusted: NDArray[np.void], shares: list[float]) -> Floats:
    """The ratios of error to the engine's bound that these shares of the errors are within."""
    ratios = trusted["ratios"].sum(axis=0)
    below = np.cumsum(ratios)[:-1] / ratios.sum() + 1e-9 * np.arange(len(RATIO_EDGES))
    return np.asarray(np.interp(shares, below, RATIO_EDGES))


def _least_bound_scale(trusted: NDArray[np.void]) -> float:
    """The least change to the engine's bounds that the errors call for. It goes back to 1 as they fade."""
    if len(trusted) < 2 or not trusted["ratios"].any():
        return 1.0
    margin = COVERAGE_SIGMAS * math.sqrt(COVERAGE * (1 - COVERAGE) * CORRELATED_S / trusted["scored_s"].sum())
    least, most = _ratios_at(trusted, [COVERAGE - margin, COVERAGE + margin])
    return float(least if least > 1 else max(min(most, 1.0), LEAST_BOUND_SCALE))


def _does_harm(trusted: NDArray[np.void], ratio: float) -> bool:
    harmed = np.count_nonzero(trusted["corrected_m2"] > trusted["tracker_m2"])
    worse = trusted["corrected_m2"].sum() > ratio**2 * trusted["tracker_m2"].sum()
    return bool(worse and harmed >= max(LEAST_HARMED, HARMED_SHARE * len(trusted)))
