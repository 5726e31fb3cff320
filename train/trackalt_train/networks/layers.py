"""Keras layers that stream and quantize well: causal, and with every activation in [-1, 1]."""

from typing import Any

import keras
from keras import ops

from trackalt_edge.inference.answers import STEPS_PER_UNIT

Tensor = Any
# A new cell starts out remembering for about 2 to 30 updates.
FORGET_BIAS = (0.0, 3.4)


class Int8Grid:
    """Once switched on, rounds as the converted model will, while gradients pass straight through."""

    def __init__(self) -> None:
        self.on = keras.Variable(0.0, trainable=False)

    def _rounded(self, values: Tensor, step: Tensor) -> Tensor:
        return values + self.on * ops.stop_gradient(ops.round(values / step) * step - values)

    def activations(self, values: Tensor) -> Tensor:
        return self._rounded(values, 1 / STEPS_PER_UNIT)

    def kernel(self, values: Tensor) -> Tensor:
        return self._rounded(values, (ops.max(ops.abs(values), axis=0) + 1e-9) / 127)


class CausalConv(keras.layers.Conv1D):
    """`Conv1D` as one matrix product, which trains much faster on a CPU than the general convolution."""

    def __init__(self, filters: int, width: int, grid: Int8Grid, **options: Any) -> None:
        super().__init__(filters, width, padding="causal", **options)
        self._grid = grid

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        width = self.kernel_size[0]
        taps = [inputs[:, tap : tap - width + 1 or None] for tap in range(width)]
        return ops.matmul(ops.concatenate(taps, axis=-1), self._grid.kernel(ops.reshape(kernel, (-1, self.filters))))


class CoupledCell(keras.layers.Layer):
    """An LSTM cell whose input gate is one minus its forget gate, so that its state stays within [-1, 1].

    A standard cell's state is unbounded, and int8 cannot hold it. The input is already projected onto the three gates.
    """

    def __init__(self, units: int, grid: Int8Grid, **kernel_options: Any) -> None:
        super().__init__()
        self.units, self.state_size, self.output_size = units, (units, units), units
        self._grid, self._kernel_options = grid, kernel_options

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(
            shape=(self.units, 3 * self.units), initializer="orthogonal", **self._kernel_options
        )

    def call(self, inputs: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        output, memory = states
        forget, candidate, show = ops.split(inputs + ops.matmul(output, self._grid.kernel(self.kernel)), 3, axis=-1)
        candidate = ops.tanh(candidate)
        memory = self._grid.activations(candidate + ops.sigmoid(forget) * (memory - candidate))
        output = self._grid.activations(ops.sigmoid(show) * memory)
        return output, [output, memory]


def gate_bias(shape: tuple[int], dtype: Any = None) -> Tensor:
    """Spreads the forget gates over short and long memories."""
    units = shape[0] // 3
    return ops.cast(ops.concatenate([ops.linspace(*FORGET_BIAS, units), ops.zeros(2 * units)]), dtype or "float32")
