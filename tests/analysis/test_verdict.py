import dataclasses
import json
import subprocess
import sys

import msgspec
import numpy as np
import pandas as pd
import pytest

from trackalt_analysis.evaluation import evaluate
from trackalt_analysis.judging.comparison import compare
from trackalt_analysis.judging.samples import samples_of
from trackalt_analysis.judging.verdict import verdict_of
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PRESSURE
from trackalt_edge.site_model import Stage


@pytest.fixture(scope="module")
def recording(site):
    return [site / "test-tracks.csv.gz"], [site / "test-truth.csv.gz"]


@pytest.fixture(scope="module")
def evaluation(model, recording):
    return evaluate(model, *recording)


@pytest.fixture
def samples(evaluation):
    return samples_of(evaluation.pieces[0]())


def verdict_on(evaluation, samples):
    return verdict_of(evaluation, compare([samples]))


@pytest.mark.parametrize(
    ("scale", "tone", "finding"),
    [(0.5, "good", "gain"), (-1.0, "open", "no_clear_gain"), (1.005, "open", "no_clear_gain"), (1.5, "bad", "harm")],
)
def test_verdict_follows_the_interval(evaluation, samples, scale, tone, finding):
    samples["after_m"], samples["bound95_m"] = scale * samples["before_m"], 1e6
    verdict = verdict_on(evaluation, samples)
    assert (verdict.tone, verdict.findings, verdict.passed) == (tone, [finding], tone != "bad")


def test_bound_that_clearly_fails_outweighs_a_gain(evaluation, samples):
    samples["bound95_m"] /= 4
    verdict = verdict_on(evaluation, samples)
    assert not verdict.passed and verdict.findings == ["bounds_fail", "gain"]


@pytest.mark.parametrize(("updates", "finding"), [(50, "too_few_flights"), (200, "harm")])
def test_one_long_flight_can_show_gross_harm(evaluation, samples, updates, finding):
    samples["after_m"], samples["bound95_m"], samples["flight"] = 2.5 * samples["before_m"], 1, 0
    assert verdict_on(evaluation, samples[:updates]).findings == [finding]


def test_four_flights_with_a_moderate_loss_pass_and_the_rise_is_said(evaluation, samples):
    samples["after_m"], samples["bound95_m"] = 1.5 * samples["before_m"], 1
    verdict = verdict_on(evaluation, samples[samples["flight"] < 4])
    assert verdict.passed and verdict.findings == ["too_few_flights"] and "RMSE rose" in verdict.sentences[0]


def test_six_flights_seldom_fail_a_model_that_is_as_good_as_the_tracker(evaluation, samples):
    few, random, failed = samples[:60], np.random.default_rng(1), 0
    few["flight"], few["bound95_m"] = np.arange(60) // 10, 1.96
    for _ in range(60):
        few["before_m"], few["after_m"] = random.normal(size=(2, 6)).repeat(10, axis=1)
        failed += not verdict_on(evaluation, few).passed
    assert failed <= 3


def test_recording_with_no_correction_is_called_so(evaluation, samples):
    samples["after_m"], samples["bound95_m"] = samples["before_m"], 1e6
    verdict = verdict_on(evaluation, samples)
    assert verdict.passed and verdict.headline.startswith("Nothing in this")


def test_worse_of_two_models_fails_against_the_better_and_not_the_reverse(model, recording):
    plain = dataclasses.replace(model, site_model=model.site_model.copy())
    plain.site_model.site["stage"] = Stage.CONSTANT
    assert "worse_than_old" in verdict_of(evaluate(plain, *recording, against=model)).findings
    better = verdict_of(evaluate(model, *recording, against=plain))
    assert better.passed and "This one is clearly better" in better.sentences[-1]


def test_models_of_different_altitudes_are_not_compared(model, recording):
    training = msgspec.structs.replace(model.manifest.training, altitude=PRESSURE)
    old = dataclasses.replace(model, manifest=msgspec.structs.replace(model.manifest, training=training))
    with pytest.raises(InputError, match="cannot be compared"):
        evaluate(model, *recording, against=old)


def test_model_against_itself_hears_the_same_truth_and_gains_nothing(trackalt, model_path, model, recording):
    (tracks,), (truth,) = recording
    options = "--truth", truth, "--live", "--against", model_path, "--json"
    figures = json.loads(trackalt("evaluate", model_path, tracks, *options, check=True).stdout)
    assert figures["against"]["gain_m"] == 0 and figures["against"]["model_id"] == model.manifest.model_id
    assert all(low <= figures[key] <= high for key, (low, high) in figures["intervals"].items())


def test_another_sites_recording_exits_with_1_and_still_gets_its_files(trackalt, model_path, recording, tmp_path):
    for name, (path,) in zip(("tracks.csv", "truth.csv"), recording, strict=True):
        table = pd.read_csv(path, comment="#")
        table.assign(lon_deg=table["lon_deg"] + 30).to_csv(tmp_path / name, index=False)
    done = trackalt("evaluate", model_path, "tracks.csv", "--truth", "truth.csv", "--pairs", "p.csv", cwd=tmp_path)
    assert done.returncode == 1 and "FAILED. The model does not fit" in done.stdout
    assert (tmp_path / "p.csv").stat().st_size


def test_judging_needs_no_drawing_library():
    program = "import sys, trackalt_analysis.judging.figures; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
