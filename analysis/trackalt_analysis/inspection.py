"""Say what a recording, a truth log or a radar file holds, and whether it can train a model."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np

from trackalt_analysis import recordings
from trackalt_analysis.tables import open_table
from trackalt_analysis.tally import Tally
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import UPDATE_COLUMNS, fields_present, track_ids

_TITLES = {"tracks": "track recording", "truth": "truth log", "radars": "radar file"}
_IDS = {"tracks": "track ids", "truth": "aircraft", "radars": "radars"}


class Inspection(msgspec.Struct, frozen=True, kw_only=True):
    """`tracks` counts distinct ids. `can_train` is whether this file can play its part; `advice` says why."""

    kind: str
    format: str
    records: int
    usable: int
    skipped: dict[str, int]
    tracks: int
    fields: list[str]
    without_altitude: int = 0
    start_time: float | None = None
    end_time: float | None = None
    can_train: bool = True
    advice: str

    def describe(self) -> str:
        lines = [
            ("holds", f"{_TITLES[self.kind]} ({self.format})"),
            ("records", f"{self.records:,}, of which {self.usable:,} usable"),
            *(("skipped", f"{count:,}: {reason}") for reason, count in self.skipped.items()),
            (_IDS[self.kind], f"{self.tracks:,}"),
            ("fields", ", ".join(self.fields)),
        ]
        if self.kind == "tracks" and (absent := [name for name in UPDATE_COLUMNS if name not in self.fields]):
            lines.append(("absent", ", ".join(absent)))
        if self.without_altitude:
            lines.append(("no altitude", f"{self.without_altitude:,}, which are answered `unusable`"))
        if self.start_time is not None and self.end_time is not None:
            span = timedelta(seconds=round(self.end_time - self.start_time))
            lines.append(("time", f"{_date(self.start_time)} to {_date(self.end_time)} UTC ({span})"))
        lines.append(("can train", f"{'yes' if self.can_train else 'no'}, {self.advice}"))
        return "\n".join(f"{label:<12}{text}" for label, text in lines)


def inspect_file(path: Path) -> Inspection:
    """Read the whole file, as the kind that its id column names."""
    with open_table(path, recordings.KNOWN_COLUMNS) as table:
        names, form = table.names, table.format
        if not path.is_file():
            raise InputError(f"{path} is a pipe or a device, which can be read only once. Save it to a file first.")
    if "track_id" not in names:
        if "aircraft_id" in names:
            return _truth(path, form)
        if "radar_id" in names and "time" not in names:
            return _radars(path, form)
    return _tracks(path, form)


def _tracks(path: Path, form: str) -> Inspection:
    tally, without_altitude = Tally(), 0
    ids: set[bytes] = set()
    fields = {"time", "track_id", "lat_deg", "lon_deg"}
    start, end = np.inf, -np.inf
    for updates in recordings.stream_tracks(path, tally):
        ids.update(track_ids(updates).tolist())
        fields.update(fields_present(updates))
        without_altitude += int(np.isnan(updates["alt_m"]).sum())
        start, end = min(start, float(updates["time"].min())), max(end, float(updates["time"].max()))
    if can_train := without_altitude < tally.usable:
        fields.add("alt_m")
    return msgspec.structs.replace(
        _counted("tracks", form, tally, len(ids), (name for name in UPDATE_COLUMNS if name in fields)),
        without_altitude=without_altitude,
        start_time=start,
        end_time=end,
        can_train=can_train,
        advice="with a truth log of the same time and place" if can_train else "since no update has an alt_m",
    )


def _truth(path: Path, form: str) -> Inspection:
    tally = Tally()
    truth = recordings.read_truth([path], tally)
    return msgspec.structs.replace(
        _counted("truth", form, tally, len(truth.aircraft_ids), recordings.TRUTH_COLUMNS),
        start_time=float(truth.points["time"][0]),
        end_time=float(truth.points["time"][-1]),
        advice="as --truth, with tracks of the same time and place",
    )


def _radars(path: Path, form: str) -> Inspection:
    tally = Tally()
    sites = recordings.read_radars(path, tally)
    return msgspec.structs.replace(
        _counted("radars", form, tally, len(sites), recordings.RADAR_COLUMNS),
        advice="as --radars, with tracks and a truth log",
    )


def _counted(kind: str, form: str, tally: Tally, ids: int, fields: Iterable[str]) -> Inspection:
    return Inspection(
        kind=kind,
        format=form,
        records=tally.records,
        usable=tally.usable,
        skipped=dict(tally.skipped.most_common()),
        tracks=ids,
        fields=list(fields),
        advice="",
    )


def _date(time_s: float) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time_s):%Y-%m-%d %H:%M:%S}"
