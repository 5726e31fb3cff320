"""Audit fixed-shape models against what the Edge TPU takes, and compile them for it."""

import logging
import shutil
import subprocess
import tempfile
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

from trackalt_bridge.errors import InputError

log = logging.getLogger("trackalt")

COMPILER = "edgetpu_compiler"
# Those of Coral's supported operations that our graphs can hold. Its list gives no versions, and its compiler is known
# to refuse later ones, so each is held to the version that first took int8.
OPERATOR_VERSIONS = {
    "ADD": 2,
    "CONCATENATION": 2,
    "CONV_2D": 3,
    "LOGISTIC": 2,
    "MAXIMUM": 2,
    "MUL": 2,
    "QUANTIZE": 1,
    "STRIDED_SLICE": 2,
    "SUB": 2,
    "TANH": 2,
}
# The compiler replaces the operations that it maps with one custom operator of this name.
MAPPED_OPERATOR = b"edgetpu-custom-op"
_OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def audit(content: bytes) -> list[str]:
    """What in a TFLite file the Edge TPU is documented not to take."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph, faults = model.subgraphs[0], ["more than one subgraph"] * (len(model.subgraphs) > 1)

    def is_constant(index: int) -> bool:
        return model.buffers[graph.tensors[index].buffer].data is not None

    for operator in graph.operators:
        code = model.operatorCodes[operator.opcodeIndex]
        name = _OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
        if code.version > OPERATOR_VERSIONS.get(name, 0):
            faults.append(f"{name} version {code.version}")
        if name == "CONCATENATION" and (
            operator.builtinOptions.fusedActivationFunction or any(map(is_constant, operator.inputs))
        ):
            faults.append("a CONCATENATION with an activation or a constant")
        if name in ("CONV_2D", "STRIDED_SLICE") and not all(map(is_constant, operator.inputs[1:])):
            faults.append(f"a {name} whose parameters are not constant")
        if name == "STRIDED_SLICE" and (operator.builtinOptions.ellipsisMask or operator.builtinOptions.newAxisMask):
            faults.append("a STRIDED_SLICE with an ellipsis or a new axis")
    for index, tensor in enumerate(graph.tensors):
        if tensor.type != schema.TensorType.INT8 and not (
            tensor.type == schema.TensorType.INT32 and is_constant(index)
        ):
            faults.append("a tensor that is not 8-bit")
        if tensor.shapeSignature is not None and -1 in tensor.shapeSignature:
            faults.append("a tensor of no fixed shape")
        if not is_constant(index) and any(size > 1 for size in tensor.shape[:-3]):
            faults.append("a tensor of more than three dimensions")
    return list(dict.fromkeys(faults))


def uses_edge_tpu(content: bytes) -> bool:
    """The compiler can succeed and yet leave every operation to the CPU."""
    model = schema.ModelT.InitFromPackedBuf(content)
    codes = (model.operatorCodes[operator.opcodeIndex] for operator in model.subgraphs[0].operators)
    return any(code.customCode == MAPPED_OPERATOR for code in codes)


def compiled_for_coral(models: list[bytes]) -> list[bytes]:
    """Compiled together, so that they share the Edge TPU's memory and need no reloading between calls."""
    if faults := [fault for content in models for fault in audit(content)]:
        raise InputError(f"The Edge TPU cannot take this model: it has {', '.join(faults)}. Convert without --coral.")
    log.info("Every operator and version is on the Edge TPU's list.")
    if not (compiler := shutil.which(COMPILER)):
        raise InputError(
            f"--coral needs {COMPILER}, which is not on the PATH. It runs on x86-64 Linux only: see "
            "https://coral.ai/docs/edgetpu/compiler/ for Google's edgetpu-compiler package. Or convert without "
            "--coral, as a Pi's CPU is enough."
        )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"model{index}.tflite") for index in range(len(models))]
        for path, content in zip(paths, models, strict=True):
            path.write_bytes(content)
        done = subprocess.run(
            [compiler, "--show_operations", "--out_dir", folder, *paths], capture_output=True, text=True
        )
        outputs = [path.with_stem(f"{path.stem}_edgetpu") for path in paths]
        if done.returncode or not all(path.exists() for path in outputs):
            raise InputError(f"{COMPILER} failed. Convert without --coral. It said:\n{done.stdout}{done.stderr}")
        compiled = [path.read_bytes() for path in outputs]
    if not all(map(uses_edge_tpu, compiled)):
        raise InputError(
            f"{COMPILER} mapped no operation of a network to the Edge TPU, so a Coral would not run it. "
            f"Convert without --coral. It said:\n{done.stdout}{done.stderr}"
        )
    log.info(done.stdout.strip())
    return compiled
