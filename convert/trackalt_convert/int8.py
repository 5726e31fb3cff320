"""A graph as a full-integer TFLite file."""

import warnings

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from trackalt_convert.graphs import Graph
from trackalt_edge.inference.answers import OUTPUT_SPAN, STEPS_PER_UNIT
from trackalt_edge.inference.quiet import native_notes_hidden

# With one row the converter drops that axis from some operators, and the file can no longer be resized.
EXPORT_ROWS = 8


def _check(content: bytes) -> None:
    """The converter can leave float tensors, or choose other scales than the engine assumes, without a word."""
    graph = schema.ModelT.InitFromPackedBuf(content).subgraphs[0]
    if any(tensor.type not in (schema.TensorType.INT8, schema.TensorType.INT32) for tensor in graph.tensors):
        raise RuntimeError("the converter left a tensor that is not an integer")
    spans = [1.0] * len(graph.inputs) + [OUTPUT_SPAN, 1.0][: len(graph.outputs)]
    for index, span in zip([*graph.inputs, *graph.outputs], spans, strict=True):
        grid = graph.tensors[index].quantization
        if grid.zeroPoint[0] != 0 or not np.isclose(grid.scale[0], span / STEPS_PER_UNIT):
            raise RuntimeError(f"the converter gave {graph.tensors[index].name} another scale than the engine's")


def to_int8(graph: Graph, rows: int = EXPORT_ROWS) -> bytes:
    """The graph pins every range, so the calibration data only has to have the right shape."""
    shapes = [(1, 1, rows, channels) for channels in graph.input_channels]
    specs = [tf.TensorSpec(shape, name=name) for shape, name in zip(shapes, ("features", "state"), strict=False)]
    with native_notes_hidden(), warnings.catch_warnings(action="ignore"):
        function = tf.function(graph.function, autograph=False).get_concrete_function(*specs)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [[np.zeros(shape, np.float32) for shape in shapes]]
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        content = bytes(converter.convert())
    _check(content)
    return content
