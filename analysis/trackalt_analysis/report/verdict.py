"""What an evaluation shows, in words that claim no more than its intervals allow."""

from dataclasses import dataclass
from typing import Literal

from trackalt_analysis.evaluation import Evaluation
from trackalt_analysis.report.comparison import Comparison
from trackalt_analysis.report.samples import is_of_pressure
from trackalt_edge.site_model import Stage

# Resampling fewer flights than this gives intervals that are too narrow to rest a claim on.
FEW_FLIGHTS = 5
# A 95% bound that holds less often than this is not one to plan with.
LEAST_COVERAGE = 0.9


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "open", "bad"]
    headline: str
    sentences: list[str]


def _on_bound(evaluation: Evaluation, comparison: Comparison) -> str:
    coverage = comparison.coverage95.value
    held = f"The 95% bound, {evaluation.scores.mean_bound95_m:,.0f} m on average, held for {coverage:.1%} of updates"
    return held + (": it is too narrow here, so do not rely on it." if coverage < LEAST_COVERAGE else ".")


def verdict_of(evaluation: Evaluation, comparison: Comparison) -> Verdict:
    rmse, gain_m, flights = comparison.measures[0], comparison.gain_m, comparison.flights
    before_m, after_m = rmse.tracker_m.value, rmse.corrected_m.value
    bound, pressure = _on_bound(evaluation, comparison), is_of_pressure(evaluation)
    if not pressure and evaluation.model.site_model.site["stage"][0] == Stage.NONE:
        stays = f"The tracker's RMSE stays at {before_m:,.1f} m. The model only estimates how large the error is."
        return Verdict("open", "This model corrects nothing.", [stays, bound])
    if not (abs(evaluation.answers["correction_m"]) > 0).any():
        needs = "several aircraft are heard at once" if pressure else "the model is for this site and this feed"
        stays = f"The tracker's RMSE stays at {before_m:,.1f} m. Check that {needs}."
        return Verdict("bad", "Nothing in this recording was corrected.", [stays, bound])

    worse = round(comparison.flights_worse.value * flights)
    harm = f"{worse:,} of {flights:,} flight{'s' * (flights != 1)} got worse by more than a tenth."
    change = f"from {before_m:,.1f} m to {after_m:,.1f} m"
    if flights < FEW_FLIGHTS or gain_m.interval is None:
        few = f"RMSE went {change}, but it takes at least {FEW_FLIGHTS} flights to tell that from chance."
        return Verdict("open", "Too few flights to judge the correction.", [few, harm, bound])

    low_m, high_m = gain_m.interval
    if high_m < 0:
        loss = f"The loss is {-high_m:,.1f} to {-low_m:,.1f} m (95% interval over flights)."
        cure = "Do not use this model on this feed: check its site and datum, or train again."
        return Verdict("bad", f"The correction made altitude worse: RMSE rose {change}.", [loss, harm, bound, cure])
    gain = f"The gain is {low_m:,.1f} to {high_m:,.1f} m (95% interval over flights)."
    if low_m <= 0:
        return Verdict("open", f"No clear gain: RMSE went {change}, which may be chance.", [gain, harm, bound])
    cut = f"cut altitude RMSE by {gain_m.value / before_m:.0%}, {change}."
    if evaluation.overlaps_training:
        unseen = "Evaluate another recording before you quote this."
        return Verdict("open", f"On data it may have trained on, the model {cut}", [gain, harm, bound, unseen])
    tone: Literal["good", "open"] = "good" if comparison.coverage95.value >= LEAST_COVERAGE else "open"
    return Verdict(tone, f"The correction {cut}", [gain, harm, bound])
