"""Turn cells into records by a column map, for files and lines alike."""

from collections.abc import Callable, Collection
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.columns.column_map import (
    OURS,
    POLAR_POSITION,
    POSITION,
    REQUIRED,
    SENSOR_VELOCITY,
    Column,
    FileKind,
    units_of,
    utc_offset_s,
)
from trackalt_bridge.columns.polar import Pose, SensorFrame
from trackalt_bridge.columns.spellings import Clock, Seconds, is_on_ground, plain_name
from trackalt_bridge.faults import Faults
from trackalt_bridge.records import TRACK_ID_BYTES, UPDATE, Floats, Updates, track_ids
from trackalt_bridge.truth_points import NoTruth
from trackalt_bridge.units import DAY_S
from trackalt_bridge.values import UNDATED_BELOW_S, encoded_track_id, radar_id

Value = TypeVar("Value")
Records = NDArray[np.void]

_TEXTS = ("_id", "ground")
_UNIT_WORDS = {"m": "metres", "deg": "decimal degrees", "mps": "metres per second", "db": "decibels", "fix": "the fix"}


# The parser of lines compiles these two functions.
def is_coded_absent(alt: float | Floats) -> Any:
    """Of an altitude in the vendor's unit: 99999 ft is a placeholder, though it is only 30 km."""
    return (np.abs(alt) == 99_999) | (np.abs(alt) == 999_999) | (alt == -9_999)


def past_midnight(time: Seconds, utc_offset_s: float) -> Seconds:
    """A local time of day, whose zone has taken it back before midnight, comes late in the day."""
    return time + DAY_S * ((time < 0) & (time >= -utc_offset_s))


class Cells(Protocol):
    """Some rows of text, by the plain names of their columns. An absent number is NaN."""

    def __len__(self) -> int: ...

    def __contains__(self, name: str) -> bool: ...

    def numbers(self, name: str, unit: str) -> Floats: ...

    def times(self, name: str, clock: Clock) -> Floats: ...

    def labels(self, name: str, read: Callable[[str], Value]) -> tuple[list[Value], NDArray[np.int32]]:
        """What `read` makes of the texts, and each row's index into that. `read` refuses one with ValueError."""


class Mapping:
    """Where each of our columns comes from: as `mapped` says, or else from the column of its own name."""

    def __init__(self, kind: FileKind, mapped: dict[str, Column] | None = None) -> None:
        self.kind, self.mapped = kind, mapped or {}
        computed = POSITION if "range_m" in self.mapped else ()
        self._sources = {name: Column("" if name in computed else name) for name in OURS[kind]} | self.mapped
        self.columns = {name: plain_name(source.column) for name, source in self._sources.items()}
        self.dates = {name: plain_name(source.date) for name, source in self.mapped.items() if source.date}
        dates = list(self.dates.values())
        self.numeric = [column for name, column in self.columns.items() if column and not name.endswith(_TEXTS)]
        self.textual = [column for name, column in self.columns.items() if column and name.endswith(_TEXTS)] + dates
        wanted = (self.columns[name] for name in (*REQUIRED[kind], *self.mapped))
        self.needed = list(dict.fromkeys(name for name in (*wanted, *dates) if name))
        self._fixed_frame: SensorFrame | None = None  # of a sensor that stands still, worked out once

    def missing(self, names: Collection[str]) -> list[str]:
        return [name for name in self.needed if name not in names]

    def fits(self, names: Collection[str]) -> bool:
        """Whether a table with these columns is the vendor's, and has all that is needed."""
        return self.is_for(names) and not self.missing(names)

    def is_for(self, names: Collection[str]) -> bool:
        """Whether a table with these columns is the vendor's, and not one in our own."""
        if any(name not in names for name in REQUIRED[self.kind]):
            return bool(self.mapped)
        replaces_ours = any(self._sources[name].value is not None for name in REQUIRED[self.kind])
        return bool(self.mapped) and not self.missing(names) and not replaces_ours

    def updates(self, cells: Cells) -> Updates:
        updates = self.filled(UPDATE, cells)
        ids, indices = self.labels("track_id", cells, encoded_track_id)
        track_ids(updates)[:] = np.array(ids, f"S{TRACK_ID_BYTES}")[indices]
        self.derive(updates, lambda name: self.numbers(name, cells))
        return updates

    def derive(self, updates: Updates, numbers: Callable[[str], Floats]) -> None:
        """Set the positions and velocities that are given in polar form. `numbers` are in our units."""
        if "range_m" in self.mapped:
            self._place(updates, numbers)
        if "speed_mps" in self.mapped:
            speed_mps, heading_rad = numbers("speed_mps"), np.radians(numbers("heading_deg"))
            if "climb_deg" in self.mapped:
                climb_rad = np.radians(numbers("climb_deg"))
                if "v_up_mps" not in self.mapped:
                    updates["v_up_mps"] = speed_mps * np.sin(climb_rad)
                speed_mps = speed_mps * np.cos(climb_rad)
            updates["v_east_mps"] = speed_mps * np.sin(heading_rad)
            updates["v_north_mps"] = speed_mps * np.cos(heading_rad)

    def truth_faults(self, cells: Cells) -> Faults:
        """The rows of a truth log that its `fix` and `ground` columns rule out."""
        faults: Faults = []
        if (fix := self.mapped.get("fix")) and fix.at_least is not None:
            faults.append((NoTruth.NO_FIX, ~(self.numbers("fix", cells) >= fix.at_least)))
        if "ground" in self.mapped:
            grounded, indices = self.labels("ground", cells, is_on_ground)
            faults.append((NoTruth.GROUND, np.array(grounded, bool)[indices]))
        return faults

    def filled(self, dtype: np.dtype, cells: Cells) -> Records:
        """Records with every float field set, in our units."""
        records = np.zeros(len(cells), dtype)
        for name in dtype.names or ():
            if dtype[name] != np.float64:
                continue
            if name not in self.mapped and self.columns.get(name, "") not in cells:
                records[name] = np.nan
            elif name == "radar_id":
                numbers, indices = self.labels(name, cells, radar_id)
                records[name] = np.array(numbers)[indices]
            else:
                records[name] = self._times(name, cells) if name.endswith("time") else self.numbers(name, cells)
        return records

    def labels(self, name: str, cells: Cells, read: Callable[[str], Value]) -> tuple[list[Value], NDArray[np.int32]]:
        if (value := self._sources[name].value) is not None:
            return [read(str(value))], np.zeros(len(cells), np.int32)
        return cells.labels(self.columns[name], read)

    def _place(self, updates: Updates, numbers: Callable[[str], Floats]) -> None:
        """Set the positions, and velocities along the sensor's axes, from what the sensor measured."""
        frame = self._fixed_frame or self._frame(len(updates), numbers)
        position = frame.position(*map(numbers, POLAR_POSITION))
        updates["lat_deg"], updates["lon_deg"], updates["alt_m"] = position
        if "v_forward_mps" in self.mapped:
            forward, right, above = map(numbers, SENSOR_VELOCITY)
            velocity = frame.east_north_up(forward, right, above, *position[:2])
            updates["v_east_mps"], updates["v_north_mps"], updates["v_up_mps"] = velocity

    def _frame(self, count: int, numbers: Callable[[str], Floats]) -> SensorFrame:
        names = [f"sensor_{part}" for part in Pose._fields]
        pose = [numbers(name) if name in self.mapped else np.zeros(count) for name in names]
        if not count or any(self.columns.get(name) for name in names):
            return SensorFrame(Pose(*pose))
        self._fixed_frame = SensorFrame(Pose(*(part[:1] for part in pose)))
        return self._fixed_frame

    def numbers(self, name: str, cells: Cells) -> Floats:
        source = self._sources[name]
        if source.value is not None:
            values = np.full(len(cells), float(source.value))
        else:
            values = cells.numbers(self.columns[name], source.unit or _UNIT_WORDS[name.rpartition("_")[2]])
        if self.has_codes(name):
            values = np.where(is_coded_absent(values), np.nan, values)
        if source.unit or source.negate:
            with np.errstate(over="ignore"):
                values = values * self.factor(name)
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values

    def has_codes(self, name: str) -> bool:
        return bool(self._sources[name].unit) and name.endswith("alt_m")

    def factor(self, name: str) -> float:
        source = self._sources[name]
        return units_of(name).get(source.unit, 1.0) * (-1 if source.negate else 1)

    def clock(self, name: str) -> Clock:
        source = self._sources[name]
        return Clock(
            round(1 / self.factor(name)), utc_offset_s(source.utc_offset), source.date_format, name in self.mapped
        )

    def _times(self, name: str, cells: Cells) -> Floats:
        clock = self.clock(name)
        time = cells.times(self.columns[name], clock)
        if date := self.dates.get(name):
            days, indices = cells.labels(date, clock.midnight_s)
            time = np.where(time < UNDATED_BELOW_S, time + np.array(days)[indices], time)
        elif clock.utc_offset_s:
            time = past_midnight(time, clock.utc_offset_s)
        return np.where(np.isinf(time), np.nan, time)
