"""Keeps the engine's learning on disk at little cost to an SD card.

A snapshot is large, so a sensor gets one only when it has an alert, at a clean stop, and in a sweep every few hours.
After a crash the engine catches up by scoring the history that was recorded since.
"""

import contextlib
import logging
import math
import time
import zlib
from collections.abc import Callable, Iterator

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.engine import Engine, Snapshot, format1
from oddwatch.store import chunks
from oddwatch.store.history import History
from oddwatch.store.store import Store

log = logging.getLogger(__name__)

SWEEP_AFTER = 6 * 3600.0
SWEEP_AFTER_VALUES = 10_000  # a channel, which bounds the time that catching up takes
FEWEST_CHANNELS = 100
BYTES_A_STEP = 2 << 20
FACTS = "facts/"  # with a sensor's name, the note that holds its incidents and its snooze


class ScoredHistory:
    """Reads stored history as the engine was given it: late readings are recorded, but were never scored."""

    def __init__(
        self, store: Store, stretches: list[tuple[int, float]], latest: dict[str, float] | None = None
    ) -> None:
        """Each stretch is the chunks after one id and up to another."""
        self._store, self._stretches, self._latest = store, stretches, latest or {}
        self._after = stretches[0][0]

    def next(self, wanted: Callable[[str, int], bool]) -> list[Readings] | None:
        """The wanted sensors' readings in the next chunk, or None at the end."""
        rows = self._store.read("history", self._after, most_bytes=0)
        if len(self._stretches) > 1 and not (rows and rows[0].id <= self._stretches[0][1]):
            del self._stretches[0]
            self._after = self._stretches[0][0]
            return []
        if not rows:
            return None
        self._after = rows[0].id
        try:
            batches = chunks.unpack(rows[0].body)
        except OddwatchError as error:
            log.warning("%s", error)
            return []
        return [self._in_order(readings) for readings in batches if wanted(readings.sensor, self._after)]

    def _in_order(self, readings: Readings) -> Readings:
        reached = np.maximum.accumulate(readings.times).clip(self._latest.get(readings.sensor, -math.inf))
        self._latest[readings.sensor] = reached[-1]
        return readings[readings.times >= reached]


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
        for sensor in dict.fromkeys(self._store.checkpointed() + self._store.names(FACTS)):
            facts, checkpoint = self._store.get(FACTS + sensor), self._store.checkpoint(sensor)
            self._saved_to[sensor] = checkpoint.chunk if checkpoint else self._store.last_id["history"]
            if not (facts or (checkpoint and checkpoint.body)):  # it was forgotten
                continue
            snapshot = Snapshot(facts or b"", b"")
            with contextlib.suppress(zlib.error, ValueError):  # the engine reports what it lacks
                snapshot = snapshot._replace(learning=zlib.decompress(checkpoint.body if checkpoint else b""))
                if not facts:
                    self.unsaved.add(sensor)
                    snapshot = format1.migrate(snapshot.learning)
            self._engine.restore(sensor, snapshot)

    def missed(self) -> Iterator[Readings]:
        """What was scored and recorded after each sensor's checkpoint."""
        statuses = self._engine.status()
        latest = {status.sensor: status.last_time.timestamp() - 0.001 for status in statuses if status.last_time}
        history = ScoredHistory(self._store, [(self._store.get_json("swept", int) or 0, math.inf)], latest)
        while (batches := history.next(lambda sensor, chunk: chunk > self._saved_to.get(sensor, 0))) is not None:
            yield from batches

    def put(self, sensors: set[str]) -> int:
        """Hand the store these sensors' snapshots, with all history that they have learned. Returns their size."""
        self._history.flush_only(sensors)
        size = 0
        for sensor in sensors:
            facts, learning = self._engine.snapshot(sensor) if sensor in self._engine.sensors else (b"", b"")
            self._store.put(FACTS + sensor, facts)
            self._store.put_checkpoint(sensor, learning and zlib.compress(learning, 1))
            self.unsaved.discard(sensor)
            size += len(learning)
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
