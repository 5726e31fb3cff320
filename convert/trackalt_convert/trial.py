"""One fitted model's answers on held-out flights, in float and from its int8 files."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from trackalt_analysis.by_track import Mask
from trackalt_bridge.records import ANSWER, Answers
from trackalt_convert.graphs import step_graph, svm_graph
from trackalt_convert.int8 import to_int8
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.inference.answers import HEADS, OUTPUT_STEP, answer_all
from trackalt_edge.inference.interpreters import CORAL_ROWS
from trackalt_edge.inference.networks import Networks
from trackalt_edge.live.adjustment import KNOWN_AIR_M
from trackalt_edge.site_model import SiteModel, Stage
from trackalt_train.config import Config
from trackalt_train.networks.cnn_lstm import CnnLstm
from trackalt_train.networks.sequences import Float32s, Sequences, scaled_inputs
from trackalt_train.run_folder import FloatModel, Run


@dataclass
class Converted:
    """A fit as Keras holds it and as the device will."""

    fit: FloatModel
    network: CnnLstm
    cnn_lstm: bytes
    svm: bytes

    @classmethod
    def of(cls, fit: FloatModel, config: Config) -> "Converted":
        network = CnnLstm(len(fit.site_model.step_inputs), config)
        network.set_weights(fit.cnn_lstm)
        return cls(fit, network, to_int8(step_graph(network)), to_int8(svm_graph(fit.svm)))

    def fixed_shape(self) -> list[bytes]:
        """Both files at the one shape that a Coral runs."""
        return [to_int8(graph, CORAL_ROWS) for graph in (step_graph(self.network), svm_graph(self.fit.svm))]


class Trial:
    """The engine's own parts, run once over a recording. Only the last, the guard, depends on stage and bounds."""

    def __init__(self, converted: Converted, run: Run) -> None:
        updates = run.examples.updates
        self._converted, self._updates = converted, updates
        self.site_model: SiteModel = converted.fit.site_model
        self.estimates, self._features = Estimator(self.site_model).estimate(updates)
        if run.air:
            self.estimates["doubt_m"] = np.minimum(run.air.sigma_m, KNOWN_AIR_M)  # no update beyond it is judged
        networks = Networks(self.site_model, converted.cnn_lstm, converted.svm)
        self.int8_outputs = np.hstack(networks.outputs(self.estimates, self._features), dtype=np.float32)

    def float_outputs(self, wanted: Mask) -> Float32s:
        """From Keras, over each whole track that has a wanted row, in steps of the int8 grid."""
        outputs = np.zeros((len(self._updates), HEADS + 1), np.float32)
        inputs = scaled_inputs(self.site_model.step_inputs, self._features)
        predict = tf.function(self._converted.network, input_signature=[tf.TensorSpec((None, None, inputs.shape[1]))])
        for rows in Sequences.of(self.estimates, wanted).whole():
            outputs[rows[rows >= 0], :HEADS] = predict(inputs[rows]).numpy()[rows >= 0]
        outputs[:, HEADS] = self._converted.fit.svm.predict(
            scaled_inputs(self.site_model.window_inputs, self._features)
        )
        return outputs / np.float32(OUTPUT_STEP)

    def answers(self, outputs: Float32s, **settings: float) -> Answers:
        """With these fields of the site record set."""
        site, answers = self.site_model.site.copy(), np.zeros(len(self._updates), ANSWER)
        for name, value in settings.items():
            site[name] = value
        answer_all(site, self._updates, self.estimates, outputs, outputs[:, HEADS:], answers)
        return answers

    def fallback_answers(self, **settings: float) -> Answers:
        """As if no update could be trusted to the CNN-LSTM."""
        usable = self.estimates["usable_stage"].copy()
        self.estimates["usable_stage"] = np.minimum(usable, Stage.PHYSICS)
        answers = self.answers(self.int8_outputs, **settings)
        self.estimates["usable_stage"] = usable
        return answers
