"""Run the peers' CNN-LSTM on LiteRT or ONNX Runtime, and find which is faster at each batch size."""

import functools
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from trackalt_edge.inference.quiet import native_notes_hidden

WINDOW, INPUTS, HEADS = 16, 24, 2
SIZES = (1, 4, 8, 16, 32, 48, 64, 128)
FILES = {
    "LiteRT int8": "int8.tflite",
    "LiteRT float": "float.tflite",
    "ONNX Runtime int8": "int8.onnx",
    "ONNX Runtime float": "float.onnx",
}

# From up to a batch of int8 windows to their heads, which the next call overwrites.
Network = Callable[[np.ndarray], np.ndarray]


def _litert(path: Path, size: int) -> Network:
    interpreter = Interpreter(str(path), num_threads=1)
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, [size, 1, WINDOW, INPUTS])
    interpreter.allocate_tensors()
    taken, given = interpreter.tensor(index), interpreter.tensor(interpreter.get_output_details()[0]["index"])
    heads = np.zeros((size, HEADS), np.float32)

    def run(windows: np.ndarray) -> np.ndarray:
        taken()[: len(windows), 0] = windows
        interpreter.invoke()
        heads[:] = given()[:, 0, 0]
        return heads[: len(windows)]

    return run


def _onnx_runtime(path: Path, size: int) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    taken, heads = np.zeros((size, WINDOW, INPUTS), np.float32), np.zeros((1, size, HEADS), np.float32)
    binding = session.io_binding()
    binding.bind_input("windows", "cpu", 0, np.float32, taken.shape, taken.ctypes.data)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, np.float32, heads.shape, heads.ctypes.data)

    def run(windows: np.ndarray) -> np.ndarray:
        taken[: len(windows)] = windows
        session.run_with_iobinding(binding)
        return heads[0, : len(windows)]

    return run


def open_network(folder: Path, runtime: str, size: int) -> Network:
    path = folder / FILES[runtime]
    with native_notes_hidden():
        return (_litert if path.suffix == ".tflite" else _onnx_runtime)(path, size)


def costs_us(folder: Path, size: int, repeats: int) -> dict[str, float]:
    """Each runtime's best time per window, in batches of this size."""
    windows = np.random.default_rng(0).integers(-128, 128, (size, WINDOW, INPUTS), np.int8)
    calls = {runtime: functools.partial(open_network(folder, runtime, size), windows) for runtime in FILES}
    return {runtime: min(timeit.repeat(call, number=1, repeat=repeats)) / size * 1e6 for runtime, call in calls.items()}
