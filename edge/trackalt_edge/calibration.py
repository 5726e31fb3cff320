"""Live self-calibration: where radars disagree about one track, their biases have moved. It needs no truth.

A two-stage Kalman filter (after Friedland). Each track carries how its altitude depends on the shifts, so that a
plot's innovation says something about them. The shifts are one for refraction, shared by all radars, and then one
elevation offset for each radar.
"""

import math

import numpy as np

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import Record
from trackalt_edge.geometry import Place, clipped, length, sight_from
from trackalt_edge.site_model import MAX_RADARS
from trackalt_edge.surface import radar_weight

REFRACTION = 0
SHIFTS = 1 + MAX_RADARS

# Refraction follows the weather, over hours. Its unit is elevation error at the site's typical range.
REFRACTION_SPREAD_RAD = math.radians(0.012)
REFRACTION_TIME_S = 4 * 3600.0
# An antenna hardly moves, until someone works on it.
OFFSET_SPREAD_RAD = math.radians(0.003)
OFFSET_TIME_S = 12 * 3600.0
STEP_RAD = math.radians(0.05)
# A shift this large is no weather: it is worth a technician's look, even while it is being absorbed.
DRIFTED_RAD = math.radians(0.05)
# Beyond this the surfaces were learnt for another radar, in effect, and its plots are left out.
MAX_SHIFT_RAD = math.radians(0.3)
# Such a radar is still measured against the others, to size the bounds and to see it put right.
MAX_MEASURED_RAD = math.radians(10.0)

# Each radar's running statistics forget over this many plots.
MEMORY_PLOTS = 100.0
# A mean innovation of 4.5 standard errors is a step: chance gives one in 150,000 looks.
STEP_PULL = 4.5 / math.sqrt(2 * MEMORY_PLOTS)
CLIP_SIGMAS = 3.0
# No honest outlier is this far off: the number is damaged.
WILD_SIGMAS = 25.0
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

CALIBRATION = np.dtype(
    [
        ("shift_rad", "f8", (SHIFTS,)),
        ("covariance", "f8", (SHIFTS, SHIFTS)),
        ("pull", "f8", (MAX_RADARS,)),  # running mean of innovations, in sigmas
        ("excess_surprise", "f8", (MAX_RADARS,)),  # running mean of their squares over the usual, less one
        ("agreeing_plots", "i8", (MAX_RADARS,)),  # since its last step
        ("leap_plots", "i8", (MAX_RADARS,)),
        ("leap_track", "i8", (MAX_RADARS,)),
        ("leap_rad", "f8", (MAX_RADARS,)),  # the mean of those outliers
        ("unfit", "u1", (MAX_RADARS,)),
        ("unabsorbed_rad", "f8"),  # the largest offset of an unfit radar
        ("confirmed", "?"),
        ("stepped", "?"),  # some radar has, since the start
        ("quick_excess", "f8"),
        ("disturbed", "?"),  # some radar is unfit or has drifted
        ("misfit", "?"),  # most are
        ("misfit_s", "f8"),  # when they last were
        ("elapsed_s", "f8"),
        ("effect", "f8", (SHIFTS,)),  # scratch: of each shift on the innovation in hand
        ("leverage", "f8", (SHIFTS,)),  # scratch
    ],
    align=True,
)


def start_calibration(calibration: Record) -> None:
    """Begin from the biases as trained."""
    spread_rad = np.full(SHIFTS, OFFSET_SPREAD_RAD)
    spread_rad[REFRACTION] = REFRACTION_SPREAD_RAD
    calibration["covariance"] = np.diag(spread_rad**2)


@compiled
def shift_m(site: Record, calibration: Record, radar: int, range_m: float) -> float:
    """How much higher than in training this radar now measures."""
    return range_m * (
        calibration.shift_rad[1 + radar] + calibration.shift_rad[REFRACTION] * range_m / site.range_scale_m
    )


@compiled
def tracker_shift_m(
    site: Record, radars: Record, calibration: Record, place: Place, alt_m: float
) -> tuple[float, float]:
    """How much the absorbed offsets lift the tracker's altitude here, and how far it may be off beyond that."""
    if not calibration.disturbed:
        return 0.0, 0.0
    total = absorbed_m = unabsorbed_m = 0.0
    for index in range(len(radars)):
        sight = sight_from(radars[index], place, alt_m)
        weight, offset_m = radar_weight(site, sight), sight.range_m * calibration.shift_rad[1 + index]
        total += weight
        if calibration.unfit[index]:
            # The tracker's own weights are unknown, so this errs towards a larger say.
            unabsorbed_m += math.sqrt(weight) * abs(offset_m)
        else:
            absorbed_m += weight * offset_m
    return absorbed_m / total, length(absorbed_m / total / 2, unabsorbed_m / math.sqrt(total))


@compiled
def age(calibration: Record, shifts: int, elapsed_s: float) -> None:
    """Grow less sure as the feed's time passes."""
    dt_s = min(elapsed_s - calibration.elapsed_s, REFRACTION_TIME_S)
    calibration.elapsed_s = elapsed_s
    for shift in range(shifts):
        spread_rad = REFRACTION_SPREAD_RAD if shift == REFRACTION else OFFSET_SPREAD_RAD
        time_s = REFRACTION_TIME_S if shift == REFRACTION else OFFSET_TIME_S
        if calibration.covariance[shift, shift] < 4 * spread_rad**2:
            calibration.covariance[shift, shift] += 2 * spread_rad**2 * dt_s / time_s


@compiled
def set_effect(
    site: Record, calibration: Record, shifts: int, track: Record, radar: int, range_m: float, slope: float
) -> None:
    """A shift moves this plot directly, and the track through the plots before it. The innovation sees the gap."""
    for shift in range(shifts):
        calibration.effect[shift] = -slope * track.alt_per_shift[shift]
    calibration.effect[REFRACTION] += range_m * range_m / site.range_scale_m
    calibration.effect[1 + radar] += range_m


@compiled
def _reopen(calibration: Record, radar: int, step_rad: float) -> None:
    """Let this radar's offset move. What the others saw was its doing, through the tracks that they share."""
    variance = calibration.covariance[1 + radar, 1 + radar] + step_rad**2
    calibration.covariance[1 + radar, 1 + radar] = min(variance, MAX_MEASURED_RAD**2)
    calibration.stepped, calibration.agreeing_plots[radar] = True, 0
    for index in range(MAX_RADARS):
        calibration.pull[index], calibration.leap_plots[index] = 0.0, 0


@compiled
def glance(calibration: Record, usual_surprise: float, sigmas: float) -> None:
    """Notice within seconds that the plots as a whole are not as in training."""
    excess = min(sigmas**2, CLIP_SIGMAS**2) / max(usual_surprise, 1.0) - 1
    calibration.quick_excess += (excess - calibration.quick_excess) / QUICK_MEMORY_PLOTS


@compiled
def is_alarmed(calibration: Record) -> bool:
    return calibration.stepped or calibration.disturbed or 1 + calibration.quick_excess > UNFIT_SURPRISE


@compiled
def watch(calibration: Record, radar: int, usual_surprise: float, sigmas: float) -> None:
    """Notice a small step, from innovations that lean to one side."""
    sigmas = clipped(sigmas, -CLIP_SIGMAS, CLIP_SIGMAS)
    calibration.pull[radar] += (sigmas - calibration.pull[radar]) / MEMORY_PLOTS
    excess = sigmas**2 / usual_surprise - 1
    calibration.excess_surprise[radar] += (excess - calibration.excess_surprise[radar]) / MEMORY_PLOTS
    if abs(calibration.pull[radar]) > STEP_PULL * math.sqrt(usual_surprise):
        _reopen(calibration, radar, STEP_RAD)


@compiled
def watch_for_leap(calibration: Record, radar: int, track_key: int, sigmas: float, off_rad: float) -> None:
    """Notice a large step within a few plots. One track's manoeuvre or damaged plot cannot pass for one."""
    if abs(sigmas) < CLIP_SIGMAS or off_rad * calibration.leap_rad[radar] < 0:
        calibration.leap_plots[radar], calibration.leap_rad[radar] = 0, 0.0
    elif track_key != calibration.leap_track[radar]:
        calibration.leap_track[radar] = track_key
        calibration.leap_plots[radar] += 1
        calibration.leap_rad[radar] += (off_rad - calibration.leap_rad[radar]) / calibration.leap_plots[radar]
        if calibration.leap_plots[radar] >= LEAP_PLOTS:
            _reopen(calibration, radar, calibration.leap_rad[radar])


@compiled
def _anchor(calibration: Record, radars: int, fitted: int) -> None:
    """Radars that move together still agree, so plots hardly show it. Most radars staying put is likelier."""
    for sign in (-1.0, 1.0):
        count, shared_rad = 0, math.inf
        for index in range(radars):
            offset_rad = sign * calibration.shift_rad[1 + index]
            if offset_rad > 4 * OFFSET_SPREAD_RAD:
                count, shared_rad = count + 1, min(shared_rad, offset_rad)
        if 2 * count > fitted:
            for index in range(radars):
                calibration.shift_rad[1 + index] -= sign * shared_rad / ANCHOR_PLOTS


@compiled
def review(calibration: Record, radars: Record, radar: int) -> None:
    """Decide whether this radar is fit, and whether enough of them are for the model to be."""
    was_unfit = calibration.unfit[radar] > 0
    too_far = abs(calibration.shift_rad[1 + radar]) > MAX_SHIFT_RAD * (0.9 if was_unfit else 1.0)
    surprising = 1 + calibration.excess_surprise[radar] > (FIT_SURPRISE if was_unfit else UNFIT_SURPRISE)
    calibration.unfit[radar] = too_far or surprising
    calibration.agreeing_plots[radar] += 1
    fitted = changed = unfit = agreeing = 0
    calibration.unabsorbed_rad = 0.0
    for index in range(len(radars)):
        offset_rad = abs(calibration.shift_rad[1 + index])
        fitted += radars[index].has_plots
        if calibration.unfit[index] > 0 or offset_rad >= DRIFTED_RAD:
            changed += 1
        elif calibration.agreeing_plots[index] >= CONFIRMING_PLOTS:
            agreeing += 1
        if calibration.unfit[index]:
            unfit += 1
            calibration.unabsorbed_rad = max(calibration.unabsorbed_rad, offset_rad)
    if changed > 1:
        _anchor(calibration, len(radars), fitted)
    calibration.disturbed = changed > 0
    calibration.confirmed = calibration.confirmed or 2 * agreeing >= fitted
    if 2 * changed > fitted or (unfit > 1 and 2 * unfit >= fitted):
        calibration.misfit, calibration.misfit_s = True, calibration.elapsed_s
    elif calibration.elapsed_s - calibration.misfit_s > MISFIT_HOLD_S:
        calibration.misfit = False


@compiled
def learn(calibration: Record, shifts: int, innovation_m: float, innovation_var: float) -> None:
    """One Kalman step on the shifts, after `set_effect`."""
    total_var = innovation_var
    for row in range(shifts):
        leverage = 0.0
        for column in range(shifts):
            leverage += calibration.covariance[row, column] * calibration.effect[column]
        calibration.leverage[row] = leverage
        total_var += leverage * calibration.effect[row]
    if abs(innovation_m) >= WILD_SIGMAS * math.sqrt(total_var):
        return
    limit_m = CLIP_SIGMAS * math.sqrt(total_var)
    innovation_m = clipped(innovation_m, -limit_m, limit_m)
    precision = 1 / total_var
    for row in range(shifts):
        shift_rad = calibration.shift_rad[row] + calibration.leverage[row] * precision * innovation_m
        calibration.shift_rad[row] = clipped(shift_rad, -MAX_MEASURED_RAD, MAX_MEASURED_RAD)
        for column in range(shifts):
            calibration.covariance[row, column] -= calibration.leverage[row] * calibration.leverage[column] * precision
