"""One model of each released format, and a later day of the simulated site that it was trained on.

Never regenerate them. The figures are those that each model gave under the release that wrote it.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trackalt_analysis.readers.recordings import stream_tracks
from trackalt_analysis.scores import score
from trackalt_bridge.records import UPDATE, Status, joined
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import load_model, save_model
from trackalt_edge.model.manifest import FORMAT_VERSION

HERE = Path(__file__).parent
# RMSE in metres, coverage, and the mean bound in metres.
RELEASED = {1: (20.58, 0.978, 27.3), 2: (35.82, 0.956, 65.2)}
every_format = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def stored(version):
    recording = HERE / f"format-{version}.csv.gz"
    updates = joined(stream_tracks(recording), UPDATE)
    return load_model(HERE / f"format-{version}.trackalt"), updates, pd.read_csv(recording)["true_alt_m"].to_numpy()


@every_format
def test_a_released_model_scores_as_well_as_it_did(version):
    model, updates, true_alt_m = stored(version)
    answers = Engine(model).answer(updates)
    scores, (rmse_m, coverage, bound_m) = score(updates, answers, true_alt_m), RELEASED[version]
    assert model.manifest.format_version == version
    assert scores.corrected_rmse_m < 1.02 * rmse_m
    assert scores.coverage95 > coverage - 0.01
    assert scores.mean_bound95_m < 1.1 * bound_m
    assert np.mean(answers["status"] == Status.OK) > 0.97


@every_format
def test_a_released_model_answers_the_same_once_saved_in_todays_format(version, tmp_path):
    model, updates, _ = stored(version)
    before = Engine(model).answer(updates)
    save_model(model, tmp_path / "again.trackalt")
    assert Engine(load_model(tmp_path / "again.trackalt")).answer(updates).tobytes() == before.tobytes()
