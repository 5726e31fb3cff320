"""What the matched aircraft say about the answers: their score, the width of the bounds, and warnings."""

import math

import numpy as np

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Floats
from trackalt_bridge.units import FOOT_M
from trackalt_edge.health import LiveScore
from trackalt_edge.live.aircraft import CORRELATED_S, SCORE, Fleet
from trackalt_edge.live.matcher import Matches
from trackalt_edge.live.paths import Pairs, Rows
from trackalt_edge.live.samples import ROUND_S, Sample, Samples
from trackalt_edge.live.summary import Summary, ratio_at, sum_up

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


@compiled
def _is_in_feet(sample: Sample, true_alt_m: float) -> bool:
    alt_m, bound_m = sample.corrected_alt_m, sample.bound_m
    return true_alt_m - alt_m > FEET_BOUNDS * bound_m and abs(FOOT_M * true_alt_m - alt_m) < FEET_FIT * alt_m + bound_m


@entry_point
def _keep_possible(
    pairs: Pairs, rows: Rows, true_alt_m: Floats, samples: Samples, possible_m: float
) -> tuple[int, int]:
    """Move the pairs whose heights could be true to the start. Returns their number, and that of those in feet."""
    kept = in_feet = 0
    for pair in pairs:
        refused = _is_in_feet(samples[rows[pair.end - 1]], true_alt_m[pair.end - 1])
        in_feet += refused
        for at in range(pair.first, pair.end):
            alt_m = samples[rows[at]].alt_m
            refused |= not abs(true_alt_m[at] - alt_m) <= possible_m + POSSIBLE_SHARE * abs(alt_m)
        pairs[kept] = pair
        kept += not refused
    return kept, in_feet


class Watch:
    """Its attributes are as of the last round."""

    def __init__(self, tracker_rmse_m: float, from_pressure: bool) -> None:
        self._from_pressure, self._usual_scale = from_pressure, FIRST_AIR_SCALE
        self.bound_scale, self._least_scale, self.harmful = 1.0, 1.0, False
        self._summary, self._totals = Summary(0, 0, 0, 0.0, 0.0), np.zeros(1, SCORE)
        self._total = self._totals[0]
        self._notable_offset_m, self._offset = NOTABLE_OFFSET_RMSES * tracker_rmse_m, ""
        self._unheard_s = self._unmatched_s = self._matches = self._in_feet = self._refused = 0.0
        self._possible_m = POSSIBLE_M + POSSIBLE_RMSES * tracker_rmse_m

    @property
    def lacks_truth(self) -> bool:
        return self._unmatched_s >= UNHEARD_S

    @property
    def refuses_most(self) -> bool:
        return self._refused > max(self._matches / 2, 0.5)

    @property
    def score(self) -> LiveScore:
        if not self._summary.trusted:
            return LiveScore(set_aside=self._summary.set_aside)
        tracker_m2, corrected_m2, covered = (
            float(self._total[name] / self._total["samples"]) for name in ("tracker_m2", "corrected_m2", "covered")
        )
        tracker_m, corrected_m = round(math.sqrt(tracker_m2), 1), round(math.sqrt(corrected_m2), 1)
        return LiveScore(self._summary.trusted, tracker_m, corrected_m, round(covered, 3), self._summary.set_aside)

    @property
    def warnings(self) -> list[str]:
        due = {
            NO_TRUTH if self._unheard_s >= UNHEARD_S / 2 else NO_MATCH: self.lacks_truth,
            FEET if self._in_feet > self._refused / 2 else IMPOSSIBLE: self.refuses_most,
            HARM: self.harmful,
            WIDENED: self._least_scale >= NOTABLE_BOUND_SCALE,
            OFFSET.format(self._offset): bool(self._offset),
        }
        return [warning for warning, is_due in due.items() if is_due]

    def believed(self, points: int, matches: Matches, samples: Samples) -> Matches:
        """Take in a round, and return the matches whose heights could be true: none, while most cannot be.

        A quiet spell of the tracks is no silence of the truth.
        """
        count, (possible, in_feet) = len(matches.pairs), _keep_possible(*matches, samples, self._possible_m)
        self._unheard_s = 0.0 if points else self._unheard_s + ROUND_S
        self._unmatched_s = 0.0 if count else self._unmatched_s + ROUND_S
        kept = math.exp(-ROUND_S * bool(count) / REFUSED_S)
        self._matches = kept * self._matches + count
        self._in_feet = kept * self._in_feet + in_feet
        self._refused = kept * self._refused + count - possible
        return Matches(matches.pairs[: 0 if self.refuses_most else possible], *matches[1:])

    def judge(self, fleet: Fleet, now_s: float, shifts: Floats, in_a_front: bool) -> None:
        """A passing front lifts all aircraft for a while too, so an offset must then be twice as large to be named."""
        self._summary = Summary(*sum_up(fleet.rows, fleet.moments, now_s, shifts, self._totals))
        errors = float(self._total["scored_s"]) / CORRELATED_S
        self._least_scale = self._least_bound_scale(errors)
        self.bound_scale = self._likeliest_scale(errors) if self._from_pressure else self._least_scale
        self.harmful = self._does_harm(1.0 if self.harmful else HARM_RATIO)
        self._offset = self._common_offset(1 + in_a_front)

    def _least_bound_scale(self, errors: float) -> float:
        """The least change to the engine's bounds that so many errors call for. It goes back to 1 as they fade."""
        if self._summary.trusted < 2:
            return 1.0
        margin = COVERAGE_SIGMAS * math.sqrt(COVERAGE * (1 - COVERAGE) / errors)
        least, most = ratio_at(self._totals, max(COVERAGE - margin, 0.0)), ratio_at(self._totals, COVERAGE + margin)
        return least if least > 1 else max(most, LEAST_BOUND_SCALE) if most < 1 else 1.0

    def _likeliest_scale(self, errors: float) -> float:
        if math.isnan(shown := ratio_at(self._totals, AIR_COVERAGE)):
            return self._usual_scale
        shown = max(shown, LEAST_BOUND_SCALE)
        scale = (errors * shown + USUAL_AIR_ERRORS * self._usual_scale) / (errors + USUAL_AIR_ERRORS)
        self._usual_scale += (scale - self._usual_scale) * ROUND_S / USUAL_AIR_S
        return scale

    def _does_harm(self, ratio: float) -> bool:
        many = self._summary.harmed >= max(LEAST_HARMED, HARMED_SHARE * self._summary.trusted)
        return many and bool(self._total["corrected_m2"] > ratio**2 * self._total["tracker_m2"])

    def _common_offset(self, times_notable: int) -> str:
        """Which way, if the shifts lift all aircraft alike. The weather and a moved radar lift the far ones more."""
        lift_m = self._summary.lift_m
        if not (self._summary.trusted and lift_m):
            return ""
        bound_m = self._total["bound_m"] / self._total["samples"] / self.bound_scale
        least_m = max(self._notable_offset_m, NOTABLE_OFFSET_BOUNDS * bound_m) / (2 if self._offset else 1)
        least_m = max(times_notable * least_m, self._summary.lift_spread_m / EVEN_SHARE)
        return "" if abs(lift_m) < least_m else "higher" if lift_m > 0 else "lower"
