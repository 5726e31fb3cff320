"""The int8 half of the engine: the CNN-LSTM in waves, each holding a track once, and the SVM in batches."""

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled, entry_point
from trackalt_bridge.records import Record
from trackalt_edge.features import scaled
from trackalt_edge.guard import HEADS, OUTPUT_SPAN
from trackalt_edge.interpreters import CPU, Runtime
from trackalt_edge.site_model import SiteModel
from trackalt_edge.tracks import MAX_TRACKS, NO_TRACK

# Inputs and state span [-1, 1) and outputs OUTPUT_SPAN times that, all with zero at zero. The converter holds to it.
STEPS_PER_UNIT = 128


@compiled
def _quantize(inputs: Record, features: Record, out: Record) -> None:
    for column in range(len(inputs)):
        out[column] = np.int8(np.rint(scaled(inputs[column], features) * STEPS_PER_UNIT))


@entry_point
def _plan_waves(estimates: Record, depths: Record, order: Record, ends: Record) -> int:
    """Sort the rows that take a step by how many of their track's come before them. Returns the number of waves."""
    waves = 0
    for row in range(len(estimates)):
        slot = estimates[row].slot
        if slot != NO_TRACK:
            if depths[slot] == waves:
                ends[waves] = 0
                waves += 1
            ends[depths[slot]] += 1
            depths[slot] += 1
    for wave in range(1, waves):
        ends[wave] += ends[wave - 1]
    for row in range(len(estimates) - 1, -1, -1):
        slot = estimates[row].slot
        if slot != NO_TRACK:
            depths[slot] -= 1
            ends[depths[slot]] -= 1
            order[ends[depths[slot]]] = row
    return waves


@entry_point
def _gather(
    inputs: Record, estimates: Record, features: Record, states: Record, rows: Record, x: Record, state: Record
) -> None:
    for index in range(len(rows)):
        estimate = estimates[rows[index]]
        _quantize(inputs, features[rows[index]], x[index])
        for column in range(state.shape[1]):
            state[index, column] = 0 if estimate.first_step else states[estimate.slot, column]


@entry_point
def _scatter(estimates: Record, states: Record, rows: Record, heads: Record, state: Record, outputs: Record) -> None:
    for index in range(len(rows)):
        slot = estimates[rows[index]].slot
        for column in range(state.shape[1]):
            states[slot, column] = state[index, column]
        for head in range(HEADS):
            outputs[rows[index], head] = heads[index, head] * (OUTPUT_SPAN / STEPS_PER_UNIT)


@entry_point
def _quantize_all(inputs: Record, features: Record, x: Record) -> None:
    for row in range(len(features)):
        _quantize(inputs, features[row], x[row])


class Networks:
    """Both interpreters, and each track's CNN-LSTM state."""

    def __init__(self, model: SiteModel, cnn_lstm: bytes, svm: bytes, runtime: Runtime = CPU) -> None:
        self._model = model
        delegates = runtime.delegates()
        self._steps, self._svms = (runtime.batches_by_rows(content, delegates) for content in (cnn_lstm, svm))
        self._states = np.zeros((MAX_TRACKS + 1, self._steps[1].inputs[1].shape[1]), np.int8)
        self._depths = np.zeros(MAX_TRACKS + 1, np.int32)

    def outputs(self, estimates: NDArray[np.void], features: NDArray[np.float32]) -> NDArray[np.float32]:
        """For each update, the CNN-LSTM's heads and then the SVM's one."""
        count, most = len(estimates), len(self._steps) - 1
        outputs = np.zeros((count, HEADS + 1), np.float32)
        order, starts = np.zeros(count, np.int32), np.zeros(count + 1, np.int32)
        waves = _plan_waves(estimates, self._depths, order, starts)
        starts[waves] = np.count_nonzero(estimates["slot"])
        for wave in range(waves):
            for start in range(starts[wave], starts[wave + 1], most):
                rows = order[start : min(start + most, starts[wave + 1])]
                batch = self._steps[len(rows)]
                _gather(self._model.step_inputs, estimates, features, self._states, rows, *batch.inputs)
                batch.invoke()
                _scatter(estimates, self._states, rows, batch.outputs[0], batch.outputs[1], outputs)
        for start in range(0, count, most):
            part = features[start : start + most]
            batch = self._svms[len(part)]
            _quantize_all(self._model.window_inputs, part, batch.inputs[0])
            batch.invoke()
            outputs[start : start + most, HEADS] = batch.outputs[0][: len(part), 0] * (OUTPUT_SPAN / STEPS_PER_UNIT)
        return outputs
