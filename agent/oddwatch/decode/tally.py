"""What each channel has yielded so far, as `inspect` shows it."""

from datetime import datetime

import numpy as np
from msgspec import Struct

from oddwatch.common.readings import Readings
from oddwatch.protocol.alerts import moment


class ChannelTally(Struct, kw_only=True):
    sensor: str
    channel: str
    count: int = 0  # numbers read; failed reads are not among them
    faults: int = 0
    watched: bool = True
    why: str | None = None
    first_time: datetime | None = None
    first: float | None = None
    last: float | None = None
    min: float | None = None
    max: float | None = None


class Tally:
    def __init__(self) -> None:
        self.channels: dict[tuple[str, str], ChannelTally] = {}

    def add(self, readings: Readings, unwatched: dict[str, str]) -> None:
        for name, values in zip(readings.channels, readings.values.T, strict=True):
            key = readings.sensor, name
            tally = self.channels.setdefault(key, ChannelTally(sensor=readings.sensor, channel=name))
            tally.watched, tally.why = name not in unwatched, unwatched.get(name)
            tally.faults += int(np.isinf(values).sum())
            good = np.isfinite(values)
            if not len(numbers := values[good]):
                continue
            if not tally.count:
                tally.first_time, tally.first = moment(float(readings.times[good.argmax()])), float(numbers[0])
            tally.count += len(numbers)
            tally.last = float(numbers[-1])
            tally.min = float(numbers.min(initial=np.inf if tally.min is None else tally.min))
            tally.max = float(numbers.max(initial=-np.inf if tally.max is None else tally.max))
