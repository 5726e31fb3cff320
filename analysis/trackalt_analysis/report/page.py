"""Fill the report's template, and write it."""

from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np

from trackalt_analysis.evaluation import Evaluation
from trackalt_analysis.judging.comparison import Comparison, comparison_of
from trackalt_analysis.judging.samples import Samples, is_of_pressure
from trackalt_analysis.judging.verdict import verdict_of
from trackalt_analysis.report import charts
from trackalt_analysis.report.breakdowns import Breakdowns
from trackalt_analysis.report.places import radar_places_km
from trackalt_analysis.scores import RESAMPLES
from trackalt_bridge.atomic import replacing
from trackalt_bridge.records import WINDOW_UPDATES

# Each is a field of the samples, its name, and its axis.
BREAKDOWNS = (
    ("range_km", "range", "slant range (km)"),
    ("elevation_deg", "elevation", "elevation (°)"),
    ("aspect_deg", "aspect angle", "aspect (°): 0 is the nose, 180 the tail"),
    ("snr_db", "SNR", "SNR (dB)"),
)


def _number(value: float | None, style: str = ",.1f") -> str:
    return "–" if value is None else format(value, style).replace("-", "−")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trackalt_analysis.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "data_uri": charts.data_uri,
        "utc": lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}",
    }
    return environment.get_template("page.html")


def _on_the_radars(evaluation: Evaluation, breakdowns: Breakdowns) -> dict[str, object]:
    model, samples = evaluation.model, breakdowns.samples
    return {
        "stages": breakdowns.stage_gains(),
        "maps": charts.error_maps(samples, model.manifest.training.radars, radar_places_km(model.site_model.radars)),
        "breakdowns": [(name, charts.error_by(samples, field, label)) for field, name, label in BREAKDOWNS],
        "drifts": evaluation.drifts(),
    }


def _on_the_air(samples: Samples) -> dict[str, object]:
    """No stage is replayed, since the engine corrects no pressure altitude without the live truth."""
    return {
        "maps": charts.error_maps(samples, [], np.zeros((0, 2))),
        "field_by_height": charts.field_by_height(samples),
        "field_by_time": charts.field_by_time(samples),
    }


def write_report(
    evaluation: Evaluation, path: Path, simulated: bool = False, compared: Comparison | None = None
) -> None:
    """Write the page. With `simulated`, it says that the flights were not real."""
    model, compared, pressure = evaluation.model, compared or comparison_of(evaluation), is_of_pressure(evaluation)
    samples = (breakdowns := Breakdowns(evaluation, compared)).samples
    page = _template().render(
        evaluation=evaluation,
        manifest=model.manifest,
        simulated=simulated,
        verdict=verdict_of(evaluation, compared),
        compared=compared,
        flights=[(each, charts.flight_chart(each.samples)) for each in breakdowns.telling_flights],
        listed_flights=breakdowns.listed_flights,
        drawn_every=breakdowns.drawn_every,
        time_chart=charts.error_over_time(samples),
        height_chart=charts.error_by(samples, "true_alt_m", "true altitude (m)"),
        pressure=pressure,
        **(_on_the_air(samples) if pressure else _on_the_radars(evaluation, breakdowns)),
        by_radar=compared.by_radar,
        by_status=compared.by_status,
        coverage_chart=charts.coverage_chart(samples),
        window_chart=charts.window_chart(samples),
        resamples=RESAMPLES,
        window_updates=WINDOW_UPDATES,
        release=version("trackalt"),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))  # a file's name need not be UTF-8
