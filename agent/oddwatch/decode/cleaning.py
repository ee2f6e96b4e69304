"""The changes made to values on their way to the engine, for live readings and files alike."""

from collections.abc import Sequence

import numpy as np

from oddwatch.common.readings import FAILED, Floats
from oddwatch.decode.limits import LARGEST
from oddwatch.decode.naming import Channel
from oddwatch.decode.rates import Rate

# The Arduino library for the DS18B20 gives these, in °C and °F, when the probe does not answer.
DISCONNECTED = (-127.0, -196.6)
COLDEST_PROBE = -67.0  # the end of its range, in °F


def fail_out_of_range(values: Floats) -> None:
    values[(values > LARGEST) | (values < -LARGEST)] = FAILED


class Cleaner:
    """Keeps state between batches, so that the result does not depend on how readings are batched."""

    __slots__ = ("_goes_low", "_totals")

    def __init__(self) -> None:
        self._goes_low: set[str] = set()
        self._totals: dict[str, Rate] = {}

    def mark_disconnected(self, channels: Sequence[Channel], values: Floats) -> None:
        """-127 is a failed read, unless the channel has shown that it goes lower than a probe can."""
        low = values < COLDEST_PROBE
        for column in np.flatnonzero(low.any(axis=0)).tolist():
            name = channels[column].name
            if name not in self._goes_low:
                rows = np.flatnonzero(low[:, column])
                unplugged = np.logical_and.accumulate(np.isin(values[rows, column], DISCONNECTED))
                values[rows[unplugged], column] = FAILED
                if not unplugged[-1]:
                    self._goes_low.add(name)

    def take_rates(self, channels: Sequence[Channel], times: Floats, values: Floats) -> None:
        """Replace totals by their growth per hour."""
        for column, channel in enumerate(channels):
            if channel.rate:
                rate = self._totals.get(channel.name) or self._totals.setdefault(channel.name, Rate())
                values[:, column] = list(map(rate.take, times.tolist(), values[:, column].tolist()))

    def restart_rates(self) -> None:
        self._totals.clear()
