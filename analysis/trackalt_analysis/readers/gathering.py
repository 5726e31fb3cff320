"""Gather the records of several files into one array, in an order that does not depend on that of the rows."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackalt_analysis.readers.tally import NothingUsable, Tally
from trackalt_bridge.columns.mapping import Records
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import track_ids

log = logging.getLogger("trackalt")


class FileReports:
    """Reports on each file. One in a folder may hold nothing usable, as a quiet hour's does, but not all may."""

    def __init__(self, tally: Tally | None) -> None:
        self._tally = Tally() if tally is None else tally
        self._usable = 0
        self._refusals: list[NothingUsable] = []

    def finish(self, path: Path, counts: Tally, in_folder: bool) -> None:
        self._tally.add(counts)
        if len(self._tally.sources) > 1:
            found = " and ".join(name for _, name in sorted(self._tally.sources.items()))
            raise InputError(
                f"{path} is from another tracker than the files before it ({found}). Choose with --source."
            )
        self._usable += counts.usable
        try:
            counts.report(path)
        except NothingUsable as refusal:
            if not in_folder:
                raise
            self._refusals.append(refusal)

    def require_usable(self) -> None:
        if self._refusals and not self._usable:
            raise self._refusals[0]
        if self._refusals:
            log.warning("Left out %d files, such as this: %s", len(self._refusals), self._refusals[0])


def gathered(chunks: Iterable[Records], dtype: np.dtype) -> Records:
    # Growing one buffer takes half the memory of keeping the chunks and then joining them.
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk.view(np.uint8).data
    return np.frombuffer(buffer, dtype)


def by_time(records: Records) -> Records:
    """Sorted by time, and within one time by the other fields in their order. May reuse the input."""
    time = np.ascontiguousarray(records["time"])
    order = np.argsort(time, kind="stable")
    same = np.diff(time[order]) == 0
    if same.any():
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        ties = records.take(order[tied])
        names = ["time", *(name for name in records.dtype.names or () if name not in ("time", "checked"))]
        keys = pa.table({name: track_ids(ties) if name == "track_id" else ties[name] for name in names})
        order[tied] = order[tied][pc.sort_indices(keys, [(name, "ascending") for name in names]).to_numpy()]
    moved = np.flatnonzero(order != np.arange(len(order)))
    plain = records.view((np.void, records.itemsize))
    plain[moved] = plain[order[moved]]
    return records
