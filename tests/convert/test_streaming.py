import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from trackalt_convert.graphs import step_graph
from trackalt_convert.int8 import to_int8
from trackalt_edge.guard import OUTPUT_SPAN
from trackalt_edge.interpreters import batches_by_rows
from trackalt_train.cnn_lstm import CnnLstm
from trackalt_train.config import Config

TRACKS, STEPS, INPUTS = 4, 300, 6


def random_network(config):
    keras.utils.set_random_seed(0)
    network, random = CnnLstm(INPUTS, config), np.random.default_rng(0)
    for variable in network.weights:
        if variable.ndim:
            variable.assign(variable + random.normal(0, 0.2, variable.shape))
    return network


@pytest.mark.parametrize(
    "settings",
    [{}, {"batch_norm": True, "pooling": "max", "dropout": 0.3}, {"skip": False, "pooling": "average"}],
    ids=str,
)
def test_streaming_int8_steps_equal_the_whole_sequence_keras_model(settings):
    network = random_network(Config(filters=12, units=10, **settings))
    steps = np.random.default_rng(1).normal(0, 35, (TRACKS, STEPS, INPUTS)).clip(-128, 127).astype(np.int8)
    whole = network(steps.astype(np.float32) / 128).numpy()

    batch = batches_by_rows(to_int8(step_graph(network)))[TRACKS]
    streamed, state = np.zeros_like(whole), 0
    for step in range(STEPS):
        batch.inputs[0][:], batch.inputs[1][:] = steps[:, step], state
        batch.invoke()
        streamed[:, step], state = batch.outputs[0] * (OUTPUT_SPAN / 128), batch.outputs[1].copy()

    miss, spread = streamed - whole, whole.std(axis=(0, 1)).mean()
    for part in (slice(0, 3), slice(None), slice(-50, None)):  # from a blank state, throughout, and with no drift
        assert np.sqrt(np.mean(miss[:, part] ** 2)) < 0.1 * spread


def test_neither_file_has_a_float_tensor_and_together_they_are_small(model):
    for content in (model.cnn_lstm, model.svm):
        assert {tensor["dtype"] for tensor in Interpreter(model_content=content).get_tensor_details()} == {
            np.int8,
            np.int32,
        }
    assert len(model.cnn_lstm) + len(model.svm) <= 100_000


def test_int8_is_within_two_percent_of_float_on_held_out_flights(model):
    assert model.manifest.int8_rmse_m == pytest.approx(model.manifest.float_rmse_m, rel=0.02)
    assert model.manifest.int8_rmse_m != model.manifest.float_rmse_m
