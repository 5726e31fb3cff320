"""Write updates as CAT062, as a tracker would, for the harness, tests and benchmarks."""

import math

from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PRESSURE, RADAR
from trackalt_bridge.records import Updates, track_ids
from trackalt_bridge.units import DAY_S
from trackalt_bridge.wire.asterix import fields
from trackalt_bridge.wire.asterix.items import TRACKS

_NUMBERS = (
    *("time", "lat_deg", "lon_deg", "alt_m", "v_east_mps", "v_north_mps", "v_up_mps", "alt_sigma_m"),
    *("radar_id", "plot_alt_m", "plot_time"),
)
_DAY_STEPS = round(DAY_S / fields.TIME_STEP_S)


def encode_updates(updates: Updates, source: int = 1, altitude: str = RADAR) -> bytes:
    """One block for each update, from the tracker 256·SAC + SIC.

    CAT062 has no date and no SNR, and a radar id that does not fit 16 bits is left out. `altitude` says which item
    carries `alt_m`: I062/130, or the flight level I062/136.
    """
    columns = [updates[name].tolist() for name in (*_NUMBERS, "alt_source", "ended", "coasting", "made_up")]
    return b"".join(
        _block(source, altitude == PRESSURE, _track_number(id), row[: len(_NUMBERS)], _status(*row[len(_NUMBERS) :]))
        for id, row in zip(track_ids(updates).tolist(), zip(*columns, strict=True), strict=True)
    )


def _track_number(id: bytes) -> int:
    if not id.isdigit() or int(id) > 0xFFFF:
        raise InputError(
            f"Track id {id.decode(errors='replace')!r} cannot be sent as ASTERIX, whose track numbers are 0 to 65535. "
            "Renumber the tracks, or use another format."
        )
    return int(id)


def _status(alt_source: int, ended: bool, coasting: bool, made_up: bool) -> bytes:
    first = max(alt_source - 1, 0) << 2
    flags = made_up << 7 | ended << 6
    return bytes([first | 1, flags | 1, 1, coasting << 7] if flags or coasting else [first])


def _signed(value: float, step: float, size: int = 2) -> bytes:
    """Empty if the value is absent or does not fit."""
    if not abs(value) / step < 2 ** (8 * size - 1) - 1:
        return b""
    return round(value / step).to_bytes(size, signed=True)


def _saturating(value: float, step: float) -> bytes:
    return b"" if math.isnan(value) else bytes([round(min(max(value / step, 0), 255))])


def _compound(items: dict[int, bytes]) -> bytes:
    """An FSPEC and the items that are not empty, which are numbered from 1 and in order."""
    numbers = [number - 1 for number, item in items.items() if item]
    if not numbers:
        return b""
    fspec = bytearray(b"\1" * (numbers[-1] // 7) + b"\0")
    for number in numbers:
        fspec[number // 7] |= 0x80 >> number % 7
    return bytes(fspec) + b"".join(items.values())


def _block(source: int, pressure: bool, track_number: int, numbers: tuple[float, ...], status: bytes) -> bytes:
    time, lat_deg, lon_deg, alt_m, east_mps, north_mps, up_mps, sigma_m, radar_id, plot_alt_m, plot_time = numbers
    lon_deg = (lon_deg + 180) % 360 - 180
    velocity = _signed(east_mps, fields.VELOCITY_STEP_MPS) + _signed(north_mps, fields.VELOCITY_STEP_MPS)
    radar = int(radar_id).to_bytes(2) if 0 <= radar_id <= 0xFFFF else b""
    record = _compound(
        {
            1: source.to_bytes(2),
            4: (round(time / fields.TIME_STEP_S) % _DAY_STEPS).to_bytes(3),
            5: _signed(lat_deg, fields.POSITION_STEP_DEG, 4) + _signed(lon_deg, fields.POSITION_STEP_DEG, 4),
            7: velocity if len(velocity) == 4 else b"",
            12: track_number.to_bytes(2),
            13: status,
            14: _compound({2: _saturating(time - plot_time, fields.AGE_STEP_S)}),
            17: _signed(alt_m, fields.FLIGHT_LEVEL_STEP_M) if pressure else b"",
            18: b"" if pressure else _signed(alt_m, fields.ALTITUDE_STEP_M),
            20: _signed(up_mps, fields.CLIMB_STEP_MPS),
            27: _compound({4: _saturating(sigma_m, fields.ALTITUDE_STEP_M)}),
            28: _compound({1: radar, 3: _signed(plot_alt_m, fields.PLOT_HEIGHT_STEP_M)}),
        }
    )
    return bytes([TRACKS]) + (3 + len(record)).to_bytes(2) + record
