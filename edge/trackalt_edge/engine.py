"""The one engine behind files, ports and the Python API: updates in, answers out."""

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_bridge.records import ANSWER, ANSWER_NUMBERS, Answers, Record, Updates
from trackalt_edge.estimator import Estimator, blank_estimates
from trackalt_edge.guard import answer_all
from trackalt_edge.health import Health, health_of
from trackalt_edge.interpreters import CPU, Runtime
from trackalt_edge.model_file import Model
from trackalt_edge.networks import Networks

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
        self._estimates, self._features, self._feature_rows = blank_estimates(self._networks.most_rows)
        wrong = differing(self.answer(model.test_updates), model.test_answers)
        if wrong.any():
            raise InputError(
                f"Model {model.manifest.model_id} fails its self-test here: {wrong.sum()} of {len(wrong)} answers "
                "differ from those it gave when it was converted. Use the same trackalt release on host and device."
            )
        self.reset()

    def answer(self, updates: Updates) -> Answers:
        """One answer for each update, in order."""
        count, most = len(updates), self._networks.most_rows
        answers = np.zeros(count, ANSWER)
        if not updates.flags.c_contiguous:
            updates = updates.copy()
        if count <= most:
            self._answer_chunk(updates, answers)
        else:
            for start in range(0, count, most):
                self._answer_chunk(updates[start : start + most], answers[start : start + most])
        return answers

    def _answer_chunk(self, updates: Updates, answers: Answers) -> None:
        self._estimator.estimate_into(updates, self._estimates, self._features)
        heads, windows = self._networks.run(self._estimates, self._feature_rows, len(updates))
        answer_all(self.model.site_model.site, updates, self._estimates, heads, windows, answers)

    def reset(self) -> None:
        """Forget every track and the live calibration."""
        self._estimator.reset()

    @property
    def calibration(self) -> Record:
        """The live `CALIBRATION` itself, until the next reset."""
        return self._estimator.state[0]["calibration"]

    def health(self) -> Health:
        return health_of(self._estimator)
