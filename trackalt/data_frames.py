"""Save a DataFrame as Parquet, so that it is read by the very rules that a file is."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from trackalt.python_values import label


def save_frame(frame: pd.DataFrame, path: Path) -> Path:
    """A named index, such as the time, counts as a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_column(values) for _, values in frame.items()]
    pyarrow.parquet.write_table(pa.table(columns, names=[str(title) for title in frame.columns]), path)
    return path


def _column(values: pd.Series) -> pa.Array:
    if values.dtype.kind in "biufM":
        with suppress(pa.ArrowException, TypeError):  # Arrow has no sparse arrays, nor long doubles
            return pa.array(values, from_pandas=True)
    return pa.array([value if type(value) is str else _text(value) for value in values.tolist()], pa.string())


def _text(value: Any) -> str:
    try:
        return label(value)
    except ValueError:  # it is refused later, with its row, if its column is one that is read
        return repr(value)
