"""Decide for every format alike which points of a truth log count, and what their altitudes are measured from."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.tally import Tally
from trackalt_bridge.errors import InputError
from trackalt_bridge.mapping import UNDATED_BELOW_S, Records

UNSTATED = "unstated"
PRESSURE_ONLY = "pressure altitude only"
STALE = "stale repeat of a position"
# A hovering drone's speed reads a little above zero.
MOVING_MPS = 2.0


def datum_of(path: Path, logged: str | None, stated: str | None, has_pressure: bool) -> str:
    """`logged` is what the format or the mapping says, and `stated` what the user does."""
    if logged and stated and stated != logged and not (stated == "pressure" and has_pressure):
        raise InputError(
            f"{path} has altitudes in the datum {logged}, not {stated}, and datums cannot be mixed. "
            "Leave out --truth-datum, or this log."
        )
    return stated or logged or UNSTATED


def common_datum(datums: dict[str, Path]) -> str:
    """Given a log for each datum."""
    if len(datums) > 1:
        logs = ", ".join(f"{path} ({datum})" for datum, path in datums.items())
        cure = "Give logs of one datum."
        if UNSTATED in datums and len(datums) == 2:
            cure = f"If they are the same, say so with --truth-datum {next(iter(set(datums) - {UNSTATED}))}."
        raise InputError(f"the truth logs differ in what their altitudes are measured from: {logs}. {cure}")
    return next(iter(datums), UNSTATED)


def explain_pressure_only(counts: Tally) -> None:
    if counts.skipped[PRESSURE_ONLY] and not counts.refusal:
        counts.refusal = (
            "it has only pressure altitude, which differs from true height by up to hundreds of metres with the "
            "weather, and a model would learn that day's weather. Give a log with geometric (GNSS) altitude, "
            "or accept this with --truth-datum pressure"
        )


def stale(points: Records) -> NDArray[np.bool_]:
    """Which LOGGED points, in time order, repeat their aircraft's last position: at its time, or while moving."""
    order = np.argsort(points["aircraft"], kind="stable")
    same = {name: np.diff(points[name][order]) == 0 for name in ("aircraft", "time", "lat_deg", "lon_deg")}
    moving = points["speed_mps"][order[1:]] > MOVING_MPS
    repeats = np.zeros(len(points), bool)
    repeats[order[1:]] = same["aircraft"] & same["lat_deg"] & same["lon_deg"] & (same["time"] | moving)
    return repeats


def datum_warning(model_datum: str, truth_datum: str) -> str | None:
    """Refuses to compare a model with a truth log that is known to be in another datum."""
    if model_datum == truth_datum:
        return None
    both = f"model's altitudes are in the datum {model_datum} and the truth log's in {truth_datum}"
    if UNSTATED not in (model_datum, truth_datum):
        raise InputError(f"the {both}, and datums cannot be mixed. Give a log in {model_datum}, or train again.")
    return f"The {both}. If they differ, so much is added to the error. State a log's datum with --truth-datum."


def require_same_calendar(track_time: float, truth_time: float) -> None:
    if (undated := track_time < UNDATED_BELOW_S) != (truth_time < UNDATED_BELOW_S):
        lacking, other = (
            ("the tracks have", "the truth log has") if undated else ("the truth log has", "the tracks have")
        )
        day = np.datetime64(int(max(track_time, truth_time)), "s").astype("datetime64[D]")
        raise InputError(
            f"{lacking} only the time of day, while {other} dates. "
            f"Give the UTC date of the first undated record: probably --date {day}."
        )
