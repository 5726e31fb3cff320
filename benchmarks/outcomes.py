"""A model's answers beside the exact altitudes, and the updates on which bounds are hardest to keep."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.sites import Site
from trackalt_analysis.by_track import Mask
from trackalt_analysis.matching.flight_paths import earth_centred_m
from trackalt_analysis.scores import Scores, score
from trackalt_bridge.records import Answers, Floats
from trackalt_edge.engine import Engine
from trackalt_edge.model.file import Model
from trackalt_train.examples import Examples

YOUNG_UPDATES = 10
STEEP_MPS = 5.0
# Two radars' plots can be milliseconds apart, so a climb rate is taken over this long either way.
CLIMB_SPAN_S = 5.0


@dataclass
class Outcome:
    """One part, and the engine's answers to it."""

    part: Examples
    answers: Answers

    @cached_property
    def errors_m(self) -> Floats:
        """NaN where there is no exact altitude. An empty answer keeps the tracker's error."""
        return np.asarray(self.part.correction_m - np.nan_to_num(self.answers["correction_m"]))

    @cached_property
    def covered(self) -> Mask:
        return np.asarray(np.abs(self.errors_m) <= self.answers["bound95_m"])

    @cached_property
    def scores(self) -> Scores:
        return score(self.part.updates, self.answers, self.part.true_alt_m)


def outcomes(model: Model, site: Site) -> dict[str, Outcome]:
    """Each part through an engine that has seen nothing else."""
    return {name: Outcome(part, Engine(model).answer(part.updates)) for name, part in site.parts.items()}


def hard_updates(part: Examples, radars: NDArray[np.void]) -> dict[str, Mask]:
    """The three kinds of update whose coverage is reported apart."""
    age = pd.Series(part.track).groupby(part.track).cumcount().to_numpy()
    range_m = np.full(len(part), np.nan)
    for radar_id, place_m in zip(radars["radar_id"], earth_centred_m(radars), strict=True):
        own = part.updates["radar_id"] == radar_id
        range_m[own] = np.linalg.norm(earth_centred_m(part.updates[own]) - place_m, axis=1)
    return {
        f"a track's first {YOUNG_UPDATES} updates": age < YOUNG_UPDATES,
        f"true climbs and descents over {STEEP_MPS:g} m/s": np.abs(_true_climb_mps(part)) > STEEP_MPS,
        "the tenth of plots farthest from their radar": range_m > pd.Series(range_m).quantile(0.9),
    }


def _true_climb_mps(part: Examples) -> Floats:
    climb_mps = np.full(len(part), np.nan)
    for track in np.unique(part.track):
        rows = np.flatnonzero((part.track == track) & part.labelled)
        time, alt_m = part.updates["time"][rows], part.true_alt_m[rows]
        if len(rows) and time[-1] > time[0]:
            start, end = np.maximum(time - CLIMB_SPAN_S, time[0]), np.minimum(time + CLIMB_SPAN_S, time[-1])
            climb_mps[rows] = (np.interp(end, time, alt_m) - np.interp(start, time, alt_m)) / (end - start)
    return climb_mps
