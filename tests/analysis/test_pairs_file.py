import numpy as np
import pandas as pd
import pytest

from trackalt import api
from trackalt_analysis.pairs_file import write_pairs

CHANGED = ["=1+1", "+41", "-a", "@SUM(A1)", "007", "4e1234", "1-2", "MAR1", "true", "123456789012345678"]
UNCHANGED = ["17", "3c6444", "FIN12", "a,b", 'a"b', "Märta", "Mavic 3"]


@pytest.fixture(scope="module")
def evaluation(site, model_path, tmp_path_factory):
    """Of tracks and aircraft with awkward ids, one of whose flights is 900 m off."""
    folder, names = tmp_path_factory.mktemp("pairs"), np.array(CHANGED + UNCHANGED)
    tracks, truth = (pd.read_csv(site / f"test-{kind}.csv.gz", nrows=12_000) for kind in ("tracks", "truth"))
    for table, column in ((tracks, "track_id"), (truth, "aircraft_id")):
        ids = table[column].value_counts().index[: len(names)]
        table[column] = table[column].map(dict(zip(ids, names, strict=True))).fillna("x" + table[column].astype(str))
    truth.loc[truth["aircraft_id"] == "FIN12", "alt_m"] += 900
    tracks.to_csv(folder / "tracks.csv", index=False)
    truth.to_csv(folder / "truth.csv", index=False)
    return api.evaluate(model_path, folder / "tracks.csv", folder / "truth.csv")


def test_the_pairs_give_the_reported_figures_and_ids_stay_text(evaluation, tmp_path):
    write_pairs(evaluation, tmp_path / "pairs.csv")
    pairs = pd.read_csv(tmp_path / "pairs.csv", dtype={"track_id": str, "aircraft_id": str})
    assert len(pairs) == evaluation.scores.matched
    for column, rmse_m in (
        ("alt_m", evaluation.scores.tracker_rmse_m),
        ("corrected_alt_m", evaluation.scores.corrected_rmse_m),
    ):
        assert np.sqrt(((pairs["true_alt_m"] - pairs[column]) ** 2).mean()) == pytest.approx(rmse_m, abs=0.05)
    written = {id for column in ("track_id", "aircraft_id") for id in pairs[column] if id[0] != "x"}
    assert written == {*UNCHANGED, *(f"'{id}" for id in CHANGED)}


def test_evaluate_names_a_flight_that_stands_apart(evaluation):
    (warning,) = evaluation.warnings
    assert "'FIN12'" in warning and "another datum" in warning
