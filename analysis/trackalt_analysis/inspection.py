"""Say what a recording, a truth log or a radar file holds, and whether it can train a model."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from trackalt_analysis.readers import recordings
from trackalt_analysis.readers.radar_files import read_radars
from trackalt_analysis.readers.source import TITLES, Source
from trackalt_analysis.readers.sources import files_of, hold_truth, identify
from trackalt_analysis.readers.tally import NothingUsable, Tally
from trackalt_analysis.readers.truth_reading import spool_truth
from trackalt_bridge.columns.column_map import RADAR_COLUMNS, TRUTH_COLUMNS, FileKind
from trackalt_bridge.errors import InputError
from trackalt_bridge.feed import PLAIN_FEED, PRESSURE, Feed
from trackalt_bridge.records import UPDATE_COLUMNS, fields_present, track_ids
from trackalt_bridge.values import UNDATED_BELOW_S

_IDS = {"tracks": "track ids", "truth": "aircraft", "radars": "radars"}


class Inspection(msgspec.Struct, frozen=True, kw_only=True):
    """`tracks` counts distinct ids. `can_train` is whether this file can play its part; `advice` says why."""

    kind: FileKind
    format: str
    records: int
    usable: int
    skipped: dict[str, int]
    tracks: int
    fields: list[str]
    datum: str | None = None
    source: str | None = None
    start_time: float | None = None
    end_time: float | None = None
    can_train: bool = True
    advice: str
    truth: "Inspection | None" = None  # of a recording that has both feeds

    def describe(self) -> str:
        lines = [
            ("holds", f"{TITLES[self.kind]} ({self.format})"),
            ("records", f"{self.records:,}, of which {self.usable:,} usable"),
            *(("skipped", f"{count:,}: {reason}") for reason, count in self.skipped.items()),
            (_IDS[self.kind], f"{self.tracks:,}"),
            ("fields", ", ".join(self.fields) or "none usable"),
        ]
        if self.kind == "tracks" and (absent := [name for name in UPDATE_COLUMNS if name not in self.fields]):
            lines.append(("absent", ", ".join(absent)))
        lines += [(label, text) for label, text in (("datum", self.datum), ("SAC/SIC", self.source)) if text]
        if self.start_time is not None and self.end_time is not None:
            span = timedelta(seconds=round(self.end_time - self.start_time))
            undated = ", with no date: give it with --date" if self.start_time < UNDATED_BELOW_S else ""
            lines.append(("time", f"{_date(self.start_time)} to {_date(self.end_time)} UTC ({span}){undated}"))
        lines.append(("can train", f"{'yes' if self.can_train else 'no'}, {self.advice}"))
        own = "\n".join(f"{label:<12}{text}" for label, text in lines)
        return f"{own}\n\n{self.truth.describe()}" if self.truth else own


def inspect_file(path: Path, feed: Feed = PLAIN_FEED, truth_datum: str | None = None) -> Inspection:
    """Read the whole file as the kind that it turns out to be, or a folder as that of its first file."""
    first, _ = next(files_of([path]))
    if first.exists() and not first.is_file():
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save it to a file first.")
    source = identify(first, feed)
    if source.kind == "truth":
        return _truth(path, source, feed, truth_datum)
    if source.kind == "tracks" and hold_truth([path]):
        return _with_its_truth(_tracks(path, source.format, feed), path, feed, truth_datum)
    return _tracks(path, source.format, feed) if source.kind == "tracks" else _radars(path, source.format, feed)


def _with_its_truth(tracks: Inspection, path: Path, feed: Feed, datum: str | None) -> Inspection:
    source = identify(next(file for file, _ in files_of([path]) if hold_truth([file])), feed, "truth")
    try:
        truth = _truth(path, source, feed, datum)
    except NothingUsable as refusal:
        truth = _counted("truth", source.format, Tally(), 0, [], can_train=False, advice=f"since {refusal}")
    if tracks.can_train and truth.can_train:
        tracks = msgspec.structs.replace(tracks, advice="with the truth that was recorded with it" + _with_option(feed))
        truth = msgspec.structs.replace(truth, advice="with the tracks that were recorded with it")
    elif tracks.can_train:
        advice = "since the truth that was recorded with it is unusable. Another truth log would do, as --truth"
        tracks = msgspec.structs.replace(tracks, can_train=False, advice=advice)
    return msgspec.structs.replace(tracks, truth=truth)


def _tracks(path: Path, form: str, feed: Feed) -> Inspection:
    tally, without_altitude = Tally(), 0
    ids: set[bytes] = set()
    fields = {"time", "track_id", "lat_deg", "lon_deg"}
    start, end = np.inf, -np.inf
    for updates in recordings.stream_tracks(path, tally, feed):
        ids.update(track_ids(updates).tolist())
        fields.update(fields_present(updates))
        without_altitude += int(np.isnan(updates["alt_m"]).sum())
        start, end = min(start, float(updates["time"].min())), max(end, float(updates["time"].max()))
    tally.usable -= without_altitude
    tally.skip(f"no {feed.altitude} altitude (answered `unusable`)", without_altitude)
    advice = f"since {recordings.why_no_altitude(tally, feed)}"
    if tally.usable:
        fields.add("alt_m")
        advice = "with a truth log of the same time and place" + _with_option(feed)
    return _counted(
        "tracks",
        form,
        tally,
        len(ids),
        (name for name in UPDATE_COLUMNS if name in fields),
        source=next(iter(tally.sources.values()), None),
        start_time=start,
        end_time=end,
        can_train=bool(tally.usable),
        advice=advice,
    )


def _with_option(feed: Feed) -> str:
    return ", and --altitude pressure" if feed.altitude == PRESSURE else ""


def _truth(path: Path, source: Source, feed: Feed, datum: str | None) -> Inspection:
    tally = Tally()
    try:
        truth = spool_truth([path], tally, feed, datum)
    except NothingUsable:
        if not tally.refusal or not tally.records or path.is_dir():
            raise
        ids = {id for logged in source.read(path, feed, Tally()) for id in logged.aircraft_ids}
        return _counted("truth", source.format, tally, len(ids), [], can_train=False, advice=f"since {tally.refusal}")
    return _counted(
        "truth",
        source.format,
        tally,
        len(truth.aircraft_ids),
        TRUTH_COLUMNS,
        datum=truth.datum,
        start_time=truth.points.first_time,
        end_time=truth.points.last_time,
        advice="as --truth, with tracks of the same time and place",
    )


def _radars(path: Path, form: str, feed: Feed) -> Inspection:
    tally = Tally()
    sites = read_radars(path, tally, feed)
    return _counted("radars", form, tally, len(sites), RADAR_COLUMNS, advice="as --radars, with tracks and a truth log")


def _counted(kind: FileKind, form: str, tally: Tally, ids: int, fields: Iterable[str], **rest: Any) -> Inspection:
    return Inspection(
        kind=kind,
        format=form,
        records=tally.records,
        usable=tally.usable,
        skipped=dict(tally.skipped.most_common()),
        tracks=ids,
        fields=list(fields),
        **rest,
    )


def _date(time_s: float) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time_s)
    return f"{moment:%H:%M:%S}" if time_s < UNDATED_BELOW_S else f"{moment:%Y-%m-%d %H:%M:%S}"
