"""Turns one reading at a time into the engine's arrays, which it reuses."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from oddwatch.api.arrays import as_cell
from oddwatch.api.table import check_distinct, read_texts
from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, Readings
from oddwatch.decode.cleaning import COLDEST_PROBE, Cleaner, fail_out_of_range
from oddwatch.decode.limits import LARGEST
from oddwatch.decode.naming import Channel
from oddwatch.tables.numbers import NumberColumn

_FLOATS = frozenset((float, np.float64))


class Row:
    def __init__(self, sensor: str) -> None:
        self.fields: dict[str, Channel] = {}  # by the reading's key
        self._sensor = sensor
        self._cleaner = Cleaner()
        self._text_readers: dict[str, NumberColumn] = {}
        self.widen({})

    def widen(self, fields: Mapping[str, Channel]) -> None:
        check_distinct(channel.name for channel in {**self.fields, **fields}.values())
        self.fields.update(fields)
        self._text_readers |= {key: NumberColumn(key, point_by_default=True) for key in fields}
        self._channels = list(self.fields.values())
        self._has_rates = any(channel.rate for channel in self._channels)
        # The time and the values lie side by side, so that one call writes them all.
        self._cells = bytearray(8 * (1 + len(self.fields)))
        self._write = struct.Struct(f"{1 + len(self.fields)}d").pack_into
        names = tuple(channel.name for channel in self._channels)
        cells = np.frombuffer(self._cells)
        self._readings = Readings(self._sensor, names, cells[:1], cells[None, 1:])

    def fill(self, time: float, reading: Mapping[str, Any]) -> Readings:
        """What this returns is overwritten by the next call."""
        numbers: list[Any] = list(map(reading.get, self.fields))
        if not _FLOATS.issuperset(map(type, numbers)):
            numbers = list(map(self._number, self.fields, numbers))
        self._write(self._cells, 0, time, *numbers)
        # A call into NumPy takes as long as the rest of this, so only a reading that needs one gets it.
        if odd := [number for number in numbers if number < COLDEST_PROBE or number > LARGEST]:
            if max(map(abs, odd)) > LARGEST:
                fail_out_of_range(self._readings.values)
            self._cleaner.mark_disconnected(self._channels, self._readings.values)
        if self._has_rates:
            self._cleaner.take_rates(self._channels, self._readings.times, self._readings.values)
        return self._readings

    def _number(self, key: str, value: Any) -> float:
        if type(value) is float or (type(value) is int and abs(value) <= LARGEST):
            return value
        if value is None:
            return ABSENT
        if isinstance(value, np.floating | np.integer):
            return float(value)
        check_single(key, value)
        return float(read_texts(self._text_readers[key], [as_cell(value)])[0])


def check_single(key: object, value: object) -> None:
    if not isinstance(key, str):
        raise OddwatchError(f"The channel {key!r} is not named by text. Give a dict such as {{'temperature': 4.1}}.")
    if isinstance(value, complex) or (hasattr(value, "__len__") and not isinstance(value, str)):
        raise OddwatchError(f"The value of {key!r} is of type {type(value).__name__}. Give each channel one number.")
