"""What a model file says about itself."""

import dataclasses
from datetime import UTC, datetime

import msgspec

from trackalt_bridge.columns.column_map import ColumnMap
from trackalt_bridge.feed import PLAIN_FEED, RADAR, Feed

FORMAT_VERSION = 2


def utc_span(first_time: float, last_time: float) -> str:
    first, last = (f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}" for time in (first_time, last_time))
    return f"{first} to {last} UTC"


class Flights(msgspec.Struct):
    """The flights that a figure was measured on."""

    flights: int
    matched: int  # updates
    first_time: float
    last_time: float

    def __str__(self) -> str:
        flights = f"{self.flights:,} flight{'s' * (self.flights != 1)}"
        return f"{self.matched:,} matched updates of {flights}, {utc_span(self.first_time, self.last_time)}"


class FoldScore(msgspec.Struct):
    """Errors on one fold of the training flights, from a float model that was fitted without it."""

    held_out: Flights
    tracker_rmse_m: float
    physics_rmse_m: float


class StageScore(msgspec.Struct):
    """One candidate's error on the flights that chose between them, from the int8 files."""

    stages: str
    rmse_m: float


class RadarBias(msgspec.Struct):
    """A radar as training found it."""

    radar_id: str  # its name, if the files gave one
    lat_deg: float
    lon_deg: float
    located_from_data: bool
    plots: int
    bias_deg: float | None  # mean elevation error of its plots
    tilt_deg: float | None  # how far that swings around the compass
    tilt_azimuth_deg: float | None  # where it is highest


class Training(msgspec.Struct):
    """What a model was learnt from."""

    fields: list[str]  # the optional columns that it uses
    datum: str
    first_time: float
    last_time: float
    updates: int
    matched: int
    flights: int
    held_out: str  # the method, in words
    seed: int
    radars: list[RadarBias]
    columns: ColumnMap | None = None
    source: int | None = None  # the tracker, as 256·SAC + SIC
    folds: list[FoldScore] = []
    warnings: list[str] = []  # about truth that stands apart
    altitude: str = RADAR
    left_out: str | msgspec.UnsetType = msgspec.UNSET  # of a long recording, in words

    def feed(self, given: Feed = PLAIN_FEED) -> Feed:
        """The user's settings, completed with the mapping, the tracker and the altitude that the model remembers."""
        source = self.source if given.source is None else given.source
        columns = given.columns or self.columns
        if given.columns and self.columns:
            columns = given.columns.over(self.columns)
        return dataclasses.replace(given, source=source, columns=columns, altitude=self.altitude)


class Manifest(msgspec.Struct, kw_only=True):
    """The figures are from held-out flights, against the truth log; None where nothing could be held out."""

    format_version: int = FORMAT_VERSION
    model_id: str = ""
    stages: str
    reason: str
    datum: str
    held_out: Flights | None = None  # all the folds together, each answered by the model that was fitted without it
    tracker_rmse_m: float | None = None
    float_rmse_m: float | None = None
    int8_rmse_m: float | None = None
    mean_bound95_m: float | None = None
    error_r2: float | None = None
    window_r2: float | None = None
    candidates: list[StageScore] = []
    training: Training

    def describe(self) -> str:
        """For people."""
        training = self.training
        rows = [
            ("model", f"{self.model_id} (format {self.format_version})"),
            ("stages", f"{self.stages}: {self.reason}"),
            ("altitude", "from radars" if training.altitude == RADAR else "pressure altitude, which needs live truth"),
            ("datum", self.datum),
            ("columns", ", ".join(["the five required", *training.fields])),
            ("trained on", str(Flights(training.flights, training.matched, training.first_time, training.last_time))),
            ("held out", training.held_out),
        ]
        if training.left_out:
            rows.append(("left out", training.left_out))
        if training.source is not None:
            rows.append(("tracker", "SAC/SIC {}/{}".format(*divmod(training.source, 256))))
        if training.columns and training.columns.tracks:
            mapped = (f"{name} = {each.column or each.value}" for name, each in training.columns.tracks.items())
            rows.append(("mapping", ", ".join(mapped)))
        if self.int8_rmse_m is not None:
            errors = (
                f"tracker {self.tracker_rmse_m:.1f} m, float {self.float_rmse_m:.1f} m, int8 {self.int8_rmse_m:.1f} m"
            )
            rows += [("held-out RMSE", errors), ("mean bound", f"{self.mean_bound95_m:.1f} m")]
        if self.held_out:
            rows.append(("measured on", f"all folds of the training flights, each while held out: {self.held_out}"))
        rows += [("warning", warning) for warning in training.warnings]
        rows += [
            (
                f"radar {radar.radar_id}",
                f"bias {radar.bias_deg:+.3f}°, tilt {radar.tilt_deg:.3f}°, from {radar.plots:,} plots",
            )
            for radar in training.radars
            if radar.bias_deg is not None
        ]
        return "\n".join(f"{name:<15}{text}" for name, text in rows)
