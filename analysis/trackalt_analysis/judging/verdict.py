"""Whether a model passes on a recording, in words that claim no more than the intervals allow."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import numpy as np

from trackalt_analysis.evaluation import Evaluation
from trackalt_analysis.judging.comparison import Comparison, Estimate, comparison_of
from trackalt_analysis.judging.samples import is_of_pressure
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.site_model import Stage

# Resampling fewer flights than this gives intervals that are too narrow to rest a claim on.
FEW_FLIGHTS = 5
# A 95% bound that holds less often than this is not one to plan with.
LEAST_COVERAGE = 0.9
# A week has flights enough to prove a loss of centimetres. Under this share of the RMSE, a loss fails no check.
LEAST_LOSS = 0.02
# Harm that needs no interval: RMSE grows by this factor, over this many updates, and the bound does not hold either.
# No whole flight of a model's own site has shown all three, but stretches of 50 updates have.
GROSS_RATIO, GROSS_UPDATES = 2.0, 100
# The engine may doubt its own site for a while, as when the only traffic is somewhere new.
UNFIT_SHARE = 0.25
# The reasons for `outside` that lie in the whole feed, and not in an unusual flight.
FEED_REASONS = (
    Reason.MISSING_COLUMN,
    Reason.UNKNOWN_RADAR,
    Reason.RADARS_DISAGREE,
    Reason.CHANGED_RADAR,
    Reason.ALT_SOURCE,
    Reason.HARM,
)
UNFIT_OUTSIDE_SHARE = 0.5


class Finding(StrEnum):
    DOES_NOT_FIT = "does_not_fit"
    HARM = "harm"
    BOUNDS_FAIL = "bounds_fail"
    WORSE_THAN_OLD = "worse_than_old"
    CORRECTS_NOTHING = "corrects_nothing"
    TOO_FEW_FLIGHTS = "too_few_flights"
    NO_CLEAR_GAIN = "no_clear_gain"
    GAIN_ON_TRAINING_DATA = "gain_on_training_data"
    GAIN = "gain"


# Each with what to do about it.
FAILURES = {
    Finding.DOES_NOT_FIT: "Check that the model is for this site and this feed, or train again.",
    Finding.HARM: "Do not use this model on this feed: check its site and datum, or train again.",
    Finding.BOUNDS_FAIL: "Check the truth log and its datum, or train again on recent recordings.",
    Finding.WORSE_THAN_OLD: "Keep the old model.",
}


@dataclass(frozen=True)
class Verdict:
    passed: bool
    findings: list[Finding]  # the headline's comes first
    tone: Literal["good", "open", "bad"]
    headline: str
    sentences: list[str]


def verdict_of(evaluation: Evaluation, compared: Comparison | None = None) -> Verdict:
    """The one verdict of the text, the JSON, the report and the exit status."""
    compared = compared or comparison_of(evaluation)
    finding, headline, details = _on_correction(evaluation, compared)
    found = {finding: headline}
    if misfit := _misfit(evaluation):
        found = {Finding.DOES_NOT_FIT: f"The model does not fit this feed: {misfit}."} | found
    coverage = compared.coverage95
    if (held := _sound_interval(coverage, compared)) and held[1] < LEAST_COVERAGE:
        found[Finding.BOUNDS_FAIL] = f"The 95% bound fails: it held for only {coverage.value:.1%} of updates."
    details += _on_bound(evaluation, compared)
    if over_old_m := compared.over_old_m:
        if _is_clear_loss(over_old_m, compared):
            found[Finding.WORSE_THAN_OLD] = "This model is clearly worse than the old one."
        details.append(_on_old(over_old_m, compared))

    findings = sorted(found, key=lambda each: each not in FAILURES)
    headline, *others = (found[each] for each in findings)
    if cure := FAILURES.get(findings[0]):
        return Verdict(False, findings, "bad", headline, [*others, *details, cure])
    is_good = finding == Finding.GAIN and coverage.value >= LEAST_COVERAGE
    return Verdict(True, findings, "good" if is_good else "open", headline, details)


def _sound_interval(estimate: Estimate, compared: Comparison) -> tuple[float, float] | None:
    return estimate.interval if compared.flights >= FEW_FLIGHTS else None


def _is_clear_loss(gain_m: Estimate, compared: Comparison) -> bool:
    interval_m, rmse_m = _sound_interval(gain_m, compared), compared.measures[0].corrected_m.value
    return interval_m is not None and interval_m[1] < 0 and -gain_m.value > LEAST_LOSS * rmse_m


def _is_gross_harm(compared: Comparison) -> bool:
    rmse = compared.measures[0]
    has_grown = rmse.corrected_m.value > GROSS_RATIO * rmse.tracker_m.value
    return has_grown and compared.updates >= GROSS_UPDATES and compared.coverage95.value < LEAST_COVERAGE


def _misfit(evaluation: Evaluation) -> str | None:
    """It takes no truth to see this, so it takes no number of flights either."""
    if not evaluation.health:
        return None
    if (share := float(np.mean([not each.model_fits for each in evaluation.health]))) >= UNFIT_SHARE:
        return f"the engine refused to correct it for about {share:.0%} of the recording"
    outside = evaluation.health[-1].outside
    counts = {name: outside.get(name, 0) for name in (reason.name.lower() for reason in FEED_REASONS)}
    if (share := sum(counts.values()) / evaluation.scores.updates) >= UNFIT_OUTSIDE_SHARE:
        return f"{share:.0%} of updates are `outside`, mostly for the reason `{max(counts, key=counts.__getitem__)}`"
    return None


def _on_correction(evaluation: Evaluation, compared: Comparison) -> tuple[Finding, str, list[str]]:
    """A finding, its headline, and the sentences that back it."""
    rmse, gain_m, flights = compared.measures[0], compared.gain_m, compared.flights
    before_m, after_m = rmse.tracker_m.value, rmse.corrected_m.value
    stays, pressure = f"The tracker's RMSE stays at {before_m:,.1f} m.", is_of_pressure(evaluation)
    if not pressure and evaluation.model.site_model.site["stage"][0] == Stage.NONE:
        only = "The model only estimates how large the error is."
        return Finding.CORRECTS_NOTHING, "This model corrects nothing.", [stays, only]
    if not compared.corrects:
        needs = ["Check that several aircraft are heard at once."] * pressure
        return Finding.CORRECTS_NOTHING, "Nothing in this recording was corrected.", [stays, *needs]

    worse = round(compared.flights_worse.value * flights)
    harm = f"{worse:,} of {flights:,} flight{'s' * (flights != 1)} got worse by more than a tenth."
    change = f"from {before_m:,.1f} m to {after_m:,.1f} m"
    went = f"RMSE {'rose' if after_m > before_m else 'went'} {change}"
    made_worse = f"The correction made altitude worse: {went}."
    if _is_gross_harm(compared) and not _is_clear_loss(gain_m, compared):
        return Finding.HARM, made_worse, ["That is too much to be chance, even on few flights.", harm]
    if not (interval_m := _sound_interval(gain_m, compared)):
        few = f"{went}, but it takes at least {FEW_FLIGHTS} flights to tell that from chance."
        return Finding.TOO_FEW_FLIGHTS, "Too few flights to judge the correction.", [few, harm]
    low_m, high_m = interval_m
    if _is_clear_loss(gain_m, compared):
        loss = f"The loss is {-high_m:,.1f} to {-low_m:,.1f} m (95% interval over flights)."
        return Finding.HARM, made_worse, [loss, harm]
    details = [f"The gain is {low_m:,.1f} to {high_m:,.1f} m (95% interval over flights).", harm]
    if low_m <= 0:
        why = "is too little to matter" if high_m < 0 else "may be chance"
        return Finding.NO_CLEAR_GAIN, f"No clear gain: {went}, which {why}.", details
    cut = f"cut altitude RMSE by {gain_m.value / before_m:.0%}, {change}."
    if evaluation.overlaps_training:
        details.append("Evaluate another recording before you quote this.")
        return Finding.GAIN_ON_TRAINING_DATA, f"On data it may have trained on, the model {cut}", details
    return Finding.GAIN, f"The correction {cut}", details


def _on_bound(evaluation: Evaluation, compared: Comparison) -> list[str]:
    coverage = compared.coverage95
    bound_m = evaluation.scores.mean_bound95_m
    held = f"The 95% bound, {bound_m:,.0f} m on average, held for {coverage.value:.1%} of updates."
    if coverage.value >= LEAST_COVERAGE:
        return [held]
    interval = _sound_interval(coverage, compared)
    if interval and interval[1] < LEAST_COVERAGE:
        return [held, f"Do not rely on the bound: it holds for {interval[0]:.1%} to {interval[1]:.1%} (95% interval)."]
    return [held, "Do not rely on the bound until more flights show that it holds."]


def _on_old(gain_m: Estimate, compared: Comparison) -> str:
    rmse_m = compared.measures[0].corrected_m.value
    old_m = rmse_m + gain_m.value
    both = f"On the same flights, RMSE is {old_m:,.1f} m with the old model and {rmse_m:,.1f} m with this one"
    if not (interval_m := _sound_interval(gain_m, compared)):
        return f"{both}, but there are too few flights to tell them apart."
    gain = f"{both}: a gain of {interval_m[0]:z,.1f} to {interval_m[1]:z,.1f} m (95% paired interval)."
    if _is_clear_loss(gain_m, compared):
        return gain
    is_better = interval_m[0] > 0 and gain_m.value > LEAST_LOSS * rmse_m
    return f"{gain} {'This one is clearly better' if is_better else 'Neither is clearly better'}."
