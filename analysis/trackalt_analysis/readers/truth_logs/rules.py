"""Decide for every format alike which points of a truth log count, and what their altitudes are measured from."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trackalt_analysis.by_track import run_bounds
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.mapping import Records
from trackalt_bridge.datums import UNSTATED
from trackalt_bridge.errors import InputError
from trackalt_bridge.truth_points import MOVING_MPS, PRESSURE_ONLY, NoTruth
from trackalt_bridge.units import DAY_S
from trackalt_bridge.values import UNDATED_BELOW_S

BEFORE_FIRST_FIX = "before the first fix"
PLACEHOLDER = "placeholder altitude"
# Receivers count GPS weeks in ten bits, and old firmware takes the count for an earlier round.
ROLLOVER_S = 1024 * 7 * DAY_S
# How far apart the middles of tracks and of a truth log of the same trial may lie.
_TRIAL_S = 45 * DAY_S

NO_REAL_ALTITUDE = (
    "it has no real altitude: the value stays at about {alt_m:z.0f} m throughout. Give a log with the GNSS height, "
    "or map the column that holds it"
)
_NEEDS_A_FIX = "its receiver never had a 3D fix, so it has no real altitude. Give a log of the flight itself"
_NEEDS_OWN_GNSS = "its positions are {} estimates, not the aircraft's own GNSS. Give a log of ADS-B positions"
# What to say of a log that has nothing usable for this reason. The first that occurs is said.
_EXPLANATIONS = {
    PRESSURE_ONLY: (
        "it has only pressure altitude, which differs from true height by up to hundreds of metres with the "
        "weather, and a model would learn that day's weather. Give a log with geometric (GNSS) altitude "
        "(for SBS, start readsb with --gnss), "
        "or accept this with --truth-datum pressure"
    ),
    PLACEHOLDER: "it has no real altitude, only placeholders. Give a log with the GNSS height",
    NoTruth.MLAT: _NEEDS_OWN_GNSS.format("MLAT"),
    NoTruth.TISB: _NEEDS_OWN_GNSS.format("TIS-B"),
    NoTruth.GROUND: "its aircraft are on the ground. Give a log of a flight",
    NoTruth.SIMULATED: "its receiver was simulating. Give a log of a real flight",
    NoTruth.FIX_2D: _NEEDS_A_FIX,
    NoTruth.NO_FIX: _NEEDS_A_FIX,
    BEFORE_FIRST_FIX: _NEEDS_A_FIX,
    NoTruth.DAMAGED: "it is cut short, damaged, or has been edited out of its format. Copy the original again",
}


def datum_of(path: Path, logged: str | None, stated: str | None, has_pressure: bool) -> str:
    """`logged` is what the format or the mapping says, and `stated` what the user does."""
    if logged and stated and stated != logged and not (stated == "pressure" and has_pressure):
        raise InputError(
            f"{path} has altitudes in the datum {logged}, not {stated}, and datums cannot be mixed. "
            "Leave out --truth-datum, or this log."
        )
    return stated or logged or UNSTATED


def choose_height(path: Path, points: Records, stated: str | None) -> str:
    """Set `alt_m` of a receiver's log that has heights over sea level, and perhaps over the ellipsoid. Gives the datum.

    A receiver with no model of the geoid gives one height as both, and that may be either.
    """
    ellipsoid_m, msl_m = points["alt_m"], points["msl_alt_m"]
    same, half = ellipsoid_m == msl_m, np.count_nonzero(np.isfinite(msl_m)) / 2
    if stated != "msl" and np.count_nonzero(np.isfinite(ellipsoid_m) & ~same) >= half:
        ellipsoid_m[same] = np.nan
        logged: str | None = "wgs84"
    else:
        points["alt_m"], logged = msl_m, None if np.count_nonzero(same) > half else "msl"
    return datum_of(path, logged, stated, has_pressure=False)


def common_datum(datums: dict[str, Path]) -> str:
    """Given a log for each datum."""
    if len(datums) > 1:
        logs = ", ".join(f"{path} ({datum})" for datum, path in datums.items())
        cure = "Give logs of one datum."
        if UNSTATED in datums and len(datums) == 2:
            cure = f"If they are the same, say so with --truth-datum {next(iter(set(datums) - {UNSTATED}))}."
        raise InputError(f"the truth logs differ in what their altitudes are measured from: {logs}. {cure}")
    return next(iter(datums), UNSTATED)


def explain(counts: Tally) -> None:
    """Say why a log has nothing usable, should that be so."""
    reasons = (explanation for reason, explanation in _EXPLANATIONS.items() if counts.skipped[reason])
    counts.refusal = counts.refusal or next(reasons, "")


def spread_whole_seconds(points: Records) -> None:
    """A logger that writes several rows a second may stamp them in whole seconds. Space them evenly, in file order."""
    time = points["time"]
    if (time % 1 != 0).any() or np.isfinite(points["heard_time"]).any():
        return
    order = np.argsort(points["aircraft"], kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(points["aircraft"][order])) + 1):
        steps_s = np.diff(time[rows])
        if np.count_nonzero(steps_s == 0) < len(rows) / 3 or not steps_s.any():
            continue
        if np.median(steps_s[steps_s != 0]) < 0:  # the newest row comes first
            rows, steps_s = rows[::-1], -steps_s[::-1]
        if np.median(steps_s[steps_s != 0]) == 1:
            first, end = run_bounds(np.cumsum(np.r_[0, steps_s != 0]))
            per_second = np.maximum(end - first, np.median(end - first))
            # The rows of a second in which the log starts, or starts again, are its last.
            missed = np.where(np.r_[np.inf, steps_s][first] != 1, per_second - (end - first), 0)
            time[rows] += (missed + np.arange(len(rows)) - first) / per_second


def stale(points: Records) -> NDArray[np.bool_]:
    """Which LOGGED points, by aircraft and time, repeat the last position: at its time, or while moving."""
    same = {name: np.diff(points[name], prepend=np.nan) == 0 for name in ("aircraft", "time", "lat_deg", "lon_deg")}
    return same["aircraft"] & same["lat_deg"] & same["lon_deg"] & (same["time"] | (points["speed_mps"] > MOVING_MPS))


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
    rounds = round((track_time - truth_time) / ROLLOVER_S)
    if rounds and abs(track_time - truth_time - rounds * ROLLOVER_S) < _TRIAL_S:
        early, days = "truth log's" if rounds > 0 else "tracks'", abs(rounds) * round(ROLLOVER_S / DAY_S)
        raise InputError(
            f"the {early} dates are {days // 7:,} weeks early: a GPS receiver has missed the rollover of its week "
            f"number. Add {days:,} days to its times, for example with GPSBabel's -x track,move={days}d."
        )
