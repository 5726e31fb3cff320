"""The two networks as graphs for the device: one step, state in and state out, with a row for each track.

Every tensor is [1, 1, tracks, channels] and every dense layer a 1×1 convolution, which the Edge TPU also takes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise

import tensorflow as tf

from trackalt_edge.inference.answers import OUTPUT_SPAN, STEPS_PER_UNIT
from trackalt_train.networks.cnn_lstm import CONV_WIDTH, Affine, CnnLstm
from trackalt_train.networks.layers import Tensor
from trackalt_train.networks.svm import Svm

# Beyond these, tanh and the logistic are within one int8 step of their limits: a wider range would waste resolution.
TANH_SPAN, LOGISTIC_SPAN = 3.0, 6.0


@dataclass
class Graph:
    """A function of tensors with these numbers of channels."""

    function: Callable[..., tuple[Tensor, ...]]
    input_channels: tuple[int, ...]


def _pinned(tensor: Tensor, span: float = 1.0) -> Tensor:
    """Fix a tensor's quantization to [-span, span), so that none depends on calibration data."""
    return tf.quantization.fake_quant_with_min_max_args(tensor, -span, span * (1 - 1 / STEPS_PER_UNIT))


def _dense(tensor: Tensor, affine: Affine, span: float, columns: slice = slice(None)) -> Tensor:
    return _pinned(tf.nn.conv2d(tensor, affine.kernel[None, None, :, columns], 1, "VALID") + affine.bias[columns], span)


def _joined(*tensors: Tensor) -> Tensor:
    return _pinned(tf.concat(tensors, axis=-1))


def step_graph(network: CnnLstm) -> Graph:
    """(features, state) to (heads, state). The state is each convolution's past inputs, the pool's, and the LSTM's."""
    config = network.settings
    convs = [network.affine(conv) for conv in network.convs]
    gates, hidden, head = map(network.affine, (network.gates, network.hidden, network.head))
    channels = [len(conv.kernel) // CONV_WIDTH for conv in convs]
    sizes = [count for count in channels for _ in range(CONV_WIDTH - 1)]
    sizes += [config.filters] * (config.pooling != "none") + [config.units] * 2

    def step(features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        seen = features = _pinned(features)
        state, kept = _pinned(state), []
        # This makes STRIDED_SLICE: tflite-runtime 2.14 cannot resize a SLICE.
        past = (_pinned(state[:, :, :, start:end]) for start, end in pairwise(accumulate(sizes, initial=0)))
        for conv in convs:
            taps = [*(next(past) for _ in range(CONV_WIDTH - 1)), seen]
            kept += taps[1:]
            seen = _pinned(tf.tanh(_dense(_joined(*taps), conv, TANH_SPAN)))
        if config.pooling != "none":
            kept.append(seen)
            before = next(past)
            seen = _pinned(tf.maximum(before, seen) if config.pooling == "max" else _pinned(before + seen, 2.0) * 0.5)
        output, memory = past
        both = _joined(seen, output)
        forget, candidate, show = (
            _dense(both, gates, span, slice(index * config.units, (index + 1) * config.units))
            for index, span in enumerate((LOGISTIC_SPAN, TANH_SPAN, LOGISTIC_SPAN))
        )
        candidate = _pinned(tf.tanh(candidate))
        memory = _pinned(candidate + _pinned(tf.sigmoid(forget) * _pinned(memory - candidate, 2.0), 2.0))
        output = _pinned(tf.sigmoid(show) * memory)
        last = _pinned(tf.tanh(_dense(_joined(output, seen, features) if config.skip else output, hidden, TANH_SPAN)))
        return _dense(last, head, OUTPUT_SPAN), _joined(*kept, output, memory)

    return Graph(step, (channels[0], sum(sizes)))


def svm_graph(svm: Svm) -> Graph:
    """(features) to (excess)."""

    def predict(features: Tensor) -> tuple[Tensor]:
        features = _pinned(features)
        kernels = _pinned(
            tf.sigmoid(_dense(_joined(features, _pinned(features * features)), svm.kernel_map, LOGISTIC_SPAN))
        )
        return (_dense(_joined(kernels, features), svm.linear, OUTPUT_SPAN),)

    return Graph(predict, (len(svm.kernel_map.kernel) // 2,))
