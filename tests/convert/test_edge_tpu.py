"""There is no Coral or Edge TPU compiler here: a stand-in copies the files, and the CPU runs them."""

import dataclasses
import sys

import pytest
import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils

from trackalt_analysis.matching.match import match
from trackalt_analysis.simulator import Scenario, simulate
from trackalt_bridge.errors import InputError
from trackalt_bridge.wire.csv.encoder import encode_answers
from trackalt_convert import edge_tpu
from trackalt_convert.conversion import convert
from trackalt_convert.edge_tpu import audit, compiled_for_coral
from trackalt_edge.engine import Engine
from trackalt_edge.inference.interpreters import Runtime
from trackalt_edge.model.file import load_model, save_model
from trackalt_train.config import Config
from trackalt_train.training import train

STAND_IN = f"""#!{sys.executable}
import shutil, sys
for path in sys.argv[4:]:
    shutil.copy(path, path.replace(".tflite", "_edgetpu.tflite"))
"""


def test_both_networks_pass_the_audit(model):
    assert audit(model.cnn_lstm) == audit(model.svm) == []


def test_the_audit_names_what_the_edge_tpu_does_not_take():
    function = tf.function(tf.sin).get_concrete_function(tf.TensorSpec((None, 4)))
    content = tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()
    assert set(audit(content)) == {"SIN version 1", "a tensor that is not 8-bit", "a tensor of no fixed shape"}


def test_without_the_compiler_it_says_how_to_get_it(model, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="edgetpu-compiler package"):
        compiled_for_coral([model.cnn_lstm, model.svm])


@pytest.fixture
def copying_compiler(monkeypatch, tmp_path):
    (tmp_path / "edgetpu_compiler").write_text(STAND_IN)
    (tmp_path / "edgetpu_compiler").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_a_compiler_that_succeeds_and_maps_nothing_is_refused(model, copying_compiler):
    with pytest.raises(InputError, match="mapped no operation"):
        compiled_for_coral([model.cnn_lstm, model.svm])


def test_a_mapped_operation_is_recognised_in_the_file(model):
    graph = flatbuffer_utils.convert_bytearray_to_object(bytearray(model.svm))
    graph.operatorCodes[graph.subgraphs[0].operators[0].opcodeIndex].customCode = "edgetpu-custom-op"
    assert edge_tpu.uses_edge_tpu(bytes(flatbuffer_utils.convert_object_to_bytearray(graph)))


def test_the_fixed_shape_files_give_the_same_answers(copying_compiler, monkeypatch, tmp_path):
    monkeypatch.setattr(edge_tpu, "uses_edge_tpu", lambda content: True)
    day = simulate(Scenario(hours=0.5, flights_per_hour=140))
    config = Config(physics=False, epochs=2, filters=8, units=8)
    run = train(day.updates, match(day.updates, day.truth), "unstated", day.radars, config, 0)
    save_model(convert(run, "cnn-lstm", coral=True), tmp_path / "coral.trackalt")

    model = load_model(tmp_path / "coral.trackalt")
    monkeypatch.setattr(Runtime, "delegates", lambda self: [])
    fixed = Engine(dataclasses.replace(model, cnn_lstm=b"", svm=b""), Runtime(coral=True))
    assert encode_answers(fixed.answer(day.updates)) == encode_answers(Engine(model).answer(day.updates))


def test_run_stops_with_the_reason_where_there_is_no_coral(trackalt, model_path):
    done = trackalt("run", model_path, "--in", "-", "--device", "coral", input="")
    assert (done.returncode, done.stdout) == (2, "")
    assert "delegate" in done.stderr
