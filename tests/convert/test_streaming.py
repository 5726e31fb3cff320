import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from trackalt_convert import graphs
from trackalt_convert.edge_tpu import audit
from trackalt_convert.graphs import step_graph
from trackalt_convert.int8 import to_int8
from trackalt_edge.inference.answers import OUTPUT_STEP
from trackalt_edge.inference.interpreters import CPU
from trackalt_train.config import Config
from trackalt_train.networks.cnn_lstm import CnnLstm

TRACKS, STEPS, INPUTS = 4, 300, 6


def random_network(config):
    keras.utils.set_random_seed(0)
    network, random = CnnLstm(INPUTS, config), np.random.default_rng(0)
    for variable in network.weights:
        if variable.ndim:
            variable.assign(variable + random.normal(0, 0.2, variable.shape))
    for layer in (network.gates, network.hidden, network.head):  # lifts the signal well above one int8 step
        layer.kernel.assign(layer.kernel * 2.5)
    return network


@pytest.mark.parametrize(
    "settings",
    [{}, {"batch_norm": True, "pooling": "max", "dropout": 0.3}, {"skip": False, "pooling": "average"}],
    ids=str,
)
def test_streaming_steps_equal_the_whole_sequence_keras_model(settings, monkeypatch):
    network = random_network(Config(filters=12, units=10, **settings))
    steps = np.random.default_rng(1).normal(0, 45, (TRACKS, STEPS, INPUTS)).clip(-128, 127).astype(np.int8)
    whole = network(steps.astype(np.float32) / 128).numpy()
    graph = step_graph(network)

    content = to_int8(graph)
    assert not audit(content)
    batch = CPU.batches_by_rows(content, [])[TRACKS]
    streamed, state = np.zeros_like(whole), 0
    for step in range(STEPS):
        batch.inputs[0][:], batch.inputs[1][:] = steps[:, step], state
        batch.invoke()
        streamed[:, step], state = batch.outputs[0] * OUTPUT_STEP, batch.outputs[1].copy()
    for part in (slice(0, 3), slice(None), slice(-50, None)):  # from a blank state, throughout, and with no drift
        assert np.sqrt(np.mean((streamed - whole)[:, part] ** 2)) < 0.25 * whole.std(axis=(0, 1)).mean()

    monkeypatch.setattr(graphs, "_pinned", lambda tensor, span=1.0: tensor)  # the same step, with no rounding
    state = np.zeros((1, 1, TRACKS, graph.input_channels[1]), np.float32)
    for step in range(20):
        heads, state = graph.function(steps[None, None, :, step].astype(np.float32) / 128, state)
        np.testing.assert_allclose(heads[0, 0], whole[:, step], atol=1e-4)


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
