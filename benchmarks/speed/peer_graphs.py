"""Write the peers' fixed CNN-LSTM for each runtime. Its weights are random, and the same in every file."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

from benchmarks.speed.runtimes import FILES, HEADS, INPUTS, WINDOW
from trackalt_bridge.atomic import replacing
from trackalt_edge.inference.quiet import native_notes_hidden

FILTERS = UNITS = 48
WIDTH = 3

_random = np.random.default_rng(0)


def _weights(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    kernel, bias = _random.normal(0, rows**-0.5, (rows, columns)), _random.normal(0, 0.1, columns)
    return kernel.astype(np.float32), bias.astype(np.float32)


_FIRST, _SECOND = _weights(WIDTH * INPUTS, FILTERS), _weights(WIDTH * FILTERS, FILTERS)
_CONVS = (_FIRST[0] / 128, _FIRST[1]), _SECOND  # inputs run from -128 to 127
# In ONNX's order: input, output, forget, candidate.
_GATES, _RECURRENT = _weights(FILTERS, 4 * UNITS), _weights(UNITS, 4 * UNITS)[0]
_HEAD = _weights(UNITS, HEADS)


def _unrolled(windows: Any) -> Any:
    """A stock Keras LSTM crashes the int8 converter."""
    seen = windows
    for kernel, bias in _CONVS:
        seen = tf.nn.relu(tf.nn.conv2d(seen, kernel.reshape(1, WIDTH, -1, FILTERS), 1, "VALID") + bias)
    driven = tf.nn.conv2d(seen, _GATES[0][None, None], 1, "VALID") + _GATES[1]
    output = memory = None
    for step in range(driven.shape[2]):
        gates = driven[:, :, step : step + 1]
        if output is not None:
            gates += tf.nn.conv2d(output, _RECURRENT[None, None], 1, "VALID")
        admit, show, forget, candidate = tf.split(gates, 4, axis=-1)
        new = tf.sigmoid(admit) * tf.tanh(candidate)
        memory = new if memory is None else new + tf.sigmoid(forget) * memory
        output = tf.sigmoid(show) * tf.tanh(memory)
    return tf.nn.conv2d(output, _HEAD[0][None, None], 1, "VALID") + _HEAD[1]


def _tflite(int8: bool) -> bytes:
    function = tf.function(_unrolled, autograph=False).get_concrete_function(tf.TensorSpec((None, 1, WINDOW, INPUTS)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    if int8:
        windows = np.random.default_rng(0).integers(-128, 128, (64, 1, WINDOW, INPUTS)).astype(np.float32)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [[windows]]
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = tf.int8
    return bytes(converter.convert())


def _onnx() -> onnx.ModelProto:
    """With the runtime's own LSTM kernel, and each convolution as one matrix product over all windows."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def node(operator: str, *inputs: str | np.ndarray, skipped_outputs: int = 0, **attributes: Any) -> str:
        names = []
        for each in inputs:
            if not isinstance(each, str):
                constants.append(numpy_helper.from_array(each, f"constant{len(constants)}"))
            names.append(each if isinstance(each, str) else constants[-1].name)
        name = f"node{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [""] * skipped_outputs + [name], name, **attributes))
        return name

    seen, steps = node("Transpose", "windows", perm=[1, 0, 2]), WINDOW
    for kernel, bias in _CONVS:
        steps -= WIDTH - 1
        taps = [node("Slice", seen, np.array([tap]), np.array([tap + steps])) for tap in range(WIDTH)]
        seen = node("Relu", node("Add", node("MatMul", node("Concat", *taps, axis=2), kernel), bias))
    biases = np.concatenate([_GATES[1], np.zeros_like(_GATES[1])])[None]
    output = node("LSTM", seen, _GATES[0].T[None], _RECURRENT.T[None], biases, skipped_outputs=1, hidden_size=UNITS)
    heads = node("Add", node("MatMul", output, _HEAD[0]), _HEAD[1])
    takes = helper.make_tensor_value_info("windows", TensorProto.FLOAT, ["rows", WINDOW, INPUTS])
    gives = helper.make_tensor_value_info(heads, TensorProto.FLOAT, [1, "rows", HEADS])
    graph = helper.make_graph(nodes, "peer", [takes], [gives], constants)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def write_graphs(folder: Path) -> None:
    with native_notes_hidden(), warnings.catch_warnings(action="ignore"):
        contents = {
            "LiteRT int8": _tflite(True),
            "LiteRT float": _tflite(False),
            "ONNX Runtime float": _onnx().SerializeToString(),
        }
        for name, content in contents.items():
            with replacing(folder / FILES[name]) as file:
                file.write(content)
        quantize_dynamic(folder / FILES["ONNX Runtime float"], folder / FILES["ONNX Runtime int8"])
