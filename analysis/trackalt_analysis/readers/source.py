"""A file's format, and how to read it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.column_map import FileKind
from trackalt_bridge.feed import Feed

Chunk = TypeVar("Chunk")
Reader: TypeAlias = Callable[[Path, Feed, Tally], Iterator[Chunk]]

TITLES: dict[FileKind, str] = {"tracks": "track recording", "truth": "truth log", "radars": "radar file"}
_PLACES: dict[FileKind, str] = {
    "tracks": "Tracks take no option before them",
    "truth": "It needs its own --truth before it, and a shell pattern gives that to the first file only",
    "radars": "It goes after --radars",
}


@dataclass(frozen=True)
class Source:
    """`read` yields Updates, `Logged` or RADAR_SITE arrays with their rows, and counts only what it leaves out."""

    format: str
    kind: FileKind
    read: Reader[Any]
    datum: str | None = None  # of a truth log's geometric altitudes
    has_pressure: bool = False  # whether it may have pressure altitudes beside those
    names: list[str] | None = None  # the plain names of a table's columns
    alt_offset_m: float | None = None  # to add to a truth log's altitudes; `datum` is then that of the sums


def wrong_kind(path: Path, kind: FileKind, wanted: FileKind, verb: str = "is") -> str:
    return f"{path} {verb} a {TITLES[kind]}, where a {TITLES[wanted]} is wanted. {_PLACES[kind]}."
