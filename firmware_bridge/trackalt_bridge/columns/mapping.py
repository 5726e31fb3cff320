"""Turn cells into records by a column map, for files and lines alike."""

import math
from collections.abc import Callable, Collection
from typing import Protocol, TypeVar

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
from trackalt_bridge.columns.spellings import Clock, is_on_ground, plain_name
from trackalt_bridge.faults import Faults
from trackalt_bridge.records import TRACK_ID_BYTES, UPDATE, Floats, Updates, track_ids
from trackalt_bridge.truth_points import NoTruth
from trackalt_bridge.units import DAY_S
from trackalt_bridge.values import ABSENT, UNDATED_BELOW_S, encoded_track_id, radar_id

Value = TypeVar("Value")
Records = NDArray[np.void]

_TEXTS = ("_id", "ground")
_UNIT_WORDS = {"m": "metres", "deg": "decimal degrees", "mps": "metres per second", "db": "decibels", "fix": "the fix"}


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
        self._names = {name: plain_name(source.column) for name, source in self._sources.items()}
        dates = [plain_name(source.date) for source in self.mapped.values() if source.date]
        self.numeric = [column for name, column in self._names.items() if column and not name.endswith(_TEXTS)]
        self.textual = [column for name, column in self._names.items() if column and name.endswith(_TEXTS)] + dates
        wanted = (self._names[name] for name in (*REQUIRED[kind], *self.mapped))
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
        if "range_m" in self.mapped:
            self._place(updates, cells)
        if "speed_mps" in self.mapped:
            speed_mps, heading_rad = self._numbers("speed_mps", cells), np.radians(self._numbers("heading_deg", cells))
            if "climb_deg" in self.mapped:
                climb_rad = np.radians(self._numbers("climb_deg", cells))
                if "v_up_mps" not in self.mapped:
                    updates["v_up_mps"] = speed_mps * np.sin(climb_rad)
                speed_mps = speed_mps * np.cos(climb_rad)
            updates["v_east_mps"] = speed_mps * np.sin(heading_rad)
            updates["v_north_mps"] = speed_mps * np.cos(heading_rad)
        return updates

    def truth_faults(self, cells: Cells) -> Faults:
        """The rows of a truth log that its `fix` and `ground` columns rule out."""
        faults: Faults = []
        if (fix := self.mapped.get("fix")) and fix.at_least is not None:
            faults.append((NoTruth.NO_FIX, ~(self._numbers("fix", cells) >= fix.at_least)))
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
            if name not in self.mapped and self._names.get(name, "") not in cells:
                records[name] = np.nan
            elif name == "radar_id":
                numbers, indices = self.labels(name, cells, radar_id)
                records[name] = np.array(numbers)[indices]
            else:
                records[name] = self._times(name, cells) if name.endswith("time") else self._numbers(name, cells)
        return records

    def labels(self, name: str, cells: Cells, read: Callable[[str], Value]) -> tuple[list[Value], NDArray[np.int32]]:
        if (value := self._sources[name].value) is not None:
            return [read(str(value))], np.zeros(len(cells), np.int32)
        return cells.labels(self._names[name], read)

    def _place(self, updates: Updates, cells: Cells) -> None:
        """Set the positions, and velocities along the sensor's axes, from what the sensor measured."""
        frame = self._fixed_frame or self._frame(cells)
        position = frame.position(*(self._numbers(name, cells) for name in POLAR_POSITION))
        updates["lat_deg"], updates["lon_deg"], updates["alt_m"] = position
        if "v_forward_mps" in self.mapped:
            forward, right, above = (self._numbers(name, cells) for name in SENSOR_VELOCITY)
            velocity = frame.east_north_up(forward, right, above, *position[:2])
            updates["v_east_mps"], updates["v_north_mps"], updates["v_up_mps"] = velocity

    def _frame(self, cells: Cells) -> SensorFrame:
        names = [f"sensor_{part}" for part in Pose._fields]
        pose = [self._numbers(name, cells) if name in self.mapped else np.zeros(len(cells)) for name in names]
        if not len(cells) or any(self._names.get(name) for name in names):
            return SensorFrame(Pose(*pose))
        self._fixed_frame = SensorFrame(Pose(*(part[:1] for part in pose)))
        return self._fixed_frame

    def _numbers(self, name: str, cells: Cells) -> Floats:
        source = self._sources[name]
        if source.value is not None:
            values = np.full(len(cells), float(source.value))
        else:
            values = cells.numbers(self._names[name], source.unit or _UNIT_WORDS[name.rpartition("_")[2]])
        if source.unit and name.endswith("alt_m"):  # 99999 ft is a placeholder, though it is only 30 km
            values = np.where(np.isin(np.abs(values), (99_999, 999_999)) | (values == -9_999), np.nan, values)
        if source.unit or source.negate:
            with np.errstate(over="ignore"):
                values = values * (units_of(name).get(source.unit, 1.0) * (-1 if source.negate else 1))
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values

    def _times(self, name: str, cells: Cells) -> Floats:
        source = self._sources[name]
        ticks_per_s = round(1 / units_of(name).get(source.unit, 1.0))
        clock = Clock(ticks_per_s, utc_offset_s(source.utc_offset), source.date_format, name in self.mapped)
        time = cells.times(self._names[name], clock)
        if source.date:
            date = plain_name(source.date)
            days, indices = cells.labels(date, lambda text: math.nan if text in ABSENT else clock.midnight_s(text))
            time = np.where(time < UNDATED_BELOW_S, time + np.array(days)[indices], time)
        elif clock.utc_offset_s:
            time = np.where((time < 0) & (time >= -clock.utc_offset_s), time + DAY_S, time)
        return np.where(np.isinf(time), np.nan, time)
