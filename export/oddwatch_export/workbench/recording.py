"""One sensor's history, and its replay through the engine."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules, SensorRules
from oddwatch.engine import Engine, Trained, warm_up
from oddwatch.protocol.alerts import Alert
from oddwatch_export.executor import check
from oddwatch_export.workbench.outline import Column

STEPS = 200  # times in a replay that it checks for cancellation and for drift


@dataclass
class Replay:
    alerts: list[Alert]
    evidence: dict[str, Column]
    low: Column  # [channel, reading]
    high: Column
    drifts: list[float]  # when the models asked to be rebuilt
    learning: float = 0.0  # how far the warm-up got, from 0 to 1


class Recording:
    def __init__(self, history: Readings, trained: Trained, rules: Rules, closing: threading.Event) -> None:
        self.history, self.trained, self._rules, self._closing = history, trained, rules, closing
        self.rules = rules.sensors.get(history.sensor, SensorRules())
        self.replayed: Replay | None = None
        self._tried: dict[float, list[Alert]] = {}
        self._lock = threading.Lock()

    def replay(self) -> Replay:
        """The replay with the deployed settings. The first call can take seconds."""
        with self._lock:
            self.replayed = self.replayed or self._trace()
            return self.replayed

    def alerts_at(self, sensitivity: float, cancel: threading.Event) -> list[Alert]:
        if sensitivity == self.rules.sensitivity:
            return self.replay().alerts
        if sensitivity not in self._tried:
            engine = self._engine(sensitivity)
            self._tried[sensitivity] = [
                alert for rows in self._steps(cancel) for alert in engine.feed(self.history[rows])
            ]
        return self._tried[sensitivity]

    def _trace(self) -> Replay:
        history, engine, drifted = self.history, self._engine(self.rules.sensitivity), False
        low, high = np.empty((2, len(history.channels), len(history)), np.float32)
        replay = Replay([], {}, low, high, [])
        for rows in self._steps():
            trace = engine.trace(history[rows])
            replay.alerts.extend(trace.alerts)
            with np.errstate(over="ignore"):
                low[:, rows], high[:, rows] = trace.low.T, trace.high.T
            for name, evidence in trace.evidence.items():
                if name not in replay.evidence:
                    replay.evidence[name] = np.zeros(len(history), np.float32)
                replay.evidence[name][rows] = np.minimum(evidence, 999)
            was, drifted = drifted, engine.requests().get(history.sensor) == "rebuild"
            if drifted and not was:
                replay.drifts.append(float(history.times[rows][-1]))
        replay.learning = engine.sensor_status(history.sensor).learning
        return replay

    def _engine(self, sensitivity: float) -> Engine:
        warm_up()
        sensor = self.history.sensor
        rules = structs.replace(self._rules, sensors={sensor: structs.replace(self.rules, sensitivity=sensitivity)})
        return Engine("workbench", rules, {sensor: self.trained})

    def _steps(self, cancel: threading.Event | None = None) -> Iterator[slice]:
        size = max(math.ceil(len(self.history) / STEPS), 100)
        for start in range(0, len(self.history), size):
            check(cancel)
            check(self._closing)
            yield slice(start, start + size)
