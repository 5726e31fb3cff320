"""Count a file's records, and why some were left out."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.columns.column_map import LineLayout
from trackalt_bridge.errors import InputError
from trackalt_bridge.faults import Faults

log = logging.getLogger("trackalt")


class NothingUsable(InputError):
    """A file was read to its end, and no record of it can serve."""


@dataclass
class Tally:
    """Every record read is either usable or skipped for one reason."""

    usable: int = 0  # counted by whoever takes the records in the end
    skipped: Counter[str] = field(default_factory=Counter)
    refusal: str = ""  # the cause and the cure, should nothing be usable
    pressure_only: bool = False  # a file's tracks have no altitude but pressure altitude, which was not asked for
    # What a model should remember of the files.
    sources: dict[int, str] = field(default_factory=dict)  # trackers, with their names as SAC/SIC
    layout: LineLayout | None = None

    @property
    def records(self) -> int:
        return self.usable + self.skipped.total()

    def skip(self, reason: str, count: int | np.integer = 1) -> None:
        if count:
            self.skipped[str(reason)] += int(count)

    def sift(self, records: NDArray, faults: Faults) -> NDArray:
        """The records with no fault. Each of the others is counted under its first."""
        good = np.ones(len(records), bool)
        for reason, faulty in faults:
            self.skip(reason, np.count_nonzero(good & faulty))
            good &= ~faulty
        return records if good.all() else records[good]

    def add(self, other: "Tally") -> None:
        self.usable += other.usable
        self.skipped += other.skipped
        self.refusal = self.refusal or other.refusal
        self.pressure_only |= other.pressure_only
        self.sources |= other.sources
        self.layout = other.layout or self.layout

    def reasons(self) -> str:
        return "; ".join(f"{reason}: {count:,}" for reason, count in self.skipped.most_common())

    def report(self, path: Path) -> None:
        """Log what was skipped, or refuse a file with nothing usable."""
        if not self.usable and self.refusal:
            raise NothingUsable(f"{path} cannot be used: {self.refusal}.")
        if not self.records:
            raise NothingUsable(f"{path} holds no record. Record or export it again.")
        if not self.usable:
            raise NothingUsable(f"{path} has no usable row ({self.reasons()}). Check the values against the header.")
        if self.skipped:
            log.warning("%s: skipped %d of %d rows (%s)", path, self.skipped.total(), self.records, self.reasons())
