"""Acts on the kernel's events and on operators' verdicts: what is said about a sensor, and what is learned."""

from typing import Any

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.engine import episodes, explain, layout, partners
from oddwatch.engine.checks import GAPS_TO_SILENCE, GOOD_READS
from oddwatch.engine.incidents import Incident, Incidents
from oddwatch.engine.learning import Learning
from oddwatch.engine.views import KEYS
from oddwatch.protocol.alerts import Action, Alert

SPREAD_AFTER = 3600.0  # seconds; another channel joining sooner is the same news
WORTH_ESCALATING = 3.0  # evidence
DISMISSED_READINGS = 50  # what follows a dismissal this closely is the rest of the same pattern


class Responder:
    def __init__(self, learning: Learning, incidents: Incidents) -> None:
        self.learning, self.incidents = learning, incidents

    def act(self, live: bool) -> list[Alert]:
        learning, incidents = self.learning, self.incidents
        sensor, alerts = learning.sensor, []
        now = float(sensor["time"])
        if sensor["events"] & layout.GAP and not live:
            noticed = float(sensor["gap_noticed"])
            incidents.begin("silent", None, explain.silence(sensor["gap_from"], noticed, sensor["period"]), {}, noticed)
            alerts += incidents.announce(noticed) + incidents.end("silent", None, None, now)
        events = learning.channels["events"]
        columns = np.flatnonzero(events).tolist()
        for column in columns:
            alerts += self._check_reads(learning.channels[column], learning.names[column], now)
        for column in sorted(columns, key=lambda column: -explain.blame(learning.channels[column])):
            alerts += self._follow_episode(column, now)
        events[:] = 0
        if sensor["events"] & layout.REVIEW:
            partners.review(sensor, learning.channels, learning.products)
        return alerts + incidents.announce(now)

    def answer(self, incident: Incident, action: Action, now: float) -> list[Alert]:
        """Act on an operator's verdict, which anyone on the broker can give: a confirmation undoes a dismissal."""
        trouble = next((key for key, other in self.incidents.open.items() if other is incident), None)
        if action != "confirm" and (trouble == "limit" or (trouble == "silent" and self.learning.rules.silent_after)):
            raise OddwatchError(
                f"Incident {incident.alert.id} is past a limit in the config, which only that can change."
            )
        incident.confirmed = action == "confirm"
        if incident.confirmed:
            self._take_back(incident)
            return []
        incident.dismissed = True
        for name, peaks in incident.peaks.items():
            column = self.learning.names.index(name)
            episodes.accept(
                self.learning.channels[column],
                np.array([peaks.get(key, NO_SCORE) for key in KEYS]),
                episodes.DISMISSED_KEPT,
            )
            self.learning.recalibrate(column)
        if trouble is None:
            return []
        if trouble == "silent":
            sensor = self.learning.sensor
            sensor["longest_gap"] = max(sensor["longest_gap"], now - incident.alert.since.timestamp())
            sensor["silent_after"] = GAPS_TO_SILENCE * sensor["longest_gap"]
        for name in incident.active if trouble == "anomaly" else []:
            channel = self.learning.channels[self.learning.names.index(name)]
            episode = channel["episode"]
            episode["dismissed"], channel["views"]["dismissed"] = 1, episodes.unusual_peaks(channel)
            episode["deadline"], episode["deadline_readings"] = -np.inf, episode["readings"] + DISMISSED_READINGS
        words = "was called a false alarm" if action == "false_alarm" else "was accepted as the new normal"
        return self.incidents.clear(trouble, "operator", f"{words} by the operator", None, now)

    def resume_checks(self) -> None:
        """Tell new learning which limits and failed reads have been reported already."""
        for trouble, field in (("limit", "past_limit"), ("fault", "failing")):
            for name in self.incidents.open[trouble].active if trouble in self.incidents.open else ():
                self.learning.channels[self.learning.names.index(name)]["checks"][field] = GOOD_READS

    def reconcile(self) -> list[Alert]:
        """Make the incidents agree with the episodes of learning that has been replaced."""
        now, alerts = float(self.learning.sensor["time"]), []
        for name, channel in zip(self.learning.names, self.learning.channels, strict=True):
            incident = self.incidents.open.get("anomaly")
            told = incident is not None and name in incident.active
            if channel["episode"]["open"] and not (told or channel["episode"]["dismissed"]):
                alerts += self._report(channel, name, now)
            elif incident and told and not channel["episode"]["open"]:
                incident.adapted = True
                alerts += self.incidents.end("anomaly", name, float(channel["signal"]["value"]), now)
        return alerts + self.incidents.announce(now)

    def _take_back(self, incident: Incident) -> None:
        for name in incident.alert.channels if incident.dismissed else ():
            column = self.learning.names.index(name)
            channel = self.learning.channels[column]
            channel["views"]["accepted_until"] = 0
            if channel["episode"]["dismissed"]:  # so that it is raised anew
                channel["episode"]["open"] = channel["episode"]["dismissed"] = 0
            self.learning.recalibrate(column)
        incident.dismissed = False

    def _check_reads(self, channel: Any, name: str, now: float) -> list[Alert]:
        events, value, incidents, alerts = channel["events"], float(channel["signal"]["value"]), self.incidents, []
        if events & layout.FAILING:
            finding = explain.failed_reads(channel)
            incidents.begin("fault", name, finding, {}, now)
            alerts += incidents.escalate("fault", name, finding, {}, now, SPREAD_AFTER)
        if events & layout.READING_AGAIN:
            alerts += incidents.end("fault", name, value, now)
        if events & layout.PAST_LIMIT:
            finding, evidence = explain.limit(channel, self.learning.unit(name)), self._evidence()
            incidents.begin("limit", name, finding, evidence, now)
            alerts += incidents.escalate("limit", name, finding, evidence, now, 0.0)
        if events & layout.WITHIN_LIMIT:
            alerts += incidents.end("limit", name, value, now)
        return alerts

    def _follow_episode(self, column: int, now: float) -> list[Alert]:
        channel, name = self.learning.channels[column], self.learning.names[column]
        if channel["events"] & layout.OPENED:
            episodes.begin(channel)
        if channel["events"] & (layout.OPENED | layout.WORSENED):
            channel["episode"]["reported"] = channel["episode"]["height"]
            return (
                []
                if channel["episode"]["dismissed"] or self._limit_covers(name, now)
                else self._report(channel, name, now)
            )
        if channel["events"] & (layout.CALMED | layout.OUTLASTED):
            return self._end_episode(column, bool(channel["events"] & layout.CALMED), now)
        return []

    def _end_episode(self, column: int, calmed: bool, now: float) -> list[Alert]:
        channel, name = self.learning.channels[column], self.learning.names[column]
        incident = self.incidents.open.get("anomaly")
        incident = incident if incident and name in incident.active else None
        confirmed, dismissed = bool(incident and incident.confirmed), channel["episode"]["dismissed"]
        if not (calmed or dismissed) and (
            confirmed
            or channel["checks"]["past_limit"]
            or (incident and explain.anomaly(channel, "", "").kind == "stuck")
        ):
            channel["episode"]["deadline"] = now + 3600  # these never become normal by waiting
            return []

        peaks = episodes.unusual_peaks(channel)
        if incident:
            incident.peaks[name] = {
                key: peak for key, peak in zip(KEYS, peaks.tolist(), strict=True) if peak > NO_SCORE
            }
            incident.adapted |= not calmed or bool(channel["episode"]["changed"])
            incident.note(explain.by_detector([channel], self.learning.detectors, "episode_peaks"))
        if calmed:
            if not confirmed:
                if not episodes.is_grave(channel) and (incident is None or len(incident.alert.channels) == 1):
                    episodes.learn_a_little(channel)
                episodes.learn_routine(channel)
            if dismissed:
                episodes.accept(channel, peaks, episodes.DISMISSED_KEPT)
            episodes.recover(channel)
        elif dismissed:
            episodes.settle(
                channel, np.where(channel["views"]["dismissed"] > NO_SCORE, peaks, NO_SCORE), episodes.DISMISSED_KEPT
            )
        else:
            episodes.outlast(channel)
        self.learning.recalibrate(column)
        return self.incidents.end("anomaly", name, float(channel["signal"]["value"]), now)

    def _limit_covers(self, name: str, now: float) -> bool:
        """Whether an open limit alert has already told of this."""
        limit = self.incidents.open.get("limit")
        if limit is None or "anomaly" in self.incidents.open:
            return False
        return name in limit.active or now - limit.alert.time.timestamp() < SPREAD_AFTER

    def _report(self, channel: Any, name: str, now: float) -> list[Alert]:
        finding = explain.anomaly(channel, self.learning.unit(name), self.learning.names[channel["pairing"]["partner"]])
        evidence, incident = self._evidence(), self.incidents.open.get("anomaly")
        self.incidents.begin("anomaly", name, finding, evidence, now)
        # A stuck channel can keep its incident open for ever, which must not hide the others.
        if incident and (channel["episode"]["height"] > WORTH_ESCALATING or incident.alert.kind == "stuck"):
            return self.incidents.escalate("anomaly", name, finding, evidence, now, SPREAD_AFTER)
        return []

    def _evidence(self) -> dict[str, float]:
        return explain.by_detector(self.learning.channels, self.learning.detectors)
