"""The int8 half of the engine: the CNN-LSTM in waves, each holding a track once, and the SVM in one batch."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_bridge.jit import compiled, entry_point
from trackalt_edge.estimation import Estimates
from trackalt_edge.estimation.arithmetic import copy
from trackalt_edge.estimation.features import scaled
from trackalt_edge.estimation.tracks import MAX_TRACKS, NO_TRACK
from trackalt_edge.inference.answers import HEADS, STEPS_PER_UNIT
from trackalt_edge.inference.interpreters import BATCH_SIZES, CORAL_ROWS, CPU, Runtime
from trackalt_edge.site_model import Inputs, SiteModel

Int8s: TypeAlias = NDArray[np.int8]
Rows: TypeAlias = NDArray[np.float32]

MOST_ROWS = BATCH_SIZES[-1]
# Runtimes round int8 arithmetic differently. In one pass through a network, that stays within this many steps.
ROUNDING_STEPS = 8

NO_ROW = -1

# A wave holds the earliest row of each track that has yet to take its step.
WAVE = np.dtype(
    [
        ("width", "i4"),
        ("rows", "i4", (MOST_ROWS,)),
        ("next_row", "i4", (MOST_ROWS,)),  # for each row of the chunk, its track's next
        ("earliest_row", "i2", (MAX_TRACKS + 1,)),  # scratch for each slot, left at NO_ROW
    ],
    align=True,
)
Wave: TypeAlias = Any


@compiled
def _quantize(inputs: Inputs, features: NDArray[np.float32], out: Int8s) -> None:
    for column in range(len(inputs)):
        out[column] = np.int8(np.rint(scaled(inputs[column], features) * np.float32(STEPS_PER_UNIT)))


@compiled
def _join(wave: Wave, row: int) -> None:
    if row != NO_ROW:
        wave.rows[wave.width] = row
        wave.width += 1


@compiled
def _load_step(
    wave: Wave, estimates: Estimates, features: Rows, inputs: Inputs, states: Int8s, x: Int8s, state: Int8s
) -> None:
    for index in range(wave.width):
        row = wave.rows[index]
        _quantize(inputs, features[row], x[index])
        # No track has the first slot, so its state stays blank.
        copy(states[NO_TRACK if estimates[row].first_step else estimates[row].slot], state[index])


@entry_point
def _begin(
    waves: NDArray[np.void],
    estimates: Estimates,
    features: Rows,
    inputs: Inputs,
    states: Int8s,
    x: Int8s,
    state: Int8s,
    svm_inputs: Inputs,
    svm_in: Int8s,
    count: int,
) -> int:
    """Load the SVM, chain each track's rows and form the first wave. Returns its width.

    If that is all the rows, as for a lone update, it is loaded into `x` and `state` too, which spares a call.
    """
    wave = waves[0]
    for row in range(count - 1, -1, -1):
        _quantize(svm_inputs, features[row], svm_in[row])
        slot = estimates[row].slot
        if slot != NO_TRACK:
            wave.next_row[row], wave.earliest_row[slot] = wave.earliest_row[slot], row
    wave.width = 0
    for row in range(count):
        _join(wave, wave.earliest_row[estimates[row].slot])
        wave.earliest_row[estimates[row].slot] = NO_ROW
    if wave.width == count:
        _load_step(wave, estimates, features, inputs, states, x, state)
    return wave.width


@entry_point
def _gather(
    waves: NDArray[np.void], estimates: Estimates, features: Rows, inputs: Inputs, states: Int8s, x: Int8s, state: Int8s
) -> None:
    _load_step(waves[0], estimates, features, inputs, states, x, state)


@entry_point
def _scatter(
    waves: NDArray[np.void], estimates: Estimates, states: Int8s, heads: Int8s, state: Int8s, outputs: Int8s
) -> int:
    """Keep the wave's results, and form the next in its place. Returns its width."""
    wave = waves[0]
    done, wave.width = wave.width, 0
    for index in range(done):
        row = wave.rows[index]
        copy(state[index], states[estimates[row].slot])
        copy(heads[index], outputs[row])
        _join(wave, wave.next_row[row])
    return wave.width


class Networks:
    """Both interpreters, and each track's CNN-LSTM state."""

    def __init__(self, model: SiteModel, cnn_lstm: bytes, svm: bytes, runtime: Runtime = CPU) -> None:
        self._model = model
        delegates = runtime.delegates()
        self._steps, self._svms = (runtime.batches_by_rows(content, delegates) for content in (cnn_lstm, svm))
        state = self._steps[1].inputs[-1].shape[1]
        step_widths = ([len(model.step_inputs), state], [HEADS, state])
        for batches, widths in ((self._steps, step_widths), (self._svms, ([len(model.window_inputs)], [1]))):
            # Compiled code trusts these shapes.
            if not all(batches[rows].holds(rows, *widths) for rows in range(len(batches))):
                raise InputError("The model's networks do not fit its arrays. Convert it again.")
        self._states = np.zeros((MAX_TRACKS + 1, state), np.int8)
        self._waves = np.zeros(1, WAVE)
        self._waves["earliest_row"] = NO_ROW
        self.most_rows = len(self._steps) - 1
        self._heads = np.zeros((self.most_rows, HEADS), np.int8)

    def probes(self, count: int = CORAL_ROWS) -> Int8s:
        """Rows of made-up inputs to both networks, spread as real ones are, each followed by its outputs."""
        width = sum(tensor.shape[1] for batch in (self._steps[1], self._svms[1]) for tensor in batch.inputs)
        inputs = np.random.default_rng(0).normal(0, STEPS_PER_UNIT / 4, (count, width))
        return self._probed(np.clip(inputs, -STEPS_PER_UNIT, STEPS_PER_UNIT - 1).astype(np.int8))

    def wrong_probes(self, probes: Int8s) -> int:
        """How many of these rows come out otherwise here, beyond how runtimes round."""
        batches = self._steps[1], self._svms[1]
        width = sum(tensor.shape[1] for batch in batches for tensor in (*batch.inputs, *batch.outputs))
        if probes.shape[1] != width or not 0 < len(probes) <= self.most_rows:
            return len(probes)
        return int((abs(self._probed(probes).astype(int) - probes) > ROUNDING_STEPS).any(axis=1).sum())

    def _probed(self, probes: Int8s) -> Int8s:
        count, used = len(probes), 0
        batches = self._steps[count], self._svms[count]
        for batch in batches:
            for tensor in batch.inputs:
                tensor[:count] = probes[:, used : used + tensor.shape[1]]
                used += tensor.shape[1]
            batch.invoke()
        return np.hstack([probes[:, :used], *(tensor[:count] for batch in batches for tensor in batch.outputs)])

    def run(self, estimates: NDArray[np.void], features: NDArray[np.float32], count: int) -> tuple[Int8s, Int8s]:
        """The CNN-LSTM's and the SVM's outputs for the first `count` rows, up to `most_rows`, until the next call."""
        model, waves, states = self._model, self._waves, self._states
        (invoke_svm, (svm_in,), (windows,)), (x, state) = self._svms[count], self._steps[count].inputs
        width = _begin(
            waves, estimates, features, model.step_inputs, states, x, state, model.window_inputs, svm_in, count
        )
        invoke_svm()
        while width:
            invoke, (x, state), (heads, next_state) = self._steps[width]
            if width < count:
                _gather(waves, estimates, features, model.step_inputs, states, x, state)
            invoke()
            width = _scatter(waves, estimates, states, heads, next_state, self._heads)
        return self._heads, windows

    def outputs(self, estimates: NDArray[np.void], features: NDArray[np.float32]) -> tuple[Int8s, Int8s]:
        """The same for any number of rows."""
        heads, windows = np.zeros((len(estimates), HEADS), np.int8), np.zeros((len(estimates), 1), np.int8)
        for start in range(0, len(estimates), self.most_rows):
            count = min(self.most_rows, len(estimates) - start)
            for whole, part in zip((heads, windows), self.run(estimates[start:], features[start:], count), strict=True):
                whole[start : start + count] = part[:count]
        return heads, windows
