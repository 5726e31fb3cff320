"""Bring the arrays of a model that an earlier release wrote to today's layouts.

Fields go by name. One that the file lacks takes its value from `OLD_VALUES`.
"""

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.records import Updates
from trackalt_edge.estimation.column_checks import COPY_M, Check
from trackalt_edge.estimation.imm import set_lost_mode
from trackalt_edge.site_model import NAMED_INPUT

# Each field that has been added since format 1, with the value that keeps a model without it was.
OLD_VALUES = {
    "compares_radars": False,
    "skipped_checks": 0,
    "alt_kick_m2": 0.0,
    "jump_lead": 0.0,
    "rise_lead": 0.0,
    "new_alt_source": 0,
    "usual_refraction_rad": 0.0,
    "usual_antenna_rad": 0.0,
    "slow_mps": 0.0,
    "climb_widening": 0.0,
    "flat_bound_m": 0.0,
    "from_pressure": False,
    "made_up": False,
    "original": 0,
}

# Format 1 gave each feature by its position here.
_FORMAT_1_FEATURES = """
    innovation moved sigma noise slope climb climb_sigma surprise level_time unsettled correction track_gap
    slow_track_gap climb_gap mode_weight_0 mode_weight_1 mode_weight_2 mode_weight_3 mode_gap_0 mode_gap_1 mode_gap_2
    mode_gap_3 drift_0 drift_1 drift_2 interval youth plot_age tracker_jump tracker_sigma elevation range alt speed turn
    speedup cos_aspect broadside snr east north v_east v_north v_up plot_gap cos_azimuth sin_azimuth radar hindsight
    hindsight_level level mean_error mean_sigma last_error fill
"""


def by_name(stored: NDArray[np.void], dtype: np.dtype) -> NDArray[np.void]:
    """The stored records in today's layout. A field that has grown keeps its old values first."""
    array = np.zeros(len(stored), dtype)
    for name in dtype.names or ():
        if name in (stored.dtype.names or ()):
            array[name][tuple(map(slice, stored[name].shape))] = stored[name]
        else:
            array[name] = OLD_VALUES[name]
    return array


def format_1_inputs(stored: NDArray[np.void]) -> NDArray[np.void]:
    names = _FORMAT_1_FEATURES.split()
    return np.array([(names[position], *scaling) for position, *scaling in stored.tolist()], NAMED_INPUT)


def complete_format_1_site(site: NDArray[np.void], stored: NDArray[np.void], sample: Updates) -> None:
    """Derive the fields that format 1 held in another form, or that follow from what it held."""
    known = int(stored["alt_sources"][0])
    site["new_alt_source"] = [bool(known and source and not known >> source & 1) for source in range(256)]
    # It calibrated only by comparing radars, so without that `self_calibrates` was false whatever had been asked for.
    site["compares_radars"] = site["self_calibrates"]
    site["self_calibrates"] |= site["uses_physics"] & ~site["uses_plots"]
    if np.mean(abs(sample["plot_alt_m"] - sample["alt_m"]) <= COPY_M) > 0.5:
        site["skipped_checks"] = 1 << Check.DEAD_PLOTS
    set_lost_mode(site[0])
