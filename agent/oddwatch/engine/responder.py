"""Acts on the kernel's events: what is said about a sensor's silences, limits, failed reads and episodes."""

from typing import Any

import numpy as np

from oddwatch.engine import explain, layout, partners, speeds
from oddwatch.engine.anomalies import Anomalies
from oddwatch.engine.checks import GOOD_READS
from oddwatch.engine.explain import Finding
from oddwatch.engine.incidents import Incidents, Trouble
from oddwatch.engine.learning import Learning
from oddwatch.engine.reporter import SPREAD_AFTER, Reporter
from oddwatch.protocol.alerts import Alert

_ENDS: dict[int, Trouble] = {
    layout.READING_AGAIN: "fault",
    layout.GLITCH_OVER: "glitch",
    layout.BACK: "missing",
    layout.WITHIN_LIMIT: "limit",
}
_COUNTDOWNS: dict[Trouble, str] = {
    "limit": "past_limit",
    "fault": "failing",
    "glitch": "glitching",
    "missing": "missing",
}


class Responder:
    def __init__(self, learning: Learning, incidents: Incidents) -> None:
        self.learning, self.incidents = learning, incidents

    def act(self, live: bool, now: float | None = None) -> list[Alert]:
        learning, incidents = self.learning, self.incidents
        sensor, alerts = learning.sensor, []
        now = float(sensor["time"]) if now is None else now
        if sensor["events"] & layout.GAP and not live:
            noticed = float(sensor["gap_noticed"])
            incidents.begin("silent", None, explain.silence(sensor["gap_from"], noticed, sensor["period"]), noticed)
            alerts += incidents.announce(noticed) + incidents.end("silent", None, None, now)
        for column in np.flatnonzero(learning.channels["events"]).tolist():
            alerts += self._check_reads(learning.channels[column], learning.names[column], now)
        alerts += Anomalies(learning, incidents, now).follow()
        if sensor["events"] & layout.SPEED_KNOWN:
            self._accept_speed()
        if sensor["events"] & layout.REVIEW:
            partners.review(sensor, learning.channels, learning.products)
        return alerts + incidents.announce(now)

    def resume_checks(self) -> None:
        """Tell new learning which limits and failed reads have been reported already."""
        for trouble, field in _COUNTDOWNS.items():
            for name in (name for incident in self.incidents.of(trouble) for name in incident.active):
                self.learning.channels[self.learning.names.index(name)]["checks"][field] = GOOD_READS

    def reconcile(self, is_past: bool) -> list[Alert]:
        """Make the incidents agree with the episodes of learning that has been replaced.

        If all of it `is_past`, an episode is told only once it shows in a live reading.
        """
        now, alerts = float(self.learning.sensor["time"]), []
        reporter = Reporter(self.learning, self.incidents, now)
        if is_past:
            self._uncover()
        for name, channel in zip(self.learning.names, self.learning.channels, strict=True):
            told = self.incidents.of("anomaly", name)
            if channel["episode"]["open"] and not (told or channel["episode"]["dismissed"] or is_past):
                reporter.report(channel)
            for incident in told:
                incident.beneath = False
                if not channel["episode"]["open"]:
                    incident.adapted = True
                    alerts += self.incidents.leave(incident, name, float(channel["signal"]["value"]), now)
        return alerts + self.incidents.announce(now)

    def _check_reads(self, channel: Any, name: str, now: float) -> list[Alert]:
        events, value, unit = (
            channel["events"],
            float(np.nan_to_num(channel["limit"]["latest"])),
            self.learning.unit(name),
        )
        if events & layout.FAILING:
            self._report("fault", name, explain.failed_reads(channel), now)
        if events & layout.GLITCH:
            self._report("glitch", name, explain.glitch(channel, unit), now)
        if events & layout.MISSING:
            self._report("missing", name, explain.missing(channel, now), now)
        if events & layout.PAST_LIMIT:
            finding = explain.limit(channel, self.learning.rules.channels[name])
            evidence = explain.by_detector(self.learning.judged() or [channel], self.learning.detectors)
            self._report("limit", name, finding._replace(evidence=evidence), now)
        if events & layout.WITHIN_LIMIT:
            self._uncover()
        alerts = [
            one
            for bit, trouble in _ENDS.items()
            if events & bit
            for one in self.incidents.end(trouble, name, value, now)
        ]
        for incident in self.incidents.of("fault", name) if events & layout.FAILS_BY_HABIT else ():
            incident.adapted = True
            alerts += self.incidents.leave(incident, name, value, now)
        return alerts

    def _report(self, trouble: Trouble, name: str, finding: Finding, now: float) -> None:
        """Another channel joins the open incident. That is news if it is a limit, or if it comes later."""
        incident = next(iter(self.incidents.of(trouble)), None)
        if incident is None:
            incident = self.incidents.begin(trouble, name, finding, now)
            incident.began_at = int(self.learning.sensor["readings"])
        elif trouble == "limit" or now - incident.alert.time.timestamp() > SPREAD_AFTER:
            self.incidents.worsen(incident, name, finding._replace(critical=True), now, "Worse")
        else:
            incident.join(name)

    def _accept_speed(self) -> None:
        for column, name in enumerate(self.learning.names):
            if not self.incidents.of("anomaly", name):
                speeds.accept(self.learning.channels[column])
                self.learning.drop_copy(column)
                self.learning.recalibrate(column)

    def _uncover(self) -> None:
        """Episodes that nobody, or only a limit, has told of are told as soon as they show again."""
        for name, channel in zip(self.learning.names, self.learning.channels, strict=True):
            if channel["episode"]["open"] and not (
                channel["episode"]["dismissed"] or self.incidents.of("anomaly", name)
            ):
                channel["episode"]["worse_at"] = 0.0
