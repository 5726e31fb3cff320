"""Train the CNN-LSTM on windows of tracks."""

import logging
import math
from dataclasses import dataclass

import keras
import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.records import Floats
from trackalt_train.cnn_lstm import TARGETS, CnnLstm, loss_for
from trackalt_train.config import Config
from trackalt_train.sequences import Float32s, Sequences

log = logging.getLogger("trackalt")

WINDOW, BATCH = 48, 96
# A window in mid-track starts from a blank state that the device would not have, so its first steps only warm up.
WARM_UP = 8
# An epoch ends here however long the recording is, so that more data costs no more steps.
MAX_BATCHES = 200


@dataclass
class Lesson:
    """Inputs and targets for every update, and the sequences to learn from."""

    inputs: Float32s
    targets: Float32s
    sequences: Sequences

    @classmethod
    def of(
        cls,
        inputs: Float32s,
        estimates: NDArray[np.void],
        wanted_m: Floats,
        weight: Floats,
        caution: Floats,
        unit_m: float,
    ) -> "Lesson":
        weight = np.where(np.isfinite(wanted_m), weight, 0.0)
        columns = {
            "weight": weight,
            "caution": caution,
            "correction": estimates["correction_m"] / unit_m,
            "sigma": estimates["sigma_m"] / unit_m,
            "wanted": np.nan_to_num(wanted_m) / unit_m,
        }
        targets = np.stack([columns[name] for name in TARGETS], axis=1, dtype=np.float32)
        return cls(inputs, targets, Sequences.of(estimates, weight > 0))

    def batches(self, random: np.random.Generator) -> tuple[Float32s, Float32s]:
        """Shuffled windows, in whole batches."""
        rows, mid_track = self.sequences.windows(WINDOW, WARM_UP, random)
        count = min(-(-len(rows) // BATCH), MAX_BATCHES) * BATCH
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

    def fit(self, lesson: Lesson, check: Lesson | None, random: np.random.Generator) -> tuple[list[Float32s], Curves]:
        """With a `check`, keeps the epoch that does best on it, and stops early when that is long past."""
        config, curves = self._config, Curves([], [])
        for variable, value in self._start:
            variable.assign(value)
        held_out = check.batches(random) if check else None
        best, best_loss, stale = self.network.get_weights(), math.inf, 0
        first_quantized = max(config.epochs - config.quantized_epochs, 0)
        for epoch in range(config.epochs):
            if epoch == first_quantized:
                best_loss, stale = math.inf, 0
            elif epoch < first_quantized and 0 < config.patience <= stale:
                self.network.set_weights(best)
                continue
            self.network.grid.on.assign(float(epoch >= first_quantized))
            decay = min(1.0, 1.3 * (1 - epoch / config.epochs) - 0.6 / config.epochs)
            self.network.optimizer.learning_rate.assign(config.learning_rate * decay)
            curves.training.append(self._pass(*lesson.batches(random), learn=True))
            if held_out:
                curves.validation.append(self._pass(*held_out, learn=False))
                log.info(
                    "  epoch %d of %d: loss %.3f, held out %.3f",
                    epoch + 1,
                    config.epochs,
                    curves.training[-1],
                    curves.validation[-1],
                )
            loss = curves.validation[-1] if held_out else -epoch
            stale += 1
            if math.isfinite(curves.training[-1]) and loss < best_loss:
                best, best_loss, stale = self.network.get_weights(), loss, 0
        return best, curves
