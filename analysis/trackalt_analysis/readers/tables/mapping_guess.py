"""Suggest a mapping for a vendor's table. A title proposes a column, and its values must bear that out."""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import numpy as np

from trackalt_analysis.readers.tables.header_words import not_understood, unit_in, words_of
from trackalt_bridge.columns.column_map import OURS, REQUIRED, SENSOR_EXAMPLE, FileKind, units_of
from trackalt_bridge.columns.spellings import DECIMAL_COMMA, IN_THE_AIR, ON_GROUND, Clock, number_of, plain_name
from trackalt_bridge.records import TRACK_ID_BYTES, Floats
from trackalt_bridge.units import DAY_S
from trackalt_bridge.values import ABSENT, UNDATED_BELOW_S

# The rest may be placeholders or damage.
MIN_FITTING_SHARE = 0.9
# The years 2000 to 2099, in Unix seconds.
LIKELY_TIMES_S = (9.4e8, 4.1e9)
LIKELY_ALT_M = (-1_000, 20_000)
LIKELY_RANGE_M = (0, 600_000)

# Patterns for the words of a title, likeliest first.
_HINTS = {
    "lat_deg": (r"latitude|\b(gps)?lat(deg|dd)?\b|breite", r"coordinates 1$"),
    "lon_deg": (r"longitude|\b(gps)?(long?|lng)(deg|dd)?\b|länge", r"coordinates 0$"),
    "alt_m": (
        r"\b(ellipsoid\w*|hae|geo(m|metric)?|gps|gnss|wgs|rtk)\b.*\b(alt|height)|\b(alt|height).*\b(ellips|geom|wgs)",
        r"\bhae\b|(geo|gps)alt|^g alt",
        r"sea level|\ba?msl\b|\basl\b",
        r"^(?!.*(baro|pressure|\bagl\b|\brel)).*\balt(itude)?\b",
        r"^(?!.*(baro|pressure|\bagl\b)).*(height|\balt|ascent|höhe|hoehe)|coordinates 2$",
        r"^(?!.*(deg|rad|angle)).*\b(ele|elev|elevation)\b",
        r"\balt|height|flight level|^fl$",
    ),
    "range_m": (r"\bslant\b", r"\b(range|rng)\b|^r ?(est|m)?$", r"\bdist(ance)?\b"),
    "azimuth_deg": (r"\baz(i|im|imuth|est)?\b", r"\b(bearing|brg)\b"),
    "elevation_deg": (r"\bel(e|ev|evation|est)?\b",),
    "track_id": (
        r"\b(track|trk) ?(id|no|nr|num|number|uuid)\b",
        r"^(track|trk|tn|target)$",
        r"^(?!.*\b(radar|plot|msg|message|scan|frame|source|class|sys))(.*\b(uu)?id|no|number)$",
    ),
    "aircraft_id": (
        r"\b(icao|hex)",
        r"call ?sign|registration",
        r"\b(aircraft|drone|uav|uas|vehicle) id$|^(aircraft|id)$",
    ),
    "radar_id": (r"\b(id|sic|no|number)\b", r"\b(radar|sensor|site|name)$"),
}
# Each with the least value that goes with a fix in three dimensions.
_FIXES = {r"fix ?type|gps ?fix": 3, r"\b(satellites|n?sats|num ?sats?|gps num)\b": 4, r"gps ?level": 3}
_OF_PRESSURE = r"baro|pressure|flight level|^fl$"
_DATUMS = {
    _OF_PRESSURE: "pressure",
    r"take ?off|\brel(ative)?\b|ascent|^osd height": "takeoff",
    r"sea level|\ba?msl\b|\basl\b": "msl",
    r"ellips|\bhae\b|\bwgs": "wgs84",
}
# Columns that are about something else than where the target is.
_ASIDE = (
    r"\b(home|max|min|limit|gimbal|rc|app|appgps|device|pilot|operator|sonar|ultrasonic|vps|ground|terrain|accuracy|"
    r"error|err|sigma|std|var|rate|velocity|vel|speed|type|source|battery|details|geoid|separation)\b"
)
_SENSOR = r"\b(sensor|station|receiver|site|origin|own|platform)\b|^radar (lat|lon|alt|height)"
_ELAPSED = r"\b(elapsed|fly|flight|boot|life|duration|total|millisecond|since|offset)"
_OF_TRACKS = r"\b(tracks?|trk|radar|rcs|snr|plots?|doppler|azimuth|azest|slant)\b"
_OF_DRONES = r"\b(satellites|n?sats|gps ?level|[hvp]dop|osd|gimbal|battery|voltage|take ?off|ultrasonic|ascent)\b"
_OF_AIRCRAFT = r"\b(icao|hex|call ?sign|aircraft|drone|uav|gps|gnss|sea level)"
_OF_ADSB = r"\b(icao|hex|squawk)"
_GROUND = r"^(is )?(on ?)?(ground|gnd)$"
_USUALLY_PRESSURE = 'datum = "pressure"  # CHECK: in ADS-B data, a plain altitude is usually pressure altitude in feet'
_PRESSURE_TRACKS = "# alt_m is pressure altitude, so give `train` --altitude pressure"
_ZONE_CURE = 'If it is a time zone, add it as utc_offset = "+01:00"'
_DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d.%m.%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")


def evident_kind(titles: list[str]) -> FileKind | None:
    """`tracks` if the titles are those of a radar, and `truth` if they are those of an aircraft's own log."""
    words = [words_of(title) for title in titles]
    tracks, truth = (sum(bool(re.search(sign, each)) for each in words) for sign in (_OF_TRACKS, _OF_DRONES))
    # In an aircraft's log, a lone `track` is its course.
    tracks -= "track" in words
    return "tracks" if tracks > truth else "truth" if truth else None


def likely_kind(titles: list[str]) -> FileKind:
    words = [words_of(title) for title in titles]
    if not any(re.search(r"time|date|utc|stamp|clock|sec|zeit|^t(od|s)?$|epoch", each) for each in words):
        return "radars" if any(re.search(r"\b(radar|sensor|site|sic)\b", each) for each in words) else "tracks"
    return evident_kind(titles) or ("truth" if any(re.search(_OF_AIRCRAFT, each) for each in words) else "tracks")


def guessed_mapping(kind: FileKind, sample: dict[str, list[str]]) -> str:
    """A section of TOML, given some rows as the cells under each title. What cannot be told is left as a comment."""
    table = _Table(kind, [_Column(title, cells) for title, cells in sample.items()])
    lines = {"time": table.time(), **table.position()}
    lines |= {name: table.identifier(name) for name in REQUIRED[kind] if name.endswith("_id")}
    if kind == "radars":
        del lines["time"]
    # A column with one of our names is read even with no line, so a comment would not keep it out.
    own = set(map(plain_name, sample)).intersection(OURS[kind], lines)
    needless = {name for name in own if not lines[name].title or lines[name].title == name != "time"}
    shown = [line.toml(name, name in own) for name, line in lines.items() if name not in needless]
    if "range_m" in lines:
        shown.append(f"# {SENSOR_EXAMPLE}  # fill in where the radar stands and how it is turned")
    if kind == "tracks" and "alt_m" in lines and re.search(_OF_PRESSURE, words_of(lines["alt_m"].title)):
        shown.append(_PRESSURE_TRACKS)
    if kind == "truth":
        shown += [line.toml("fix") for line in table.fixes()][:1]
        shown += [line.toml("ground") for line in table.grounds()][:1]
        altitude = words_of(lines["alt_m"].title)
        if table.is_adsb and re.fullmatch(r"alt(itude)?( ft| feet)?", altitude):
            shown.append(_USUALLY_PRESSURE)
        shown += [f'datum = "{datum}"' for sign, datum in _DATUMS.items() if re.search(sign, altitude)][:1]
    return "\n".join([f"[{kind}]", *shown])


@dataclass
class _Line:
    title: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    remark: str = ""
    doubt: str = ""  # what is not understood, so that the line must not load as it is

    def toml(self, name: str, own: bool = False) -> str:
        quoted = partial(json.dumps, ensure_ascii=False)
        settings = ({"column": self.title} if self.title else {}) | {k: v for k, v in self.settings.items() if v}
        if not settings:
            return f'# {name} = "…"  # no column was found whose title and values fit'
        entry = "{ " + ", ".join(f"{key} = {quoted(value)}" for key, value in settings.items()) + " }"
        line = f"{name} = {quoted(self.title) if [*settings] == ['column'] else entry}"
        if doubt := self.doubt or self._title_doubt(name):
            return f"# {line}  # NOT UNDERSTOOD: {doubt}" + f'\n{name} = "…"' * own
        return f"{line}  # {self.remark}" if self.remark else line

    def _title_doubt(self, name: str) -> str:
        if not name.endswith(("time", "_m", "_deg")) or not (part := not_understood(self.title, name)):
            return ""
        cure = _ZONE_CURE if name == "time" else f"Convert the column to one of {', '.join(units_of(name))}"
        return f"{json.dumps(part, ensure_ascii=False)} in the title. {cure}"


class _Column:
    def __init__(self, title: str, cells: list[str]) -> None:
        self.title, self.words = title, words_of(title)
        self.filled = np.array([cell.strip() not in ABSENT for cell in cells], bool)
        self.texts = [cell.strip() for cell, filled in zip(cells, self.filled, strict=True) if filled]
        self.distinct = len(set(self.texts))
        self.decimal_comma = any(map(DECIMAL_COMMA.fullmatch, self.texts))

    @cached_property
    def numbers(self) -> Floats:
        """Without the zeros, which logs write before they have a value."""
        numbers = self.read(lambda text: number_of(text, self.decimal_comma))
        return numbers[numbers != 0]

    def kinship(self, other: "_Column | None") -> int:
        """How many words the two titles start with alike."""
        pairs = zip(self.words.split(), other.words.split() if other else [], strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    def read(self, read: Callable[[str], float]) -> Floats:
        """NaN for a cell that cannot be read, and for all after too many such."""
        values, failures = np.full(len(self.texts), math.nan), 0
        for row, text in enumerate(self.texts):
            try:
                values[row] = read(text)
            except (ValueError, OverflowError):
                if (failures := failures + 1) > (1 - MIN_FITTING_SHARE) * len(values):
                    break
        return values


def _within(values: Floats, low: float, high: float) -> bool:
    return bool(len(values) and np.mean((values >= low) & (values <= high)) >= MIN_FITTING_SHARE)


def _runs_as_hhmmss(values: Floats) -> bool:
    """Seconds that pass a hundred, or the end of a day, soon have a 60 or more among their digits."""
    values = values[np.isfinite(values)]
    clock_like = (values % 100 < 60).all() and (values // 100 % 100 < 60).all()
    return bool(clock_like and (values.max() >= DAY_S or np.ptp(values // 100) > 0))


class _Table:
    def __init__(self, kind: FileKind, columns: list[_Column]) -> None:
        self._kind = kind
        aside = _ASIDE if kind == "radars" else f"{_ASIDE}|{_SENSOR}"
        self._all = [column for column in columns if column.texts]
        self._columns = [column for column in self._all if not re.search(aside, column.words)]
        self._titled = {column.title: column for column in columns}
        self.is_adsb = any(re.search(_OF_ADSB, column.words) for column in columns)
        # The other columns should be filled in the rows that have a position, and be named like it.
        self._anchor: _Column | None = None
        self._anchor = next((column for column, _ in self._angles("lat_deg", 90)), None)

    def position(self) -> dict[str, _Line]:
        if self._kind == "tracks" and (not self._anchor or self._anchor.distinct == 1):
            polar = {
                "range_m": self._length("range_m", LIKELY_RANGE_M),
                "azimuth_deg": self._angle("azimuth_deg", 360),
                "elevation_deg": self._angle("elevation_deg", 90),
            }
            if polar["range_m"].title and polar["azimuth_deg"].title:
                return polar
        place = {"lat_deg": self._angle("lat_deg", 90), "lon_deg": self._angle("lon_deg", 360)}
        if all(line.settings.get("unit") == "deg*1e7" for line in place.values()):
            sizes = [abs(self._titled[line.title].numbers) / 1e6 for line in place.values()]
            if _within(sizes[0], 0, 90) and _within(sizes[1], 0, 180) and "7" not in place["lat_deg"].title:
                for line in place.values():
                    line.doubt = "these may be millionths of a degree. If so, convert them to degrees"
        for line, letters in zip(place.values(), ("NS", "EW"), strict=True):
            for column in self._all if line.title and not (self._titled[line.title].numbers < 0).any() else ():
                if letters[1] in column.texts and set(column.texts) <= set(letters):
                    line.doubt = f"the sign is in another column. If that is {letters[1]} throughout, add negate = true"
        return place | {"alt_m": self._length("alt_m", LIKELY_ALT_M)}

    def identifier(self, name: str) -> _Line:
        for column in self._hinted(name):
            counts_rows = column.distinct == len(column.texts) > 20 and name != "radar_id"
            fits = all(len(text.encode()) <= TRACK_ID_BYTES for text in column.texts)
            if fits and not counts_rows and not (column.numbers % 1 > 0).any():
                return _Line(column.title)
        return _Line(settings={"value": "1"}, remark="if the file holds only one")

    def fixes(self) -> Iterator[_Line]:
        for sign, least in _FIXES.items():
            for column in filter(self._goes_with_position, self._columns):
                if re.search(sign, column.words) and _within(column.numbers, 0, 99) and column.numbers.max() >= least:
                    yield _Line(column.title, {"at_least": least}, "rows with less have no fix")

    def grounds(self) -> Iterator[_Line]:
        for column in self._all:
            if re.search(_GROUND, column.words) and set(map(str.lower, column.texts)) <= {*ON_GROUND, *IN_THE_AIR}:
                yield _Line(column.title)

    def time(self) -> _Line:
        """Of several, one that runs, has a date, is not local, is named like the position, and is the finest."""
        best: tuple[tuple[Any, ...], _Line] = ((), _Line())
        for column in filter(self._goes_with_position, self._all):
            if line := self._dated(column) or self._time_of_day(column):
                local = bool(re.search(r"\b(lo[ck]al|lcl\b|loc\b|lt\b)", column.words)) and not re.search(
                    r"Z$|UTC|GMT|:\d\d[\d.]* ?[+-]\d", column.texts[0]
                )
                dated = "--date" not in line.remark
                rank = (
                    column.distinct > 1,
                    dated,
                    not (line.doubt or not_understood(column.title, "time")),
                    not local,
                    column in self._columns,
                    column.kinship(self._anchor),
                    column.distinct,
                )
                if local:
                    hours = round(self._longitude_deg() / 15)
                    line.settings["utc_offset"] = f"{hours:+03}:00"
                    line.remark += (
                        "; " * bool(line.remark) + "CHECK utc_offset: the file has no zone, so it is from the longitude"
                    )
                best = max(best, (rank, line), key=lambda each: each[0])
        return best[1]

    def _dated(self, column: _Column) -> _Line | None:
        if not re.search(r"\b(id|serial|lat|lon|lng)", column.words):
            for unit, seconds in units_of("time").items():
                if _within(column.numbers * seconds, *LIKELY_TIMES_S):
                    return _Line(column.title, {"unit": unit * (unit != "s")})
        if ":" in column.texts[0]:
            return _with_date_format(column, column, lambda clock: clock.time_s)
        return None

    def _time_of_day(self, column: _Column) -> _Line | None:
        if ":" in column.texts[0]:
            seconds = column.read(Clock(time_of_day=True).time_s)
        elif re.search(r"\b(time|utc|tod|timestamp)\b", column.words) and not unit_in(column.title, "time").strip("s"):
            seconds = column.read(lambda text: number_of(text, column.decimal_comma))
        else:
            return None
        # A count from the start of the log begins near zero, and a countdown falls.
        is_clock = column in self._columns and seconds[0] >= 2 and np.sum(np.diff(seconds) < -1) <= len(seconds) / 10
        if re.search(_ELAPSED, column.words) or not (is_clock or ":" in column.texts[0]):
            return None
        if not _within(seconds, 0, UNDATED_BELOW_S / 100):
            return None
        if ":" not in column.texts[0] and _runs_as_hhmmss(seconds):
            return _Line(column.title, doubt="these look like hhmmss, not seconds. Write them as 12:00:00")
        for day in sorted(self._all, key=lambda day: -day.kinship(column)):
            named = re.search(r"dat[eu]|day|tag", day.words)
            if named and (line := _with_date_format(day, column, lambda clock: clock.midnight_s)):
                return _Line(column.title, {"date": day.title} | line.settings, line.remark)
        return _Line(column.title, remark="a time of day: give the date with --date")

    def _longitude_deg(self) -> float:
        for column, unit in self._angles("lon_deg", 360):
            return (float(np.nanmedian(column.numbers)) * units_of("lon_deg")[unit] + 180) % 360 - 180
        return 0.0

    def _angle(self, name: str, limit_deg: float) -> _Line:
        for column, unit in self._angles(name, limit_deg):
            may_be_radians = name == "azimuth_deg" and unit == "deg" and _within(column.numbers, -math.tau, math.tau)
            remark = 'if the angles are radians, give each unit = "rad"' * may_be_radians
            return _Line(column.title, {"unit": unit * (unit != "deg")}, remark)
        return _Line()

    def _angles(self, name: str, limit_deg: float) -> Iterator[tuple[_Column, str]]:
        for column in self._hinted(name):
            # Degrees and minutes run together, as in 5600.1, stay below this.
            scaled = name in ("lat_deg", "lon_deg") and _within(abs(column.numbers), 1e5, math.inf)
            unit = "deg*1e7" if scaled else unit_in(column.title, name) or "deg"
            if _within(column.numbers * units_of(name)[unit], -limit_deg, limit_deg):
                yield column, unit

    def _length(self, name: str, likely_m: tuple[float, float]) -> _Line:
        for column in self._hinted(name):
            stated = unit_in(column.title, name) or "fl" * ("flight level" in column.words)
            for unit in [stated] if stated else ["ft"] if self.is_adsb and name == "alt_m" else ["m", "ft", "mm"]:
                if _within(column.numbers * units_of(name)[unit], *likely_m):
                    others = '"m" or "ft"' if name == "alt_m" else '"m", "km" or "nm"'
                    remark = f"CHECK the unit: the title names none, and {others} are usual" * (not stated)
                    return _Line(column.title, {"unit": unit}, remark)
        return _Line()

    def _hinted(self, name: str) -> list[_Column]:
        """The columns whose titles suggest ours, likeliest first."""
        ranked = []
        for place, column in enumerate(filter(self._goes_with_position, self._columns)):
            if hints := [rank for rank, hint in enumerate(_HINTS[name]) if re.search(hint, column.words)]:
                still = column.distinct == 1 and not name.endswith("_id")
                plot = "track" not in column.words and self._kind == "tracks"
                rank = (column.title != name, still, hints[0], plot, -column.kinship(self._anchor), place)
                ranked.append((rank, column))
        return [column for _, column in sorted(ranked, key=lambda each: each[0])]

    def _goes_with_position(self, column: _Column) -> bool:
        return not self._anchor or bool(column.filled[self._anchor.filled].mean() >= 0.5)


def _with_date_format(
    dates: _Column, times: _Column, reader: Callable[[Clock], Callable[[str], float]]
) -> _Line | None:
    """A line for `dates`, if they can be read. The format is spelt out wherever another day could be ambiguous."""
    twelve_hours = re.search(r"[AP]M", times.texts[0], re.IGNORECASE)
    formats = (*_MONTH_FIRST, *_DAY_FIRST)
    fitting = [each for each in formats if _within(dates.read(reader(Clock(date_format=each))), *LIKELY_TIMES_S)]
    if len(fitting) > 1 and not twelve_hours:  # with no format, reading stops at the first date that is ambiguous
        return _Line(dates.title, remark=f'ADD date_format = "{fitting[0]}" or "{fitting[1]}"')
    if fitting:
        remark = f'CHECK date_format: it may be "{fitting[1]}"' if len(fitting) > 1 else ""
        return _Line(dates.title, {"date_format": fitting[0]}, remark)
    return _Line(dates.title) if _within(dates.read(reader(Clock())), *LIKELY_TIMES_S) else None
