"""Runs a whole recording through the engine, and keeps what it made of each reading."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oddwatch.common.readings import Floats, Readings
from oddwatch.engine import Engine
from oddwatch.protocol.alerts import Alert, SensorStatus

_BATCH_VALUES = 32_000  # keeps the engine's working arrays in the processor's cache, however long the recording


@dataclass(frozen=True, eq=False)
class Result:
    """The alerts of a recording, and arrays that have a row for each of its rows."""

    alerts: list[Alert]
    evidence: Floats  # a column for each of `detectors`; 1 is the bar
    low: Floats  # the usual range, with a column for each of `channels`; NaN until it is known
    high: Floats
    detectors: tuple[str, ...]
    channels: tuple[str, ...]
    status: SensorStatus  # after the last reading


def batches(readings: Readings) -> Iterator[Readings]:
    step = max(1, _BATCH_VALUES // len(readings.channels))
    return (readings[start : start + step] for start in range(0, len(readings), step))


def trace(engine: Engine, readings: Readings) -> Result:
    alerts: list[Alert] = []
    low, high = np.empty(readings.values.shape), np.empty(readings.values.shape)
    rows = slice(0, 0)
    for batch in batches(readings):
        part, rows = engine.trace(batch), slice(rows.stop, rows.stop + len(batch))
        if rows.start == 0:
            detectors = tuple(part.evidence)
            evidence = np.empty((len(readings), len(detectors)), order="F")
        alerts += part.alerts
        low[rows], high[rows] = part.low, part.high
        for column, name in enumerate(detectors):
            evidence[rows, column] = part.evidence[name]
    return Result(alerts, evidence, low, high, detectors, readings.channels, engine.sensor_status(readings.sensor))
