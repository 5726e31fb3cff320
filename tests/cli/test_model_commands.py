import gzip
import io
import json

import pandas as pd
import pytest

from trackalt_bridge.wire.csv.encoder import ANSWER_HEADER, encode_answers

HEADER = "time,track_id,lat_deg,lon_deg,alt_m\n"


def test_correct_writes_the_engines_answers_under_a_header(trackalt, site, model_path, answer, updates):
    done = trackalt("correct", model_path, site / "test-tracks.csv.gz", fresh=True)
    assert done.stdout.encode().startswith(ANSWER_HEADER + encode_answers(answer(updates[:50])))
    assert done.stdout.count("\n") == gzip.decompress((site / "test-tracks.csv.gz").read_bytes()).count(b"\n")


def test_correct_writes_the_last_status_with_a_warning_that_has_since_gone(trackalt, site, model_path, tmp_path):
    tracks = pd.read_csv(site / "test-tracks.csv.gz")
    tracks.loc[3000:9000, ["v_east_mps", "v_north_mps"]] *= 1.944
    tracks.to_csv(tmp_path / "tracks.csv", index=False)
    done = trackalt("correct", model_path, tmp_path / "tracks.csv", "--status", tmp_path / "status.json", check=True)
    status, answers = json.loads((tmp_path / "status.json").read_text()), pd.read_csv(io.StringIO(done.stdout))
    assert {name: count for name, count in status["answers"].items() if count} == dict(answers["status"].value_counts())
    assert sum(status["outside"].values()) == status["answers"]["outside"]
    assert status["outside"]["speed_unit"] > 5800
    assert answers["status"].iloc[-100:].eq("ok").any()
    (warning,) = status["warnings"]
    assert "knots" in warning
    assert trackalt("correct", model_path, tmp_path / "tracks.csv", "--status", tmp_path / "tracks.csv").returncode == 2


def test_evaluate_reports_a_gain_and_warns_only_about_the_training_day(trackalt, site, model_path):
    test, train = (
        json.loads(
            trackalt(
                "evaluate", model_path, site / f"{day}-tracks.csv.gz", "--truth", site / f"{day}-truth.csv.gz", "--json"
            ).stdout
        )
        for day in ("test", "train")
    )
    assert test["corrected_rmse_m"] < 0.7 * test["tracker_rmse_m"]
    assert 0 < test["matched"] < test["updates"]
    assert not test["warnings"]
    assert "training data" in train["warnings"][0]


def test_inspect_gives_a_models_held_out_figures(trackalt, model_path, model):
    facts = json.loads(trackalt("inspect", model_path, "--json").stdout)
    assert (facts["format_version"], facts["stages"]) == (2, "physics+cnn-lstm")
    assert facts["int8_rmse_m"] == model.manifest.int8_rmse_m
    assert facts["model_id"] in trackalt("inspect", model_path).stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "empty"), ("time,track_id,lat_deg,lon_deg\n1,1,1,1\n", "alt_m"), (HEADER + "1000,1,10,10,500\n", "truth")],
)
def test_unusable_tracks_stop_train_with_the_cause(trackalt, site, tmp_path, content, cause):
    (tmp_path / "tracks.csv").write_text(content)
    done = trackalt(
        "train", tmp_path / "tracks.csv", "--truth", site / "train-truth.csv.gz", "-o", tmp_path / "run", fresh=True
    )
    assert (done.returncode, done.stderr.partition("\n[tracks]")[0].strip().count("\n")) == (2, 0)
    assert cause in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_fault_deep_in_the_input_leaves_the_earlier_output_whole(trackalt, model_path, tmp_path):
    (tmp_path / "tracks.csv").write_text(HEADER + "1000,1,10,10,500\n" * 400_000 + "1000,1,10,10,FL350\n")
    (tmp_path / "out.csv").write_text("good")
    done = trackalt("correct", model_path, tmp_path / "tracks.csv", "-o", tmp_path / "out.csv")
    assert done.returncode == 2
    assert "FL350" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"tracks.csv", "out.csv"}
    assert (tmp_path / "out.csv").read_text() == "good"


def test_convert_names_a_folder_that_is_no_run(trackalt, tmp_path):
    done = trackalt("convert", tmp_path, "-o", tmp_path / "model.trackalt")
    assert done.returncode == 2
    assert "not a training run" in done.stderr
