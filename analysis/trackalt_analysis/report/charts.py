"""The report's pictures. Each is small enough to read on a phone, and holds no text from the recording."""

import base64
import io
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from trackalt_analysis.by_track import Ints
from trackalt_analysis.judging.samples import Samples, is_within_bound
from trackalt_analysis.screening.legs import weighted_quantile
from trackalt_bridge.records import NEW_TRACK_AFTER_S, WINDOW_UPDATES, Floats
from trackalt_edge.model.manifest import RadarBias

# Told apart with any colour vision.
TRACKER, CORRECTED, TRUTH = "#d55e00", "#0072b2", "#111111"
WIDTH_IN = 4.4
BINS = 12
MAP_CELLS = 40
# Each band of heights gets a panel against time, with a point for each of so many spans of the recording.
HEIGHT_BANDS, TIME_SPANS = 3, 36
# Lines and clouds of more points than this are drawn as pixels, which keeps the file small.
DENSE_POINTS = 1500


def _chart(x_label: str, y_label: str, height_in: float = 2.9) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH_IN, height_in), layout="constrained")
    return figure, _plain(figure.subplots(), x_label, y_label)


def _plain(axes: Axes, x_label: str, y_label: str) -> Axes:
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    return axes


def data_uri(figure: Figure) -> str:
    """The finished picture as SVG, with a legend of what is labelled. It is the same for the same data."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if labels:
        style = {"ncols": len(labels), "frameon": False, "columnspacing": 1, "handlelength": 1.2}
        figure.legend(handles, labels, loc="outside upper center", **style)
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "trackalt"}):
        figure.savefig(buffer, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _binned_means(by: Floats, *columns: Floats) -> list[Floats]:
    """The means of `by` and of each column, in bins of about equal counts."""
    edges = np.quantile(by, np.linspace(0, 1, BINS + 1)[1:-1])
    member = np.unique(np.searchsorted(edges, by), return_inverse=True)[1]
    return [np.bincount(member, column) / np.bincount(member) for column in (by, *columns)]


def error_by(samples: Samples, field: str, label: str) -> Figure | None:
    """None if the recording lacks what it takes."""
    known = np.isfinite(samples[field])
    if not known.any():
        return None
    by, before_m2, after_m2 = _binned_means(
        samples[field][known], samples["before_m"][known] ** 2, samples["after_m"][known] ** 2
    )
    return _rmse_chart(label, by, before_m2, after_m2)


def _rmse_chart(label: str, by: Floats, before_m2: Floats, after_m2: Floats) -> Figure:
    figure, axes = _chart(label, "RMSE (m)")
    axes.plot(by, np.sqrt(before_m2), "s-", color=TRACKER, label="tracker", markersize=4)
    axes.plot(by, np.sqrt(after_m2), "o-", color=CORRECTED, label="corrected", markersize=4)
    axes.set_ylim(0, 1.08 * np.sqrt(max(np.nanmax(before_m2), np.nanmax(after_m2), 1.0)))
    return figure


def error_over_time(samples: Samples) -> Figure:
    """In equal spans of time, with a gap where nothing matched."""
    hours = (samples["time"] - samples["time"].min()) / 3600
    span = _equal_spans(hours, TIME_SPANS)
    counts = np.where(np.bincount(span) > 0, np.bincount(span), np.nan)
    when, before_m2, after_m2 = (
        np.bincount(span, each) / counts for each in (hours, samples["before_m"] ** 2, samples["after_m"] ** 2)
    )
    return _rmse_chart("time from the first match (h)", when, before_m2, after_m2)


def error_maps(samples: Samples, radars: Sequence[RadarBias], places_km: Floats) -> list[Figure]:
    """Before and after, on one colour scale."""
    east_km, north_km = samples["east_km"], samples["north_km"]
    half_km = 0.52 * max(np.ptp(east_km), np.ptp(north_km), 0.1)
    edges_km = [
        (each.min() + each.max()) / 2 + np.linspace(-half_km, half_km, MAP_CELLS + 1) for each in (east_km, north_km)
    ]
    counts, *squares_m2 = (
        np.histogram2d(east_km, north_km, edges_km, weights=weights)[0].T
        for weights in (None, samples["before_m"] ** 2, samples["after_m"] ** 2)
    )
    cells_m = np.sqrt(np.array(squares_m2) / np.where(counts > 0, counts, np.nan))
    top_m = max(np.nanquantile(cells_m, 0.97), 1.0)
    figures = []
    for own_m in cells_m:
        figure, axes = _chart("east (km)", "north (km)", 3.7)
        figures.append(figure)
        mesh = axes.pcolormesh(*edges_km, own_m, cmap="YlOrRd", vmin=0, vmax=top_m, rasterized=True)
        axes.set(aspect="equal", facecolor="#eef1f4")
        axes.plot(*places_km.T, "^", color=TRUTH, markeredgecolor="white", markersize=8)
        for radar, place_km in zip(radars, places_km, strict=True):
            axes.annotate(radar.radar_id, place_km, (5, 3), textcoords="offset points", fontweight="bold")
        figure.colorbar(mesh, label="RMSE (m)", extend="max", shrink=0.8)
    return figures


def field_by_height(samples: Samples) -> Figure:
    """The correction of pressure altitude against that altitude, over a cloud of the real errors."""
    alt_m, correction_m = _reported_and_correction_m(samples)
    figure, axes = _chart("true less pressure altitude (m)", "pressure altitude (m)", 4.2)
    axes.plot(samples["before_m"], alt_m, ".", color=TRACKER, markersize=1, alpha=0.15, rasterized=True)
    band = np.unique(_equal_spans(alt_m, 2 * BINS), return_inverse=True)[1]
    heights_m, real_m, given_m = (_medians(each, band) for each in (alt_m, samples["before_m"], correction_m))
    axes.plot(real_m, heights_m, "s", color=TRACKER, label="by the truth", markersize=5)
    axes.plot(given_m, heights_m, "o-", color=CORRECTED, label="correction", markersize=3)
    # A few aircraft report wrong heights, which would squeeze the rest.
    ends_m = [*np.quantile(samples["before_m"], (0.005, 0.995)), *real_m, *given_m]
    margin_m = max(0.05 * np.ptp(ends_m), 1.0)
    axes.set_xlim(min(ends_m) - margin_m, max(ends_m) + margin_m)
    return figure


def field_by_time(samples: Samples) -> Figure:
    """The same against time, in bands of height with equal numbers of updates, the highest on top."""
    alt_m, correction_m = _reported_and_correction_m(samples)
    hours = (samples["time"] - samples["time"].min()) / 3600
    band = np.searchsorted(np.quantile(alt_m, np.arange(1, HEIGHT_BANDS) / HEIGHT_BANDS), alt_m)
    bands, span = np.unique(band)[::-1], _equal_spans(hours, TIME_SPANS)
    figure = Figure((WIDTH_IN, 4.8), layout="constrained")
    for axes, number in zip(figure.subplots(len(bands), sharex=True, squeeze=False)[:, 0], bands, strict=True):
        own = band == number
        spans, member = np.unique(span[own], return_inverse=True)
        middle_m = np.median(alt_m[own])
        # Or else the points would show which levels were flown, and not the weather.
        trend = np.polyfit(alt_m[own] - middle_m, samples["before_m"][own], 2) if np.ptp(alt_m[own]) > 500 else [0, 0]
        by_height_m = np.polyval([*trend[:-1], 0], alt_m[own] - middle_m)
        gaps = np.flatnonzero(np.diff(spans) > 1) + 1
        when, real_m, given_m = (
            np.insert(_medians(each, member), gaps, np.nan)
            for each in (hours[own], samples["before_m"][own] - by_height_m, correction_m[own] - by_height_m)
        )
        _plain(axes, "time (h)" if number == bands[-1] else "", "m")
        axes.set_title(f"{alt_m[own].min():,.0f} to {alt_m[own].max():,.0f} m, as at {middle_m:,.0f} m", fontsize=9)
        axes.plot(when, real_m, "s", color=TRACKER, label="by the truth", markersize=4)
        axes.plot(when, given_m, "o-", color=CORRECTED, label="correction", markersize=2.5, linewidth=1.1)
    figure.align_ylabels()
    return figure


def _reported_and_correction_m(samples: Samples) -> tuple[Floats, Floats]:
    return samples["true_alt_m"] - samples["before_m"], samples["before_m"] - samples["after_m"]


def _equal_spans(values: Floats, count: int) -> Ints:
    return np.searchsorted(np.linspace(values.min(), values.max(), count + 1)[1:-1], values)


def _medians(values: Floats, group: Ints) -> Floats:
    return weighted_quantile(values, np.ones(len(values)), group)


def flight_chart(samples: Samples) -> Figure:
    """Altitude against time, and under it the same less the truth, where a climb would hide the error."""
    gaps = np.flatnonzero(np.diff(samples["time"]) > NEW_TRACK_AFTER_S) + 1
    time, true_m, before_m, after_m, bound_m = (
        np.insert(samples[name], gaps, np.nan) for name in ("time", "true_alt_m", "before_m", "after_m", "bound95_m")
    )
    minutes, dense = (time - time[0]) / 60, len(samples) > DENSE_POINTS
    figure = Figure((WIDTH_IN, 4.2), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[3, 2])
    _plain(upper, "", "altitude (m)").ticklabel_format(axis="y", useOffset=False)
    _plain(lower, "time (min)", "above truth (m)")
    for axes, base_m in ((upper, true_m), (lower, 0 * true_m)):
        corrected_m = base_m - after_m
        lines = [
            ("tracker", TRACKER, base_m - before_m),
            ("corrected", CORRECTED, corrected_m),
            ("truth", TRUTH, base_m),
        ]
        for label, colour, alt_m in lines:
            marker = "." if len(samples) < BINS else ""
            axes.plot(minutes, alt_m, color=colour, label=label, linewidth=1.1, marker=marker, rasterized=dense)
        band = axes.fill_between(minutes, corrected_m - bound_m, corrected_m + bound_m, label="95% bound")
        band.set(color=CORRECTED, alpha=0.18, linewidth=0, rasterized=dense)
    figure.align_ylabels()
    return figure


def coverage_chart(samples: Samples) -> Figure:
    bound_m, held = _binned_means(samples["bound95_m"], is_within_bound(samples).astype(float))
    figure, axes = _chart("95% bound (m)", "updates within it")
    axes.plot(bound_m, held, "o-", color=CORRECTED, label="measured", markersize=4)
    axes.axhline(0.95, color=TRUTH, linestyle="--", linewidth=1, label="promised")
    axes.set_ylim(min(0.8, held.min() - 0.02), 1.005)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def window_chart(samples: Samples) -> Figure:
    guess_m, real_m = samples["window_error_m"], samples["real_window_m"]
    top_m = max(1.05 * np.quantile(np.maximum(guess_m, real_m), 0.995), 1.0)
    figure, axes = _chart("SVM's estimate (m)", f"real mean of {WINDOW_UPDATES} updates (m)", 3.7)
    cloud = axes.hist2d(
        guess_m, real_m, bins=60, range=[(0, top_m)] * 2, cmin=1, cmap="Blues", norm=LogNorm(0.3), rasterized=True
    )
    figure.colorbar(cloud[-1], label="updates", shrink=0.8, format="%g")
    axes.axline((0, 0), slope=1, color=TRUTH, linestyle="--", linewidth=1, label="perfect")
    axes.plot(*_binned_means(guess_m, real_m), "o-", color=TRACKER, label="mean", markersize=4)
    return figure
