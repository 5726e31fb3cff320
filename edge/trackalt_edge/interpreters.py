"""TFLite interpreters, kept ready at a few batch sizes, with their tensors open to compiled code."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.quiet import native_notes_hidden

# Resizing an interpreter costs as much as hundreds of updates, and so does a batch that is mostly padding.
BATCH_SIZES = (1, 4, 8, 16, 32, 64, 96, 128, 192, 256)
MAX_BATCH = BATCH_SIZES[-1]


class Batch(NamedTuple):
    """One interpreter. Each tensor is a row per track; inputs and outputs are ordered by name."""

    invoke: Callable[[], None]
    inputs: list[NDArray[np.int8]]
    outputs: list[NDArray[np.int8]]


def _rows(interpreter: Any, detail: dict[str, Any]) -> NDArray[np.int8]:
    """A lasting view of a tensor.

    The interpreter refuses to run while one of its own views is alive, since allocating again would move the tensor.
    These graphs have no dynamic tensors and are allocated once, so the address holds.
    """
    tensor = interpreter.tensor(detail["index"])()
    memory = (ctypes.c_int8 * tensor.size).from_address(tensor.ctypes.data)
    return np.ctypeslib.as_array(memory).reshape(tensor.shape[-2:])


def _batch(content: bytes, size: int) -> Batch:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=content, num_threads=1)
    for detail in interpreter.get_input_details():
        interpreter.resize_tensor_input(detail["index"], [1, 1, size, detail["shape"][-1]])
    interpreter.allocate_tensors()
    inputs, outputs = (
        [_rows(interpreter, detail) for detail in sorted(details, key=lambda detail: detail["name"])]
        for details in (interpreter.get_input_details(), interpreter.get_output_details())
    )
    return Batch(interpreter.invoke, inputs, outputs)


def batches_by_rows(content: bytes) -> list[Batch]:
    """For each number of rows up to `MAX_BATCH`, the smallest batch that holds them."""
    with native_notes_hidden():
        batches = {size: _batch(content, size) for size in BATCH_SIZES}
    return [batches[min(size for size in BATCH_SIZES if size >= rows)] for rows in range(MAX_BATCH + 1)]
