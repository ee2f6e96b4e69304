"""Acts on the kernel's news and on operators' verdicts: what is said about a sensor, and what is learned."""

from typing import Any

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.detectors.views import NO_SCORE
from oddwatch.engine import episodes, explain, partners, state
from oddwatch.engine.incidents import Incident, Incidents
from oddwatch.engine.memory import Memory
from oddwatch.engine.vitals import GAPS_TO_SILENCE
from oddwatch.protocol.alerts import Action, Alert

SPREAD_AFTER = 3600.0  # seconds; another channel joining sooner is the same news
WORTH_ESCALATING = 3.0  # evidence
DISMISSED_READINGS = 50  # what follows a dismissal this closely is the rest of the same pattern


class Responder:
    def __init__(self, memory: Memory, incidents: Incidents) -> None:
        self.memory, self.incidents = memory, incidents
        self.dismissed: dict[str, bytes] = {}  # channels in an episode that the operator dismissed, with its peaks

    def act(self, live: bool) -> list[Alert]:
        memory, incidents = self.memory, self.incidents
        sensor, alerts = memory.sensor, []
        now = float(sensor["time"])
        if sensor["news"] & state.GAP and not live:
            noticed = float(sensor["gap_noticed"])
            incidents.begin(
                "silent", "silent", None, explain.silence(sensor["gap_from"], noticed, sensor["period"]), {}, noticed
            )
            alerts += incidents.announce(noticed) + incidents.end("silent", None, None, now)
        news = memory.channels["news"]
        columns = np.flatnonzero(news).tolist()
        for column in columns:
            alerts += self._check_reads(memory.channels[column], memory.names[column], now)
        for column in sorted(columns, key=lambda column: -explain.blame(memory.channels[column])):
            alerts += self._follow_episode(column, now)
        news[:] = 0
        if sensor["news"] & state.REVIEW:
            partners.review(sensor, memory.channels, memory.products)
        return alerts + incidents.announce(now)

    def answer(self, incident: Incident, action: Action, now: float) -> list[Alert]:
        """Act on an operator's verdict, which anyone on the broker can give: a confirmation undoes a dismissal."""
        trouble = next((key for key, other in self.incidents.open.items() if other is incident), None)
        if action != "confirm" and (trouble == "limit" or (trouble == "silent" and self.memory.rules.silent_after)):
            raise OddwatchError(
                f"Incident {incident.alert.id} is past a limit in the config, which only that can change."
            )
        incident.confirmed = action == "confirm"
        if incident.confirmed:
            self._take_back(incident)
            return []
        incident.dismissed = True
        for name, peaks in incident.peaks.items():
            column = self.memory.names.index(name)
            episodes.accept(self.memory.channels[column], np.frombuffer(peaks), episodes.DISMISSED_KEPT)
            self.memory.recalibrate(column)
        if trouble is None:
            return []
        if trouble == "silent":
            sensor = self.memory.sensor
            sensor["longest_gap"] = max(sensor["longest_gap"], now - incident.alert.since.timestamp())
            sensor["silent_after"] = GAPS_TO_SILENCE * sensor["longest_gap"]
        for name in incident.active if trouble == "anomaly" else []:
            channel = self.memory.channels[self.memory.names.index(name)]
            self.dismissed[name] = episodes.unusual_peaks(channel).tobytes()
            episode = channel["episode"]
            episode["deadline"], episode["deadline_readings"] = -np.inf, episode["readings"] + DISMISSED_READINGS
        words = "was called a false alarm" if action == "false_alarm" else "was accepted as the new normal"
        return self.incidents.clear(trouble, "operator", f"{words} by the operator", None, now)

    def _take_back(self, incident: Incident) -> None:
        for name in incident.alert.channels if incident.dismissed else ():
            column = self.memory.names.index(name)
            calibration = self.memory.channels[column]["calibration"]
            calibration["accepted_until"] = 0
            if self.dismissed.pop(name, None):  # so that it is raised anew
                self.memory.channels[column]["episode"]["open"] = 0
            self.memory.recalibrate(column)
        incident.dismissed = False

    def _check_reads(self, channel: Any, name: str, now: float) -> list[Alert]:
        news, value, incidents, alerts = channel["news"], float(channel["motion"]["averages"][0]), self.incidents, []
        if news & state.FAILING:
            finding = explain.failed_reads(channel)
            incidents.begin("fault", "fault", name, finding, {}, now)
            alerts += incidents.escalate("fault", name, finding, {}, now, SPREAD_AFTER)
        if news & state.READING_AGAIN:
            alerts += incidents.end("fault", name, value, now)
        if news & state.PAST_LIMIT:
            finding, evidence = explain.limit(channel, self.memory.unit(name)), self._evidence()
            incidents.begin("limit", "limit", name, finding, evidence, now)
            alerts += incidents.escalate("limit", name, finding, evidence, now, 0.0)
        if news & state.WITHIN_LIMIT:
            alerts += incidents.end("limit", name, value, now)
        return alerts

    def _follow_episode(self, column: int, now: float) -> list[Alert]:
        channel, name = self.memory.channels[column], self.memory.names[column]
        if channel["news"] & state.OPENED:
            episodes.begin(channel)
        if channel["news"] & (state.OPENED | state.WORSENED):
            channel["episode"]["reported"] = channel["episode"]["height"]
            return [] if name in self.dismissed or self._limit_covers(name, now) else self._report(channel, name, now)
        if channel["news"] & (state.CALMED | state.OUTLASTED):
            return self._end_episode(column, bool(channel["news"] & state.CALMED), now)
        return []

    def _end_episode(self, column: int, calmed: bool, now: float) -> list[Alert]:
        channel, name = self.memory.channels[column], self.memory.names[column]
        incident = self.incidents.open.get("anomaly")
        incident = incident if incident and name in incident.active else None
        confirmed, dismissed = bool(incident and incident.confirmed), self.dismissed.pop(name, None)
        if not (calmed or dismissed) and (
            confirmed or channel["past_limit"] or (incident and episodes.is_stuck(channel))
        ):
            channel["episode"]["deadline"] = now + 3600  # these never become normal by waiting
            return []

        peaks = episodes.unusual_peaks(channel)
        if incident:
            incident.peaks[name] = peaks.tobytes()
            incident.adapted |= not calmed or bool(channel["episode"]["changed"])
            incident.note(explain.detectors([channel], self.memory.detectors, over_episode=True))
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
                channel, np.where(np.frombuffer(dismissed) > NO_SCORE, peaks, NO_SCORE), episodes.DISMISSED_KEPT
            )
        else:
            episodes.outlast(channel)
        self.memory.recalibrate(column)
        return self.incidents.end("anomaly", name, float(channel["motion"]["averages"][0]), now)

    def _limit_covers(self, name: str, now: float) -> bool:
        """Whether an open limit alert has already told of this."""
        limit = self.incidents.open.get("limit")
        if limit is None or "anomaly" in self.incidents.open:
            return False
        return name in limit.active or now - limit.alert.time.timestamp() < SPREAD_AFTER

    def _report(self, channel: Any, name: str, now: float) -> list[Alert]:
        finding = explain.anomaly(channel, self.memory.unit(name), self.memory.names[channel["partner"]])
        evidence, incident = self._evidence(), self.incidents.open.get("anomaly")
        self.incidents.begin(
            "anomaly", "stuck" if episodes.is_stuck(channel) else "anomaly", name, finding, evidence, now
        )
        # A stuck channel can keep its incident open for ever, which must not hide the others.
        if incident and (channel["episode"]["height"] > WORTH_ESCALATING or incident.alert.kind == "stuck"):
            return self.incidents.escalate("anomaly", name, finding, evidence, now, SPREAD_AFTER)
        return []

    def _evidence(self) -> dict[str, float]:
        return explain.detectors(self.memory.channels, self.memory.detectors)
