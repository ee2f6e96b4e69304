"""Keeps the engine's learning on disk at little cost to an SD card.

A snapshot is large, so a sensor gets one only when it has an alert, at a clean stop, and in a sweep every few hours.
After a crash the engine catches up by scoring the history that was recorded since.
"""

import logging
import math
import time
import zlib
from collections.abc import Iterator

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.engine import Engine
from oddwatch.store import chunks
from oddwatch.store.history import History
from oddwatch.store.store import Store

log = logging.getLogger(__name__)

SWEEP_AFTER = 6 * 3600.0
SWEEP_AFTER_VALUES = 10_000  # a channel, which bounds the time that catching up takes
FEWEST_CHANNELS = 100
BYTES_A_STEP = 2 << 20


class Checkpoints:
    def __init__(self, engine: Engine, store: Store, history: History) -> None:
        self.unsaved: set[str] = set()
        self.values = 0  # scored since the last sweep began
        self._engine = engine
        self._store = store
        self._history = history
        self._saved_to: dict[str, int] = {}
        self._sweep: set[str] | None = None
        self._sweep_from = 0
        self._swept_at = time.monotonic()

    def restore(self) -> None:
        for sensor in self._store.checkpointed():
            try:
                if checkpoint := self._store.checkpoint(sensor):
                    self._saved_to[sensor] = checkpoint.chunk
                    if checkpoint.body:
                        self._engine.restore(sensor, zlib.decompress(checkpoint.body))
            except (OddwatchError, zlib.error, TypeError) as error:
                log.warning("%s starts learning afresh, since its checkpoint is unusable: %s", sensor, error)

    def missed(self) -> Iterator[Readings]:
        """What was scored and recorded after each sensor's checkpoint."""
        latest: dict[str, float] = {}
        for status in self._engine.status():
            latest[status.sensor] = status.last_time.timestamp() - 0.001 if status.last_time else -math.inf
        after = self._store.get_json("swept", int) or 0
        while rows := self._store.read("history", after):
            after = rows[-1].id
            for row in rows:
                try:
                    batches = chunks.unpack(row.body)
                except OddwatchError as error:
                    log.warning("%s", error)
                    continue
                for readings in batches:
                    if row.id > self._saved_to.get(readings.sensor, 0):
                        # Late readings are recorded, but were never scored.
                        reached = np.maximum.accumulate(readings.times).clip(latest.get(readings.sensor, -math.inf))
                        latest[readings.sensor] = reached[-1]
                        yield readings[readings.times >= reached]

    def put(self, sensors: set[str]) -> int:
        """Hand the store these sensors' snapshots, with all history that they have learned. Returns their size."""
        self._history.flush_only(sensors)
        size = 0
        for sensor in sensors:
            snapshot = self._engine.snapshot(sensor) if sensor in self._engine.sensors else b""
            self._store.put_checkpoint(sensor, snapshot and zlib.compress(snapshot, 1))
            self.unsaved.discard(sensor)
            size += len(snapshot)
        return size

    def begin_sweep(self) -> None:
        self._history.flush()
        self._sweep, self._sweep_from = set(self.unsaved), self._store.last_id["history"]
        self._swept_at, self.values = time.monotonic(), 0

    def sweep_if_due(self, channels: int) -> None:
        """A few sensors a call, so that no alert waits behind all of them."""
        if self._sweep is None:
            many = self.values >= SWEEP_AFTER_VALUES * max(channels, FEWEST_CHANNELS)
            if not (many or time.monotonic() - self._swept_at >= SWEEP_AFTER):
                return
            self.begin_sweep()
        self._step(BYTES_A_STEP)

    def sweep_now(self) -> None:
        self.begin_sweep()
        while self._sweep is not None:
            self._step(BYTES_A_STEP)
            self._store.commit()

    def _step(self, budget: int) -> None:
        while self._sweep and budget > 0:
            budget -= self.put(self.unsaved & {self._sweep.pop()})
        if not self._sweep:
            self._store.put("swept", b"%d" % self._sweep_from)
            self._store.drop_forgotten(self._sweep_from)
            self._sweep = None
