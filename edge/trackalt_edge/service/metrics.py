"""The status record as Prometheus's metrics."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from trackalt_edge.status import OutputCounts, StatusRecord

Value = float | Mapping[str, float] | None


def _rows(status: StatusRecord) -> Iterator[tuple[type[Counter | Gauge], str, str, Value]]:
    """The kind, the name with any label after a slash, the meaning, and the value, which is None where it has none."""
    outputs = status.outputs or {"": OutputCounts(status.answered, status.dropped, status.queued)}
    radars = status.radar_shift_deg
    yield Counter, "updates", "Updates read.", status.updates
    yield Counter, "unreadable", "Records that could not be read.", status.unreadable
    yield Counter, "answers/status", "Answers, by status.", status.answers
    yield Counter, "outside/reason", "Answers that were outside, by reason.", status.outside
    yield Counter, "dropped/output", "Answers given up.", {name: each.dropped for name, each in outputs.items()}
    yield Gauge, "queued/output", "Answers waiting.", {name: each.queued for name, each in outputs.items()}
    yield Counter, "reopened", "Ports opened again.", status.reopened
    yield Gauge, "tracks", "Live tracks.", status.tracks
    yield Gauge, "model_fits", "Whether the feed is like the model's site.", status.model_fits
    yield Gauge, "warnings", "Warnings that hold now. The status has their words.", len(status.warnings)
    yield Gauge, "status_timestamp_seconds", "When these figures were taken.", status.time or None
    yield Gauge, "refraction_shift_degrees", "The change that all radars share.", status.refraction_shift_deg
    yield Gauge, "radar_shift_degrees/radar", "Each radar's change in elevation since training.", radars
    yield Gauge, "radar_drifted/radar", "Whether it has drifted.", {r: r in status.drifted_radars for r in radars}
    yield Gauge, "radar_unfit/radar", "Whether it cannot be absorbed.", {r: r in status.unfit_radars for r in radars}
    if status.truth:
        yield Counter, "truth_points", "Points of live truth heard.", status.truth.points
    if live := status.live:
        yield Gauge, "live_aircraft", "Aircraft matched in about the last hour.", live.aircraft
        yield Gauge, "live_tracker_rmse_meters", "The tracker's RMSE against them.", live.tracker_rmse_m
        yield Gauge, "live_corrected_rmse_meters", "The corrected RMSE against them.", live.corrected_rmse_m
        yield Gauge, "live_coverage95_ratio", "The share for which the bound held.", live.coverage95


class StatusCollector(Collector):
    def __init__(self, status: StatusRecord) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        about = {"model_id": status.model_id, "datum": status.datum, "device": status.device or ""}
        yield InfoMetricFamily("trackalt", "What is running.", about)
        for kind, name_and_label, meaning, value in _rows(status):
            name, *labels = name_and_label.split("/")
            family = kind(f"trackalt_{name}", meaning, labels=labels)
            for label, number in value.items() if isinstance(value, Mapping) else [("", value)]:
                if number is not None:
                    family.add_metric([label] * len(labels), float(number))
            yield family
