"""The matched updates of an evaluation, each with its errors."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.evaluation import Evaluation, Piece
from trackalt_bridge.feed import PRESSURE

SAMPLE = np.dtype(
    [
        *((name, "i8") for name in ("row", "flight", "status")),
        *((name, "f8") for name in ("time", "true_alt_m", "radar_id", "snr_db", "bound95_m")),
        *((name, "f8") for name in ("before_m", "after_m", "old_m")),  # true minus reported altitude
        *((name, "f8") for name in ("real_window_m", "window_error_m")),
        *((name, "f8") for name in ("east_km", "north_km")),  # of the first radar, if any, so no meridian cuts the map
        *((name, "f8") for name in ("range_km", "elevation_deg", "aspect_deg")),
    ],
    align=True,
)
Samples: TypeAlias = NDArray[np.void]


def samples_of(piece: Piece) -> Samples:
    """The updates that `Scoring` counts, with empty answers taken alike. What only charts need is left blank."""
    updates, answers, matching = piece.updates, piece.answers, piece.matching
    before_m = matching.true_alt_m - updates["alt_m"]
    rows = np.flatnonzero(np.isfinite(before_m))
    samples = np.zeros(len(rows), SAMPLE)
    samples["row"], samples["flight"], samples["status"] = rows, matching.flight[rows], answers["status"][rows]
    samples["true_alt_m"], samples["before_m"] = matching.true_alt_m[rows], before_m[rows]
    samples["after_m"] = before_m[rows] - np.nan_to_num(answers["correction_m"][rows])
    for name in ("time", "radar_id", "snr_db"):
        samples[name] = updates[name][rows]
    for name in ("bound95_m", "window_error_m"):
        samples[name] = np.nan_to_num(answers[name][rows])
    old_m = np.nan if piece.old_answers is None else np.nan_to_num(piece.old_answers["correction_m"][rows])
    samples["old_m"] = samples["before_m"] - old_m
    return samples


def is_of_pressure(evaluation: Evaluation) -> bool:
    """Whether the model corrects pressure altitude, and so knows nothing of radars."""
    return evaluation.model.manifest.training.altitude == PRESSURE


def is_within_bound(samples: Samples) -> NDArray[np.bool_]:
    return np.asarray(np.abs(samples["after_m"]) <= samples["bound95_m"])
