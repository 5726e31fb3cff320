"""The engine's features, cut into each track's sequence for the CNN-LSTM."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import Ints, grouped
from trackalt_edge.estimation.features import scale_all
from trackalt_edge.estimation.tracks import NO_TRACK
from trackalt_edge.site_model import FEATURE_GROUPS, FEATURES, INPUT, SiteModel
from trackalt_train.config import Config

Float32s = NDArray[np.float32]

# The int8 range holds this many standard deviations of a feature either way.
INPUT_SIGMAS = 3.5
# A feature that hardly varies in training must not be magnified without limit.
LEAST_SPREAD = 0.01
# Which features must be there for each to mean anything.
NEEDS = {"snr": "uses_snr", "tracker_sigma": "uses_sigma", "climb_gap": "uses_climb", "slope": "uses_plots"}
WINDOW_EXTRAS = ("correction", "climb", "climb_sigma", "sigma", "youth", "slow_track_gap", "track_gap")
WINDOW_EXTRAS_WITHOUT_PHYSICS = (
    "youth",
    "tracker_sigma",
    "elevation",
    "range",
    "east",
    "north",
    "alt",
    "v_up",
    "plot_gap",
)
# For pressure altitude, nothing that could learn the training days' weather: no place, and no height.
PRESSURE_INPUTS = ("interval", "youth", "tracker_jump", "speed", "turn", "speedup", "v_up")


def _inputs(model: SiteModel, names: list[str], features: Float32s) -> NDArray[np.void]:
    names = [name for name in names if name not in NEEDS or model.site[NEEDS[name]]]
    positions = np.arange(features.shape[1], dtype=np.float32).view(FEATURES)
    inputs = np.zeros(len(columns := np.concatenate([positions[name].ravel() for name in names]).astype(int)), INPUT)
    sample = features[:, columns].astype(float)
    inputs["feature"], inputs["centre"] = columns, sample.mean(axis=0)
    inputs["gain"] = 1 / (INPUT_SIGMAS * np.maximum(sample.std(axis=0), LEAST_SPREAD))
    return inputs


def set_inputs(model: SiteModel, config: Config, features: Float32s) -> None:
    """Choose what each network sees, and scale it to the spread of these features."""
    if model.site["from_pressure"]:
        model.step_inputs = model.window_inputs = _inputs(model, list(PRESSURE_INPUTS), features)
        return
    groups = ["update", "motion", *(("filter", "modes", "levels") if config.physics else ("raw",))]
    groups += ["aspect"] * config.aspect + ["snr"]
    model.step_inputs = _inputs(model, [name for group in groups for name in FEATURE_GROUPS[group]], features)
    window = (*FEATURE_GROUPS["window"], *WINDOW_EXTRAS) if config.physics else WINDOW_EXTRAS_WITHOUT_PHYSICS
    model.window_inputs = _inputs(model, list(window), features)


def scaled_inputs(inputs: NDArray[np.void], features: Float32s) -> Float32s:
    out = np.zeros((len(features), len(inputs)), np.float32)
    scale_all(inputs, features, out)
    return out


def scaled_in_place(inputs: NDArray[np.void], features: Float32s) -> Float32s:
    """The same, written over the features' first columns."""
    for rows in np.array_split(features, len(features) // 65_536 + 1):
        rows[:, : len(inputs)] = scaled_inputs(inputs, rows)
    return features[:, : len(inputs)]


@dataclass
class Sequences:
    """Rows in the order that each track's state sees them. Each sequence runs in `rows` from its start to its end."""

    rows: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, estimates: NDArray[np.void], wanted: NDArray[np.bool_]) -> "Sequences":
        """The sequences that hold any wanted row."""
        rows = grouped(estimates["slot"], estimates["slot"] != NO_TRACK).rows
        sequence = np.cumsum(estimates["first_step"][rows]) - 1
        rows = rows[(np.bincount(sequence, wanted[rows]) > 0)[sequence]]
        starts = np.flatnonzero(estimates["first_step"][rows])
        return cls(rows, starts, np.r_[starts, len(rows)][1:])

    def whole(self, most_rows: int = 200_000) -> Iterator[Ints]:
        """Batches of whole sequences of similar length, as rows padded with -1."""
        lengths = self.ends - self.starts
        waiting = np.argsort(-lengths, kind="stable")
        while len(waiting):
            longest = lengths[waiting[0]]
            batch, waiting = np.split(waiting, [max(most_rows // longest, 1)])
            yield self._padded(self.starts[batch], self.ends[batch], longest)

    def windows(self, length: int, overlap: int, random: np.random.Generator) -> tuple[Ints, NDArray[np.bool_]]:
        """Windows cut at a random phase, as rows padded with -1, and which of them begin in mid-track."""
        stride = length - overlap
        # Each sequence's first window is cut short, as if it had begun this much earlier.
        origins = self.starts + random.integers(overlap + 1, stride + 1, len(self.starts)) - stride
        counts = np.maximum(np.ceil((self.ends - origins - overlap) / stride).astype(int), 1)
        windows = grouped(np.repeat(np.arange(len(counts)), counts))
        first = origins[windows.label] + windows.earlier * stride
        first, end = np.maximum(first, self.starts[windows.label]), np.minimum(first + length, self.ends[windows.label])
        return self._padded(first, end, length), windows.earlier > 0

    def _padded(self, first: Ints, end: Ints, length: int) -> Ints:
        positions = first[:, None] + np.arange(length)
        return np.where(positions < end[:, None], self.rows[np.minimum(positions, len(self.rows) - 1)], -1)
