"""The one engine behind files, ports and the Python API: updates in, answers out."""

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError
from trackalt_bridge.records import ANSWER, ANSWER_NUMBERS, Answers, Updates
from trackalt_edge.estimation.calibration import Calibration
from trackalt_edge.estimation.estimator import Estimator, blank_estimates
from trackalt_edge.estimation.level_flight import CONFIRMING_LEGS
from trackalt_edge.health import Health, health_of
from trackalt_edge.inference.answers import answer_all
from trackalt_edge.inference.interpreters import CPU, Runtime
from trackalt_edge.inference.networks import Networks
from trackalt_edge.live.stage import LiveStage, load_compiled_code
from trackalt_edge.live.waiting import MAX_WAITING, WaitingTruth
from trackalt_edge.model.file import Model

# Runtimes round int8 arithmetic differently, and the LSTM's state adds that up. Over nine models, the worst answer from
# tflite-runtime 2.14 was 0.12 to 0.49 bounds from LiteRT's.
RUNTIME_TOLERANCE = 0.6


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
        """Also runs the model's self-test, and loads all compiled code."""
        self.model = model
        self._live: LiveStage | None = None
        self._estimator = Estimator(model.site_model)
        if runtime.coral and not model.coral_cnn_lstm:
            runtime.delegates()  # a missing Coral is the first thing to know
            raise InputError("This model was not compiled for a Coral. Make it with `trackalt convert --coral`.")
        files = (model.coral_cnn_lstm, model.coral_svm) if runtime.coral else (model.cnn_lstm, model.svm)
        self._networks = Networks(model.site_model, *files, runtime)
        self._estimates, self._features, self._feature_rows = blank_estimates(self._networks.most_rows)
        if wrong := self._networks.wrong_probes(model.probes):
            raise InputError(
                f"Model {model.manifest.model_id} fails its self-test here: for {wrong} of {len(model.probes)} stored "
                "inputs, its networks give other outputs than when it was converted. Check the interpreter's version."
            )
        self.answer(model.sample)
        self._estimator = Estimator(model.site_model)
        if model.site_model.site["from_pressure"]:  # its physics stage is the atmosphere, heard or not
            self.listen()

    def listen(self, capacity: int = MAX_WAITING) -> WaitingTruth:
        """Take live truth from now on. Add it to what this returns, at any time up to when the feed is 30 s past it."""
        if not self._live:
            load_compiled_code(self._estimator)
            self._live = LiveStage(self._estimator, WaitingTruth(capacity))
        self._live.waiting.reserve(capacity)
        return self._live.waiting

    def answer(self, updates: Updates) -> Answers:
        """One answer for each update, in order."""
        updates, answers = np.ascontiguousarray(updates), np.zeros(len(updates), ANSWER)
        self.answer_into(updates, answers)
        return answers

    def answer_into(self, updates: Updates, answers: Answers) -> None:
        """The same, for contiguous updates, into the first rows of an array that can be used again."""
        count, most, estimates = len(updates), self._networks.most_rows, self._estimates
        if count > most:
            for start in range(0, count, most):
                self.answer_into(updates[start : start + most], answers[start:])
            return
        self._estimator.estimate_into(updates, estimates, self._features)
        heads, windows = self._networks.run(estimates, self._feature_rows, count)
        answer_all(self.model.site_model.site, updates, estimates, heads, windows, answers)
        if self._live:
            self._live.adjust(updates, estimates, answers)

    def reset(self) -> None:
        """Forget every track, the live calibration and past truth. The counts of answers carry on."""
        self._estimator.reset()
        self._live = self._live and self._live.afresh()

    @property
    def calibration(self) -> Calibration:
        """The live `CALIBRATION` itself, until the next reset."""
        return self._estimator.state[0]["calibration"]

    @property
    def elapsed_s(self) -> float:
        """How much of the feed's time has passed since the last reset, without long silences."""
        return float(self._estimator.state[0]["clock"]["elapsed_s"])

    @property
    def is_borne_out(self) -> bool:
        """Whether the feed has shown that it is this model's site."""
        state = self._estimator.state[0]
        return (
            bool(state["radars"]["confirmed"] or state["levels"]["legs"] >= CONFIRMING_LEGS)
            and self.health().model_fits
        )

    def health(self) -> Health:
        radar_names = [radar.radar_id for radar in self.model.manifest.training.radars]
        health = health_of(self._estimator, radar_names)
        if self._live:
            self._live.describe(health, radar_names)
        return health
