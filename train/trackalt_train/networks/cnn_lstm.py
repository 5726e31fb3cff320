"""The CNN-LSTM over whole sequences, and its loss."""

from dataclasses import dataclass

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from trackalt_bridge.jit import uncompiled
from trackalt_bridge.records import SIGMAS_95
from trackalt_edge.estimation.features import expected_size
from trackalt_edge.inference.answers import HEADS, OUTPUT_SPAN, network_levels
from trackalt_train.config import Config
from trackalt_train.networks.layers import CausalConv, CoupledCell, Int8Grid, Tensor, gate_bias

CONVOLUTIONS = 2
CONV_WIDTH = 3
POOL_WIDTH = 2
# What the loss gets for each update, with distances in units of the physics stage's typical sigma.
TARGETS = ("weight", "correction", "sigma", "wanted", "pull", "caution", "miss_cost")
HUBER_SIGMAS = 2.0
BOUND_WEIGHT, ERROR_WEIGHT = 2.0, 0.3
# A missed bound counts as a smooth step, about this wide in the logarithm of error over bound.
SOFTNESS = 0.2


@dataclass
class Affine:
    """A layer as a matrix over its inputs, oldest first, with any batch normalisation folded in."""

    kernel: NDArray[np.float32]
    bias: NDArray[np.float32]


class CnnLstm(keras.Model):
    """Two causal convolutions, optional pooling, a coupled-gate LSTM and a small head."""

    def __init__(self, inputs: int, config: Config) -> None:
        super().__init__()
        self.settings, self.grid = config, Int8Grid()
        penalty = keras.regularizers.L1L2(config.l1, config.l2) if config.l1 or config.l2 else None

        def limit(axis: list[int]) -> keras.constraints.Constraint | None:
            return keras.constraints.MaxNorm(config.max_norm, axis) if config.max_norm else None

        def conv(filters: int, width: int, **options: object) -> CausalConv:
            return CausalConv(
                filters, width, self.grid, kernel_regularizer=penalty, kernel_constraint=limit([0, 1]), **options
            )

        self.convs = [conv(config.filters, CONV_WIDTH) for _ in range(CONVOLUTIONS)]
        self.norms = [keras.layers.BatchNormalization(momentum=0.9) for _ in range(CONVOLUTIONS * config.batch_norm)]
        self.dropout = keras.layers.Dropout(config.dropout)
        self.gates = conv(3 * config.units, 1, bias_initializer=gate_bias)
        cell = CoupledCell(config.units, self.grid, regularizer=penalty, constraint=limit([0]))
        self.lstm = keras.layers.RNN(cell, return_sequences=True)
        self.hidden = conv(config.units, 1)
        self.head = conv(HEADS, 1, kernel_initializer="zeros")  # it starts as the physics stage, and improves on that
        self(np.zeros((1, 1, inputs), np.float32))

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        seen = inputs = self.grid.activations(inputs)
        for index, conv in enumerate(self.convs):
            seen = self.norms[index](conv(seen), training=training) if self.norms else conv(seen)
            seen = self.grid.activations(ops.tanh(seen))
        if self.settings.pooling != "none":
            pool = ops.max_pool if self.settings.pooling == "max" else ops.average_pool
            seen = pool(ops.pad(seen, [(0, 0), (POOL_WIDTH - 1, 0), (0, 0)]), POOL_WIDTH, strides=1)
        seen = self.dropout(seen, training=training)
        memory = self.lstm(self.gates(seen))
        if self.settings.skip:
            memory = ops.concatenate([memory, seen, inputs], axis=-1)
        heads = self.head(self.grid.activations(ops.tanh(self.hidden(memory))))
        return ops.clip(heads, -OUTPUT_SPAN, OUTPUT_SPAN)

    def affine(self, layer: CausalConv) -> Affine:
        kernel, bias = layer.get_weights()
        kernel = kernel.reshape(-1, layer.filters)
        if self.norms and layer in self.convs:
            norm = self.norms[self.convs.index(layer)]
            gamma, beta, mean, variance = norm.get_weights()
            gain = gamma / np.sqrt(variance + norm.epsilon)
            kernel, bias = kernel * gain, (bias - mean) * gain + beta
        if layer is self.gates:
            kernel = np.vstack([kernel, *self.lstm.get_weights()])
        return Affine(kernel, bias)


def loss_for(config: Config) -> keras.losses.Loss:
    """Squared (or Huber) error of the correction and of the error level, and the pinball loss of the 95% bound.

    `emphasis.EMPHASIS` explains what weighs them.
    """

    def squared(miss: Tensor, sigma: Tensor) -> Tensor:
        if config.loss == "l2":
            return ops.square(miss)
        inner = ops.minimum(ops.abs(miss), HUBER_SIGMAS * sigma)
        return inner * (2 * ops.abs(miss) - inner)

    def loss(targets: Tensor, heads: Tensor) -> Tensor:
        weight, correction, sigma, wanted, pull, caution, miss_cost = ops.unstack(targets, axis=-1)
        shift, spread, excess = ops.unstack(heads, axis=-1)
        refined, refined_sigma = uncompiled(network_levels)(correction, sigma, shift, spread)
        error = ops.stop_gradient(uncompiled(expected_size)(refined, refined_sigma)) + excess * sigma
        miss, bound = ops.abs(ops.stop_gradient(wanted - refined)), SIGMAS_95 * refined_sigma
        pinball = ops.maximum(0.95 * caution * (miss - bound), 0.05 * (bound - miss))
        uncovered = ops.sigmoid(ops.log((miss + 1e-6) / bound) / SOFTNESS)
        return weight * (
            pull * squared(wanted - refined, sigma)
            + BOUND_WEIGHT * (pinball + miss_cost * uncovered)
            + ERROR_WEIGHT * squared(ops.abs(wanted) - error, sigma)
        )

    return loss
