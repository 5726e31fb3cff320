"""Count a file's records, and why some were left out."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.errors import InputError

log = logging.getLogger("trackalt")


@dataclass
class Tally:
    """Every record read is either usable or skipped for one reason."""

    usable: int = 0
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def records(self) -> int:
        return self.usable + self.skipped.total()

    def sift(self, records: NDArray[np.void], faults: list[tuple[str, NDArray[np.bool_]]]) -> NDArray[np.void]:
        """The records with no fault. Each of the others is counted under its first."""
        good = np.ones(len(records), bool)
        for reason, faulty in faults:
            if count := int(np.count_nonzero(good & faulty)):
                self.skipped[reason] += count
                good &= ~faulty
        kept = records if good.all() else records[good]
        self.usable += len(kept)
        return kept

    def add(self, other: "Tally") -> None:
        self.usable += other.usable
        self.skipped += other.skipped

    def reasons(self) -> str:
        return "; ".join(f"{reason}: {count:,}" for reason, count in self.skipped.most_common())

    def report(self, path: Path) -> None:
        """Log what was skipped, or refuse a file with nothing usable."""
        if not self.usable:
            raise InputError(f"{path} has no usable row ({self.reasons()}). Check the values against the header.")
        if self.skipped:
            log.warning("%s: skipped %d of %d rows (%s)", path, self.skipped.total(), self.records, self.reasons())
