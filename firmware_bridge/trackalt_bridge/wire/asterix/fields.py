"""Turn the items of a CAT062 or CAT021 record into our fields, in SI units."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.jit import compiled
from trackalt_bridge.records import Update
from trackalt_bridge.units import DAY_S, FOOT_M
from trackalt_bridge.values import MAX_ALT_M, MIN_ALT_M
from trackalt_bridge.wire.asterix import items

# What the lowest bit of each item is worth.
TIME_STEP_S = 1 / 128
POSITION_STEP_DEG = 180 / 2**25
VELOCITY_STEP_MPS = 0.25
ALTITUDE_STEP_M = 6.25 * FOOT_M
CLIMB_STEP_MPS = ALTITUDE_STEP_M / 60
PLOT_HEIGHT_STEP_M = 25 * FOOT_M
AGE_STEP_S = 0.25
FLIGHT_LEVEL_STEP_M = 25 * FOOT_M
_ADSB_STEP_DEG, _ADSB_COARSE_STEP_DEG = 180 / 2**30, 180 / 2**23

# Both categories end at 150,000 ft. Above are placeholders, such as I021/140's "greater than".
_MAX_ALTITUDE_M = 24_000 * ALTITUDE_STEP_M
# SRC of I062/080: GNSS would leak the truth, and heights from coverage, speed or a default are guesses.
_UNUSABLE_SOURCES = 1 << 1 | 1 << 4 | 1 << 5 | 1 << 6

# Bits of I062/080's second byte, and of I062/340's TYP: SIM, RAB (a fixed transponder) and TST.
_SIMULATED_TRACK, _TRACK_ENDS, _MADE_UP_PLOT = 0x80, 0x40, 0x1C
# The two highest bits of I062/135: it is corrected to the local pressure, and the sign of the level that follows.
_QNH, _LEVEL_SIGN = 0x8000, 0x4000
# Bits of I021/040, byte by byte: RAB; GBS, SIM and TST, CL; NOGO and CPR.
_FIXED_TRANSPONDER, _GROUND, _SIMULATED_OR_TEST, _CONFIDENCE, _UNVALIDATED = 0x02, 0x40, 0x30, 0x06, 0x18
_SUSPECT_CONFIDENCE, _DUPLICATE_ADDRESS, _SURFACE_VEHICLE = 0x02, 1, 2

USABLE, NO_TIME, NO_TARGET, NO_POSITION, MADE_UP, ON_GROUND, SUSPECT = range(7)
FAULTS = {
    NO_TIME: "no valid time of day",
    NO_TARGET: "no track number or address",
    NO_POSITION: "no WGS-84 position",
    MADE_UP: "flagged as simulated or a test",
    ON_GROUND: "on the ground",
    SUSPECT: "flagged as suspect",
}

# What is known of a record besides its update. `target` is a track number, or an address under its type from I021/040.
ORIGIN = np.dtype(
    [*((name, "i4") for name in ("source", "target", "datagram", "fault", "start", "end")), ("pressure_alt_m", "f8")]
)
Origin: TypeAlias = Any
Origins: TypeAlias = NDArray[np.void]


@compiled
def unsigned(data: bytes, at: int, size: int) -> int:
    value = 0
    for offset in range(size):
        value = value << 8 | data[np.uint64(at + offset)]
    return value


@compiled
def _quantity(data: bytes, at: int, offset: int, size: int, step: float) -> float:
    """A signed number within the item at `at`, or NaN if the item is absent."""
    if not at:
        return math.nan
    sign = 1 << (8 * size - 1)
    return ((unsigned(data, at + offset, size) ^ sign) - sign) * step


@compiled
def _status_part(data: bytes, at: int, part: int) -> int:
    """One byte of an extended item, or 0 if the item ends before it."""
    if not at:
        return 0
    for offset in range(part):
        if not data[at + offset] & 1:
            return 0
    return data[at + part]


@compiled
def _write_number(number: int, text: NDArray[np.uint8]) -> None:
    digits = 1 + (number > 9) + (number > 99) + (number > 999) + (number > 9999)
    for place in range(5):
        text[place] = 0
    for place in range(digits - 1, -1, -1):
        text[place] = 48 + number % 10
        number //= 10


@compiled
def _unless_placeholder(alt_m: float) -> float:
    return alt_m if MIN_ALT_M <= alt_m <= _MAX_ALTITUDE_M else math.nan


@compiled
def _pressure_alt_m(data: bytes, found: NDArray[np.int64]) -> float:
    """A track's measured flight level, or else its calculated one, where that is over the standard pressure too."""
    measured_m = _unless_placeholder(_quantity(data, found[items.FLIGHT_LEVEL], 0, 2, FLIGHT_LEVEL_STEP_M))
    if not (math.isnan(measured_m) and found[items.TRACKED_LEVEL]):
        return measured_m
    bits = unsigned(data, found[items.TRACKED_LEVEL], 2)
    return math.nan if bits & _QNH else _unless_placeholder(((bits ^ _LEVEL_SIGN) - _LEVEL_SIGN) * FLIGHT_LEVEL_STEP_M)


@compiled
def _take_pressure(update: Update, pressure_alt_m: float) -> None:
    """The source, the sigma and the plot's height all describe the geometric altitude."""
    update.alt_m, update.alt_source = pressure_alt_m, 0
    update.alt_sigma_m = update.plot_alt_m = math.nan


@compiled
def _read_track(data: bytes, found: NDArray[np.int64], update: Update) -> None:
    update.v_east_mps = _quantity(data, found[items.VELOCITY], 0, 2, VELOCITY_STEP_MPS)
    update.v_north_mps = _quantity(data, found[items.VELOCITY], 2, 2, VELOCITY_STEP_MPS)
    update.v_up_mps = _quantity(data, found[items.CLIMB], 0, 2, CLIMB_STEP_MPS)
    sigma, radar, status = found[items.ALTITUDE_SIGMA], found[items.RADAR], found[items.STATUS]
    update.alt_sigma_m = data[sigma] * ALTITUDE_STEP_M if sigma else math.nan
    update.radar_id = unsigned(data, radar, 2) if radar else math.nan
    update.snr_db = math.nan
    # Unsigned up to edition 1.18, but no real height reaches the sign bit.
    height_m = _quantity(data, found[items.PLOT_HEIGHT], 0, 2, PLOT_HEIGHT_STEP_M)
    update.plot_alt_m = height_m if MIN_ALT_M <= height_m <= MAX_ALT_M else math.nan

    # /340 describes the latest plot, so its age is the least of the radars' ages.
    age = 256
    for slot in range(items.PSR_AGE, items.MODE_S_AGE + 1):
        if found[slot]:
            age = min(age, data[found[slot]])
    update.plot_time = update.time - age * AGE_STEP_S if age < 256 else math.nan

    alt_source = _status_part(data, status, 0) >> 2 & 7
    update.alt_source = 1 + alt_source if status else 0
    if _UNUSABLE_SOURCES >> alt_source & 1:
        update.alt_m = math.nan
    update.ended = _status_part(data, status, 1) & _TRACK_ENDS != 0
    plot_type = _status_part(data, found[items.PLOT_TYPE], 0)
    update.made_up = _status_part(data, status, 1) & _SIMULATED_TRACK != 0 or plot_type & _MADE_UP_PLOT != 0
    update.coasting = _status_part(data, status, 3) & 0x80 != 0


@compiled
def _truth_fault(data: bytes, descriptor: int) -> int:
    """What the ground station says against a CAT021 report."""
    first, second = _status_part(data, descriptor, 0), _status_part(data, descriptor, 1)
    if first & _FIXED_TRANSPONDER or second & _SIMULATED_OR_TEST:
        return MADE_UP
    if second & _GROUND or first >> 5 == _SURFACE_VEHICLE:
        return ON_GROUND
    doubted = second & _CONFIDENCE == _SUSPECT_CONFIDENCE or _status_part(data, descriptor, 2) & _UNVALIDATED != 0
    return SUSPECT if doubted or first >> 5 == _DUPLICATE_ADDRESS else USABLE


@compiled
def read_record(
    data: bytes, category: int, pressure: bool, found: NDArray[np.int64], update: Update, origin: Origin
) -> None:
    """Fill in an update, timed in seconds of the day. CAT021 gives time, position and altitude, or a lone height.

    With `pressure`, a track's altitude is its pressure altitude.
    """
    time, target, position = (
        found[items.TIME] or found[items.RECEPTION_TIME],
        found[items.TARGET],
        found[items.POSITION],
    )
    unplaced = category == items.ADSB and not (position or found[items.COARSE_POSITION])
    if unplaced:
        time = found[items.VELOCITY_TIME]
    update.time = unsigned(data, time, 3) * TIME_STEP_S if time else math.nan
    update.alt_m = _unless_placeholder(_quantity(data, found[items.ALTITUDE], 0, 2, ALTITUDE_STEP_M))
    origin.source = unsigned(data, found[items.SOURCE], 2)
    if category == items.TRACKS or position:
        step_deg = POSITION_STEP_DEG if category == items.TRACKS else _ADSB_STEP_DEG
        update.lat_deg = _quantity(data, position, 0, 4, step_deg)
        update.lon_deg = _quantity(data, position, 4, 4, step_deg)
    else:
        update.lat_deg = _quantity(data, found[items.COARSE_POSITION], 0, 3, _ADSB_COARSE_STEP_DEG)
        update.lon_deg = _quantity(data, found[items.COARSE_POSITION], 3, 3, _ADSB_COARSE_STEP_DEG)

    if unplaced and math.isnan(update.alt_m):
        origin.fault = NO_POSITION
    elif not update.time < DAY_S + 1:  # a day may have a leap second
        origin.fault = NO_TIME
    elif not target:
        origin.fault = NO_TARGET
    elif not (unplaced or (abs(update.lat_deg) <= 90 and abs(update.lon_deg) <= 180)):
        origin.fault = NO_POSITION
    elif category == items.TRACKS:
        origin.fault, origin.target = USABLE, unsigned(data, target, 2)
        _write_number(origin.target, update.track_id)
        _read_track(data, found, update)
        origin.pressure_alt_m = _pressure_alt_m(data, found)
        if pressure:
            _take_pressure(update, origin.pressure_alt_m)
    else:
        address_type = _status_part(data, found[items.STATUS], 0) >> 5
        origin.pressure_alt_m = _quantity(data, found[items.FLIGHT_LEVEL], 0, 2, FLIGHT_LEVEL_STEP_M)
        origin.fault = _truth_fault(data, found[items.STATUS])
        origin.target = address_type << 24 | unsigned(data, target, 3)
