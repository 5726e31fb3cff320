"""Read a Parquet file as a table, batch by batch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackalt_analysis.readers.files import Head, being_read
from trackalt_analysis.readers.tables.cells import Rows, Table, Wanted
from trackalt_analysis.readers.tally import Tally
from trackalt_bridge.columns.spellings import plain_name
from trackalt_bridge.errors import InputError

BATCH_ROWS = 1 << 15
# Without a buffer, each column of a row group is read whole, and a file may be one group.
BUFFER_BYTES = 1 << 20


def is_parquet(head: Head) -> bool:
    return head.stored.startswith(b"PAR1")


@contextmanager
def open_parquet(path: Path, wanted: Wanted) -> Iterator[Table]:
    import pyarrow.parquet  # takes time

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False) as file:
            table = ParquetTable(path, file)
            with being_read(path, lambda: table.rows_read / max(file.metadata.num_rows, 1)):
                yield table
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} cannot be read as Parquet ({cause}). Export or copy it again.") from None


class ParquetTable(Table):
    def __init__(self, path: Path, file: Any) -> None:
        self.path, self._file, self.rows_read = path, file, 0
        self.titles: list[str] = file.schema_arrow.names
        self.names = [plain_name(title) for title in self.titles]

    def rows(self, numbers: Sequence[str], texts: Sequence[str], tally: Tally, typed: bool = False) -> Iterator[Rows]:
        titles = {
            name: title for name, title in zip(self.names, self.titles, strict=True) if name in (*numbers, *texts)
        }
        if not self._file.metadata.num_rows:
            raise InputError(f"{self.path} has columns but no rows. Export it again.")
        for batch in self._file.iter_batches(BATCH_ROWS, columns=list(titles.values())):
            batch.validate(full=True)
            cells = pa.table({name: _plain(batch[title], name not in texts) for name, title in titles.items()})
            first, self.rows_read = self.rows_read + 1, self.rows_read + len(cells)
            yield Rows(self.path, cells, np.arange(first, first + len(cells)), place="row")


def _plain(column: pa.Array, numeric: bool) -> pa.Array:
    """As float64 or as text, which is what a CSV file's columns come as."""
    kind = column.type
    if numeric and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return column.cast(pa.float64(), safe=False)
    if pa.types.is_nested(kind):  # it is refused with its row, if it is read as a number
        return pa.repeat("{…}" if numeric else "", len(column))
    if pa.types.is_timestamp(kind):
        # An instant is stored in UTC, and needs no database of time zones to be written so.
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        column = pc.binary_join_element_wise(text, "Z", "") if kind.tz else text
    return column.cast(pa.string()).fill_null("")
