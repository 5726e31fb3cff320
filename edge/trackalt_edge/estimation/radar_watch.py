"""Where radars check one another: notice one that has stepped, and decide which are fit to use."""

import math
from typing import Any, TypeAlias

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_edge.estimation.arithmetic import clipped
from trackalt_edge.estimation.calibration import (
    ANTENNA_SPREAD_RAD,
    CLIP_SIGMAS,
    PER_RADAR,
    Calibration,
    offset_of,
    reopen,
)
from trackalt_edge.site_model import MAX_RADARS, Radars

# Work on an antenna moves it by about this much, and tilts it by a part of that.
STEP_RAD = math.radians(0.05)
TILT_STEP_RAD = math.radians(0.02)
# A shift this large is no weather: it is worth a technician's look, even while it is being absorbed.
DRIFTED_RAD = math.radians(0.05)
# Beyond this the surfaces were learnt for another radar, in effect, and its plots are left out.
MAX_SHIFT_RAD = math.radians(0.3)

# Each radar's running statistics forget over this many plots.
MEMORY_PLOTS = 100.0
# A mean innovation of 4.5 standard errors is a step: chance gives one in 150,000 looks.
STEP_PULL = 4.5 / math.sqrt(2 * MEMORY_PLOTS)
# This many outliers in a row to one side, each on another track than the last, are a large step.
LEAP_PLOTS = 4
# A radar is unfit while its plots surprise the filter this many times more than in training, and until they settle.
UNFIT_SURPRISE, FIT_SURPRISE = 2.2, 1.5
# Another site's radars can agree with the model for a while by chance, so the verdict stands this long.
MISFIT_HOLD_S = 300.0
# After a start, the model is confirmed once half the radars have each agreed with it for this many plots.
CONFIRMING_PLOTS = 200
# Until then a quicker mean of the surprise, over all radars and young tracks too, gives the first warning.
QUICK_MEMORY_PLOTS = 30.0
# Offsets that most radars share fade over this many plots.
ANCHOR_PLOTS = 300.0

RADAR_WATCH = np.dtype(
    [
        ("pull", "f8", (MAX_RADARS,)),  # running mean of innovations, in sigmas
        ("excess_surprise", "f8", (MAX_RADARS,)),  # running mean of their squares over the usual, less one
        ("agreeing_plots", "i8", (MAX_RADARS,)),  # since its last step
        ("leap_plots", "i8", (MAX_RADARS,)),
        ("leap_track", "i8", (MAX_RADARS,)),
        ("leap_rad", "f8", (MAX_RADARS,)),  # the mean of those outliers
        ("plots", "i8"),  # of all radars
        ("latest_plot", "i8", (MAX_RADARS,)),  # that count, at each radar's latest
        ("unfit", "u1", (MAX_RADARS,)),
        ("unabsorbed_rad", "f8"),  # the largest offset of an unfit radar
        ("confirmed", "?"),
        ("stepped", "?"),  # some radar has, since the start
        ("quick_excess", "f8"),
        ("disturbed", "?"),  # some radar is unfit or has drifted
        ("misfit", "?"),  # most are
        ("misfit_s", "f8"),  # when they last were
    ],
    align=True,
)
RadarWatch: TypeAlias = Any


@compiled
def _reopen(watch: RadarWatch, calibration: Calibration, radar: int, step_rad: float) -> None:
    """Let this radar's shifts move. What the others saw was its doing, through the tracks that they share."""
    reopen(calibration, offset_of(radar), step_rad)
    for tilt in range(1, PER_RADAR):
        reopen(calibration, offset_of(radar) + tilt, TILT_STEP_RAD)
    watch.stepped, watch.agreeing_plots[radar] = True, 0
    for index in range(MAX_RADARS):
        watch.pull[index], watch.leap_plots[index] = 0.0, 0


@compiled
def pardon(watch: RadarWatch) -> None:
    """Drop all that stands against the radars."""
    watch.stepped = watch.disturbed = watch.misfit = False
    watch.quick_excess = watch.unabsorbed_rad = 0.0
    for index in range(MAX_RADARS):
        watch.pull[index] = watch.excess_surprise[index] = 0.0
        watch.unfit[index] = watch.leap_plots[index] = 0


@compiled
def glance(watch: RadarWatch, radar: int, usual_surprise: float, sigmas: float) -> None:
    """Notice within seconds that the plots as a whole are not as in training."""
    excess = min(sigmas**2, CLIP_SIGMAS**2) / max(usual_surprise, 1.0) - 1
    watch.quick_excess += (excess - watch.quick_excess) / QUICK_MEMORY_PLOTS
    watch.plots += 1
    watch.latest_plot[radar] = watch.plots


@compiled
def is_alarmed(watch: RadarWatch) -> bool:
    return watch.stepped or watch.disturbed or 1 + watch.quick_excess > UNFIT_SURPRISE


@compiled
def watch_for_step(
    watch: RadarWatch, calibration: Calibration, radar: int, usual_surprise: float, sigmas: float
) -> None:
    """Notice a small step, from innovations that lean to one side."""
    sigmas = clipped(sigmas, -CLIP_SIGMAS, CLIP_SIGMAS)
    watch.pull[radar] += (sigmas - watch.pull[radar]) / MEMORY_PLOTS
    excess = sigmas**2 / usual_surprise - 1
    watch.excess_surprise[radar] += (excess - watch.excess_surprise[radar]) / MEMORY_PLOTS
    if abs(watch.pull[radar]) > STEP_PULL * math.sqrt(usual_surprise):
        _reopen(watch, calibration, radar, STEP_RAD)


@compiled
def watch_for_leap(
    watch: RadarWatch, calibration: Calibration, radar: int, track_key: int, sigmas: float, off_rad: float
) -> None:
    """Notice a large step within a few plots. One track's manoeuvre or damaged plot cannot pass for one."""
    if abs(sigmas) < CLIP_SIGMAS or off_rad * watch.leap_rad[radar] < 0:
        watch.leap_plots[radar], watch.leap_rad[radar] = 0, 0.0
    elif track_key != watch.leap_track[radar]:
        watch.leap_track[radar] = track_key
        watch.leap_plots[radar] += 1
        watch.leap_rad[radar] += (off_rad - watch.leap_rad[radar]) / watch.leap_plots[radar]
        if watch.leap_plots[radar] >= LEAP_PLOTS:
            _reopen(watch, calibration, radar, watch.leap_rad[radar])


@compiled
def _anchor(calibration: Calibration, radars: int, fitted: int) -> None:
    """Radars that move together still agree, so plots hardly show it. Most radars staying put is likelier."""
    for sign in (-1.0, 1.0):
        count, shared_rad = 0, math.inf
        for index in range(radars):
            offset_rad = sign * calibration.shift_rad[offset_of(index)]
            if offset_rad > 4 * ANTENNA_SPREAD_RAD:
                count, shared_rad = count + 1, min(shared_rad, offset_rad)
        if 2 * count > fitted:
            for index in range(radars):
                calibration.shift_rad[offset_of(index)] -= sign * shared_rad / ANCHOR_PLOTS


@compiled
def review(watch: RadarWatch, calibration: Calibration, radars: Radars, radar: int, elapsed_s: float) -> None:
    """Decide whether this radar is fit, and whether enough of them are for the model to be."""
    was_unfit = watch.unfit[radar] > 0
    too_far = abs(calibration.shift_rad[offset_of(radar)]) > MAX_SHIFT_RAD * (0.9 if was_unfit else 1.0)
    surprising = 1 + watch.excess_surprise[radar] > (FIT_SURPRISE if was_unfit else UNFIT_SURPRISE)
    watch.unfit[radar] = too_far or surprising
    watch.agreeing_plots[radar] += 1
    fitted = changed = unfit = agreeing = 0
    watch.unabsorbed_rad = 0.0
    for index in range(len(radars)):
        offset_rad = abs(calibration.shift_rad[offset_of(index)])
        fitted += radars[index].has_plots
        if watch.unfit[index] > 0 or offset_rad >= DRIFTED_RAD:
            changed += 1
        elif watch.agreeing_plots[index] >= CONFIRMING_PLOTS:
            agreeing += 1
        if watch.unfit[index]:
            unfit += 1
            watch.unabsorbed_rad = max(watch.unabsorbed_rad, offset_rad)
    if changed > 1:
        _anchor(calibration, len(radars), fitted)
    watch.disturbed = changed > 0
    watch.confirmed = watch.confirmed or 2 * agreeing >= fitted
    # On another site the shifts never settle, and now and then a part of them passes for the weather.
    if 2 * changed > fitted or (unfit > 1 and 2 * unfit >= fitted) or (watch.misfit and changed > 1):
        watch.misfit, watch.misfit_s = True, elapsed_s
    elif elapsed_s - watch.misfit_s > MISFIT_HOLD_S:
        watch.misfit = False
