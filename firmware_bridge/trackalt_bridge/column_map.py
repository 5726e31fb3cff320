"""A vendor's column names and units in terms of ours, and the TOML file that states them."""

import difflib
import math
import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import DATUMS
from trackalt_bridge.records import REQUIRED_COLUMNS, TRACK_ID_BYTES, UPDATE_COLUMNS
from trackalt_bridge.spellings import DELIMITERS, plain_name, split_names
from trackalt_bridge.units import FOOT_M, KNOT_MPS

Kind: TypeAlias = Literal["tracks", "truth", "radars"]

TRUTH_COLUMNS = ("time", "aircraft_id", "lat_deg", "lon_deg", "alt_m")
RADAR_COLUMNS = ("radar_id", "lat_deg", "lon_deg", "alt_m")
OURS: dict[Kind, tuple[str, ...]] = {"tracks": UPDATE_COLUMNS, "truth": TRUTH_COLUMNS, "radars": RADAR_COLUMNS}
REQUIRED: dict[Kind, tuple[str, ...]] = OURS | {"tracks": REQUIRED_COLUMNS}
# With `climb_deg`, the speed is along the path; without, over the ground.
POLAR_VELOCITY = ("speed_mps", "heading_deg", "climb_deg")
MAPPABLE: dict[Kind, tuple[str, ...]] = {
    "tracks": (*UPDATE_COLUMNS, *POLAR_VELOCITY),
    "truth": (*TRUTH_COLUMNS, "speed_mps"),  # the speed tells a stale position from a hover
    "radars": RADAR_COLUMNS,
}

# By the ending of our column's name: what one of each unit is in ours.
UNITS = {
    "m": {"m": 1.0, "km": 1000.0, "cm": 0.01, "mm": 0.001, "ft": FOOT_M, "fl": 100 * FOOT_M},
    "mps": {"m/s": 1.0, "kt": KNOT_MPS, "km/h": 1 / 3.6, "mph": 0.44704, "ft/s": FOOT_M, "ft/min": FOOT_M / 60},
    "deg": {"deg": 1.0, "rad": 180 / math.pi, "deg*1e7": 1e-7},
    "time": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9},
    "db": {"db": 1.0},
    "id": {},
}
_SPELT_OUT = {
    **{"metres": "m", "meters": "m", "feet": "ft", "knots": "kt", "kts": "kt", "kn": "kt", "fpm": "ft/min"},
    **{"mps": "m/s", "degrees": "deg", "radians": "rad", "seconds": "s", "milliseconds": "ms"},
}
_UTC_OFFSET = re.compile(r"([+-])(0\d|1[0-4]):([0-5]\d)")


class Column(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Where one of our columns comes from: a vendor's `column`, or a constant `value`."""

    column: str = ""
    value: str | int | float | None = None
    unit: str = ""
    negate: bool = False
    date: str = ""  # the column with the date, where `column` has only the time of day
    date_format: str = ""  # for strptime
    utc_offset: str = ""  # of times that name no zone


class Layout(msgspec.Struct, frozen=True):
    """How a vendor's lines looked in training, so that they can be read without their header."""

    names: list[str]
    delimiter: str = ","
    decimal_comma: bool = False


class ColumnMap(msgspec.Struct, frozen=True, omit_defaults=True):
    """For each kind of table, the sources of our columns. A column that is not mapped goes by our own name."""

    tracks: dict[str, Column] = {}
    truth: dict[str, Column] = {}
    radars: dict[str, Column] = {}
    datum: str | None = None  # of the truth table
    sbs_utc_offset: str = ""  # SBS logs are in the receiver's local time
    layout: Layout | None = None  # of the tracks
    remembered: bool = False  # by a model, so that a table in our own columns is no mistake

    def section(self, kind: Kind) -> dict[str, Column]:
        return getattr(self, kind)

    def to_remember(self, layout: Layout | None) -> "ColumnMap":
        """What a model keeps. A datum with no columns is of one log, and must not be taken for the next one's."""
        datum = self.datum if self.truth else None
        return ColumnMap(self.tracks, self.truth, datum=datum, layout=layout or self.layout, remembered=True)


def units_of(name: str) -> dict[str, float]:
    return UNITS[name.rpartition("_")[2]]


def utc_offset_s(text: str) -> int:
    if not text:
        return 0
    if not (parts := _UTC_OFFSET.fullmatch(text)):
        raise ValueError(f'utc_offset is "{text}". Write it as "+02:00" or "-05:00"')
    return int(parts[1] + "60") * (60 * int(parts[2]) + int(parts[3]))


def load_column_map(path: Path) -> ColumnMap:
    try:
        sections = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f'{path} is not TOML in UTF-8: {error}. A line reads like: alt_m = "Height"') from None
    parsed: dict[str, Any] = {}
    for title, entries in sections.items():
        kind: Any = title.lower()
        if kind not in MAPPABLE or not isinstance(entries, dict) or kind in parsed:
            raise InputError(f'{path} has "{title}". Put each line under one [tracks], [truth] or [radars].')
        parsed[kind] = {}
        for key, entry in entries.items():
            name = key.lower()
            try:
                if name in parsed[kind]:
                    raise ValueError("it is there twice. Keep one")
                if (kind, name) == ("truth", "datum"):
                    parsed["datum"] = _one_of(str(entry).lower(), DATUMS, "a datum")
                elif (kind, name) == ("truth", "sbs_utc_offset"):
                    utc_offset_s(str(entry))
                    parsed[name] = entry
                elif (kind, name) == ("tracks", "header"):
                    line = " ".join(str(entry).splitlines())[:4096]
                    delimiter = max(DELIMITERS, key=line.count)
                    parsed["layout"] = Layout(split_names(line, delimiter), delimiter)
                else:
                    parsed[kind][name] = _column(_one_of(name, MAPPABLE[kind], "one of our columns"), entry)
            except ValueError as error:
                raise InputError(f"{path}, [{title}] {key}: {error}.") from None
    if "layout" in parsed and not parsed["tracks"]:
        parsed["tracks"] = {"time": Column("time")}  # our own names, in another order
    columns = ColumnMap(**parsed)
    if columns == ColumnMap():
        raise InputError(f'{path} maps nothing. Under [tracks], [truth] or [radars], write: alt_m = "Height"')
    polar = set(POLAR_VELOCITY).intersection(columns.tracks)
    if polar and (not polar >= {"speed_mps", "heading_deg"} or {"v_east_mps", "v_north_mps"} & set(columns.tracks)):
        raise InputError(f"{path}, [tracks]: give either speed_mps and heading_deg, or v_east_mps and v_north_mps.")
    if columns.layout:
        named = {plain_name(name) for each in columns.tracks.values() for name in (each.column, each.date) if name}
        named |= set(REQUIRED_COLUMNS) - set(columns.tracks)
        if lacking := sorted(name for name in named if columns.layout.names.count(name) != 1):
            raise InputError(f"{path}, [tracks] header: it must have {', '.join(lacking)} once. Paste the whole line.")
    return columns


def _one_of(word: str, choices: Collection[str], what: str) -> str:
    if word not in choices:
        near = difflib.get_close_matches(word, choices, 1)
        cure = f"Did you mean {near[0]}? " if near else ""
        raise ValueError(f'"{word}" is not {what}. {cure}Choose from: {", ".join(choices) or "none"}')
    return word


def _column(name: str, entry: object) -> Column:
    if not isinstance(entry, str | dict):
        raise ValueError('give a column\'s name in quotes, or a constant as { value = "…" }')
    fields = {"column": entry} if isinstance(entry, str) else {key.lower(): value for key, value in entry.items()}
    for key in fields:
        _one_of(key, Column.__struct_fields__, "a setting")
    column = msgspec.convert(fields, Column)
    if bool(plain_name(column.column)) == (column.value is not None):
        raise ValueError("give either a column or a value")
    if name.endswith("time"):
        utc_offset_s(column.utc_offset)
        if column.value is not None or column.negate:
            raise ValueError("a time takes no value or negate. Name its column")
    elif column.date or column.date_format or column.utc_offset:
        raise ValueError("only a time takes date, date_format or utc_offset")
    elif name.endswith("_id"):
        if column.negate or column.value == "" or len(str(column.value).encode()) > TRACK_ID_BYTES:
            raise ValueError(f"an id has 1 to {TRACK_ID_BYTES} bytes, and cannot be negated")
    elif isinstance(column.value, str) or not abs(column.value or 0) < 1e15:
        raise ValueError("give the value as a finite number, without quotes")
    if unit := column.unit.strip().lower():
        unit = _one_of(_SPELT_OUT.get(unit, unit), units_of(name), f"a unit for {name}")
    return msgspec.structs.replace(column, unit=unit)
