"""TFLite interpreters, kept ready at a few batch sizes, with their tensors open to compiled code."""

import ctypes
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_edge.inference.quiet import native_notes_hidden

# Resizing an interpreter costs as much as hundreds of updates, and so does a batch that is mostly padding.
BATCH_SIZES = (1, 4, 8, 16, 32, 64, 96, 128, 192, 256)
# The Edge TPU takes one fixed shape.
CORAL_ROWS = 32
CORAL_DRIVER = "libedgetpu.so.1"
# None is built for tflite-runtime 2.14. This one, for 2.13, is reported to work with it, and Google's own to crash.
CORAL_PACKAGE = "libedgetpu1-std 16.0tf2.13.1-2 from github.com/feranick/libedgetpu"
PACKAGES = {
    "litert": ("ai_edge_litert", "Install ai-edge-litert."),
    "tflite": ("tflite_runtime", "Install trackalt[tflite] under Python 3.11, in an environment without TensorFlow."),
}


class Batch(NamedTuple):
    """One interpreter. Each tensor is a row per track; inputs and outputs are ordered by name."""

    invoke: Callable[[], None]
    inputs: list[NDArray[np.int8]]
    outputs: list[NDArray[np.int8]]

    def holds(self, rows: int, input_widths: list[int], output_widths: list[int]) -> bool:
        widths = [[each.shape[1] for each in tensors if len(each) >= rows] for tensors in (self.inputs, self.outputs)]
        return widths == [input_widths, output_widths]


def _rows(interpreter: Any, detail: dict[str, Any]) -> NDArray[np.int8]:
    """A lasting view of a tensor.

    The interpreter refuses to run while one of its own views is alive, since allocating again would move the tensor.
    These graphs have no dynamic tensors and are allocated once, so the address holds.
    """
    tensor = interpreter.tensor(detail["index"])()
    memory = (ctypes.c_int8 * tensor.size).from_address(tensor.ctypes.data)
    return np.ctypeslib.as_array(memory).reshape(tensor.shape[-2:])


@dataclass(frozen=True)
class Runtime:
    """What runs the TFLite files."""

    interpreter: str | None = None  # a key of PACKAGES
    coral: bool = False

    def _module(self) -> Any:
        # Each build of the Coral's driver goes with one release of tflite-runtime.
        usual = "tflite" if self.coral and importlib.util.find_spec("tflite_runtime") else "litert"
        package, cure = PACKAGES[self.interpreter or usual]
        try:
            return importlib.import_module(f"{package}.interpreter")
        except ImportError as error:
            raise InputError(f"{package} cannot be imported ({error}). {cure}") from error

    def delegates(self) -> list[Any]:
        """The Coral, if one was asked for. There is no falling back to the CPU."""
        if not self.coral:
            return []
        try:
            ctypes.CDLL(CORAL_DRIVER)
        except OSError as error:
            raise InputError(
                f"The Coral's delegate cannot be loaded: {error}. Install tflite-runtime 2.14 and {CORAL_PACKAGE}, "
                "or use --device cpu."
            ) from error
        try:
            return [self._module().load_delegate(CORAL_DRIVER)]
        except ValueError as error:
            raise InputError(
                "The Coral's delegate found no device. Check its USB cable, and that this user is in the plugdev group."
            ) from error

    def batches_by_rows(self, content: bytes, delegates: list[Any]) -> list[Batch]:
        """For each number of rows up to the most that one call takes, the smallest batch that holds them."""
        sizes = (CORAL_ROWS,) if self.coral else BATCH_SIZES
        try:
            with native_notes_hidden():
                batches = {size: _batch(self._module(), content, size, delegates) for size in sizes}
        except (ValueError, RuntimeError) as error:
            raise InputError(f"The interpreter cannot load the model's network ({error}). Convert it again.") from error
        return [batches[min(size for size in sizes if size >= rows)] for rows in range(sizes[-1] + 1)]


CPU = Runtime()


def _batch(module: Any, content: bytes, size: int, delegates: list[Any]) -> Batch:
    interpreter = module.Interpreter(model_content=content, num_threads=1, experimental_delegates=delegates)
    for detail in interpreter.get_input_details():
        if detail["shape"][2] != size:
            interpreter.resize_tensor_input(detail["index"], [1, 1, size, detail["shape"][-1]])
    interpreter.allocate_tensors()
    inputs, outputs = (
        [_rows(interpreter, detail) for detail in sorted(details, key=lambda detail: detail["name"])]
        for details in (interpreter.get_input_details(), interpreter.get_output_details())
    )
    return Batch(interpreter.invoke, inputs, outputs)
