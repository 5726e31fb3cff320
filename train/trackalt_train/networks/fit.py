"""Train the CNN-LSTM on windows of tracks."""

import logging
import math
from dataclasses import dataclass

import keras
import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.progress import Reach, unwatched
from trackalt_bridge.records import Floats
from trackalt_train.config import Config
from trackalt_train.networks.cnn_lstm import TARGETS, CnnLstm, loss_for
from trackalt_train.networks.emphasis import EMPHASIS
from trackalt_train.networks.sequences import Float32s, Sequences

log = logging.getLogger("trackalt")

WINDOW, BATCH = 48, 96
# A window in mid-track starts from a blank state that the device would not have, so its first steps only warm up.
WARM_UP = 8
# An epoch ends here however long the recording is, so that more data costs no more steps.
MAX_BATCHES = 200
# Rare, heavy updates jolt the weights to the end. Their mean over this share of the epochs is steadier than the last.
AVERAGED_SHARE = 0.4


@dataclass
class Lesson:
    """Inputs and targets for every update, and the sequences to learn from."""

    inputs: Float32s
    targets: Float32s
    sequences: Sequences

    @classmethod
    def of(
        cls, inputs: Float32s, estimates: NDArray[np.void], wanted_m: Floats, emphasis: NDArray[np.void], unit_m: float
    ) -> "Lesson":
        columns = {
            **{name: emphasis[name] for name in EMPHASIS.names or ()},
            "correction": estimates["correction_m"] / unit_m,
            "sigma": estimates["sigma_m"] / unit_m,
            "wanted": np.nan_to_num(wanted_m) / unit_m,
        }
        targets = np.stack([columns[name] for name in TARGETS], axis=1, dtype=np.float32)
        return cls(inputs, targets, Sequences.of(estimates, emphasis["weight"] > 0))

    def batches(self, random: np.random.Generator, effort: float) -> tuple[Float32s, Float32s]:
        """Shuffled windows, in whole batches."""
        rows, mid_track = self.sequences.windows(WINDOW, WARM_UP, random)
        count = math.ceil(min(len(rows) / BATCH, effort * MAX_BATCHES)) * BATCH
        chosen = np.resize(random.permutation(len(rows)), count)
        rows, mid_track = rows[chosen], mid_track[chosen]
        targets = self.targets[rows]
        targets[..., 0] *= (rows >= 0) & ~(mid_track[:, None] & (np.arange(WINDOW) < WARM_UP))
        targets[..., 0] /= max(targets[..., 0].mean(), 1e-9)
        return self.inputs[rows], targets


@dataclass
class Curves:
    """The loss after each epoch."""

    training: list[float]
    validation: list[float]
    stopped_after: int  # epochs in float


class NetworkTrainer:
    """Compiling the training step takes seconds, so one network serves every fold, from the same starting weights."""

    def __init__(self, inputs: int, config: Config) -> None:
        self._config, self.network = config, CnnLstm(inputs, config)
        options = {"learning_rate": config.learning_rate, "weight_decay": config.weight_decay, "global_clipnorm": 2.0}
        if config.optimizer == "sgd":
            optimizer = keras.optimizers.SGD(momentum=config.momentum, **options)
        else:
            optimizer = keras.optimizers.AdamW(beta_1=config.momentum, beta_2=0.98, **options)
        optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
        optimizer.build(self.network.trainable_variables)
        self.network.compile(optimizer, loss_for(config), jit_compile=True)
        self._start = [(variable, variable.numpy()) for variable in (*self.network.weights, *optimizer.variables)]

    def _pass(self, inputs: Float32s, targets: Float32s, learn: bool) -> float:
        step = self.network.train_on_batch if learn else self.network.test_on_batch
        losses = [
            step(inputs[start : start + BATCH], targets[start : start + BATCH])
            for start in range(0, len(inputs), BATCH)
        ]
        return float(np.mean(losses))

    def fit(
        self,
        lesson: Lesson,
        check: Lesson | None,
        random: np.random.Generator,
        effort: float,
        stop_after: int | None,
        reach: Reach = unwatched,
    ) -> tuple[list[Float32s], Curves]:
        """The epochs in float end early once the `check` has long shown no gain, or else after `stop_after`.

        The mean of the last epochs' weights is kept, not the best: flights that picked it could no longer judge it.
        """
        config = self._config
        for variable, value in self._start:
            variable.assign(value)
        held_out = check.batches(random, effort) if check else None
        first_quantized = max(config.epochs - config.quantized_epochs, 0)
        curves, kept = Curves([], [], stop_after or first_quantized), [self.network.get_weights()]
        for epoch in range(config.epochs):
            reach(epoch / config.epochs)
            if curves.stopped_after <= epoch < first_quantized:
                continue
            self.network.grid.on.assign(float(epoch >= first_quantized))
            decay = min(1.0, 1.3 * (1 - epoch / config.epochs) - 0.6 / config.epochs)
            self.network.optimizer.learning_rate.assign(config.learning_rate * decay)
            curves.training.append(self._pass(*lesson.batches(random, effort), learn=True))
            if math.isfinite(curves.training[-1]):
                kept.append(self.network.get_weights())
            if not held_out:
                log.info("  epoch %d of %d: loss %.3f", epoch + 1, config.epochs, curves.training[-1])
                continue
            curves.validation.append(self._pass(*held_out, learn=False))
            if epoch < first_quantized and 0 < config.patience <= epoch - np.argmin(curves.validation):
                curves.stopped_after = epoch + 1
        count = min(config.quantized_epochs or math.ceil(AVERAGED_SHARE * len(curves.training)), len(kept) - 1) or 1
        last = kept[-count:]
        return [np.mean(each, axis=0) for each in zip(*last, strict=True)], curves
