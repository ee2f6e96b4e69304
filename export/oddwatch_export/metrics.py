"""Figures of merit: alerts or flags against labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Readings
from oddwatch.protocol.alerts import Alert

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

WEEK = 7 * 86_400
NOT_SCORED = ("silent", "fault")  # these report gaps in a recording, and are correct whatever the labels say
NAB_FALSE_ALERT = 0.11  # the standard profile's weight; a find and a miss weigh 1


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


@dataclass(frozen=True)
class Confusion:
    """Counts of rows. Add several to pool them."""

    hits: int = 0
    false: int = 0
    misses: int = 0
    quiet: int = 0

    @classmethod
    def of(cls, said: Mask, true: Mask) -> "Confusion":
        hits, flagged, faulty = (int(np.count_nonzero(rows)) for rows in (said & true, said, true))
        return cls(hits, flagged - hits, faulty - hits, len(true) - flagged - faulty + hits)

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(
            self.hits + other.hits, self.false + other.false, self.misses + other.misses, self.quiet + other.quiet
        )

    @property
    def precision(self) -> float:
        return _ratio(self.hits, self.hits + self.false)

    @property
    def recall(self) -> float:
        return _ratio(self.hits, self.hits + self.misses)

    @property
    def specificity(self) -> float:
        return _ratio(self.quiet, self.quiet + self.false)

    @property
    def f1(self) -> float:
        return _ratio(2 * self.hits, 2 * self.hits + self.false + self.misses)

    @property
    def balanced_accuracy(self) -> float:
        return (self.recall + self.specificity) / 2

    @property
    def g_mean(self) -> float:
        return math.sqrt(self.recall * self.specificity)

    @property
    def mcc(self) -> float:
        margins = (self.hits + self.false, self.hits + self.misses, self.quiet + self.false, self.quiet + self.misses)
        return _ratio(self.hits * self.quiet - self.false * self.misses, math.sqrt(math.prod(margins)))


def _rows(alerts: Sequence[Alert], history: Readings) -> Rows:
    # Alerts are stamped to the nearest millisecond.
    times = [alert.time.timestamp() - 0.00051 for alert in alerts]
    return np.minimum(np.searchsorted(np.maximum.accumulate(history.times), times), len(history) - 1)


def waking_rows(alerts: Sequence[Alert], history: Readings) -> Rows:
    """The row of each alert that would wake someone: a raise or an escalation."""
    return _rows([alert for alert in alerts if alert.state != "cleared" and alert.kind not in NOT_SCORED], history)


def in_alarm(alerts: Sequence[Alert], history: Readings) -> Mask:
    """The rows at which an incident is open."""
    scored = [alert for alert in alerts if alert.kind not in NOT_SCORED]
    rows = np.zeros(len(history), bool)
    opened: dict[str, int] = {}
    for alert, row in zip(scored, _rows(scored, history), strict=True):
        if alert.state == "cleared":
            rows[opened.pop(alert.id, row) : row] = True
        else:
            opened.setdefault(alert.id, row)
    rows[min(opened.values(), default=len(rows)) :] = True
    return rows


def weeks(history: Readings, rows: Mask) -> float:
    """How long these rows cover. An outage is no evidence of quiet, so no step counts for more than a day."""
    return float(np.clip(np.diff(history.times), 0, 86_400)[rows[1:]].sum() / WEEK)


def event_f1(found: int, events: int, false_alerts: int) -> float:
    return _ratio(2 * found, events + found + false_alerts)


def _nab_curve(position: float) -> float:
    return -1.0 if position > 3 else 2 / (1 + math.exp(5 * position)) - 1


def nab_points(rows: Rows, windows: Sequence[slice]) -> float:
    """One recording's raw score under NAB's standard profile, for alerts at these rows and windows in order."""
    points, outside = 0.0, np.ones(len(rows), bool)
    for window in windows:
        inside = (rows >= window.start) & (rows < window.stop)
        outside &= ~inside
        if inside.any():
            points += _nab_curve((rows[inside].min() - window.stop) / (window.stop - window.start)) / _nab_curve(-1)
        else:
            points -= 1
    for row in rows[outside]:
        passed = [window for window in windows if window.stop <= row]
        # A false alert soon after a window is partly forgiven.
        late = (row - passed[-1].stop + 1) / max(passed[-1].stop - passed[-1].start - 1, 1) if passed else math.inf
        points += NAB_FALSE_ALERT * _nab_curve(late)
    return points


def nab_score(points: float, windows: int) -> float:
    """Summed raw scores on NAB's scale: 0 for never alerting, 100 for alerting as each window opens."""
    return 100 * _ratio(points + windows, 2 * windows)
