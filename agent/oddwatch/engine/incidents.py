"""Turns what a sensor's channels go through into incidents: one raise and one clear for each thing that goes wrong."""

import hashlib
from typing import Literal

from msgspec import Struct, structs

from oddwatch.common.text import duration
from oddwatch.engine.explain import Finding
from oddwatch.protocol.alerts import Alert, Reason, moment

Trouble = Literal["anomaly", "limit", "fault", "silent"]  # a sensor has at most one open incident of each

REMEMBERED = 16  # cleared incidents that feedback can still name


class Incident(Struct):
    alert: Alert  # the latest
    active: list[str]  # the channels that are still in trouble
    announced: bool = False
    confirmed: bool = False
    dismissed: bool = False
    adapted: bool = False  # some channel did not recover, but was taken as the new normal
    peaks: dict[str, dict[str, float]] = {}  # by channel and view, in case it is called a false alarm

    def note(self, evidence: dict[str, float]) -> None:
        """Later alerts carry the strongest evidence that each detector has had."""
        strongest = {name: max(value, self.alert.evidence.get(name, 0.0)) for name, value in evidence.items()}
        self.alert = structs.replace(self.alert, evidence=self.alert.evidence | strongest)


class Incidents(Struct):
    node: str
    sensor: str
    open: dict[Trouble, Incident] = {}
    past: list[Incident] = []
    raised: int = 0
    snoozed_until: float = 0.0

    def begin(
        self,
        trouble: Trouble,
        channel: str | None,
        finding: Finding,
        evidence: dict[str, float],
        now: float,
    ) -> None:
        """Open an incident, or add the channel to the one that is open. `announce` gives its alert."""
        names = [] if channel is None else [channel]
        if trouble in self.open:
            incident = self.open[trouble]
            incident.active += [name for name in names if name not in incident.active]
            incident.alert = structs.replace(
                incident.alert, channels=(*dict.fromkeys([*incident.alert.channels, *names]),)
            )
            return
        self.raised += 1
        key = repr((self.node, self.sensor, trouble, now, self.raised))
        alert = Alert(
            id=hashlib.sha256(key.encode()).hexdigest()[:8],
            node=self.node,
            sensor=self.sensor,
            channels=tuple(names),
            state="raised",
            kind=finding.kind,
            severity="critical" if trouble == "limit" else "warning",
            time=moment(now),
            since=moment(min(finding.since, now)),
            message=self._about(channel, finding.words),
            value=finding.value,
            expected=finding.expected,
            evidence=evidence,
        )
        self.open[trouble] = Incident(alert, names)

    def announce(self, now: float) -> list[Alert]:
        """The alerts of incidents that nobody has been told of. A snooze holds back all but hard limits."""
        alerts = []
        for trouble, incident in self.open.items():
            if not incident.announced and (now >= self.snoozed_until or trouble == "limit"):
                incident.announced = True
                incident.alert = structs.replace(incident.alert, time=moment(now))
                alerts.append(incident.alert)
        return alerts

    def escalate(
        self, trouble: Trouble, channel: str, finding: Finding, evidence: dict[str, float], now: float, pause: float
    ) -> list[Alert]:
        """Tell again, unless the last alert is less than `pause` seconds old."""
        incident = self.open[trouble]
        too_soon = now - incident.alert.time.timestamp() < pause
        if not incident.announced or too_soon or (now < self.snoozed_until and trouble != "limit"):
            return []
        incident.alert = structs.replace(
            incident.alert,
            state="escalated",
            severity="critical",
            time=moment(now),
            message="Worse: " + self._about(channel, finding.words),
            value=finding.value,
            expected=finding.expected,
            evidence=evidence,
        )
        return [incident.alert]

    def end(self, trouble: Trouble, channel: str | None, value: float | None, now: float) -> list[Alert]:
        """The channel's trouble is over. The incident clears with its last channel."""
        incident = self.open.get(trouble)
        if incident is None or (channel is not None and channel not in incident.active):
            return []
        incident.active = [name for name in incident.active if name != channel]
        if incident.active:
            return []
        lasted = duration(max(now - incident.alert.since.timestamp(), 0))
        if incident.adapted:
            words = f"has not gone back after {lasted}, so how it behaves now is taken as the new normal"
            return self.clear(trouble, "new_normal", words, value, now)
        over = {"anomaly": "is back to normal", "limit": "is within its limits again", "fault": "can be read again"}
        return self.clear(trouble, "recovered", f"{over.get(trouble, 'is reporting again')} after {lasted}", value, now)

    def clear(self, trouble: Trouble, reason: Reason, words: str, value: float | None, now: float) -> list[Alert]:
        incident = self.open.pop(trouble)
        if not incident.announced:
            return []
        channels = incident.alert.channels
        incident.alert = structs.replace(
            incident.alert,
            state="cleared",
            reason=reason,
            time=moment(now),
            message=self._about(channels[0] if len(channels) == 1 else None, words),
            value=value if len(channels) == 1 else None,
        )
        self.past = [*self.past[1 - REMEMBERED :], incident]
        return [incident.alert]

    def find(self, incident_id: str | None) -> Incident | None:
        """The incident with this id or, given none, the latest."""
        known = [*self.past, *(incident for incident in self.open.values() if incident.announced)]
        return next((incident for incident in reversed(known) if incident_id in (None, incident.alert.id)), None)

    def like(self, alert: Alert) -> Incident | None:
        """The latest incident of the same kind that had begun by the time of this alert, and lasted into its own."""
        for incident in reversed([*self.past, *self.open.values()]):
            own = incident.alert
            if (
                own.kind == alert.kind
                and own.since <= alert.time
                and (own.state != "cleared" or own.time >= alert.since)
            ):
                return incident
        return None

    def _about(self, channel: str | None, words: str) -> str:
        if channel is None or channel == "value":
            return f"{self.sensor} {words}"
        return f"{self.sensor} {'column ' * channel.isdigit()}{channel} {words}"
