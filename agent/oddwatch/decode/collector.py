"""Gathers each sensor's readings as packed rows, and hands them over as arrays."""

import itertools
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter

import numpy as np

from oddwatch.common.readings import ABSENT, FAILED, Readings
from oddwatch.decode.cleaning import COLDEST_PROBE, Cleaner, fail_out_of_range
from oddwatch.decode.limits import LARGEST, MAX_CHANNELS, MAX_FIELDS
from oddwatch.decode.naming import Channel
from oddwatch.decode.timing import AHEAD, EARLIEST, PATIENCE, DeviceClock, OutOfOrder


class SensorBuffer:
    """One sensor's readings since the last drain. Every row has a column for each channel that the sensor has had."""

    __slots__ = (
        *("channels", "cleaner", "clocks", "count", "has_rates", "last", "late"),
        *("name", "numeric", "on_own_time", "port", "resumed", "rows", "times"),
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.port: str | None = None
        self.channels: dict[str, Channel] = {}
        self.numeric: set[str] = set()  # channels that have given a number, in this run or an earlier one
        self.has_rates = False
        self.count = 0
        self.last = self.resumed = -math.inf
        self.on_own_time = False
        self.clocks: dict[str, DeviceClock] = {}  # one for each origin of a group
        self.cleaner = Cleaner()
        self.times: list[float] = []
        self.rows = bytearray()
        self.late: list[tuple[float, bytes]] = []

    def widen(self, channels: Iterable[Channel]) -> bool:
        """Make room for these channels. False if there is not room for all."""
        width, fits = len(self.channels), True
        watched = sum(known.why is None for known in self.channels.values())
        for channel in channels:
            if channel.name in self.channels:
                if channel.why is None:
                    self.channels[channel.name] = channel
            elif len(self.channels) < MAX_FIELDS and (channel.why or watched < MAX_CHANNELS):
                self.channels[channel.name] = channel
                watched += channel.why is None
                self.has_rates |= channel.rate
            else:
                fits = False
        if padding := struct.pack("d", ABSENT) * (len(self.channels) - width):
            rows = (self.rows[8 * width * i : 8 * width * (i + 1)] for i in range(len(self.times)))
            self.rows = bytearray().join(row + padding for row in rows)
            self.late = [(time, row + padding) for time, row in self.late]
        return fits


class Plan:
    """How readings of one shape, from one device, become a sensor's rows."""

    __slots__ = ("_names", "_origin", "_pack", "_pending", "_pick", "_width", "complete", "sensor")

    def __init__(
        self, sensor: SensorBuffer, origin: str, channels: Sequence[Channel | None], pending: list[SensorBuffer]
    ) -> None:
        """`channels` has an entry for each field: None for those to leave out."""
        self.sensor = sensor
        self.complete = sensor.widen(filter(None, channels))
        self._origin = origin
        self._names = [channel and channel.name for channel in channels]
        self._pending = pending
        self._fit()

    def _fit(self) -> None:
        self._width = len(self.sensor.channels)
        self._pack = struct.Struct(f"{self._width}d").pack
        places = {name: i for i, name in enumerate(self._names)}
        self._pick: Callable[[tuple[float, ...]], Sequence[float]] | None = None
        if self._names != list(self.sensor.channels):
            first, *others = (places.get(name, len(self._names)) for name in self.sensor.channels)
            self._pick = itemgetter(first, *others) if others else itemgetter(slice(first, first + 1))

    def add(self, values: Iterable[float], own: float | None, arrival: float) -> None:
        sensor = self.sensor
        if self._width != len(sensor.channels):
            self._fit()
        if self._pick:
            values = self._pick((*values, ABSENT))
        try:
            row = self._pack(*values)
        except struct.error:  # an integer of hundreds of digits
            row = self._pack(*(FAILED if abs(value) > LARGEST else value for value in values))

        time = arrival
        sensor.on_own_time = False
        if own is not None and EARLIEST <= own <= arrival + AHEAD:
            clock = sensor.clocks.get(self._origin) or self._new_clock(arrival)
            verdict = clock.judge(own, row, arrival)
            if isinstance(verdict, OutOfOrder):
                if verdict is OutOfOrder.LATE:
                    self._mark_pending()
                    sensor.late.append((own, row))
                return
            if verdict >= sensor.last - PATIENCE:
                time, sensor.on_own_time = verdict, True
        if time < sensor.last <= time + AHEAD:  # a longer step back is a host clock jump; the engine must see it
            time = sensor.last
        if not sensor.times:
            self._mark_pending()
        sensor.last = time
        sensor.times.append(time)
        sensor.rows += row

    def _mark_pending(self) -> None:
        if not (self.sensor.times or self.sensor.late):
            self._pending.append(self.sensor)

    def _new_clock(self, arrival: float) -> DeviceClock:
        sensor = self.sensor
        if len(sensor.clocks) >= MAX_CHANNELS:
            sensor.clocks.clear()
        clock = sensor.clocks[self._origin] = DeviceClock(sensor.resumed if sensor.resumed <= arrival else -math.inf)
        return clock


def collect(sensors: list[SensorBuffer]) -> list[Readings]:
    """Empty these buffers into Readings. They go through NumPy together, since its overhead is per call."""
    sensors = [sensor for sensor in sensors if sensor.times]
    if not sensors:
        return []
    all_values = np.frombuffer(bytearray().join([sensor.rows for sensor in sensors]))
    all_times = np.array(list(itertools.chain.from_iterable([sensor.times for sensor in sensors])), np.float64)
    fail_out_of_range(all_values)
    low = iter(np.flatnonzero(all_values < COLDEST_PROBE).tolist())
    next_low, row, cell, collected = next(low, math.inf), 0, 0, []
    for sensor in sensors:
        count, end = len(sensor.times), cell + len(sensor.rows) // 8
        times, values = all_times[row : row + count], all_values[cell:end].reshape(count, -1)
        if next_low < end:
            sensor.cleaner.mark_disconnected(list(sensor.channels.values()), values)
            next_low = next((place for place in low if place >= end), math.inf)
        if sensor.has_rates:
            sensor.cleaner.take_rates(list(sensor.channels.values()), times, values)
        collected.append(Readings(sensor.name, tuple(sensor.channels), times, values))
        row, cell, sensor.count = row + count, end, sensor.count + count
        sensor.times.clear()
        sensor.rows.clear()
    return collected


def collect_late(sensor: SensorBuffer) -> Readings:
    times, rows = zip(*sorted(sensor.late), strict=True)
    sensor.late.clear()
    values = np.frombuffer(bytearray().join(rows)).reshape(len(rows), -1)
    fail_out_of_range(values)
    channels = list(sensor.channels.values())
    readings = Readings(sensor.name, tuple(sensor.channels), np.array(times), values)
    sensor.cleaner.mark_disconnected(channels, values)
    Cleaner().take_rates(channels, readings.times, values)
    return readings
