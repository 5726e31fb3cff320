"""An evaluation as the object that `evaluate --json` prints."""

from dataclasses import asdict, fields

from trackalt_analysis.evaluation import Drift, Evaluation
from trackalt_analysis.judging.comparison import Comparison, Group
from trackalt_analysis.judging.samples import is_of_pressure
from trackalt_analysis.judging.verdict import Verdict


def figures_of(evaluation: Evaluation, compared: Comparison, verdict: Verdict) -> dict[str, object]:
    figures = asdict(evaluation.scores) | {
        "warnings": evaluation.warnings,
        "model_id": evaluation.model.manifest.model_id,
        "first_time": evaluation.first_time,
        "last_time": evaluation.last_time,
        "flights": compared.flights,
        "flights_worse": compared.flights_worse.value,
        "gain_m": compared.gain_m.value,
        "verdict": asdict(verdict),
        "intervals": _intervals(compared),
        "by_radar": {} if is_of_pressure(evaluation) else _radars(evaluation, compared),
    }
    if evaluation.without_live:
        figures["without_live"] = asdict(evaluation.without_live)
    if (old := evaluation.against) and (gain_m := compared.over_old_m):
        paired = {"model_id": old.model_id, "gain_m": gain_m.value, "intervals": {"gain_m": gain_m.interval}}
        figures["against"] = asdict(old.scores) | paired
    return figures


def _intervals(compared: Comparison) -> dict[str, tuple[float, float] | None]:
    """Under the keys of their figures."""
    intervals = {name: getattr(compared, name).interval for name in ("gain_m", "flights_worse", "coverage95")}
    for measure in compared.measures[:3]:  # P99 is in the report only
        intervals[f"tracker_{measure.name.lower()}_m"] = measure.tracker_m.interval
        intervals[f"corrected_{measure.name.lower()}_m"] = measure.corrected_m.interval
    return intervals


def _radars(evaluation: Evaluation, compared: Comparison) -> dict[str, dict[str, object]]:
    """Every radar has every key, with None for what the recording does not show."""
    groups, drifts = {group.name: group for group in compared.by_radar}, evaluation.drifts()
    radars = {}
    for name in [*groups, *drifts]:
        own = {each.name: getattr(groups.get(name), each.name, None) for each in fields(Group) if each.name != "name"}
        radars[name] = own | {each.name: getattr(drifts.get(name), each.name, None) for each in fields(Drift)}
    return radars
