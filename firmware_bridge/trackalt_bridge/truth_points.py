"""What a decoder of truth makes of one message: a point, or the reason why the message is no truth."""

import math
from enum import StrEnum
from typing import NamedTuple

# More aircraft than are in the air at once, worldwide.
MAX_AIRCRAFT = 1 << 15
# A hovering drone's speed reads a little above zero.
MOVING_MPS = 2.0
STALE = "stale repeat of a position"
PRESSURE_ONLY = "pressure altitude only"


class Point(NamedTuple):
    """Where an aircraft says that it was. What it does not say is NaN, and no value has been checked."""

    aircraft_id: str
    time: float
    lat_deg: float
    lon_deg: float
    alt_m: float = math.nan  # geometric; over the ellipsoid, where the format says
    pressure_alt_m: float = math.nan
    speed_mps: float = math.nan
    msl_alt_m: float = math.nan  # geometric, over mean sea level
    heard_time: float = math.nan  # when it was logged, which tells the first of repeats


class NoTruth(StrEnum):
    """The values are the words under which such messages are counted."""

    DAMAGED = "damaged entry"
    CUT_LINE = "line cut short"
    CUT_FILE = "file cut short"
    NOT_SBS = "not a MSG line"
    NO_POSITION = "a kind of message with no position"
    NO_FIX = "no fix"
    FIX_2D = "2D fix"
    SIMULATED = "simulated"
    SPARE_RECEIVER = "from a receiver not in use"
    GROUND = "on the ground"
    MLAT = "MLAT"
    TISB = "TIS-B"
    RADAR = "position from a radar"


def nan_if_absent(value: float | str | None) -> float:
    """A decoded JSON value, of which only a number counts."""
    return value if isinstance(value, float) else math.nan
