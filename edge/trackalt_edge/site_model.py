"""What training learns about a site, laid out for compiled code. The model file stores these arrays."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

MAX_RADARS = 16
ELEVATION_KNOTS = 256
SURFACE_TERMS = 16
PLOT_NOISE_TERMS = 12
TRACK_NOISE_TERMS = 7
MODES = 5  # of vertical motion: level, a slow drift, a steady climb or descent, a manoeuvre, and a lost track
COVERAGE_CELLS = 32
DRIFT_TIMES = 3  # running means of the innovation


class Stage(IntEnum):
    """How much of the pipeline makes the correction, from the simplest up."""

    NONE = 0
    CONSTANT = 1
    PHYSICS = 2
    NETWORK = 3


RADAR = np.dtype(
    [
        ("radar_id", "f8"),
        ("position_m", "f8", (3,)),  # Earth-centred, as are the three axes
        ("east", "f8", (3,)),
        ("north", "f8", (3,)),
        ("up", "f8", (3,)),
        ("has_plots", "?"),  # training saw enough of its plots to fit them
        ("usual_surprise", "f8"),  # mean squared innovation of its plots in training, in sigmas
        # Elevation error in radians: for each elevation knot, the weights of `surface.bias_terms`.
        ("plot_surface", "f4", (ELEVATION_KNOTS, SURFACE_TERMS)),
        ("track_surface", "f4", (ELEVATION_KNOTS, SURFACE_TERMS)),  # this radar's share of the tracker's error
        ("plot_noise", "f8", (2, PLOT_NOISE_TERMS)),  # without SNR, and with it
    ],
    align=True,
)
Radar: TypeAlias = Any
Radars: TypeAlias = NDArray[np.void]

SITE = np.dtype(
    [
        # What the model was trained on.
        ("from_pressure", "?"),  # the altitudes are pressure altitudes, and all else here is about what the air leaves
        ("uses_physics", "?"),
        ("uses_plots", "?"),
        ("uses_radar_id", "?"),
        ("uses_snr", "?"),
        ("uses_velocity", "?"),
        ("uses_climb", "?"),
        ("uses_sigma", "?"),
        ("self_calibrates", "?"),
        ("compares_radars", "?"),  # to that end; otherwise it goes by level flights
        ("skipped_checks", "i8"),  # a bit for each `column_checks.Check`
        ("stage", "i8"),
        # The tracker as a whole.
        ("constant_m", "f8"),  # mean correction
        ("tracker_rmse_m", "f8"),
        ("range_scale_m", "f8"),  # a typical range, so that range terms are near 1 for any radar
        ("track_noise", "f8", (2, TRACK_NOISE_TERMS)),  # without the tracker's own sigma, and with it
        # The vertical filter.
        ("switch_per_s", "f8", (MODES, MODES)),  # from, to
        ("alt_noise_m2ps", "f8", (MODES,)),
        ("climb_noise_m2ps3", "f8", (MODES,)),
        ("climb_decay_per_s", "f8", (MODES,)),
        ("climb_kick_m2ps2", "f8", (MODES,)),  # variance that entering the mode adds to the climb rate
        ("alt_kick_m2", "f8", (MODES,)),  # and to the altitude
        ("start_mode", "f8", (MODES,)),
        ("start_climb_m2ps2", "f8"),
        ("start_spread", "f8"),
        ("noise_scale", "f8"),
        ("outlier_share", "f8"),
        ("slope_trust", "f8"),
        ("track_spread", "f8"),
        ("track_overlap", "f8"),
        ("jump_lead", "f8"),  # how much of the tracker's latest jump is added to it, to undo its smoothing
        ("rise_lead", "f8"),  # the same of its latest rise beyond the filter's
        # What training covered: (lowest, highest) pairs, and a map in the first radar's east and north.
        ("alt_span_m", "f8", (2,)),
        ("speed_span_mps", "f8", (2,)),
        ("slow_mps", "f8"),  # few flights with truth were slower
        ("climb_span_mps", "f8", (2,)),
        ("snr_span_db", "f8", (2,)),
        ("new_alt_source", "u1", (256,)),  # for each `alt_source`; all zero if training's format had no such field
        ("east_span_m", "f8", (2,)),
        ("north_span_m", "f8", (2,)),
        ("covered", "u1", (COVERAGE_CELLS, COVERAGE_CELLS)),
        ("reach_m", "f8"),  # no correction farther than this from the nearest radar
        ("jump_m", "f8"),  # a track that strays farther in one update is implausible
        ("alt_jump_m", "f8"),
        ("usual_refraction_rad", "f8"),  # about the furthest that the live calibration moves on the training days
        ("usual_antenna_rad", "f8"),
        # Calibrated after quantization.
        ("validated", "?"),  # some flights could be held out
        ("bound_scale", "f8"),
        ("fallback_bound_scale", "f8"),
        ("climb_widening", "f8"),  # the share by which a steep climb's bound is wider than the CNN-LSTM has it
        ("flat_bound_m", "f8"),  # if not zero, the bound for all: held-out flights bore out nothing finer
    ],
    align=True,
)
Site: TypeAlias = Any
Sites: TypeAlias = NDArray[np.void]

# Training picks its inputs by these groups. Model files refer to features by name, so a name's meaning is frozen.
FEATURE_GROUPS = {
    "filter": (
        *("innovation", "moved", "sigma", "noise", "slope", "climb", "climb_sigma", "surprise", "level_time"),
        *("unsettled", "correction", "track_gap", "slow_track_gap", "climb_gap", "climb_change"),
    ),
    "modes": ("mode_weight", "mode_gap", "drift"),
    "levels": ("on_level", "level_pull"),
    "update": ("interval", "youth", "plot_age", "tracker_jump", "tracker_sigma", "elevation", "range"),
    "motion": ("alt", "speed", "turn", "speedup"),
    "aspect": ("cos_aspect", "broadside"),
    "snr": ("snr",),
    # These let a network learn usual routes. Only a network with no physics stage needs them.
    "raw": ("east", "north", "v_east", "v_north", "v_up", "plot_gap", "cos_azimuth", "sin_azimuth", "radar"),
    "window": ("hindsight", "hindsight_level", "level", "mean_error", "mean_sigma", "last_error", "fill"),
}
_SHAPES = {"mode_weight": (MODES,), "mode_gap": (MODES,), "drift": (DRIFT_TIMES,)}
FEATURES = np.dtype([(name, "f4", _SHAPES.get(name, ())) for group in FEATURE_GROUPS.values() for name in group])
Features: TypeAlias = Any
FEATURE_NAMES = [
    f"{name}_{index}" if name in _SHAPES else name
    for name in FEATURES.names or ()
    for index in range(*_SHAPES.get(name, (1,)))
]
FEATURE_COUNT = len(FEATURE_NAMES)

# One input of a network: which feature it is, and how that maps to [-1, 1].
INPUT = np.dtype([("feature", "i4"), ("centre", "f4"), ("gain", "f4")])
Input: TypeAlias = Any
Inputs: TypeAlias = NDArray[np.void]
NAMED_INPUT = np.dtype([("name", "U32"), ("centre", "f4"), ("gain", "f4")])  # as a model file holds it


@dataclass
class SiteModel:
    """The float part of a model. `site` holds one record."""

    site: NDArray[np.void]
    radars: NDArray[np.void]
    step_inputs: NDArray[np.void]
    window_inputs: NDArray[np.void]

    def copy(self) -> "SiteModel":
        """A model that can be changed without touching this one."""
        return SiteModel(self.site.copy(), self.radars.copy(), self.step_inputs.copy(), self.window_inputs.copy())
