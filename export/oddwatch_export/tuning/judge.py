"""Scores settings and models by replaying history through the real engine, for both the colony and the gate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules
from oddwatch.engine import Engine
from oddwatch.engine.trained import Trained
from oddwatch.protocol.alerts import Alert
from oddwatch_export.labels import Mark, marked, stretches
from oddwatch_export.metrics import in_alarm, waking_rows, weeks
from oddwatch_export.tuning.faults import Fault, inject


@dataclass(frozen=True)
class Trial:
    """The history and faults on which all candidates are scored."""

    history: Readings
    healthy: NDArray[np.bool_]  # the scored rows on which an alert is false
    events: list[slice]  # marked faults
    faults: list[Fault]  # injected ones


@dataclass(frozen=True)
class Scorecard:
    events: tuple[bool, ...]  # was each marked fault found?
    faults: tuple[bool, ...]  # and each injected one?
    false_alerts: int
    weeks: float  # of healthy history
    in_alarm: float  # the share of healthy rows inside an incident
    hidden: frozenset[int] = frozenset()  # the injected faults that fell in an incident of the healthy run

    @property
    def found(self) -> int:
        return sum(self.events) + sum(self.faults)

    @property
    def total(self) -> int:
        return len(self.events) + len(self.faults)

    @property
    def false_per_week(self) -> float:
        return self.false_alerts / self.weeks if self.weeks else 0.0

    def wins_over(self, other: "Scorecard") -> int:
        """Injected faults that only this side found. One long false incident hides many, so those do not count."""
        hidden = self.hidden | other.hidden
        pairs = enumerate(zip(self.faults, other.faults, strict=True))
        return sum(found and not too for i, (found, too) in pairs if i not in hidden)


def make_trial(
    history: Readings, marks: Sequence[Mark] = (), *, since: float = -math.inf, faults: int = 36, seed: int = 0
) -> Trial:
    """Readings before `since` only warm the engine up. Rows not marked "fault" or "ignore" are taken as healthy."""
    first = int(np.searchsorted(np.maximum.accumulate(history.times), since))
    scored = np.arange(len(history)) >= first
    healthy = ~marked(history, marks, "fault", "ignore")
    events = [event for event in stretches(marked(history, marks, "fault")) if event.start >= first]
    return Trial(history, healthy & scored, events, inject(history, healthy, first, faults, seed))


def judge(trained: Trained, trial: Trial, sensitivity: float = 1.0) -> Scorecard:
    """Replay the history once, branching off from a snapshot for each injected fault."""
    history, sensor = trial.history, trial.history.sensor
    engine = Engine("trial", Rules(sensitivity=sensitivity), {sensor: trained})
    alerts: list[Alert] = []
    raised, fed = [], 0
    for fault in trial.faults:
        start = max(fault.start, 1)  # a sensor has no snapshot before its first reading
        if start > fed:
            alerts += engine.feed(history[fed:start])
            fed, snapshot = start, engine.snapshot(sensor)
        raised.append(len(waking_rows(engine.feed(fault.readings), fault.readings)) > 0)
        engine.restore(sensor, snapshot)
    alerts += engine.feed(history[fed:])

    rows, alarmed = waking_rows(alerts, history), in_alarm(alerts, history)

    def alerted(start: int, stop: int) -> bool:
        return bool(((rows >= start) & (rows < stop)).any())

    return Scorecard(
        events=tuple(alerted(event.start, event.stop) for event in trial.events),
        # An alert that is also raised without the fault does not count as finding it.
        faults=tuple(
            hit and not alerted(fault.start, fault.start + len(fault.readings))
            for fault, hit in zip(trial.faults, raised, strict=True)
        ),
        false_alerts=int(trial.healthy[rows].sum()),
        weeks=weeks(history, trial.healthy),
        in_alarm=float((alarmed & trial.healthy).sum() / max(trial.healthy.sum(), 1)),
        hidden=frozenset(
            i for i, fault in enumerate(trial.faults) if alarmed[fault.start :][: len(fault.readings)].any()
        ),
    )
