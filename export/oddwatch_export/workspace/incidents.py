"""Alerts and feedback put together as incidents, and what those mean for training."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from oddwatch.protocol.alerts import Action, Alert, with_stop
from oddwatch.protocol.control import Answered
from oddwatch_export.labels import Mark, Verdict

VERDICTS: dict[Action | None, Verdict] = {
    "confirm": "fault",
    "false_alarm": "normal",
    "new_normal": "ignore",  # the alert was right, and what follows it is ordinary history
    None: "ignore",  # without a verdict, it is neither learned as normal nor scored as a fault
}
MARGIN = 0.25  # of an incident's length


@dataclass(frozen=True)
class IncidentHistory:
    alerts: tuple[Alert, ...]  # oldest first
    answer: Action | None  # the operator's latest

    @property
    def id(self) -> str:
        return self.alerts[0].id

    @property
    def open(self) -> bool:
        return self.alerts[-1].state != "cleared"

    @property
    def start(self) -> float:
        """By the latest alert, since the node's clock may have been put right meanwhile."""
        return self.alerts[-1].since.timestamp()

    @property
    def end(self) -> float:
        return math.inf if self.open else self.alerts[-1].time.timestamp()

    @property
    def settled_at(self) -> float:
        """From when a change is ordinary history. The engine waits long to accept a faint one, so half of that is."""
        if self.answer == "new_normal":
            return self.end
        last = self.alerts[-1]
        has_settled = self.answer is None and (last.reason, last.severity) == ("new_normal", "warning")
        return (self.start + self.end) / 2 if has_settled else math.inf


def gather(alerts: Iterable[Alert], feedback: Iterable[Answered]) -> list[IncidentHistory]:
    """Both are in the order of the node's logs. Feedback brings its incident's alert, in case the log lost that."""
    by_id: dict[str, list[Alert]] = {}
    for alert in alerts:
        by_id.setdefault(alert.id, []).append(alert)
    answers = {}
    for answered in feedback:
        if answered.incident:
            answers[answered.incident.id] = answered.feedback.action
            by_id.setdefault(answered.incident.id, [answered.incident])
    return sorted(
        (IncidentHistory(tuple(its), answers.get(id)) for id, its in by_id.items()), key=lambda each: each.start
    )


def planned_stops(feedback: Iterable[Answered]) -> list[Mark]:
    """The node learned nothing from these, and neither does training."""
    stops: list[tuple[float, float]] = []
    for answered in feedback:
        if answered.feedback.start:
            stops = with_stop(stops, answered.feedback.start.timestamp(), answered.feedback.seconds)
    return [Mark(answered.sensor, start, end, "ignore") for start, end in stops]


def with_margin(start: float, end: float, others: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Other settings raise and clear an incident at other moments. Cut exactly, a mark would count an earlier alert as
    a false one and the fault as missed. The margin stops half way to the stretches on either side."""
    margin = MARGIN * (end - start)
    before = [(start - last) / 2 for _, last in others if last < start]
    after = [(first - end) / 2 for first, _ in others if first > end]
    return start - min([margin, *before]), end + min([margin, *after])


def marks_of(incidents: Sequence[IncidentHistory]) -> list[Mark]:
    """Later marks override earlier ones, so those that exclude history from training come last."""
    marks = []
    for i, incident in enumerate(incidents):
        last = incident.alerts[-1]
        if last.kind == "silent":  # there are no readings to judge, but for the first healthy one
            continue
        neighbours = [(other.start, other.end) for other in incidents[max(i - 1, 0) : i + 2]]
        start, end = with_margin(incident.start, last.time.timestamp(), neighbours)
        end = min(max(end, incident.end), incident.settled_at)
        if incident.answer == "confirm" and last.reason == "new_normal":
            # The node accepted a real fault as normal. Mark it until those channels change again, as at a repair.
            later = (
                other
                for other in incidents
                if other.start > end and set(other.alerts[-1].channels) & set(last.channels)
            )
            end = next((other.start for other in later), math.inf)
        verdict = VERDICTS[incident.answer]
        marks.append(Mark(last.sensor, start, end, "ignore" if incident.open and verdict == "normal" else verdict))
    return sorted(marks, key=lambda mark: ("normal", "ignore", "fault").index(mark.verdict))
