"""The device's engine for Python programs: one update or a table in, answers out. It needs only the base install."""

import difflib
import logging
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from trackalt.python_values import REFUSALS, ArrayCells, is_pandas, label, number, refusal, time_s
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns import mapping
from trackalt_bridge.columns.column_map import REQUIRED
from trackalt_bridge.columns.spellings import plain_name
from trackalt_bridge.errors import InputError
from trackalt_bridge.faults import update_faults
from trackalt_bridge.feed import PLAIN_FEED, Feed
from trackalt_bridge.heard import HEARD, aircraft_keys, heard_points
from trackalt_bridge.records import (
    ANSWER_NUMBERS,
    REQUIRED_COLUMNS,
    UPDATE,
    UPDATE_COLUMNS,
    Status,
    Updates,
    blank_updates,
    track_ids,
)
from trackalt_bridge.validity import keep_readable
from trackalt_bridge.values import encoded_track_id, radar_id
from trackalt_edge.engine import Engine
from trackalt_edge.health import Health, WarningLog
from trackalt_edge.model.file import Model
from trackalt_edge.model.manifest import Manifest

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("trackalt")

Time: TypeAlias = float | datetime | np.datetime64 | str
StatusName: TypeAlias = Literal["ok", "warming", "coasting", "outside", "late", "unusable", "skipped"]

# Looking at the engine's health takes as long as several single updates.
HEALTH_EVERY_UPDATES = 1000

# A program may give days of truth at once. This much takes 700 MB.
MAX_HEARD = 2**24

# What a tracker can say about an update, and the largest value of each.
_FLAGS = {"coasting": 1, "ended": 1, "alt_source": 255}
_STATUS_NAMES = np.array([*(status.name.lower() for status in Status), "skipped"], object)


class Update(TypedDict, total=False):
    """The columns of a track file, of which the first five are required, and the flags of `jsonl`."""

    time: Time
    track_id: str | int
    lat_deg: float
    lon_deg: float
    alt_m: float | None
    v_east_mps: float | None
    v_north_mps: float | None
    v_up_mps: float | None
    alt_sigma_m: float | None
    radar_id: str | float | None
    snr_db: float | None
    plot_alt_m: float | None
    plot_time: Time | None
    coasting: bool | None
    ended: bool | None
    alt_source: int | None


@dataclass(frozen=True, slots=True)
class Answer:
    """The numbers are NaN if the status is `unusable` (no altitude) or `skipped` (no valid time, id or position)."""

    time: float
    track_id: str
    correction_m: float
    corrected_alt_m: float
    bound95_m: float
    error_m: float
    window_error_m: float
    status: StatusName


class Corrector:
    """Answers one feed, and remembers its tracks from call to call. A call that raises InputError changes nothing."""

    def __init__(self, model: Model, feed: Feed = PLAIN_FEED) -> None:
        self.manifest: Manifest = model.manifest
        self._engine = Engine(model)
        columns = model.manifest.training.feed(feed).columns
        self._vendors = mapping.Mapping("tracks", columns.tracks if columns else {})
        self._blank = blank_updates(1).tobytes()  # bytes copy several times quicker than a structured array
        self._warned = WarningLog()
        self._unwatched = 0
        keep_readable(blank_updates(1))  # loads it, so that the first update is as quick as any

    def correct(self, update: Mapping[str, Any] | None = None, /, **fields: Unpack[Update]) -> Answer:
        """Answer one update, given as keywords, as a mapping, or as a mapping that keywords amend."""
        values: dict[str, Any] = {**fields} if update is None else {**update, **fields}
        if self._vendors.mapped and self._vendors.is_for([plain_name(str(name)) for name in values]):
            answers = self.correct_table({name: [value] for name, value in values.items()})
            return Answer(*(column.tolist()[0] for column in answers.values()))
        updates = self._one(values)
        numbers: list[Any]
        if not keep_readable(updates):
            reason = next(reason for reason, faulty in update_faults(updates) if faulty[0])
            self._warned.once(f"Updates are being skipped: {reason}.")
            time, numbers, status = updates["time"].item(), [math.nan] * len(ANSWER_NUMBERS), -1
        else:
            _, time, *numbers, status, _ = self._engine.answer(updates).item()
            self._unwatched += 1
            if self._unwatched >= HEALTH_EVERY_UPDATES:
                self._watch_health()
        row: list[Any] = [time, label(values["track_id"]), *numbers, _STATUS_NAMES[status]]
        return Answer(*row)

    @overload
    def correct_table(self, table: Mapping[str, Any]) -> dict[str, NDArray[Any]]: ...

    @overload
    def correct_table(self, table: "pd.DataFrame") -> "pd.DataFrame": ...

    def correct_table(self, table: Any) -> Any:
        """One answer for each row, in the table's order. A DataFrame gives a DataFrame with the same index."""
        _require_table(table)
        updates, ids = self._many(table)
        tally, faults = Tally(), update_faults(updates)
        answers = self._engine.answer(tally.sift(updates, faults))
        if tally.skipped:
            log.warning("Skipped %d of %d rows (%s)", tally.skipped.total(), len(updates), tally.reasons())
        self._watch_health()

        kept = ~np.any([faulty for _, faulty in faults], axis=0)
        columns = {"time": updates["time"].copy(), "track_id": ids}
        for name, absent in (*((name, np.nan) for name in ANSWER_NUMBERS), ("status", -1)):
            columns[name] = np.full(len(updates), absent)
            columns[name][kept] = answers[name]
        columns["status"] = _STATUS_NAMES[columns["status"]]
        if is_pandas(table, "DataFrame"):
            import pandas as pd

            return pd.DataFrame(columns, index=table.index, copy=False)
        return columns

    def hear(self, truth: Any = None, /, **point: Any) -> None:
        """Take live truth in the model's datum: a table of truth columns, or one point as keywords.

        A point counts once the updates are 30 s past it, so it may be given at any time until then.
        """
        table = {name: [value] for name, value in point.items()} if truth is None else truth
        source = mapping.Mapping("truth")
        cells = _cells_of(table, source)
        ids, indices = source.labels("aircraft_id", cells, str)
        points = source.filled(HEARD, cells)
        points["aircraft"] = aircraft_keys(ids)[indices]
        named = np.array([bool(id) for id in ids], bool)[indices]
        self._engine.listen(MAX_HEARD).add(heard_points(*(points[name][named] for name in HEARD.names or ())))

    def reset(self) -> None:
        """Forget every track and the live calibration, as before another recording."""
        self._engine.reset()
        self._warned.clear()

    def health(self) -> Health:
        """Live tracks, radar drift, and whether the model fits the feed."""
        return self._engine.health()

    def _one(self, values: dict[str, Any]) -> Updates:
        if not _READERS.keys() >= values.keys():
            name = next(name for name in values if name not in _READERS)
            advice = f"Did you mean {meant}?" if (meant := _likeliest(name)) else f"Use {', '.join(_READERS)}."
            raise InputError(f"An update has no field {name!r}. {advice}")
        if missing := [name for name in REQUIRED_COLUMNS if name not in values]:
            raise InputError(f"The update lacks {', '.join(missing)}. Give {', '.join(REQUIRED_COLUMNS)}.")
        updates = np.frombuffer(bytearray(self._blank), UPDATE)
        for name, value in values.items():
            try:
                (track_ids(updates) if name == "track_id" else updates[name])[0] = _READERS[name](value)
            except REFUSALS as cure:
                if isinstance(value, list | tuple) or getattr(value, "shape", None):
                    raise InputError(f"{name} is an array. Give one value, or use `correct_table`.") from None
                raise refusal(name, value, cure) from None
        return updates

    def _many(self, table: Any) -> tuple[Updates, NDArray[Any]]:
        """The table's updates, and their ids as text."""
        names = [plain_name(str(title)) for title in table]
        source = self._vendors if self._vendors.is_for(names) else mapping.Mapping("tracks")
        cells = _cells_of(table, source, _FLAGS)
        for name in names:
            if name not in cells and (meant := _likeliest(name, set(UPDATE_COLUMNS) - {*names, *source.mapped}, 0.8)):
                self._warned.once(f"Ignoring the column {name}. If it is {meant}, rename it.")
        updates = source.updates(cells)
        for name in _FLAGS:
            if name in cells:
                flags, indices = cells.labels(name, _READERS[name])
                updates[name] = np.array(flags)[indices]
        ids, indices = source.labels("track_id", cells, str)
        return updates, np.array(ids, object)[indices]

    def _watch_health(self) -> None:
        self._unwatched = 0
        self._warned.once(*self.health().warnings)


def _require_table(table: Any) -> None:
    if not (is_pandas(table, "DataFrame") or isinstance(table, Mapping)):
        raise InputError(f"A {type(table).__name__} is no table. Give a DataFrame, or a mapping of arrays.")


def _cells_of(table: Any, source: mapping.Mapping, also: Collection[str] = ()) -> ArrayCells:
    """The columns that the mapping reads, and these too."""
    _require_table(table)
    titles = list(table)
    names = [plain_name(str(title)) for title in titles]
    if missing := source.missing(names):
        raise InputError(
            f"The table has no column {', '.join(missing)}. Columns found: {', '.join(map(str, titles))}. "
            f"Give {', '.join(REQUIRED[source.kind])} as columns."
        )
    wanted = {*source.numeric, *source.textual, *also}
    if twice := sorted(name for name in wanted if names.count(name) > 1):
        raise InputError(f"The table has more than one column {twice[0]}. Remove or rename the others.")
    return ArrayCells({name: table[title] for name, title in zip(names, titles, strict=True) if name in wanted})


def _likeliest(name: object, among: Collection[str] = (*UPDATE_COLUMNS, *_FLAGS), cutoff: float = 0.6) -> str:
    return "".join(difflib.get_close_matches(str(name).lower(), among, 1, cutoff))


def _finite(read: Callable[[Any], float]) -> Callable[[Any], float]:
    def finite(value: Any) -> float:
        result = value if type(value) is float else read(value)
        return math.nan if math.isinf(result) else result

    return finite


def _flag(largest: int) -> Callable[[Any], int]:
    def flag(value: Any) -> int:
        text = {"": "0", "false": "0", "true": "1"}.get(text := label(value).lower(), text)
        if not (text.isdecimal() and int(text) <= largest):
            raise ValueError("Give True or False." if largest == 1 else f"Give a whole number up to {largest}.")
        return int(text)

    return flag


_READERS: dict[str, Callable[[Any], Any]] = {
    **{name: _finite(time_s if name.endswith("time") else number) for name in UPDATE_COLUMNS},
    "track_id": lambda value: encoded_track_id(label(value)),
    "radar_id": lambda value: radar_id(label(value)),
    **{name: _flag(largest) for name, largest in _FLAGS.items()},
}
