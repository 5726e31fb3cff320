"""What the engine tells an operator about itself."""

import logging
import math

import msgspec
import numpy as np

from trackalt_bridge.jit import uncompiled
from trackalt_bridge.records import NEW_TRACK_AFTER_S, Status
from trackalt_edge.estimation import State
from trackalt_edge.estimation.calibration import REFRACTION, offset_of, shift_sizes_rad
from trackalt_edge.estimation.column_checks import Check
from trackalt_edge.estimation.envelope import NEEDED_COLUMNS
from trackalt_edge.estimation.estimator import Estimator
from trackalt_edge.estimation.radar_watch import DRIFTED_RAD
from trackalt_edge.estimation.reasons import Reason
from trackalt_edge.estimation.trust import NOTABLE_SHARE, Misfit

# A shift is worth a word from these sizes on, if it is also well beyond any on the training days.
CHANGED_WEATHER_RAD = math.radians(0.04)
LEVEL_DRIFTED_RAD = math.radians(0.04)  # level flights show only a part of a change
BEYOND_TRAINING = 1.4
# A front reaches the radars one after another, so about this share of it looks like their own drift.
FRONT_SHARE = 0.6
# A radar has fallen silent when the others have made this many plots each since its last.
SILENT_AFTER_PLOTS = 100
# One odd flight can be a few answers in twenty, so what one flight can cause needs a larger share.
LARGE_SHARE = 0.25

MISFITS = {
    Misfit.PLACE: "the tracks are not where those in training were",
    Misfit.RADAR_IDS: "it knows none of these radars",
    Misfit.ERRORS: "the radars' errors are not those it learnt",
}
# For each reason: the share of recent answers that calls for a warning, and the warning.
WARNINGS = {
    Reason.HEIGHT_UNIT: (NOTABLE_SHARE, "alt_m looks like feet, so nothing is corrected. Send metres, {or_map}."),
    Reason.SPEED_UNIT: (
        NOTABLE_SHARE,
        "v_east_mps and v_north_mps look like {speed_unit}, so they are not used. Send metres a second, {or_map}.",
    ),
    Reason.CLIMB_UNIT: (
        NOTABLE_SHARE,
        "v_up_mps looks like {climb_unit}, so it is not used. Send metres a second, {or_map}.",
    ),
    Reason.PLOT_UNIT: (
        NOTABLE_SHARE,
        "plot_alt_m looks like {plot_unit}, so the plots are not used. Send metres, {or_map}.",
    ),
    Reason.DEAD_PLOTS: (
        NOTABLE_SHARE,
        "The plots' heights (plot_alt_m) are frozen, or copy the tracker's altitude, so the plots are not used. "
        "Have the tracker send what each radar measured.",
    ),
    Reason.MISSING_COLUMN: (
        NOTABLE_SHARE,
        "The feed lacks a column that the model was trained with ({lacking}), so its updates are `outside`. "
        "Send it, or retrain without it.",
    ),
    Reason.UNKNOWN_RADAR: (
        NOTABLE_SHARE,
        "Plots come from a radar that training never saw; their updates are `outside`. The model knows {known}. "
        "Retrain.",
    ),
    Reason.RADARS_DISAGREE: (
        LARGE_SHARE,
        "The plots of {heard} do not agree as in training, so nothing is corrected.{silent}{suspect} "
        "Have the radars checked, or retrain.",
    ),
    Reason.UNCHECKED_MODEL: (
        LARGE_SHARE,
        "The model had too little data to be checked, so nothing is corrected. Record more, and retrain.",
    ),
    Reason.ALT_SOURCE: (
        LARGE_SHARE,
        "Many altitudes are from another source (alt_source) than in training, and are `outside`. Retrain.",
    ),
    Reason.IMPOSSIBLE_VALUE: (
        LARGE_SHARE,
        "Many updates have a speed, climb, snr_db or alt_sigma_m that no tracker could mean, and are `outside`. "
        "Check the columns' order and units.",
    ),
    Reason.JUMP: (
        LARGE_SHARE,
        "Many updates jump away from their track, and are `outside`. "
        "Check the units, and that no two targets share a track_id.",
    ),
    Reason.DAMAGED_PLOT: (
        LARGE_SHARE,
        "Many plots are far from their track or misdated, and are `outside`. Check plot_alt_m and plot_time.",
    ),
    **{
        reason: (LARGE_SHARE, f"Many updates are `outside` because {what} is unlike any in training. {cure}")
        for reason, what, cure in (
            (Reason.PLACE, "their place", "Retrain on a recording that covers it."),
            (Reason.SNR, "snr_db", "Check its unit, or retrain."),
            (Reason.HEIGHT, "alt_m", "Check its unit, or retrain."),
            (Reason.SPEED, "their speed (v_east_mps, v_north_mps)", "Check its unit, or retrain."),
            (Reason.CLIMB, "v_up_mps", "Check its unit, or retrain."),
        )
    },
}
# Each unit, with the range of ratios to ours that is taken for it.
UNITS = {
    Check.SPEED: {"knots or miles an hour": (1.5, 2.7), "km/h or feet a second": (2.7, 5.0)},
    Check.CLIMB: {"feet a second": (2.2, 6.0), "feet a minute (ft/min)": (30.0, 400.0)},
    Check.PLOT_HEIGHT: {"feet": (2.0, 5.0)},
}


class LiveScore(msgspec.Struct):
    """Against live truth, over about the last hour. Each aircraft's answers were made without its own truth."""

    aircraft: int = 0
    tracker_rmse_m: float | None = None
    corrected_rmse_m: float | None = None
    coverage95: float | None = None
    set_aside: int = 0  # aircraft that seem to report a wrong height


class Health(msgspec.Struct, kw_only=True):
    """The engine's part of the status record."""

    answers: dict[str, int] = {}
    outside: dict[str, int] = {}
    tracks: int = 0
    evicted: int = 0
    model_fits: bool = True
    refraction_shift_deg: float = 0.0
    radar_shift_deg: dict[str, float] = {}
    drifted_radars: list[str] = []
    unfit_radars: list[str] = []
    live: LiveScore | msgspec.UnsetType = msgspec.UNSET  # only with live truth
    warnings: list[str] = []


def unit_of(check: Check, state: State) -> str:
    """The unit that a column which fails this check seems to be in."""
    ratio = state["columns"]["ratios"][check]["clearest_ratio"]
    return next((unit for unit, (low, high) in UNITS[check].items() if low <= ratio < high), "another unit")


def _listed(names: list[str]) -> str:
    return f"radars {', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else f"radar {''.join(names)}"


def _outside_warnings(state: State, radars: dict[str, int], shifts_deg: dict[str, float]) -> list[str]:
    """A warning for each reason that a large share of recent answers has had."""
    shares, watch = state["shares"]["outside"], state["radars"]
    due = [text for reason, (share, text) in WARNINGS.items() if shares[reason] >= share]
    if not due and shares.sum() >= 2 * LARGE_SHARE and (reason := Reason(shares.argmax())) in WARNINGS:
        due = [WARNINGS[reason][1]]
    if not due:
        return []
    since = {name: watch["plots"] - watch["latest_plot"][index] for name, index in radars.items()}
    never = watch["plots"] >= SILENT_AFTER_PLOTS
    silent = [
        name
        for name, plots in since.items()
        if plots >= SILENT_AFTER_PLOTS * len(radars) or (never and plots == watch["plots"])
    ]
    heard = [name for name in radars if name not in silent]
    suspect = max(heard, key=lambda name: abs(shifts_deg[name]), default="")
    words = {
        "or_map": "or give the unit with --columns",
        "speed_unit": unit_of(Check.SPEED, state),
        "climb_unit": unit_of(Check.CLIMB, state),
        "plot_unit": unit_of(Check.PLOT_HEIGHT, state),
        "lacking": ", ".join(
            name for bit, name in enumerate(NEEDED_COLUMNS) if state["feed"]["latest_lacking"] >> bit & 1
        ),
        "known": _listed(list(radars)),
        "heard": _listed(heard),
        "silent": f" Nothing comes from {_listed(silent)}." if silent else "",
        "suspect": f" Radar {suspect} seems to have moved the most.",
    }
    return [text.format(**words) for text in due]


def health_of(estimator: Estimator, radar_names: list[str]) -> Health:
    state, site = estimator.state[0], estimator.model.site[0]
    tracks = estimator.tracks[: state["table"]["used"] + 1]
    live = (
        (tracks["updates"] > 0)
        & ~tracks["on_trial"]
        & (abs(tracks["time"] - state["clock"]["time"]) <= NEW_TRACK_AFTER_S)
    )
    measured = estimator.model.radars["has_plots"] | (not site["uses_plots"])
    radars = {name: index for index, name in enumerate(radar_names) if measured[index]}
    shift_rad = state["calibration"]["shift_rad"]
    shifts_deg = {
        name: round(math.degrees(shift_rad[uncompiled(offset_of)(index)]), 3) for name, index in radars.items()
    }
    unfit = [name for name, index in radars.items() if state["radars"]["unfit"][index]]
    refraction_rad, antenna_rad = shift_sizes_rad(state["calibration"])
    antenna_rad = antenna_rad - FRONT_SHARE * refraction_rad * (refraction_rad >= CHANGED_WEATHER_RAD)
    if site["compares_radars"]:
        drifted = [name for name, index in radars.items() if antenna_rad[index] >= DRIFTED_RAD]
    else:  # the evidence is too weak to blame more than one
        least_rad = max(LEVEL_DRIFTED_RAD, BEYOND_TRAINING * site["usual_antenna_rad"])
        drifted = [radar_names[antenna_rad.argmax()]] if antenna_rad.max() >= least_rad else []

    warnings = _outside_warnings(state, radars, shifts_deg)
    misfit, in_feet = state["feed"]["misfit"], state["shares"]["outside"][Reason.HEIGHT_UNIT] >= NOTABLE_SHARE
    if in_feet:  # which explains all else
        warnings = warnings[:1]
    elif misfit:
        warnings = [
            f"The model does not fit this feed: {MISFITS[misfit]}, so nothing is corrected. "
            "Retrain on this site's recordings."
        ]
    elif state["radars"]["confirmed"] or not site["compares_radars"]:
        warnings += [
            f"Radar {name} has changed by more than live calibration can absorb; its tracks are `outside`. Retrain."
            for name in unfit
        ]
        warnings += [
            f"Radar {name}'s elevation has drifted since training. Live calibration absorbs it; have the radar checked."
            if site["compares_radars"]
            else f"Level flights show that a radar's elevation has drifted since training, most likely radar {name}'s. "
            "Live calibration absorbs a part of it; have the radars checked."
            for name in drifted
            if name not in unfit
        ]
        if refraction_rad >= max(CHANGED_WEATHER_RAD, BEYOND_TRAINING * site["usual_refraction_rad"]):
            warnings.append(
                "The weather has changed the radars' refraction since training. "
                "Live calibration absorbs most of it, and the bounds are wider."
            )
    counts = state["counts"]
    return Health(
        answers={status.name.lower(): int(counts["answers"][status]) for status in Status},
        outside={reason.name.lower(): int(counts["outside"][reason]) for reason in Reason if counts["outside"][reason]},
        tracks=int(np.count_nonzero(live)),
        evicted=int(state["table"]["evicted"]),
        model_fits=not (misfit or in_feet),
        refraction_shift_deg=round(math.degrees(shift_rad[REFRACTION]), 3),
        radar_shift_deg=shifts_deg,
        drifted_radars=drifted,
        unfit_radars=unfit,
        warnings=warnings,
    )


class WarningLog(list[str]):
    """Logs each warning once, and keeps it."""

    def once(self, *warnings: str) -> None:
        for warning in warnings:
            if warning not in self:
                self.append(warning)
                logging.getLogger("trackalt").warning(warning)
