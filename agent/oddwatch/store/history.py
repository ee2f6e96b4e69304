"""Gathers readings and hands them to the store in chunks, since an SD card wears by the write, not by the byte."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.store import chunks
from oddwatch.store.store import Store

FLUSH_AFTER = 60.0
SOONEST_FLUSH = 1.0
MOST_VALUES = 300_000
BATCH_WEIGHT = 40  # a batch's own objects take the memory of about this many values


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._batches: defaultdict[str, list[Readings]] = defaultdict(list)
        self._weight = 0
        self._began = self._flushed = time.monotonic()

    def add(self, readings: Readings) -> None:
        self._batches[readings.sensor].append(readings)
        self._weight += readings.values.size + BATCH_WEIGHT

    @property
    def full(self) -> bool:
        return self._weight >= MOST_VALUES

    @property
    def due(self) -> bool:
        """Sooner in the first minutes, when people try things out and pull the plug. Asked once a second."""
        now = time.monotonic()
        return now - self._flushed >= min(max(SOONEST_FLUSH, (now - self._began) / 4), FLUSH_AFTER - 2)

    def flush(self) -> None:
        self.flush_only(list(self._batches))
        self._weight, self._flushed = 0, time.monotonic()

    def flush_only(self, sensors: Iterable[str]) -> None:
        for chunk in chunks.pack(readings for sensor in sensors for readings in self._take(sensor)):
            self._store.append("history", chunk)

    def _take(self, sensor: str) -> Iterator[Readings]:
        for channels, alike in itertools.groupby(self._batches.pop(sensor, ()), lambda batch: batch.channels):
            run = list(alike)
            times, values = [batch.times for batch in run], [batch.values for batch in run]
            yield Readings(sensor, channels, np.concatenate(times), np.concatenate(values))
