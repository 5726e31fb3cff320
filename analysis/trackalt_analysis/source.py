"""A file's format, and how to read it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trackalt_analysis.tally import Tally
from trackalt_bridge.column_map import Kind
from trackalt_bridge.feed import Feed


@dataclass(frozen=True)
class Source:
    """`read` yields Updates, `site.Logged` or RADAR_SITE arrays, by `kind`, and counts only what it leaves out."""

    format: str
    kind: Kind
    read: Callable[[Path, Feed, Tally], Iterator[Any]]
    datum: str | None = None  # of a truth log's geometric altitudes
    has_pressure: bool = False  # whether it may have pressure altitudes beside those
