"""Scores alerts against labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.protocol.alerts import Alert
from oddwatch_export.labels import Mark, marked, stretches
from oddwatch_export.metrics import Confusion, event_f1, in_alarm, nab_points, nab_score, waking_rows, weeks


@dataclass(frozen=True)
class AlertCounts:
    """Counts for one recording. Add several to pool them."""

    faults: int = 0
    found: int = 0
    false_alerts: int = 0
    healthy_weeks: float = 0.0
    nab_points: float = 0.0
    rows: Confusion = field(default_factory=Confusion)  # a row counts as flagged while an incident is open

    @classmethod
    def of(cls, alerts: Sequence[Alert], history: Readings, marks: Sequence[Mark], skip: int = 0) -> "AlertCounts":
        """The first `skip` rows are not scored, nor are those marked "ignore"."""
        scored = (np.arange(len(history)) >= skip) & ~marked(history, marks, "ignore")
        faulty = marked(history, marks, "fault") & scored
        faults, rows = stretches(faulty), waking_rows(alerts, history)
        rows = rows[scored[rows]]
        return cls(
            faults=len(faults),
            found=sum(bool(((rows >= fault.start) & (rows < fault.stop)).any()) for fault in faults),
            false_alerts=int(np.count_nonzero(~faulty[rows])),
            healthy_weeks=weeks(history, scored & ~faulty),
            nab_points=nab_points(rows, faults),
            rows=Confusion.of(in_alarm(alerts, history)[scored], faulty[scored]),
        )

    def __add__(self, other: "AlertCounts") -> "AlertCounts":
        return AlertCounts(*(getattr(self, count.name) + getattr(other, count.name) for count in fields(self)))

    def figures(self) -> dict[str, float]:
        """Leaves out the figures that need a labelled fault or a healthy stretch, if there is none."""
        rows, healthy = self.rows, self.rows.false + self.rows.quiet
        figures: dict[str, float] = {"readings": healthy + rows.hits + rows.misses, "false_alerts": self.false_alerts}
        if self.healthy_weeks:
            figures["false_per_week"] = self.false_alerts / self.healthy_weeks
        if healthy:
            figures["healthy_in_alarm_percent"] = 100 * rows.false / healthy
        if self.faults:
            figures |= {"faults": self.faults, "found": self.found}
            figures["event_f1"] = event_f1(self.found, self.faults, self.false_alerts)
            figures["nab_score"] = nab_score(self.nab_points, self.faults)
            figures |= {"precision": rows.precision, "recall": rows.recall, "f1": rows.f1}
        if self.faults and healthy:
            figures |= {"balanced_accuracy": rows.balanced_accuracy, "mcc": rows.mcc, "g_mean": rows.g_mean}
        return figures
