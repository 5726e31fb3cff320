"""Read and check the TOML file that states a column map."""

import difflib
import tomllib
from collections.abc import Collection
from pathlib import Path, PurePath
from typing import Any

import msgspec

from trackalt_bridge.columns.column_map import (
    POLAR_POSITION,
    POSITION,
    RADAR_COLUMNS,
    SENSOR_EXAMPLE,
    SENSOR_VELOCITY,
    SPELT_OUT,
    TRUTH_COLUMNS,
    Column,
    ColumnMap,
    FileKind,
    LineLayout,
    TruthMap,
    units_of,
    utc_offset_s,
)
from trackalt_bridge.columns.spellings import DELIMITERS, plain_name, split_names
from trackalt_bridge.datums import DATUMS
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import REQUIRED_COLUMNS, TRACK_ID_BYTES, UPDATE_COLUMNS

# With `climb_deg`, the speed is along the path; without, over the ground.
POLAR_VELOCITY = ("speed_mps", "heading_deg", "climb_deg")
# The keys of `sensor`. They are kept among the columns, as `sensor_lat_deg` and so on.
SENSOR_POSE = (*POSITION, "heading_deg", "pitch_deg", "roll_deg")
MAPPABLE: dict[FileKind, tuple[str, ...]] = {
    "tracks": (*UPDATE_COLUMNS, *POLAR_VELOCITY, *POLAR_POSITION, *SENSOR_VELOCITY),
    "truth": (*TRUTH_COLUMNS, "speed_mps", "fix", "ground"),  # the speed tells a stale position from a hover
    "radars": RADAR_COLUMNS,
}
_SETTINGS: dict[FileKind, tuple[str, ...]] = {
    "tracks": ("header", "sensor"),
    "truth": ("datum", "files", "alt_offset_m", "sbs_utc_offset"),
    "radars": (),
}
# An offset is the height of a take-off point or of the geoid.
_HIGHEST_GROUND_M = 9_000


def load_column_map(*paths: Path) -> ColumnMap:
    """All the files' sections. There may be many for truth, and one each for tracks and radars."""
    truths: list[TruthMap] = []
    settings: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for path in dict.fromkeys(map(Path, paths)):
        for kind, origin, entries in _sections(path):
            columns, given = _section(kind, origin, entries)
            if kind == "truth":
                shared = {name: given.pop(name) for name in ["sbs_utc_offset"] if name in given}
                truths += [TruthMap(columns, **given, origin=origin)] if columns or given else []
            else:
                shared = _tracks(origin, columns, given.get("header")) if kind == "tracks" else {kind: columns}
            for name, value in shared.items():
                if settings.setdefault(name, value) != value:
                    raise InputError(f"{origins[name]} and {origin} differ, and only one can hold. Leave one out.")
                origins[name] = origin
    return ColumnMap(truth=truths, **settings)


def _sections(path: Path) -> list[tuple[FileKind, str, dict[str, Any]]]:
    """Each section that is not empty: its kind, how a message names it, and its entries."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        cure = 'A line reads like: alt_m = "Height"'
        if "('truth',)" in str(error):
            cure = "For several truth mappings, head each with [[truth]]."
        raise InputError(f"{path} is not TOML in UTF-8: {error}. {cure}") from None
    sections = []
    for title, content in document.items():
        kind: Any = title.lower()
        several = isinstance(content, list)
        for number, entries in enumerate(content if several else [content], 1):
            if kind not in MAPPABLE or not isinstance(entries, dict):
                raise InputError(f'{path} has "{title}". Put each line under one [tracks], [truth] or [radars].')
            if entries:
                sections.append(
                    (kind, f"{path}, [[{title}]] no. {number}" if several else f"{path}, [{title}]", entries)
                )
    if not sections:
        raise InputError(f'{path} maps nothing. Under [tracks], [truth] or [radars], write: alt_m = "Height"')
    return sections


def _section(kind: FileKind, origin: str, entries: dict[str, Any]) -> tuple[dict[str, Column], dict[str, Any]]:
    """Its columns, and its other settings."""
    columns: dict[str, Column] = {}
    settings: dict[str, Any] = {}
    for key, entry in entries.items():
        try:
            name = _one_of(key.lower(), (*MAPPABLE[kind], *_SETTINGS[kind]), "one of our columns")
            if name in columns or name in settings:
                raise ValueError("it is there twice. Keep one")
            if name in _SETTINGS[kind]:
                settings[name] = _setting(name, entry)
            else:
                columns[name] = _column(name, entry)
        except ValueError as error:
            raise InputError(f"{origin} {key}: {error}.") from None
    return columns | settings.pop("sensor", {}), settings


def _setting(name: str, entry: Any) -> Any:
    match name:
        case "datum":
            return _one_of(str(entry).lower(), DATUMS, "a datum")
        case "sbs_utc_offset":
            utc_offset_s(str(entry))
            return entry
        case "header":
            line = " ".join(str(entry).splitlines())[:4096]
            delimiter = max(DELIMITERS, key=line.count)
            return LineLayout(split_names(line, delimiter), delimiter)
        case "files":
            patterns = entry if isinstance(entry, list) else [entry]
            if not patterns or not all(isinstance(each, str) and PurePath(each).parts for each in patterns):
                raise ValueError('give a name or a pattern in quotes, such as "drone-*.gpx"')
            return patterns
        case "alt_offset_m":
            if type(entry) not in (int, float) or not abs(entry) < _HIGHEST_GROUND_M:
                raise ValueError(f"give the metres to add as a number below {_HIGHEST_GROUND_M:,}, without quotes")
            return float(entry)
    return _sensor(entry)


def _sensor(entry: Any) -> dict[str, Column]:
    """Each part of the pose is a number or, for a sensor that moves, a column."""
    parts = entry.items() if isinstance(entry, dict) else ()
    pose = {_one_of(key.lower(), SENSOR_POSE, "part of a pose"): part for key, part in parts}
    if not pose.keys() >= set(POSITION):
        raise ValueError(f"give at least its position, as {SENSOR_EXAMPLE}")
    for name, limit in (("lat_deg", 90), ("lon_deg", 360), ("alt_m", 10 * _HIGHEST_GROUND_M), ("pitch_deg", 90)):
        if isinstance(part := pose.get(name), int | float) and not abs(part) <= limit:
            raise ValueError(f"{name} is {part}. Give a number from -{limit} to {limit}")
    return {
        f"sensor_{name}": _column(name, {"value": part} if type(part) in (int, float) else part)
        for name, part in pose.items()
    }


def _tracks(origin: str, columns: dict[str, Column], layout: LineLayout | None) -> dict[str, Any]:
    """The fields of a `ColumnMap`, once it is clear that the columns go together."""
    mapped, level = set(columns), {"v_east_mps", "v_north_mps"}
    polar = mapped & {*POLAR_POSITION, *SENSOR_VELOCITY, "sensor_lat_deg"}
    if mapped & {*POLAR_VELOCITY} and (not mapped >= {"speed_mps", "heading_deg"} or mapped & level):
        raise InputError(f"{origin}: give either speed_mps and heading_deg, or v_east_mps and v_north_mps.")
    if polar and (not mapped >= {*POLAR_POSITION} or mapped & {*POSITION}):
        raise InputError(f"{origin}: give either {', '.join(POSITION)}, or {', '.join(POLAR_POSITION)} and sensor.")
    if polar and "sensor_lat_deg" not in mapped:
        raise InputError(f"{origin}: say where the radar stands and how it is turned, as {SENSOR_EXAMPLE}.")
    if mapped & {*SENSOR_VELOCITY} and (not mapped >= {*SENSOR_VELOCITY} or mapped & {*level, "v_up_mps", "speed_mps"}):
        raise InputError(f"{origin}: give all of {', '.join(SENSOR_VELOCITY)}, and no other velocity with them.")
    if not layout:
        return {"tracks": columns}
    named = {plain_name(name) for each in columns.values() for name in (each.column, each.date) if name}
    named |= set(REQUIRED_COLUMNS) - mapped - set(POSITION if polar else ())
    if lacking := sorted(name for name in named if layout.names.count(name) != 1):
        raise InputError(f"{origin} header: it must have {', '.join(lacking)} once. Paste the whole line.")
    # With a header alone, these are our own names in another order.
    return {"tracks": columns or {"time": Column("time")}, "layout": layout}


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
    if (name == "fix") != (column.at_least is not None):
        raise ValueError('at_least goes with fix, and only with it: fix = { column = "satellites", at_least = 6 }')
    if name.endswith("time"):
        utc_offset_s(column.utc_offset)
        if column.value is not None or column.negate:
            raise ValueError("a time takes no value or negate. Name its column")
    elif column.date or column.date_format or column.utc_offset:
        raise ValueError("only a time takes date, date_format or utc_offset")
    elif name == "ground" and (column.negate or not column.column):
        raise ValueError("name a column that is true on the ground, without negate")
    elif name.endswith("_id"):
        if column.negate or column.value == "" or len(str(column.value).encode()) > TRACK_ID_BYTES:
            raise ValueError(f"an id has 1 to {TRACK_ID_BYTES} bytes, and cannot be negated")
    elif isinstance(column.value, str) or not abs(column.value or 0) < 1e15:
        raise ValueError("give the value as a finite number, without quotes")
    if unit := column.unit.strip().lower():
        unit = _one_of(SPELT_OUT.get(unit, unit), units_of(name), f"a unit for {name}")
    return msgspec.structs.replace(column, unit=unit)
