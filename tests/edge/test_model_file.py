import copy
import dataclasses
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trackalt_bridge.errors import InputError
from trackalt_edge.engine import Engine
from trackalt_edge.model import file as model_file
from trackalt_edge.model.file import load_model, save_model


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def test_saving_a_loaded_model_gives_the_same_file(model_path, tmp_path):
    save_model(load_model(model_path), tmp_path / "copy.trackalt")
    assert (tmp_path / "copy.trackalt").read_bytes() == model_path.read_bytes()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    where=st.floats(0, 1, exclude_max=True) | st.floats(0.995, 1, exclude_max=True),
    bit=st.integers(0, 7),
    cut=st.booleans(),
)
def test_a_cut_or_flipped_file_is_refused_unless_its_content_is_intact(model, model_path, where, bit, cut):
    content = bytearray(model_path.read_bytes())
    position = int(where * len(content))
    content[position] ^= 1 << bit
    (damaged := model_path.with_name("damaged.trackalt")).write_bytes(content[:position] if cut else content)
    try:
        loaded = load_model(damaged)
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert not cut
        assert (loaded.manifest, loaded.cnn_lstm, loaded.svm) == (model.manifest, model.cnn_lstm, model.svm)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("svm.tflite", lambda content: content + b"x", "does not match its id"),
        ("manifest.json", lambda content: json.dumps(json.loads(content) | {"datum": "msl"}), "does not match its id"),
        ("manifest.json", lambda content: json.dumps({"format_version": 99}), "format 99.*Upgrade"),
        ("site.npy", lambda content: bytes(50 << 20), "unpacks to more than"),
    ],
)
def test_an_altered_newer_or_oversized_model_is_refused_with_the_reason(model_path, tmp_path, name, change, message):
    with pytest.raises(InputError, match=message):
        load_model(rewritten(model_path, tmp_path / "model.trackalt", name, change))


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda model: {"svm": model.cnn_lstm}, "do not fit"), (lambda model: {"svm": b"junk" * 9}, "cannot load")],
)
def test_networks_that_do_not_belong_are_refused_even_under_a_right_id(model, tmp_path, change, message):
    save_model(dataclasses.replace(copy.deepcopy(model), **change(model)), tmp_path / "model.trackalt")
    with pytest.raises(InputError, match=message):
        Engine(load_model(tmp_path / "model.trackalt"))


def test_a_pickle_in_a_model_is_never_run(model, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    pickled = io.BytesIO()
    np.save(pickled, np.array([Trap()]), allow_pickle=True)
    monkeypatch.setattr(model_file, "_packed", lambda array: pickled.getvalue())
    save_model(copy.deepcopy(model), tmp_path / "model.trackalt")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model.trackalt")
    assert [path.name for path in tmp_path.iterdir()] == ["model.trackalt"]


@pytest.mark.parametrize("column", [0, -1, -3], ids=["an input", "the SVM's output", "the LSTM's state"])
def test_networks_that_compute_otherwise_fail_the_self_test(model, column):
    probes = model.probes.copy()
    probes[:, column] ^= -128
    with pytest.raises(InputError, match="self-test"):
        Engine(dataclasses.replace(model, probes=probes))


def test_a_change_in_behaviour_is_no_reason_to_refuse_a_model(model, updates, answer):
    changed = dataclasses.replace(model, site_model=model.site_model.copy())
    changed.site_model.site["alt_span_m"] = 0, 1
    assert (Engine(changed).answer(updates)["status"] != answer(updates)["status"]).any()


def test_features_go_by_name_and_an_unknown_one_asks_for_an_upgrade(model, model_path, tmp_path, monkeypatch):
    names = model_file.FEATURE_NAMES
    monkeypatch.setattr(model_file, "FEATURE_NAMES", names[::-1])
    moved = load_model(model_path).site_model.step_inputs["feature"]
    assert moved.tolist() == (len(names) - 1 - model.site_model.step_inputs["feature"]).tolist()
    monkeypatch.setattr(model_file, "FEATURE_NAMES", [name.replace("youth", "other") for name in names])
    with pytest.raises(InputError, match=r"'youth'.*Upgrade"):
        load_model(model_path)
