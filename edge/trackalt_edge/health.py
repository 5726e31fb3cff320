"""What the engine tells an operator about itself."""

import math

import msgspec
import numpy as np

from trackalt_bridge.records import NEW_TRACK_AFTER_S
from trackalt_edge.calibration import DRIFTED_RAD, REFRACTION
from trackalt_edge.estimator import Estimator
from trackalt_edge.trust import NOTABLE_SHARE, Misfit

MISFIT_REASONS = {
    Misfit.PLACE: "the tracks are not where those in training were",
    Misfit.RADAR_IDS: "it knows none of these radars",
    Misfit.ERRORS: "the radars' errors are not those it learnt",
}


class Health(msgspec.Struct):
    """The engine's part of the status line."""

    tracks: int
    evicted: int
    model_fits: bool
    refraction_shift_deg: float
    radar_shift_deg: dict[str, float]
    drifted_radars: list[str]
    unfit_radars: list[str]
    warnings: list[str]


def health_of(estimator: Estimator) -> Health:
    state, calibration = estimator.state[0], estimator.state[0]["calibration"]
    tracks = estimator.tracks[: state["table"]["used"] + 1]
    live = (
        (tracks["updates"] > 0)
        & ~tracks["on_trial"]
        & (abs(tracks["time"] - state["clock"]["time"]) <= NEW_TRACK_AFTER_S)
    )
    radars = {
        f"{radar['radar_id']:.15g}": index for index, radar in enumerate(estimator.model.radars) if radar["has_plots"]
    }
    shifts_deg = {name: round(math.degrees(calibration["shift_rad"][1 + index]), 3) for name, index in radars.items()}
    unfit = [name for name, index in radars.items() if calibration["unfit"][index]]
    drifted = [name for name, index in radars.items() if abs(calibration["shift_rad"][1 + index]) >= DRIFTED_RAD]

    warnings = []
    feed = state["feed"]
    fits = bool(feed["misfit"] == Misfit.NONE)
    if not fits:
        warnings.append(
            f"The model does not fit this feed: {MISFIT_REASONS[feed['misfit']]}, so nothing is corrected. "
            "Retrain on this site's recordings."
        )
    elif calibration["confirmed"]:
        warnings += [
            f"Radar {name} has changed by more than live calibration can absorb; its tracks are `outside`. Retrain."
            for name in unfit
        ]
        warnings += [
            f"Radar {name}'s elevation has drifted since training. Live calibration absorbs it; have the radar checked."
            for name in drifted
            if name not in unfit
        ]
    if fits:
        if feed["unknown_radar_share"] >= NOTABLE_SHARE:
            warnings.append("Plots come from a radar that training never saw; their updates are `outside`. Retrain.")
        if feed["lacking_share"] >= NOTABLE_SHARE:
            warnings.append(
                "The feed lacks a column that the model was trained with, so its updates are `outside`. "
                "Send the columns that `trackalt inspect MODEL` lists, or retrain without them."
            )
    refraction_deg = round(math.degrees(calibration["shift_rad"][REFRACTION]), 3)
    evicted = int(state["table"]["evicted"])
    return Health(int(np.count_nonzero(live)), evicted, fits, refraction_deg, shifts_deg, drifted, unfit, warnings)
