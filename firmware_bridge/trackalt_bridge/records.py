"""Track updates and answers, as the structured arrays that cross every boundary."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# In compiled code a record's fields are attributes, which no type can say. So each record's name stands for `Any`.
Update: TypeAlias = Any
Updates: TypeAlias = NDArray[np.void]
Answer: TypeAlias = Any
Answers: TypeAlias = NDArray[np.void]
Floats: TypeAlias = NDArray[np.float64]
Bytes: TypeAlias = NDArray[np.uint8]

# Room for a UUID with a prefix. Ids are UTF-8, padded with zero bytes.
TRACK_ID_BYTES = 64
# Track ids get reused: after this much silence, the same id is another track.
NEW_TRACK_AFTER_S = 60.0
# A track with no new plot for this long is coasting: it is longer than two turns of a slow surveillance radar.
COASTING_AFTER_S = 25.0
# Plot ages are coarse (a quarter of a second in ASTERIX), so one plot's time wobbles from report to report.
SAME_PLOT_S = 0.5
# `window_error_m` is the mean over this many updates.
WINDOW_UPDATES = 16
# `bound95_m` is this many sigmas.
SIGMAS_95 = 1.96

REQUIRED_COLUMNS = ("time", "track_id", "lat_deg", "lon_deg", "alt_m")
OPTIONAL_COLUMNS = (
    "v_east_mps",
    "v_north_mps",
    "v_up_mps",
    "alt_sigma_m",
    "radar_id",
    "snr_db",
    "plot_alt_m",
    "plot_time",
)
UPDATE_COLUMNS = REQUIRED_COLUMNS + OPTIONAL_COLUMNS
ANSWER_NUMBERS = ("correction_m", "corrected_alt_m", "bound95_m", "error_m", "window_error_m")
ANSWER_COLUMNS = ("time", "track_id", *ANSWER_NUMBERS, "status")


class Status(IntEnum):
    """How far an answer can be trusted. On a line it is the name in lower case.

    From `OUTSIDE` on, a display is given no altitude.
    """

    OK = 0
    WARMING = 1
    COASTING = 2
    OUTSIDE = 3
    LATE = 4
    UNUSABLE = 5


# An absent number is NaN. Time and position are always there; an update with no `alt_m` is answered `unusable`.
UPDATE = np.dtype(
    [
        ("track_id", "u1", (TRACK_ID_BYTES,)),
        *((name, "f8") for name in UPDATE_COLUMNS if name != "track_id"),
        ("checked", "?"),  # it came with a checksum, so its answer gets one
        ("coasting", "?"),  # the tracker says that it has no new plot
        ("ended", "?"),  # the tracker says that this is the track's last update
        ("alt_source", "u1"),  # 0 where the format has no such field; from CAT062, 1 + SRC of I062/080
        ("made_up", "?"),  # the tracker marks it as simulated or a test: it is answered, but teaches nothing
        ("original", "u4"),  # see `Originals`
    ],
    align=True,
)

# The numbers are rounded to 0.1 m, so that every format carries the same values. They are NaN when `unusable`.
ANSWER = np.dtype(
    [
        ("track_id", "u1", (TRACK_ID_BYTES,)),
        ("time", "f8"),
        *((name, "f8") for name in ANSWER_NUMBERS),
        ("status", "u1"),
        ("checked", "?"),
    ],
    align=True,
)


def blank_updates(count: int) -> Updates:
    """Updates with every number absent."""
    updates = np.zeros(count, UPDATE)
    for name in UPDATE_COLUMNS:
        if name != "track_id":
            updates[name] = np.nan
    return updates


def track_ids(records: NDArray[np.void]) -> NDArray[np.bytes_]:
    """The ids of updates or answers, as byte strings that share the records' memory."""
    return records["track_id"].view(f"S{TRACK_ID_BYTES}")[:, 0]


def fields_present(updates: Updates) -> list[str]:
    """The optional columns that hold at least one value."""
    return [name for name in OPTIONAL_COLUMNS if np.isfinite(updates[name]).any()]


def joined(chunks: Iterable[NDArray[np.void]], dtype: np.dtype) -> NDArray[np.void]:
    """Chunks of records as one array, which may be empty."""
    return np.concatenate([np.zeros(0, dtype), *chunks], dtype=dtype)
