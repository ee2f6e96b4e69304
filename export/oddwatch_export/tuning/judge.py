"""Scores settings and models by replaying history through the real engine, for both the trainer and the gate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddwatch.common.readings import Floats, Readings
from oddwatch.common.rules import Rules
from oddwatch.detectors.signal import DAY
from oddwatch.engine import DETECTORS, Engine
from oddwatch.engine.trained import Trained
from oddwatch.protocol.alerts import Alert, Feedback
from oddwatch_export.labels import Mark, marked, marked_faults
from oddwatch_export.metrics import Mask, in_alarm, waking_rows, weeks
from oddwatch_export.tuning.faults import Fault, inject

BLOCKS = 16
TAIL = 300  # readings


@dataclass(frozen=True)
class Trial:
    """The history and faults on which all candidates are scored."""

    history: Readings
    rules: Rules
    healthy: Mask  # the scored rows on which an alert is false
    normal: Mask  # rows that a person has called normal, and the faults that one has marked, in all of the history
    events: list[slice]
    faults: list[Fault]  # injected ones
    ignored: Sequence[Mark] = ()  # see `accept_standing`


@dataclass(frozen=True)
class Margins:
    """The most of its margin that each detector used, where 1 is its bar. It would fire at a gain of one over that."""

    blocks: Floats  # [block of healthy rows, detector]
    events: Floats
    faults: Floats


@dataclass(frozen=True)
class Scorecard:
    alerts: list[Alert]  # on all of the history
    events: tuple[int | None, ...]  # the row at which each marked fault was first raised
    dismissed: int  # alerts where a person said that all was normal
    faults: tuple[bool, ...]  # was each injected one found?
    hidden: frozenset[int]  # the injected faults that fell in an incident of the healthy run
    false_alerts: int
    weeks: float  # of healthy history
    in_alarm: float  # the share of healthy rows inside an incident
    margins: Margins

    @property
    def marked_found(self) -> int:
        return sum(row is not None for row in self.events)

    def wins_over(self, other: "Scorecard") -> int:
        """Injected faults that only this side found. One long false incident hides many, so those do not count."""
        hidden = self.hidden | other.hidden
        pairs = enumerate(zip(self.faults, other.faults, strict=True))
        return sum(found and not too for i, (found, too) in pairs if i not in hidden)


def make_trial(
    history: Readings,
    marks: Sequence[Mark] = (),
    rules: Rules | None = None,
    *,
    since: float = -math.inf,
    until: float = math.inf,
    faults: int = 36,
    seed: int = 0,
) -> Trial:
    """Only readings from `since` and before `until` are scored. Those without a mark are taken as healthy."""
    times = np.maximum.accumulate(history.times)
    scored, healthy = (times >= since) & (times < until), ~marked(history, marks, "fault", "ignore")
    normal = marked(history, marks, "normal")
    injected = inject(history, healthy, scored & healthy & ~normal, faults, seed)
    return Trial(history, rules or Rules(), healthy & scored, normal, marked_faults(history, marks), injected)


def accept_standing(engine: Engine, alerts: Sequence[Alert], ignored: Sequence[Mark], now: float) -> list[Alert]:
    """A replay lacks the node's verdicts. Accept each open anomaly that was raised in an ignored stretch, now over."""
    raised = {alert.id: alert.time.timestamp() for alert in alerts if alert.state == "raised"}
    standing = [alert for alert in {one.id: one for one in alerts}.values() if alert.state != "cleared"]
    return [
        cleared
        for alert in standing
        if alert.kind == "anomaly" and any(mark.start <= raised[alert.id] <= mark.end < now for mark in ignored)
        for cleared in engine.feedback(Feedback(action="new_normal", id=alert.id), now).alerts
    ]


def judge(trained: Trained, trial: Trial) -> Scorecard:
    """Replay the history once, branching off from a snapshot for each injected fault."""
    history, sensor = trial.history, trial.history.sensor
    engine, used = Engine("trial", trial.rules, {sensor: trained}), np.empty((len(history), len(DETECTORS)))
    alerts: list[Alert] = []
    raised, by_fault, fed = [], [], 0

    def feed(until: int) -> None:
        new, used[fed:until] = engine.margins(history[fed:until])
        alerts.extend(new)

    if trial.ignored and (first := int(trial.healthy.argmax()) - 1) > 0:
        feed(first)
        fed = first
        alerts += accept_standing(engine, alerts, trial.ignored, history.times[first - 1])
    snapshot = engine.snapshot(sensor) if fed else None
    for fault in trial.faults:
        if fault.start > fed or snapshot is None:
            feed(fault.start)
            fed, snapshot = fault.start, engine.snapshot(sensor)
        broken, margins = engine.margins(fault.readings)
        raised.append(len(waking_rows(broken, fault.readings)) > 0)
        by_fault.append(margins.max(0))
        engine.restore(sensor, snapshot)
    feed(len(history))

    rows, alarmed = waking_rows(alerts, history), in_alarm(alerts, history)
    events = tuple(_first_alert(event, rows, alarmed, history) for event in trial.events)
    healthy = trial.healthy.copy()
    for event, row in zip(trial.events, events, strict=True):
        if row is not None:  # its incident may begin before the mark, and takes a while to clear after it
            healthy[row : event.stop + int(np.append(alarmed[event.stop :][:TAIL], False).argmin())] = False
    spans = [slice(fault.start, fault.start + len(fault.readings)) for fault in trial.faults]
    # Within an incident, only the row that raised it says how near the healthy history comes to the bars.
    quiet = used[healthy & ~trial.normal & ~np.append(False, alarmed)[:-1]]
    return Scorecard(
        alerts=alerts,
        events=events,
        dismissed=int(trial.normal[rows].sum()),
        # An alert that is also raised without the fault does not count as finding it.
        faults=tuple(
            hit and not ((rows >= span.start) & (rows < span.stop)).any()
            for span, hit in zip(spans, raised, strict=True)
        ),
        hidden=frozenset(i for i, span in enumerate(spans) if alarmed[span].any()),
        false_alerts=int((healthy & ~trial.normal)[rows].sum()),
        weeks=weeks(history, healthy),
        in_alarm=float((alarmed & healthy).sum() / max(healthy.sum(), 1)),
        margins=Margins(
            _table([block.max(0, initial=-np.inf) for block in np.array_split(quiet, BLOCKS)]),
            _table([used[event].max(0) for event in trial.events]),
            _table(by_fault),
        ),
    )


def _first_alert(event: slice, rows: np.ndarray, alarmed: Mask, history: Readings) -> int | None:
    """An incident that is raised up to a day before the mark, and is still open there, has found it early."""
    earlier = rows[(rows < event.start) & (history.times[rows] > history.times[event.start] - DAY)]
    for row in earlier:
        if alarmed[row : event.start + 1].all():
            return int(row)
    return next((int(row) for row in rows if event.start <= row < event.stop), None)


def _table(rows: list[Floats]) -> Floats:
    return np.array(rows).reshape(-1, len(DETECTORS))
