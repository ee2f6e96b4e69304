"""Runs a bundle's probation: starts it, counts it down, and rolls the bundle back if it fails."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from oddwatch.engine.trained import entry_for, trained_for
from oddwatch.protocol.alerts import Alert
from oddwatch.services.interface import Host
from oddwatch.updates.bundle import Bundle
from oddwatch.updates.probation import Probation
from oddwatch.updates.state import UpdateState

log = logging.getLogger(__name__)

COUNT_DOWN_BY = 600.0  # seconds; coarse, because each step is a write to the disk


class ProbationMonitor:
    def __init__(self, host: Host, state: UpdateState, roll_back: Callable[[str, str], Future[None]]) -> None:
        """`roll_back` takes the bundle's id and the reason."""
        self._host, self._state, self._roll_back = host, state, roll_back
        self._rollback: Future[None] | None = None
        self._counted_at = time.monotonic()

    def begin(self, bundle: Bundle | None, changed: set[str]) -> None:
        """Covers the changed sensors, and those whose unfinished probation the new bundle carries over."""
        unproven = changed | set(self._state.probation.began if self._state.probation else ())
        began = {sensor: self._readings(sensor) for sensor in unproven if bundle and entry_for(sensor, bundle.trained)}
        self._state.probation = Probation(began) if began else None
        self._counted_at = time.monotonic()

    def observe(self, bundle: Bundle, alerts: Sequence[Alert]) -> None:
        if probation := self._state.probation:
            for alert in alerts:
                gains = trained_for(alert.sensor, bundle.trained).tuning.gains
                probation.observe(alert, gains, self._readings(alert.sensor))
            self._state.put(self._host.store)

    def poll(self, active: str) -> None:
        probation, engine = self._state.probation, self._host.engine
        if not probation or (self._rollback and not self._rollback.done()):
            return
        if reason := probation.failure(engine.model_errors(), engine.sensor_status):
            self._rollback = self._roll_back(active, reason)
        elif time.monotonic() - self._counted_at > COUNT_DOWN_BY:
            self._counted_at += COUNT_DOWN_BY
            probation.seconds_left -= COUNT_DOWN_BY
            if probation.seconds_left <= 0:
                self._state.probation = None
                log.info("The bundle %s has passed its probation.", active)
            self._state.put(self._host.store)

    def _readings(self, sensor: str) -> int:
        engine = self._host.engine
        return engine.sensor_status(sensor).readings if sensor in engine.sensors else 0
