"""A column of any library as a NumPy array of numbers, times or text."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.errors import OddwatchError
from oddwatch.tables.layout import Kind, column_kind

_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Column:
    """`array` may be the user's own memory, and is never written to."""

    name: str
    array: NDArray[Any]
    is_utc: bool = False  # its datetime64 values had a zone

    @property
    def is_numeric(self) -> bool:
        return self.array.dtype.kind in "iuf"

    @property
    def is_temporal(self) -> bool:
        return self.array.dtype.kind in "Mm"

    @cached_property
    def kind(self) -> Kind:
        if self.is_numeric:
            return Kind.NUMBER
        return Kind.TIME if self.is_temporal else column_kind(self.sample)

    @cached_property
    def sample(self) -> list[str]:
        """The first cells, as a file would have them. Floats are never ids or dates, so one of them will do."""
        return self.texts(1 if self.array.dtype.kind == "f" else _SAMPLE_ROWS)

    @property
    def example(self) -> str:
        """The longest of the sample, because a time at midnight is spelt as a bare date."""
        return max(self.sample, key=len)

    def texts(self, rows: int | None = None) -> list[str]:
        if self.array.dtype.kind == "M":
            return list(np.datetime_as_string(self.array[:rows], unit="auto").tolist())
        return list(map(as_cell, self.array[:rows].tolist()))


def as_cell(value: object) -> str:
    """None, NaN and NaT are an empty cell."""
    if isinstance(value, str):
        return value
    text = str(value)
    return "" if text in ("None", "nan", "NaN", "NaT", "<NA>") else text


def to_column(name: str, values: Any) -> Column:
    dtype = getattr(values, "dtype", None)
    is_utc = bool(getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None))  # in pandas, and in Polars
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    try:
        array = np.asarray(values, "datetime64[us]" if is_utc else None)
    except Exception as error:  # each library has its own
        raise OddwatchError(f"Column {name!r} is not an array ({error}). Give it one value a reading.") from error
    if array.ndim != 1:
        shape = f"has the shape {array.shape}" if array.ndim else f"is a single {type(values).__name__}"
        raise OddwatchError(f"Column {name!r} {shape}. Give each channel a column, with one value a reading.")
    if array.dtype.kind == "c":
        raise OddwatchError(f"Column {name!r} holds complex numbers. Give their magnitude, or their two parts.")
    if array.dtype.kind == "U" and dtype is None:  # NumPy has spelt out the NaN among a list's text
        array = np.array(values, object)
    return Column(name, _typed(array) if array.dtype == object else array, is_utc)


def _typed(objects: NDArray[Any]) -> NDArray[Any]:
    types = set(map(type, objects)) - {type(None)}
    if types <= {float, np.float64, int, Decimal}:
        try:
            return objects.astype(np.float64)
        except OverflowError:  # as text, an integer of hundreds of digits is a failed read
            return objects
    return objects.astype("timedelta64[us]") if types == {timedelta} else objects
