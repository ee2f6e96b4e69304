"""Readings as arrays: what the engine scores, the store keeps and the trainer learns from."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ABSENT = math.nan  # the reading says nothing about this channel
FAILED = math.inf  # the sensor reported that it could not read this channel


@dataclass(frozen=True, slots=True)
class Readings:
    """One sensor's readings, oldest first."""

    sensor: str
    channels: tuple[str, ...]
    times: Floats  # seconds since 1970, UTC
    values: Floats  # a row per time and a column per channel; finite, ABSENT or FAILED

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> "Readings":
        return Readings(self.sensor, self.channels, self.times[rows], self.values[rows])

    def with_channels(self, channels: tuple[str, ...]) -> "Readings":
        """The same rows under these channels, in this order. A channel that was not there is ABSENT."""
        if channels == self.channels:
            return self
        values = np.full((len(self), len(channels)), ABSENT)
        for column, name in enumerate(channels):
            if name in self.channels:
                values[:, column] = self.values[:, self.channels.index(name)]
        return Readings(self.sensor, channels, self.times, values)
