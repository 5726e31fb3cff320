"""Read Python's values and arrays as a file's cells are read. pandas is used only where the caller has brought it."""

import math
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trackalt_bridge.columns.spellings import Clock, number_of
from trackalt_bridge.errors import InputError
from trackalt_bridge.records import Floats

Value = TypeVar("Value")

REFUSALS = (ValueError, TypeError, OverflowError)
UTC_CLOCK = Clock()

_PLAIN_NUMBERS = {float, int, type(None), np.float64}


def is_pandas(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def _is_absent(value: object) -> bool:
    if value is None or value is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def number(value: Any, unit: str = "it") -> float:
    """NaN if absent."""
    if isinstance(value, str):
        return number_of(value.strip(), unit=unit)
    if _is_absent(value):
        return math.nan
    if isinstance(value, np.datetime64 | np.timedelta64 | complex) or not hasattr(value, "__float__"):
        raise ValueError("Give one plain number, or None.")
    return float(value)


def time_s(value: Any, clock: Clock = UTC_CLOCK) -> float:
    """Unix seconds. A moment is cut to microseconds, as in a file."""
    if isinstance(value, str):
        return clock.time_s(value.strip())
    if isinstance(value, np.datetime64):
        return float(_moments_s(np.array([value]), clock)[0])
    if isinstance(value, datetime) and not _is_absent(value):
        return clock.of_moment(value)
    try:
        return clock.of_ticks(number(value))
    except ValueError:
        raise ValueError("Give Unix seconds, a datetime, or ISO 8601 text.") from None


def label(value: Any) -> str:
    """An id as text, empty if absent. 7.0 is "7", since one gap turns a column of integers into floats."""
    if isinstance(value, str | bytes):
        return (value.decode() if isinstance(value, bytes) else value).strip()
    if isinstance(value, float | np.floating):
        if math.isfinite(value) and math.fabs(value) >= 2**53:
            raise ValueError("A float cannot hold so long an id exactly. Give it as text or as an integer.")
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    if _is_absent(value):
        return ""
    if hasattr(value, "__len__"):
        raise ValueError("Give one text or number.")
    return str(value)


def refusal(name: str, value: object, cure: Exception, place: str = "") -> InputError:
    return InputError(f"{place}{name} is {repr(value)[:80]}. {cure}")


def _moments_s(moments: NDArray[np.datetime64], clock: Clock) -> Floats:
    time_us = moments.astype("datetime64[us]").astype(np.int64)
    return np.where(np.isnat(moments), np.nan, (time_us - clock.utc_offset_s * 10**6) / 1e6)


class ArrayCells:
    """The `Cells` of columns in memory: lists, arrays or Series, which are paired by position."""

    def __init__(self, columns: dict[str, Any]) -> None:
        self._columns = {name: _column(name, values) for name, values in columns.items()}
        lengths = {name: len(values) for name, values in self._columns.items()}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
            raise InputError(f"The columns differ in length: {found}. Give each one value for every update.")
        self._length = max(lengths.values(), default=0)

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def numbers(self, name: str, unit: str) -> Floats:
        values = np.asarray(self._columns[name])
        if _is_numeric(values):
            return values.astype(np.float64)
        return np.array(self._each(name, values, lambda value: number(value, unit)), np.float64)

    def times(self, name: str, clock: Clock) -> Floats:
        column = self._columns[name]
        if getattr(column.dtype, "tz", None):
            return _moments_s(np.asarray(column.dt.tz_convert(None)), UTC_CLOCK)
        values = np.asarray(column)
        if values.dtype.kind == "M":
            return _moments_s(values, clock)
        if _is_numeric(values):
            return clock.of_ticks(values.astype(np.float64))
        return np.array(self._each(name, values, lambda value: time_s(value, clock)), np.float64)

    def labels(self, name: str, read: Callable[[str], Value]) -> tuple[list[Value], NDArray[np.int32]]:
        column = self._columns[name]
        try:
            if is_pandas(column, "Series"):
                indices, distinct = column.factorize(use_na_sentinel=False)
            elif column.dtype.kind in "iuf":
                distinct, indices = np.unique(column, return_inverse=True)
            else:
                seen: dict[object, int] = {}
                indices = [seen.setdefault(value, len(seen)) for value in column.tolist()]
                distinct = list(seen)
            return [read(label(value)) for value in distinct], np.asarray(indices, np.int32)
        except REFUSALS:
            # Row by row is slow, but can say where the fault is.
            return self._each(name, column, lambda value: read(label(value))), np.arange(len(self), dtype=np.int32)

    def _each(self, name: str, values: Any, read: Callable[[Any], Value]) -> list[Value]:
        results = []
        for row, value in enumerate(values):
            try:
                results.append(read(value))
            except REFUSALS as cure:
                raise refusal(name, value, cure, f"Row {row} (counted from 0): ") from None
        return results


def _column(name: str, values: Any) -> Any:
    if is_pandas(values, "Series"):
        return values
    if is_pandas(values, "Index"):
        return values.to_series()
    if np.ma.is_masked(values):
        values = values.tolist()
    # Left to itself, NumPy would turn a list of texts with a NaN among them into texts.
    column = np.asarray(values) if hasattr(values, "__array__") else np.array(values, object)
    if column.ndim != 1:
        raise InputError(f"{name} is not a column. Give one value for each update, or use `correct` for one update.")
    return column


def _is_numeric(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "biuf" or (values.dtype.kind == "O" and set(map(type, values)) <= _PLAIN_NUMBERS)
