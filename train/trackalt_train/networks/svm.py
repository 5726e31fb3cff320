"""The window-error SVM: a radial kernel map on landmarks, then a linear layer with the ε-insensitive loss."""

import warnings
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from trackalt_bridge.records import Floats
from trackalt_edge.inference.answers import OUTPUT_SPAN
from trackalt_train.config import Config
from trackalt_train.networks.cnn_lstm import Affine
from trackalt_train.networks.layers import Tensor
from trackalt_train.networks.sequences import Float32s

LANDMARK_ROWS = 10_000
BATCH, STEPS = 512, 1500
LEARNING_RATE = 0.03


@dataclass
class Svm:
    """The kernel is the logistic of minus a squared distance: radial like the Gaussian, but one int8 operator."""

    kernel_map: Affine  # over the inputs and their squares
    linear: Affine  # over the kernels and the inputs

    def mapped(self, inputs: Float32s) -> Float32s:
        kernels = expit(np.hstack([inputs, inputs**2]) @ self.kernel_map.kernel + self.kernel_map.bias)
        return np.hstack([kernels, inputs])

    def predict(self, inputs: Float32s) -> Float32s:
        return np.clip(self.mapped(inputs) @ self.linear.kernel + self.linear.bias, -OUTPUT_SPAN, OUTPUT_SPAN)[:, 0]


def _kernel_map(inputs: Float32s, count: int, random: np.random.Generator) -> Affine:
    sample = inputs[random.integers(len(inputs), size=LANDMARK_ROWS)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer distinct rows than landmarks
        landmarks = (
            KMeans(count, n_init=1, max_iter=20, random_state=int(random.integers(2**31))).fit(sample).cluster_centers_
        )
    landmarks = landmarks.round(3)  # threads add up in any order, and a seed must fix the result
    gamma = 2 / max(float(sample.var(axis=0).sum()), 0.1)
    kernel = np.vstack([2 * gamma * landmarks.T, np.full(landmarks.T.shape, -gamma)])
    return Affine(kernel.astype(np.float32), (1.5 - gamma * (landmarks**2).sum(axis=1)).astype(np.float32))


def fit_svm(inputs: Float32s, wanted: Floats, weight: Floats, config: Config, random: np.random.Generator) -> Svm:
    """`wanted` is the window error's excess over the physics stage's, in sigmas."""
    width = config.landmarks + inputs.shape[1]
    svm = Svm(
        _kernel_map(inputs, config.landmarks, random), Affine(np.zeros((width, 1), np.float32), np.zeros(1, np.float32))
    )
    rows = random.choice(len(inputs), BATCH * STEPS // 10, p=weight / weight.sum())
    mapped = svm.mapped(inputs[rows])
    centre = mapped.mean(axis=0)

    def insensitive(wanted: Tensor, guess: Tensor) -> Tensor:
        return ops.relu(ops.abs(wanted - guess) - config.epsilon)

    linear = keras.layers.Dense(1, kernel_initializer="zeros", kernel_regularizer=keras.regularizers.L2(config.svm_l2))
    model = keras.Sequential([keras.Input((width,)), linear])
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(LEARNING_RATE, STEPS))
    model.compile(optimizer, insensitive, steps_per_execution=STEPS // 10, jit_compile=False)
    model.fit(
        mapped - centre, wanted[rows, None].astype(np.float32), batch_size=BATCH, epochs=10, shuffle=False, verbose=0
    )
    kernel, bias = linear.get_weights()
    svm.linear = Affine(kernel, bias - centre @ kernel)
    return svm
