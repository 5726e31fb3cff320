"""A vendor's column names and units in terms of ours."""

import math
import re
from typing import Literal, TypeAlias

import msgspec

from trackalt_bridge.records import REQUIRED_COLUMNS, UPDATE_COLUMNS
from trackalt_bridge.units import FOOT_M, KNOT_MPS

FileKind: TypeAlias = Literal["tracks", "truth", "radars"]

TRUTH_COLUMNS = ("time", "aircraft_id", "lat_deg", "lon_deg", "alt_m")
RADAR_COLUMNS = ("radar_id", "lat_deg", "lon_deg", "alt_m")
OURS: dict[FileKind, tuple[str, ...]] = {"tracks": UPDATE_COLUMNS, "truth": TRUTH_COLUMNS, "radars": RADAR_COLUMNS}
REQUIRED: dict[FileKind, tuple[str, ...]] = OURS | {"tracks": REQUIRED_COLUMNS}
POSITION = ("lat_deg", "lon_deg", "alt_m")
POLAR_POSITION = ("range_m", "azimuth_deg", "elevation_deg")
SENSOR_VELOCITY = ("v_forward_mps", "v_right_mps", "v_above_mps")
SENSOR_EXAMPLE = "sensor = { lat_deg = …, lon_deg = …, alt_m = …, heading_deg = …, pitch_deg = … }"

# By the ending of our column's name: what one of each unit is in ours.
UNITS = {
    "m": {"m": 1.0, "km": 1000.0, "cm": 0.01, "mm": 0.001, "ft": FOOT_M, "fl": 100 * FOOT_M, "nm": 1852.0},
    "mps": {"m/s": 1.0, "kt": KNOT_MPS, "km/h": 1 / 3.6, "mph": 0.44704, "ft/s": FOOT_M, "ft/min": FOOT_M / 60},
    "deg": {"deg": 1.0, "rad": 180 / math.pi, "deg*1e7": 1e-7},
    "time": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9},
    "db": {"db": 1.0},
    "id": {},
    "fix": {},
    "ground": {},
}
SPELT_OUT = {
    **{"metres": "m", "meters": "m", "feet": "ft", "knots": "kt", "kts": "kt", "kn": "kt", "fpm": "ft/min"},
    **{"mps": "m/s", "degrees": "deg", "radians": "rad", "seconds": "s", "milliseconds": "ms"},
    **{"metre": "m", "meter": "m", "foot": "ft", "nmi": "nm", "kmh": "km/h", "kph": "km/h"},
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
    at_least: float | None = None  # the least `fix` that counts


class LineLayout(msgspec.Struct, frozen=True):
    """How a vendor's lines looked in training, so that they can be read without their header."""

    names: list[str]
    delimiter: str = ","
    decimal_comma: bool = False


class TruthMap(msgspec.Struct, frozen=True, omit_defaults=True):
    """One [truth] section. It is for the logs whose names match `files`, or else for those that its columns fit."""

    columns: dict[str, Column] = {}
    files: list[str] = []
    datum: str | None = None  # of the altitudes, with the offset added
    alt_offset_m: float | None = None
    needs_offset: bool = False  # a model was trained on such logs with offsets, which it does not keep
    origin: str = ""  # where the user wrote it, for messages; empty if a model remembers it


class ColumnMap(msgspec.Struct, frozen=True, omit_defaults=True):
    """For each kind of table, the sources of our columns. A column that is not mapped goes by our own name."""

    tracks: dict[str, Column] = {}
    truth: list[TruthMap] | dict[str, Column] = []  # earlier models hold one section's columns: read `truths`
    radars: dict[str, Column] = {}
    datum: str | None = None  # of that one section
    sbs_utc_offset: str = ""  # SBS logs are in the receiver's local time
    layout: LineLayout | None = None  # of the tracks
    remembered: bool = False  # by a model, so that a table in our own columns is no mistake

    @property
    def truths(self) -> list[TruthMap]:
        if isinstance(self.truth, dict) and self.truth:
            return [TruthMap(self.truth, datum=self.datum)]
        if isinstance(self.truth, list) and self.truth:
            return self.truth
        return [TruthMap(datum=self.datum)] if self.datum else []

    def sections(self, kind: FileKind) -> list[dict[str, Column]]:
        sections = [each.columns for each in self.truths] if kind == "truth" else [getattr(self, kind)]
        return [section for section in sections if section]

    def to_remember(self, layout: LineLayout | None) -> "ColumnMap":
        """What a model keeps. An offset, or a datum with no columns, is of one log and not of the next."""
        apart = any(each.alt_offset_m for each in self.truths if not each.columns)
        truths = [
            TruthMap(each.columns, each.files, each.datum, needs_offset=apart or bool(each.alt_offset_m))
            for each in self.truths
            if each.columns
        ]
        return ColumnMap(self.tracks, truths, layout=layout or self.layout, remembered=True)

    def over(self, known: "ColumnMap") -> "ColumnMap":
        """The user's mapping, completed with the one that a model remembers."""
        tracks = self.tracks or known.tracks
        layout = self.layout or (known.layout if tracks == known.tracks else None)
        truths = self.truths + ([] if self.sections("truth") else known.truths)
        return msgspec.structs.replace(self, tracks=tracks, truth=truths, layout=layout, remembered=True)


def units_of(name: str) -> dict[str, float]:
    return UNITS[name.rpartition("_")[2]]


def utc_offset_s(text: str) -> int:
    if not text:
        return 0
    if not (parts := _UTC_OFFSET.fullmatch(text)):
        raise ValueError(f'utc_offset is "{text}". Write it as "+02:00" or "-05:00"')
    return int(parts[1] + "60") * (60 * int(parts[2]) + int(parts[3]))
