"""A sensor's incidents: each is raised once, escalated a few times at most, and cleared once."""

import hashlib
from enum import Enum
from typing import Literal

from msgspec import Struct, structs

from oddwatch.common.text import duration
from oddwatch.engine.explain import Finding
from oddwatch.protocol.alerts import Alert, Reason, State, moment

# A sensor may have several open anomalies, and one of each of the others.
Trouble = Literal["anomaly", "limit", "fault", "glitch", "missing", "silent"]

REMEMBERED = 16  # cleared incidents that feedback can still name,
DISMISSALS = 64  # and dismissed ones beside those

_OVER: dict[Trouble, str] = {
    "anomaly": "is back to normal after {}",
    "limit": "is within its limits again after {}",
    "fault": "can be read again after {}",
    "glitch": "reads normally again; further glitches will be left out and counted, without an alert",
    "missing": "is reported again after {}",
    "silent": "is reporting again after {}",
}


class Stage(Enum):
    HELD = "held"  # nobody has been told: it is new, snoozed, or part of another sensor's silence
    TOLD = "told"
    WORSE = "worse"  # than anybody has been told
    CLEARED = "cleared"


class Turn(Enum):
    TELL = "tell"
    WORSEN = "worsen"
    END = "end"


# An incident's life: the stage that each turn leads to, and the state of the alert that is then sent.
LIFE: dict[tuple[Stage, Turn], tuple[Stage, State | None]] = {
    (Stage.HELD, Turn.TELL): (Stage.TOLD, "raised"),
    (Stage.HELD, Turn.WORSEN): (Stage.HELD, None),
    (Stage.HELD, Turn.END): (Stage.CLEARED, None),
    (Stage.TOLD, Turn.TELL): (Stage.TOLD, None),
    (Stage.TOLD, Turn.WORSEN): (Stage.WORSE, None),
    (Stage.TOLD, Turn.END): (Stage.CLEARED, "cleared"),
    (Stage.WORSE, Turn.TELL): (Stage.TOLD, "escalated"),
    (Stage.WORSE, Turn.WORSEN): (Stage.WORSE, None),
    (Stage.WORSE, Turn.END): (Stage.CLEARED, "cleared"),
}


class Incident(Struct, eq=False):
    trouble: Trouble
    alert: Alert  # the latest, with all that has been learned since
    active: list[str]  # the channels that are still in trouble
    stage: Stage = Stage.HELD
    beneath: bool = False  # it began under another incident of its channel, and can end before that one
    depth: float = 0.0  # as last told
    began: float = 0.0
    began_at: int = 0  # the sensor's count of readings then, and when it last got worse
    worse_at: int = 0
    escalations: int = 0
    part_of: str | None = None  # the sensor whose incident tells of this silence too
    confirmed: bool = False
    dismissed: bool = False
    adapted: bool = False  # some channel did not recover, but was taken as the new normal
    peaks: dict[str, dict[str, float]] = {}  # by channel and view, in case it is called a false alarm

    def turn(self, turn: Turn, now: float) -> list[Alert]:
        self.stage, state = LIFE[self.stage, turn]
        if state is None:
            return []
        self.escalations += state == "escalated"
        self.change(state=state, time=moment(now))
        return [self.alert]

    def change(self, **fields: object) -> None:
        self.alert = structs.replace(self.alert, **fields)

    def join(self, channel: str) -> None:
        self.active += [channel] * (channel not in self.active)
        self.name(channel)

    def name(self, channel: str) -> None:
        self.change(channels=(*dict.fromkeys([*self.alert.channels, channel]),))

    def note(self, evidence: dict[str, float]) -> None:
        """Later alerts carry the strongest evidence that each detector has had."""
        strongest = {name: max(value, self.alert.evidence.get(name, 0.0)) for name, value in evidence.items()}
        self.change(evidence=self.alert.evidence | strongest)


class Incidents(Struct):
    node: str
    sensor: str
    open: list[Incident] = []
    past: list[Incident] = []
    raised: int = 0
    snoozed_until: float = 0.0
    stops: list[tuple[float, float]] = []  # planned ones: from when, and until when

    def of(self, trouble: Trouble, channel: str | None = None) -> list[Incident]:
        """The open incidents of this kind, oldest first. Given a channel, only those in which it is in trouble."""
        return [one for one in self.open if one.trouble == trouble and (channel is None or channel in one.active)]

    def stop_at(self, time: float) -> float | None:
        """The end of the planned stop that this time lies in."""
        return max((end for start, end in self.stops if start <= time < end), default=None)

    def told(self) -> list[Incident]:
        return [incident for incident in self.open if incident.stage is not Stage.HELD]

    def begin(self, trouble: Trouble, channel: str | None, finding: Finding, now: float) -> Incident:
        """`announce` gives its alert."""
        self.raised += 1
        key, names = repr((self.node, self.sensor, trouble, now, self.raised)), [] if channel is None else [channel]
        alert = Alert(
            id=hashlib.sha256(key.encode()).hexdigest()[:8],
            node=self.node,
            sensor=self.sensor,
            channels=tuple(names),
            state="raised",
            kind=finding.kind,
            severity="critical" if finding.critical else "warning",
            time=moment(now),
            since=moment(min(finding.since, now)),
            message=self.about(channel, finding.words),
            value=finding.value,
            expected=finding.expected,
            evidence=finding.evidence,
            peak=finding.peak,
        )
        self.open.append(Incident(trouble, alert, names, began=float(now)))
        return self.open[-1]

    def worsen(self, incident: Incident, channel: str, finding: Finding, now: float, how: str) -> None:
        """`announce` gives its alert, which starts with `how`."""
        held = incident.stage is Stage.HELD
        incident.join(channel)
        incident.turn(Turn.WORSEN, now)
        incident.change(
            severity="critical" if finding.critical else incident.alert.severity,
            message=("" if held else f"{how}: ") + self.about(channel, finding.words),
            value=finding.value,
            expected=finding.expected,
            evidence=finding.evidence,
            peak=finding.peak,
        )

    def announce(self, now: float) -> list[Alert]:
        """Tell what nobody has been told of. A snooze holds back all but hard limits."""
        due = [one for one in self.open if not one.part_of and (now >= self.snoozed_until or one.trouble == "limit")]
        return [alert for incident in due for alert in incident.turn(Turn.TELL, now)]

    def end(self, trouble: Trouble, channel: str | None, value: float | None, now: float) -> list[Alert]:
        """The channel's trouble of this kind is over."""
        return [alert for one in self.of(trouble, channel) for alert in self.leave(one, channel, value, now)]

    def leave(self, incident: Incident, channel: str | None, value: float | None, now: float) -> list[Alert]:
        """An incident clears with its last channel."""
        incident.active = [name for name in incident.active if name != channel]
        if incident.active:
            return []
        lasted = duration(max(now - incident.alert.since.timestamp(), 0))
        if incident.adapted:
            words = f"has settled, after {lasted}, and how it behaves now is taken as the new normal"
            return self.clear(incident, "new_normal", words, value, now)
        over = "is back to where it was before this, after {}" if incident.beneath else _OVER[incident.trouble]
        return self.clear(incident, "recovered", over.format(lasted), value, now)

    def drop(self, incident: Incident, channel: str, words: str, now: float) -> list[Alert]:
        """Take out a channel that will not recover, because a person has stopped it from being judged so."""
        incident.active.remove(channel)
        return [] if incident.active else self.clear(incident, "operator", words, None, now)

    def clear(self, incident: Incident, reason: Reason, words: str, value: float | None, now: float) -> list[Alert]:
        self.open.remove(incident)
        only = incident.alert.channels[0] if len(incident.alert.channels) == 1 else None
        incident.change(reason=reason, message=self.about(only, words), value=value if only else None)
        alerts = incident.turn(Turn.END, now)
        if alerts:
            older = [one for one in self.past[: 1 - REMEMBERED] if one.dismissed]
            self.past = [*older[-DISMISSALS:], *self.past[1 - REMEMBERED :], incident]
        return alerts

    def find(self, incident_id: str | None) -> Incident | None:
        """The incident with this id or, given none, the latest."""
        known = [*self.past, *self.told()]
        return next((incident for incident in reversed(known) if incident_id in (None, incident.alert.id)), None)

    def like(self, alert: Alert) -> Incident | None:
        """The latest incident of the same kind that had begun by the time of this alert, and lasted into its own."""
        for incident in reversed([*self.past, *self.open]):
            own = incident.alert
            overlaps = own.since <= alert.time and (own.state != "cleared" or own.time >= alert.since)
            if own.kind == alert.kind and overlaps:
                return incident
        return None

    def about(self, channel: str | None, words: str) -> str:
        if channel is None or channel == "value":
            return f"{self.sensor} {words}"
        return f"{self.sensor} {'column ' * channel.isdigit()}{channel} {words}"
