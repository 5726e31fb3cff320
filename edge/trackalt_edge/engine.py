"""The one engine behind files, ports and the Python API: updates in, answers out."""

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_bridge.records import ANSWER, ANSWER_NUMBERS, Answers, Updates
from trackalt_edge.estimator import Estimator
from trackalt_edge.guard import answer_all
from trackalt_edge.health import Health, health_of
from trackalt_edge.interpreters import CPU, Runtime
from trackalt_edge.model_file import Model
from trackalt_edge.networks import Networks

# Enough to spread the cost of a call, and little enough to stay in the processor's cache.
CHUNK_UPDATES = 4096
# Runtimes round int8 arithmetic differently, by a few steps of 1/32 sigma. The bound is about two sigmas.
RUNTIME_TOLERANCE = 0.15


def differing(answers: Answers, expected: Answers, tolerance: float = RUNTIME_TOLERANCE) -> NDArray[np.bool_]:
    """Which answers differ by more than a share of the expected bound, beyond their rounding to 0.1 m."""
    allowed_m = tolerance * expected["bound95_m"] + (0.11 if tolerance else 0.0)
    differs = answers["status"] != expected["status"]
    for name in ANSWER_NUMBERS:
        differs |= (abs(answers[name] - expected[name]) > allowed_m) | (
            np.isnan(answers[name]) != np.isnan(expected[name])
        )
    return np.asarray(differs)


class Engine:
    """Answers each update from that update and earlier ones only, however the updates are split into calls."""

    def __init__(self, model: Model, runtime: Runtime = CPU) -> None:
        """Also replays the model's self-test, which leaves all compiled code loaded."""
        self.model = model
        self._estimator = Estimator(model.site_model)
        if runtime.coral and not model.coral_cnn_lstm:
            runtime.delegates()  # a missing Coral is the first thing to know
            raise InputError("This model was not compiled for a Coral. Make it with `trackalt convert --coral`.")
        files = (model.coral_cnn_lstm, model.coral_svm) if runtime.coral else (model.cnn_lstm, model.svm)
        self._networks = Networks(model.site_model, *files, runtime)
        wrong = differing(self.answer(model.test_updates), model.test_answers)
        if wrong.any():
            raise InputError(
                f"Model {model.manifest.model_id} fails its self-test here: {wrong.sum()} of {len(wrong)} answers "
                "differ from those it gave when it was converted. Use the same trackalt release on host and device."
            )
        self.reset()

    def answer(self, updates: Updates) -> Answers:
        """One answer for each update, in order."""
        answers = np.zeros(len(updates), ANSWER)
        for start in range(0, len(updates), CHUNK_UPDATES):
            chunk = np.ascontiguousarray(updates[start : start + CHUNK_UPDATES])
            estimates, features = self._estimator.estimate(chunk)
            outputs = self._networks.outputs(estimates, features)
            answer_all(self.model.site_model.site, chunk, estimates, outputs, answers[start : start + CHUNK_UPDATES])
        return answers

    def reset(self) -> None:
        """Forget every track and the live calibration."""
        self._estimator.reset()

    def health(self) -> Health:
        return health_of(self._estimator)
