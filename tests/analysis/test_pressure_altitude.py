"""A civil tracker: simulated, recognised in training, and reported on."""

import dataclasses
import re
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from trackalt import api
from trackalt_analysis.evaluation import Evaluation, Piece
from trackalt_analysis.judging.comparison import comparison_of
from trackalt_analysis.matching.match import match
from trackalt_analysis.report import charts, write_report
from trackalt_analysis.report.breakdowns import Breakdowns
from trackalt_analysis.scores import score
from trackalt_analysis.screening.pressure_altitude import refuse_pressure_altitude, truth_is_pressure_too
from trackalt_analysis.simulator import SUMMER, WINTER, Air, Scenario, simulate, simulate_site
from trackalt_analysis.simulator.scenario import Front
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PRESSURE
from trackalt_bridge.records import ANSWER, fields_present
from trackalt_edge.model.file import load_model


def matched(**settings):
    simulation = simulate(Scenario(**{"hours": 1} | settings))
    return simulation.updates, match(simulation.updates, simulation.truth)


def above_m(air, alt_m, place_m=0j, time_s=0.0):
    return air.true_alt_m(np.array(alt_m), np.array(place_m), np.array(time_s)) - alt_m


@pytest.fixture(scope="module")
def winter():
    return matched(air=WINTER)


def test_air_keeps_the_pilots_rules_of_thumb():
    assert above_m(Air(), 3000) == pytest.approx(0, abs=2)
    assert above_m(Air(1023.25), 0) == pytest.approx(10 * 27 * 0.3048, abs=2)  # 27 ft for a hectopascal
    assert above_m(Air(warmer_k=-10), 3000) == pytest.approx(-0.04 * 3000, abs=15)  # 4% for ten degrees
    assert [above_m(air, 11_000) for air in (WINTER, SUMMER)] == pytest.approx([-650, 550], abs=25)


def test_levels_drift_and_slope_more_with_height():
    low_m, high_m = (above_m(WINTER, alt_m, 100_000 + 0j) - above_m(WINTER, alt_m) for alt_m in (500, 11_000))
    assert high_m < 3 * low_m < 0
    assert above_m(WINTER, 0, time_s=3600) - above_m(WINTER, 0) == pytest.approx(8, abs=1)


def test_civil_tracker_has_flight_levels_in_steps_and_no_plots(winter):
    updates, matching = winter
    feet = updates["alt_m"] / 0.3048
    assert fields_present(updates) == ["v_east_mps", "v_north_mps", "v_up_mps"]
    assert np.abs(feet - 25 * np.round(feet / 25)).max() < 0.2
    assert np.mean(np.round(feet[feet > 30_000]) % 1000 == 0) > 0.7
    assert -720 < np.nanmedian((matching.true_alt_m - updates["alt_m"])[feet > 33_000]) < -600


def test_pressure_site_has_two_winter_days_and_a_summer_one_and_train_stops_on_it(tmp_path):
    simulate_site(tmp_path, hours=0.6, altitude=PRESSURE)
    shares = []
    for part in ("train", "test", "odd"):
        tracks, answers = (pd.read_csv(tmp_path / f"{part}-{kind}.csv.gz") for kind in ("tracks", "answers"))
        shares.append((answers["true_alt_m"] / tracks["alt_m"]).median() - 1)
    assert shares == pytest.approx([-0.065, -0.045, 0.05], abs=0.01) and "plot_alt_m" not in tracks
    with pytest.raises(InputError, match="add --altitude pressure"):
        api.train(tmp_path / "train-tracks.csv.gz", tmp_path / "train-truth.csv.gz", tmp_path / "run")


@pytest.mark.parametrize("air", [SUMMER, Air(warmer_k=4), Air(990)])
def test_pressure_altitude_in_the_tracks_is_named(air):
    with pytest.raises(InputError, match=r"(?s)in the tracks or in the truth.*likely in the tracks.*flight levels"):
        refuse_pressure_altitude(*matched(air=air))


def test_smoothed_pressure_altitude_is_known_by_its_scale_alone(winter):
    updates = winter[0].copy()
    updates["alt_m"] += 20
    with pytest.raises(InputError, match=r"changes by [56]\.\d% of the height") as refusal:
        refuse_pressure_altitude(updates, winter[1])
    assert "more likely" not in str(refusal.value)


def test_pressure_altitude_in_the_truth_is_named():
    updates, matching = matched()
    with pytest.raises(InputError, match=r"(?s)more likely in the truth.*geometric"):
        refuse_pressure_altitude(updates, dataclasses.replace(matching, true_alt_m=1.04 * matching.true_alt_m))


@pytest.mark.parametrize(
    "site",
    [
        {"radars": 1},
        {"seed": 6, "radars": 2, "front": Front(0, 0.3)},
        {"seed": 114, "radars": 3, "front": Front(-3000, 0.3)},
    ],
)
def test_radars_and_refraction_are_not_taken_for_the_air(site):
    assert refuse_pressure_altitude(*matched(**site)) is None


def test_truth_that_repeats_the_tracks_is_told_from_a_standard_day(winter):
    updates, matching = winter
    repeated_m = np.where(matching.flight >= 0, updates["alt_m"] + 1.5 * updates["v_up_mps"], np.nan)
    assert truth_is_pressure_too(updates, dataclasses.replace(matching, true_alt_m=repeated_m))
    assert not truth_is_pressure_too(*winter) and not truth_is_pressure_too(*matched(air=Air()))


def test_report_shows_the_air_and_nothing_of_radars(winter, tmp_path):
    updates, matching = winter
    model = load_model(Path(__file__).parents[1] / "stored" / "format-2.trackalt")
    training = msgspec.structs.replace(model.manifest.training, altitude=PRESSURE, radars=[], fields=[])
    model = dataclasses.replace(model, manifest=msgspec.structs.replace(model.manifest, training=training))
    answers = np.zeros(len(updates), ANSWER)
    answers["correction_m"], answers["bound95_m"] = above_m(WINTER, updates["alt_m"]), 70
    scores = score(updates, answers, matching.true_alt_m)
    pieces, span = [lambda: Piece(updates, matching, answers)], updates["time"][[0, -1]]
    evaluation = Evaluation(model, pieces, matching.counts, scores, *span, [], [Path("a.csv")], [Path("b.csv")], False)
    write_report(evaluation, tmp_path / "report.html")
    words = re.sub('src="[^"]*"', "", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "other aircraft's truth" in words and "Against height" in words and "Against time" in words
    assert not re.search("(?i)radar|elevation|SNR|answered again", words)
    samples = Breakdowns(evaluation, comparison_of(evaluation)).samples
    assert 150 < np.ptp(samples["east_km"]) < 500
    _, real, given = charts.field_by_height(samples).axes[0].lines
    assert given.get_xdata() == pytest.approx(above_m(WINTER, given.get_ydata()), abs=2)
    assert real.get_xdata() == pytest.approx(given.get_xdata(), abs=50)
