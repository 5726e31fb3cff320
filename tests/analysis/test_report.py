import base64
import dataclasses
import html
import json
import re
from xml.etree import ElementTree

import msgspec
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest

from trackalt_analysis.evaluation import evaluate
from trackalt_analysis.judging import comparison
from trackalt_analysis.report import write_report
from trackalt_analysis.report.breakdowns import Breakdowns
from trackalt_analysis.report.places import radar_places_km
from trackalt_analysis.scores import rms
from trackalt_bridge.records import REQUIRED_COLUMNS
from trackalt_edge.model.manifest import RadarBias
from trackalt_edge.site_model import Stage


@pytest.fixture(scope="module")
def evaluation(model, site):
    return evaluate(model, [site / "test-tracks.csv.gz"], [site / "test-truth.csv.gz"])


def breakdowns_of(evaluation):
    return Breakdowns(evaluation, comparison.comparison_of(evaluation))


@pytest.fixture
def samples(evaluation):
    return breakdowns_of(evaluation).samples


def page_of(evaluation, folder):
    write_report(evaluation, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def editable(model):
    return dataclasses.replace(model, site_model=model.site_model.copy())


def test_command_writes_one_offline_page_with_the_figures_that_it_prints(trackalt, model_path, site, tmp_path):
    recording = site / "test-tracks.csv.gz", "--truth", site / "test-truth.csv.gz"
    done = trackalt("evaluate", model_path, *recording, "--json", "--report", tmp_path / "new" / "r.html")
    figures, page = json.loads(done.stdout), (tmp_path / "new" / "r.html").read_text(encoding="utf-8")
    headline = re.search("<h1>(.*)</h1>", page)[1]
    assert headline.startswith("The correction cut") and headline == figures["verdict"]["headline"]
    assert page.count("<small>Track ") == figures["flights"] and "Over time" in page and "By height" in page
    for radar in figures["by_radar"].values():
        assert f"{abs(radar['largest_shift_deg']):.3f}°" in page.partition("drift in this recording")[2]
    assert f"from {figures['tracker_rmse_m']:.1f} m to {figures['corrected_rmse_m']:.1f} m" in headline
    assert f"{figures['corrected_p95_m']:.1f} m" in page
    assert "truth log test-truth.csv.gz" in page and "overlaps" not in page
    sources = re.findall('(?:src|href)="([^"]*)"', page)
    assert len(sources) >= 11 and len(page) < 2_000_000
    for source in sources:
        picture = base64.b64decode(html.unescape(source).removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(picture).tag.endswith("svg")


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ("model", "also an input"),
        ("truth", "also an input"),
        ("columns", "also an input"),
        ("tracks/day", "also an input"),
        ("tracks", "is a folder"),
        ("model/r.html", "Nothing can be written"),
    ],
)
def test_report_that_would_lose_an_input_or_cannot_be_written_is_refused_first(trackalt, tmp_path, report, message):
    (tmp_path / "tracks").mkdir()
    mapping = '[tracks]\nalt_m = "Height"'
    inputs = [tmp_path / name for name in ("model", "truth", "columns", "tracks/day")]
    for path in inputs:
        path.write_text(mapping)
    options = "--truth", "truth", "--columns", "columns", "--report", report
    done = trackalt("evaluate", "model", "tracks", *options, cwd=tmp_path)
    assert done.returncode and message in done.stderr
    assert all(path.read_text() == mapping for path in inputs)


def test_intervals_agree_with_resampling_the_flights_one_by_one(samples):
    compared = comparison.compare([samples])
    flights = [samples["after_m"][samples["flight"] == each] for each in np.unique(samples["flight"])]
    drawn = []
    for picks in np.random.default_rng(5).integers(len(flights), size=(600, len(flights))):
        errors_m = np.concatenate([flights[pick] for pick in picks])
        drawn.append([rms(errors_m), errors_m.mean(), *np.quantile(np.abs(errors_m), [0.95, 0.99])])
    for measure, (low_m, high_m) in zip(compared.measures, np.quantile(drawn, [0.025, 0.975], axis=0).T, strict=True):
        assert measure.corrected_m.interval == pytest.approx((low_m, high_m), abs=0.2 * (high_m - low_m))


@pytest.mark.parametrize("harmed", [0, 3])
def test_share_of_flights_made_worse_has_the_exact_interval(samples, harmed):
    samples["after_m"] = samples["before_m"] * np.where(samples["flight"] < harmed, 1.2, 1.05)
    compared = comparison.compare([samples])
    assert compared.flights_worse.value == harmed / compared.flights
    assert compared.flights_worse.interval == pytest.approx(tuple(binomtest(harmed, compared.flights).proportion_ci()))


def test_stages_share_the_whole_gain(evaluation, samples):
    tracker, constant, physics, network = breakdowns_of(evaluation).stage_gains()
    assert tracker.rmse_m == pytest.approx(evaluation.scores.tracker_rmse_m)
    assert network.rmse_m == pytest.approx(evaluation.scores.corrected_rmse_m)
    offset_m = evaluation.model.site_model.site["constant_m"][0]
    assert constant.rmse_m == pytest.approx(rms(samples["before_m"] - offset_m), rel=0.02)
    assert physics.rmse_m < constant.rmse_m
    assert constant.share + physics.share + network.share == pytest.approx(1)


def test_training_data_is_called_so(model, site, tmp_path):
    page = page_of(evaluate(model, [site / "train-tracks.csv.gz"], [site / "train-truth.csv.gz"]), tmp_path)
    assert "<h1>On data it may have trained on" in page and "overlaps" in page


def test_model_that_corrects_nothing_claims_nothing(model, evaluation, tmp_path):
    idle = editable(model)
    idle.site_model.site["stage"] = Stage.NONE
    page = page_of(evaluate(idle, evaluation.tracks, evaluation.truth), tmp_path)
    assert "<h1>This model corrects nothing." in page and "most gain" not in page


def test_model_with_no_known_radar_says_that_its_geometry_is_a_guess(model, evaluation, tmp_path):
    guessed = editable(model)
    guessed.site_model.radars = guessed.site_model.radars[:1]
    guessed.site_model.site["uses_radar_id"] = False
    training = msgspec.structs.replace(
        model.manifest.training, radars=[RadarBias("0", 0, 0, True, 0, None, None, None)]
    )
    guessed.manifest = msgspec.structs.replace(model.manifest, training=training)
    page = page_of(dataclasses.replace(evaluation, model=guessed), tmp_path)
    assert "estimates from the data" in page and "This model learnt none" in page


def test_one_flight_of_five_columns_with_markup_for_an_id_stays_text(model, evaluation, samples, tmp_path):
    piece = evaluation.pieces[0]()
    own = piece.updates[piece.matching.flight == np.bincount(samples["flight"]).argmax()]
    table = pd.DataFrame({name: "<script>$x$" if name == "track_id" else own[name] for name in REQUIRED_COLUMNS})
    table.to_csv(tmp_path / "a&b.csv", index=False)
    page = page_of(evaluate(model, [tmp_path / "a&b.csv"], evaluation.truth), tmp_path)
    assert "<script" not in page and "Track &lt;script&gt;$x$" in page and "a&amp;b.csv" in page
    assert "<h1>The model does not fit" in page and "missing_column" in page
    assert "Too few flights" in page and "One flight gives no intervals" in page
    assert "lacks the columns for SNR" in page and "names no radars" in page
    assert not re.search(r"\b(nan|inf|None)\b", re.sub('src="[^"]*"', "", page))


def test_site_astride_the_180th_meridian_has_the_same_map(evaluation, samples):
    piece = evaluation.pieces[0]()
    moved = dataclasses.replace(evaluation, model=editable(evaluation.model), pieces=[lambda: piece])
    turn_deg, radars = 180 - np.median(piece.updates["lon_deg"]), moved.model.site_model.radars
    piece.updates["lon_deg"] = (piece.updates["lon_deg"] + turn_deg + 180) % 360 - 180
    for name in ("position_m", "east", "north", "up"):
        radars[name] = Rotation.from_euler("z", turn_deg, degrees=True).apply(radars[name].copy())
    assert np.ptp(piece.updates["lon_deg"]) > 350
    moved_samples = breakdowns_of(moved).samples
    for name in ("east_km", "north_km", "range_km", "elevation_deg"):
        np.testing.assert_allclose(moved_samples[name], samples[name], atol=1e-6)
    np.testing.assert_allclose(radar_places_km(radars), radar_places_km(evaluation.model.site_model.radars), atol=1e-6)


def test_range_is_from_the_radar_of_the_plot(evaluation, samples):
    radars = evaluation.model.site_model.radars
    for radar_id, (east_km, north_km) in zip(radars["radar_id"], radar_places_km(radars), strict=True):
        own = samples[(samples["radar_id"] == radar_id) & (samples["range_km"] > 60)]
        on_map_km = np.hypot(own["east_km"] - east_km, own["north_km"] - north_km)
        assert len(own) and own["range_km"] == pytest.approx(on_map_km, rel=0.03)
