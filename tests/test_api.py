"""The Python API gives the commands' answers, whatever shape the updates come in."""

import dataclasses
import io
import re
import shutil
import subprocess
import sys
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trackalt as library
from trackalt import InputError
from trackalt_analysis import replay
from trackalt_bridge.columns.column_map import Column, ColumnMap
from trackalt_bridge.ports.names import PortName
from trackalt_bridge.records import ANSWER_NUMBERS
from trackalt_edge.model.file import load_model

UPDATE = {"time": 1e9, "track_id": "a", "lat_deg": 52.0, "lon_deg": 5.0, "alt_m": 3000.0}
COMPARED = ["time", "track_id", *ANSWER_NUMBERS, "status"]


def read(file):
    return pd.read_csv(file, dtype={"track_id": str})


@pytest.fixture(scope="module")
def loaded(model_path):
    return library.load(str(model_path))


@pytest.fixture
def corrector(loaded):
    loaded.reset()
    return loaded


@pytest.fixture(scope="module")
def table(site):
    """With gaps, placeholders, a radar's name, and four rows that a file reader skips."""
    table = read(site / "test-tracks.csv.gz")[:600].astype({"radar_id": object})
    table["track_id"] = pd.factorize(table["track_id"])[0].astype(str)
    table["time"] = table["time"].round(3)
    faults = [("alt_m", -9999), ("alt_m", None), ("snr_db", np.inf), ("plot_alt_m", 99999), ("radar_id", "North")]
    faults += [("radar_id", None), ("time", None), ("track_id", None), ("lat_deg", 91), ("lon_deg", None)]
    for place, (name, value) in enumerate(faults):
        table.loc[100 + 7 * place, name] = value
    return table


@pytest.fixture(scope="module")
def expected(table, model, tmp_path_factory):
    path, out = tmp_path_factory.mktemp("api") / "tracks.csv", io.BytesIO()
    table.to_csv(path, index=False)
    replay.correct(model, path, [(PortName("-"), out)])
    return read(io.BytesIO(out.getvalue()))


def assert_same(answers, expected):
    answers = pd.DataFrame(answers)
    assert np.flatnonzero(answers["status"] == "skipped").tolist() == [142, 149, 156, 163]
    answered = answers[answers["status"] != "skipped"].reset_index(drop=True)
    pd.testing.assert_frame_equal(answered[COMPARED], expected[COMPARED], check_exact=True, check_dtype=False)


def moments(table):
    return pd.to_datetime((table["time"] * 1000).round(), unit="ms")


SPELLINGS = {
    "plain": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "none": lambda table: table.astype(object).where(table.notna(), None),
    "text": lambda table: table.map(lambda value: "" if pd.isna(value) else f" {value} "),
    "float ids": lambda table: table.astype({"track_id": float}),
    "categories": lambda table: table.astype({"track_id": "category", "radar_id": "category"}),
    "no zone": lambda table: table.assign(time=moments(table).dt.as_unit("ns")),
    "zone": lambda table: table.assign(
        time=moments(table).dt.tz_localize("UTC").dt.tz_convert(timezone(timedelta(hours=-7)))
    ),
    "iso": lambda table: table.assign(time=moments(table).dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ")),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_and_shape_gives_the_answers_of_correct(corrector, table, expected, spelling):
    table = SPELLINGS[spelling](table)
    for shape in (table, {name: np.asarray(table[name]) for name in table}, table.to_dict("list")):
        assert_same(corrector.correct_table(shape), expected)
        corrector.reset()
    assert_same([dataclasses.asdict(corrector.correct(**row)) for row in table.to_dict("records")], expected)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.lists(st.integers(0, 600), max_size=6))
def test_batching_changes_no_answer(loaded, table, expected, cuts):
    loaded.reset()
    cuts = sorted(cuts)
    pieces = [loaded.correct_table(table[start:end]) for start, end in zip([0, *cuts], [*cuts, 600], strict=True)]
    assert_same(pd.concat(pieces), expected)


def test_a_frame_keeps_its_index_and_its_values(corrector, table, caplog, monkeypatch):
    monkeypatch.setattr(library.api.log, "propagate", True)
    table = table.set_axis([f"row {row % 50}" for row in range(600)]).rename(columns={"snr_db": "snr_dbs"})
    before = table.copy()
    assert corrector.correct_table(table).index.equals(table.index)
    pd.testing.assert_frame_equal(table, before)
    assert "Skipped 4 of 600 rows" in caplog.text
    assert "If it is snr_db" in caplog.text


def test_a_remembered_mapping_reads_the_vendors_columns(model_path, table, expected):
    model = load_model(model_path)
    model.manifest.training.columns = ColumnMap(tracks={"alt_m": Column("Height")})
    corrector, table = library.Corrector(model), table.rename(columns={"alt_m": "Height"})
    singly = pd.DataFrame([corrector.correct(row) for row in table[:150].to_dict("records")])
    assert_same(pd.concat([singly, corrector.correct_table(table[150:])]), expected)


def test_a_track_that_has_ended_is_forgotten(corrector):
    corrector.correct(UPDATE)
    corrector.correct(UPDATE, time=1e9 + 4)
    assert corrector.health().tracks == 1
    corrector.correct_table({name: [value] for name, value in (UPDATE | {"time": 1e9 + 8, "ended": True}).items()})
    assert corrector.health().tracks == 0


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        (UPDATE | {"snr": 3}, "Did you mean snr_db"),
        ({"time": 1}, "lacks track_id, lat_deg"),
        (UPDATE | {"alt_m": "FL350"}, "alt_m is 'FL350'"),
        (UPDATE | {"track_id": "x" * 65}, "at most 64 bytes"),
        (UPDATE | {"track_id": 2.0**60}, "A float cannot hold"),
        (UPDATE | {"time": timedelta(1)}, "Give Unix seconds"),
        (UPDATE | {"time": np.ones(2)}, "correct_table"),
    ],
)
def test_a_wrong_update_is_refused_with_its_cause(corrector, update, cause):
    with pytest.raises(InputError, match=cause):
        corrector.correct(update)


def test_a_wrong_table_is_refused_and_changes_nothing(corrector, table, expected):
    columns = table.to_dict("list")
    for wrong, cause in [
        (table.drop(columns="alt_m"), "no column alt_m"),
        (table.assign(ALT_M=1), "more than one column alt_m"),
        (columns | {"alt_m": [1.0]}, "differ in length"),
        (columns | {"alt_m": [1.0] * 599 + ["high"]}, "Row 599 .* alt_m is 'high'"),
        (columns | {"track_id": ["a"] * 599 + ["x" * 65]}, "Row 599 .* 64 bytes"),
        (UPDATE, "not a column"),
        ([UPDATE], "no table"),
    ]:
        with pytest.raises(InputError, match=cause):
            corrector.correct_table(wrong)
    assert_same(corrector.correct_table(table), expected)


def test_import_is_light_and_correcting_needs_no_host_library(model_path):
    script = f"""
import sys, trackalt
assert not {{"numpy", "numba"}} & set(sys.modules)
sys.modules.update(dict.fromkeys(["pandas", "pyarrow", "scipy", "tensorflow", "rich"]))
corrector, update = trackalt.load(sys.argv[1]), {UPDATE}
assert isinstance(corrector.correct(update), trackalt.Answer)
assert len(corrector.correct_table({{name: [value] for name, value in update.items()}})["status"]) == 1
"""
    subprocess.run([sys.executable, "-c", script, model_path], check=True)


def test_the_steps_take_text_and_single_files(model_path, site, tmp_path):
    tracks, truth = site / "test-tracks.csv.gz", site / "test-truth.csv.gz"
    assert library.evaluate(str(model_path), str(tracks), truth).scores
    with pytest.raises(InputError, match=r"absent\.csv"):
        library.train(str(tracks), str(tmp_path / "absent.csv"), str(tmp_path / "run"), str(site / "radars.csv"))
    with pytest.raises(InputError, match="empty"):
        library.evaluate(model_path, [], truth)


def test_the_examples_on_the_page_run(model_path, site, tmp_path, monkeypatch, pytestconfig, capsys):
    shutil.copy(model_path, tmp_path / "site.trackalt")
    shutil.copy(site / "test-tracks.csv.gz", tmp_path / "tracks.csv.gz")
    page = (pytestconfig.rootpath / "docs/reference/python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    altitudes = np.array(re.findall(r"(\d+) m -> (\d+) ±", capsys.readouterr().out), float)
    assert len(altitudes) >= 25
    assert (abs(altitudes - 5000) < 1500).all()


def test_data_frames_in_a_vendors_columns_score_as_our_files_do(site, model_path, tmp_path):
    files = site / "odd-tracks.csv.gz", site / "odd-truth.csv.gz"
    tracks, truth = (pd.read_csv(path, float_precision="round_trip", dtype={1: "category"}) for path in files)
    truth["Height"], truth["notes"] = truth.pop("alt_m") / 0.3048, [[1]] * len(truth)
    truth.index = pd.to_datetime((truth.pop("time") * 1e6).round(), unit="us", utc=True)
    tracks["radar_id"] = tracks["radar_id"].astype(object)
    (tmp_path / "truth.toml").write_text('[truth]\nalt_m = { column = "Height", unit = "ft" }')
    halves = [tracks[::2], tracks[1::2]]
    scores = library.evaluate(model_path, halves, truth, columns=tmp_path / "truth.toml").scores
    assert vars(scores) == pytest.approx(vars(library.evaluate(model_path, *files).scores))
    with pytest.raises(library.InputError, match="truth-DataFrame-1 has no column alt_m"):
        library.train(tracks, truth, tmp_path / "run", radars=pd.read_csv(site / "radars.csv"))
