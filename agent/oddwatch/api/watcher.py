"""`Watcher`: the alerts of each reading, as it comes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oddwatch.api.arrays import as_cell, to_column
from oddwatch.api.notes import warn
from oddwatch.api.options import ConfigSource, FilePath, Options
from oddwatch.api.row import Row, check_single
from oddwatch.api.table import check_one_sensor, read_table
from oddwatch.api.times import EARLIEST, LATEST, Time, to_seconds
from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.decode.naming import Channel
from oddwatch.protocol.alerts import Alert, SensorStatus
from oddwatch.tables.numbers import is_missing
from oddwatch.tables.reader import DECIDING_ROWS, choose_channels, numeric

Reading = tuple[float, Mapping[str, Any]]


class Watcher:
    """Judges one sensor's readings one at a time. It takes the options of `detect`, and is used from one thread."""

    def __init__(
        self,
        sensitivity: float | None = None,
        bundle: FilePath | None = None,
        config: ConfigSource | None = None,
        *,
        name: str | None = None,
        timezone: str | None = None,
    ) -> None:
        self._options = Options(sensitivity, bundle, config, name, timezone)
        self._engine = self._options.new_engine()
        self._row = Row(self._options.sensor)
        self._latest = -math.inf
        self._start: list[Reading] | None = []  # the readings that decide what is watched, until there are enough
        self._told: list[Alert] = []  # their alerts
        self._decided: set[str] = set()  # keys that are watched, or never will be

    @property
    def status(self) -> SensorStatus | None:
        """How far it has learned, and the open incidents. None until a watched channel has given a number."""
        return self._engine.sensor_status(self._options.sensor) if self._row.fields else None

    def update(self, time: Time, values: Mapping[str, Any]) -> list[Alert]:
        """Learn from one reading, and return its alerts.

        Args:
            time: A datetime, a datetime64, an epoch or ISO 8601 text. One before the latest counts as the latest.
            values: Each channel's number. None, NaN or no key is no reading, and infinity is a failed read.

        Raises:
            OddwatchError: If the time or a value cannot be used. The reading is then left out.
        """
        if type(time) is not float or not EARLIEST < time < LATEST:
            time = to_seconds(time, self._options.zone, self._latest)
        if time < self._latest:
            time = self._latest
        if type(values) is not dict:
            values = _as_dict(values)
        if self._start is not None:
            alerts = self._begin([*self._start, (time, dict(values))])
        else:
            if not self._decided.issuperset(values):
                self._meet(time, values)
            alerts = self._engine.feed(self._row.fill(time, values))
        self._latest = time
        return alerts

    def _begin(self, start: list[Reading]) -> list[Alert]:
        """`replay` chooses channels by a table's first rows. Choose by those so far, and start over if that changes."""
        for key, value in start[-1][1].items():
            check_single(key, value)
        fields = self._choose(start)
        if fields == self._row.fields:
            alerts = self._engine.feed(self._row.fill(*start[-1]))
        else:
            engine, row = self._options.new_engine(), Row(self._options.sensor)
            row.widen(fields)
            told = {(alert.id, alert.state, alert.time) for alert in self._told}
            again = [alert for reading in start for alert in engine.feed(row.fill(*reading))]
            alerts = [alert for alert in again if (alert.id, alert.state, alert.time) not in told]
            self._engine, self._row = engine, row
        self._told += alerts
        self._start = start if len(start) < DECIDING_ROWS else None
        if self._start is None:
            self._decided = {key for _, values in start for key, value in values.items() if _says_something(value)}
            channels = [channel.name for channel in fields.values()]
            warn(self._options.misfits(channels) if channels else ["no channel of these readings is watched"], depth=2)
        return alerts

    def _meet(self, time: float, values: Mapping[str, Any]) -> None:
        new = {key: value for key, value in values.items() if key not in self._decided and _says_something(value)}
        if new:
            for key, value in new.items():
                check_single(key, value)
            self._row.widen(self._choose([(time, new)] * 2))  # twice, since an id is known by repeating
            self._decided.update(new)

    def _choose(self, readings: Sequence[Reading]) -> dict[str, Channel]:
        """The watched channels of these readings, by their keys."""
        keys = dict.fromkeys(key for _, values in readings for key in values)
        columns = [to_column(key, [values.get(key) for _, values in readings]) for key in keys]
        table = read_table(np.array([time for time, _ in readings]), columns)
        if len(readings) == DECIDING_ROWS:  # in fewer, each reading's own id would pass for a sensor's name
            check_one_sensor(table)
        numbers = numeric(Readings(self._options.origin, tuple(table.names), table.times, table.values), table)
        channels = choose_channels(numbers, self._options.sensors)
        return {key: channel for key, channel in zip(numbers.channels, channels, strict=True) if not channel.why}


def _as_dict(values: Any) -> dict[str, Any]:
    if not hasattr(values, "items"):
        raise OddwatchError(f"The values are of type {type(values).__name__}. Give a dict such as {{'flow': 4.1}}.")
    return dict(values.items())


def _says_something(value: object) -> bool:
    return not is_missing(as_cell(value))
