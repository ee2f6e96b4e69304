"""Python's and NumPy's times as seconds since 1970."""

import math
from datetime import date, datetime, timedelta, tzinfo
from numbers import Real

import numpy as np

from oddwatch.api.arrays import Column
from oddwatch.api.notes import without_advice
from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats
from oddwatch.tables.numbers import NumberColumn, is_number
from oddwatch.tables.times import (
    TIME_RANGE,
    DateColumn,
    from_numbers,
    is_time,
    local_offsets,
    ticks_per_second,
    zone_in_name,
)

Time = datetime | date | timedelta | np.datetime64 | np.timedelta64 | float | np.integer | str

EARLIEST, LATEST = TIME_RANGE
_YEARS = "between the years 1896 and 2191"


def column_times(columns: list[Column], zone: tzinfo | None) -> Floats:
    """NaN for a row that has no time. Two columns are a date and a time of day."""
    first, zone = columns[0], zone or zone_in_name(columns[-1].name)
    times = np.full(len(first.array), np.nan)
    try:
        if len(columns) == 1 and first.is_temporal:
            known = ~np.isnat(first.array)
            if known.any():
                times[known] = _from_numpy(first.array[known], first.is_utc, zone)
        elif len(columns) == 1 and (first.is_numeric or is_number(first.example)) and not is_time(first.example):
            numbers = first.array if first.is_numeric else NumberColumn(first.name, True).read(first.texts())
            known = np.isfinite(numbers)
            if known.any():
                times[known] = from_numbers(numbers[known].astype(np.float64), first.name, zone)
        else:
            dates = DateColumn(None, zone)
            known = dates.add(list(map(" ".join, zip(*(column.texts() for column in columns), strict=True))))
            if known.any():
                times[known] = dates.finish()
    except OddwatchError as error:
        raise OddwatchError(f"Column {first.name!r}: {without_advice(error)}. Give it datetimes or epochs.") from None
    if (skipped := int((~known).sum())) > max(5, known.sum() / 10) or not known.any():
        raise OddwatchError(
            f"{skipped} of the {len(times)} rows have no readable time in column {first.name!r}, such as "
            f"{str(first.array[known.argmin()])[:80]!r}. Drop those rows, or give it datetimes or epochs."
        )
    return times


def _from_numpy(array: np.ndarray, is_utc: bool, zone: tzinfo | None) -> Floats:
    is_elapsed = array.dtype.kind == "m"
    seconds: Floats = array.astype("timedelta64[us]" if is_elapsed else "datetime64[us]").astype(np.int64) / 1e6
    if (odd := (seconds <= EARLIEST) | (seconds >= LATEST)).any():
        raise OddwatchError(f"{array[odd][0]} is not {_YEARS}")
    return seconds if is_utc or is_elapsed else seconds - local_offsets(seconds, zone)


def to_seconds(time: object, zone: tzinfo | None, latest: float) -> float:
    """One reading's time. `latest` is that of the one before, which settles the hour that comes twice in autumn."""
    try:
        seconds = _seconds(time, zone, latest)
    except (ValueError, OverflowError):
        seconds = math.nan
    if not EARLIEST < seconds < LATEST:
        raise OddwatchError(f"{time!r} is not a time {_YEARS}. Give a datetime, an epoch or ISO 8601 text.")
    return seconds


def _seconds(time: object, zone: tzinfo | None, latest: float) -> float:
    if isinstance(time, datetime):
        if time.tzinfo is not None:
            return time.timestamp()
        wall = datetime.combine(time.date(), time.time(), zone)  # a pandas Timestamp would take itself for UTC
        seconds = wall.timestamp()
        return seconds if seconds >= latest else max(seconds, wall.replace(fold=1).timestamp())
    if isinstance(time, np.datetime64):
        moment = time.astype("datetime64[us]").item()
        return _seconds(moment, zone, latest) if isinstance(moment, datetime) else math.nan
    if isinstance(time, timedelta | np.timedelta64):
        return float(np.timedelta64(time, "us") / np.timedelta64(1, "s"))
    if isinstance(time, int | float | Real) and not isinstance(time, bool):
        number = float(time)
        return number if number < LATEST else number / ticks_per_second(number)
    if isinstance(time, str | date):
        return _seconds(datetime.fromisoformat(str(time)), zone, latest)
    return math.nan
