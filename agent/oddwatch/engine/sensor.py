"""One sensor: runs the kernel over its readings, and acts on the news at each row where that stops."""

from typing import Any

import msgspec
import numpy as np

from oddwatch.detect.views import DETECTORS, NO_SCORE
from oddwatch.engine import episodes, explain, partners, state
from oddwatch.engine.incidents import SPREAD_AFTER, Incident, Incidents
from oddwatch.engine.memory import NO_TRACE, Memory, Saved
from oddwatch.engine.networks import Networks, fingerprint
from oddwatch.engine.trained import Trained
from oddwatch.protocol.alerts import Action, Alert, SensorStatus, moment
from oddwatch.readings import Floats, Readings
from oddwatch.rules import Rules, SensorRules

DISMISSED_READINGS = 50  # what follows a dismissal this closely is the rest of the same pattern


class Snapshot(msgspec.Struct):
    memory: Saved
    incidents: Incidents
    dismissed: dict[str, bytes]
    models_key: str
    models: bytes


class Sensor:
    def __init__(self, node: str, name: str, rules: Rules, trained: Trained) -> None:
        self.memory = Memory(rules.sensors.get(name, SensorRules()), rules.sensitivity)
        self.incidents = Incidents(node, name)
        self.networks = Networks(None)
        self.heard_at: float | None = None  # the first tick after its latest reading
        self._dismissed: dict[str, bytes] = {}  # channels in an episode that the operator dismissed, with its peaks
        self._trained: Trained | None = None
        self.install(trained)

    def install(self, trained: Trained) -> None:
        if trained is self._trained:
            return
        self._trained = trained
        self.memory.tune(trained.tuning)
        self._gains = trained.tuning.gains
        if fingerprint(trained.models) != self.networks.key:
            self.networks = Networks(trained.models)
            self.memory.forget_models()

    def detectors(self) -> tuple[str, ...]:
        running = DETECTORS if self.networks.models else DETECTORS[:-2]
        return tuple(name for name in running if self._gains.get(name, 1) > 0)

    def align(self, readings: Readings) -> Readings:
        """The readings as the kernel takes them: contiguous, with a column for each channel ever seen."""
        if readings.channels != self.memory.names:
            if new := [name for name in readings.channels if name not in self.memory.names]:
                self.memory.add_channels(new)
            readings = readings.with_channels(self.memory.names)
        times, values = _plain(readings.times), _plain(readings.values)
        if times is readings.times and values is readings.values:
            return readings
        return Readings(readings.sensor, readings.channels, times, values)

    def feed(self, readings: Readings, live: bool, trace: Floats = NO_TRACE) -> list[Alert]:
        """Take aligned readings. If `live`, ticks notice silence; otherwise a gap in the times stands for it."""
        incidents, rows = self.incidents, len(readings.times)
        if incidents.snoozed_until and (awake := readings.times >= incidents.snoozed_until).any():
            cut = int(awake.argmax())
            alerts = self.feed(readings[:cut], live, trace[:cut]) if cut else []
            incidents.snoozed_until = 0.0
            return alerts + incidents.announce(readings.times[cut]) + self.feed(readings[cut:], live, trace[cut:])

        self.heard_at = None
        alerts = incidents.end("silent", None, None, float(readings.times[0])) if incidents.open else []
        errors, model_scores = np.empty(readings.values.shape[::-1]), self.networks.score(readings)
        healthy, row = np.ones(rows if self.networks.models else 0, bool), 0
        while row < rows:
            start, row = row, self.memory.scan(readings, errors, model_scores, trace, row)
            if incidents.open:
                healthy[start:row] = False
            if self.memory.has_news():
                alerts += self._act(live)
                healthy[row - 1 : row] &= not incidents.open
        self.networks.track_drift(healthy)
        return alerts

    def tick(self, now: float) -> list[Alert]:
        sensor = self.memory.sensor
        if self.heard_at is None or now < self.heard_at:
            self.heard_at = now
        elif now - self.heard_at > sensor["silent_after"] and "silent" not in self.incidents.open:
            self.incidents.begin(
                "silent", "silent", None, explain.silence(self.heard_at, now, sensor["period"]), {}, now
            )
        return self.incidents.announce(now) if self.incidents.open else []

    def judge(self, incident: Incident, action: Action, now: float) -> list[Alert]:
        """Act on an operator's verdict. Only anomalies are learned from: hard limits never adapt."""
        incident.confirmed = action == "confirm"
        trouble = next((key for key, other in self.incidents.open.items() if other is incident), None)
        if incident.confirmed:
            return []
        for name, peaks in incident.peaks.items():
            column = self.memory.names.index(name)
            episodes.accept(self.memory.channels[column], np.frombuffer(peaks), episodes.DISMISSED_KEPT)
            self.memory.recalibrate(column)
        if trouble is None:
            return []
        for name in incident.active if trouble == "anomaly" else []:
            channel = self.memory.channels[self.memory.names.index(name)]
            self._dismissed[name] = episodes.unusual_peaks(channel).tobytes()
            episode = channel["episode"]
            episode["deadline"], episode["deadline_readings"] = -np.inf, episode["readings"] + DISMISSED_READINGS
        words = "was called a false alarm" if action == "false_alarm" else "was accepted as the new normal"
        return self.incidents.clear(trouble, "operator", f"{words} by the operator", None, now)

    def status(self) -> SensorStatus:
        memory, incidents, models = self.memory, self.incidents, self.networks.models
        unread = (memory.channels["motion"]["count"] == 0) & (memory.channels["failed_reads"] > 0)
        notices = [f"{memory.names[column]} has only ever reported failed reads" for column in np.flatnonzero(unread)]
        if self.networks.error:
            notices.append(f"its models are set aside: {self.networks.error}")
        if models and models.request == "rebuild":
            notices.append("it has drifted from what its models were trained on; retraining is requested")
        return SensorStatus(
            sensor=incidents.sensor,
            channels=memory.names,
            readings=int(memory.sensor["readings"]),
            last_time=moment(float(memory.sensor["time"])) if memory.sensor["readings"] else None,
            learning=round(memory.learning(), 2),
            detectors=self.detectors(),
            incidents=tuple(incident.alert for incident in incidents.open.values() if incident.announced),
            snoozed_until=moment(incidents.snoozed_until) if incidents.snoozed_until else None,
            notices=tuple(notices),
        )

    def shift_clock(self, seconds: float) -> None:
        self.memory.sensor["excused"] = 1
        episode = self.memory.channels["episode"]
        for times in (episode["since"], episode["opened_at"], episode["deadline"], episode["past_starts"]):
            times += seconds
        self.memory.channels["changed_at"] += seconds
        self.heard_at = None if self.heard_at is None else self.heard_at + seconds
        self.incidents.snoozed_until += seconds if self.incidents.snoozed_until else 0

    def snapshot(self) -> Snapshot:
        models = self.networks.models.snapshot() if self.networks.models else b""
        return Snapshot(self.memory.save(), self.incidents, self._dismissed, self.networks.key, models)

    def restore(self, snapshot: Snapshot) -> None:
        self.memory.restore(snapshot.memory)
        self.incidents = msgspec.structs.replace(snapshot.incidents, node=self.incidents.node)
        self._dismissed = snapshot.dismissed
        if snapshot.models_key != self.networks.key:
            self.memory.forget_models()
        elif self.networks.models and snapshot.models:
            self.networks.models.restore(snapshot.models)

    def _act(self, live: bool) -> list[Alert]:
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

    def _check_reads(self, channel: Any, name: str, now: float) -> list[Alert]:
        news, value, incidents, alerts = channel["news"], float(channel["motion"]["averages"][0]), self.incidents, []
        if news & state.FAILING:
            incidents.begin("fault", "fault", name, explain.failed_reads(channel), {}, now)
        if news & state.READING_AGAIN:
            alerts += incidents.end("fault", name, value, now)
        if news & state.PAST_LIMIT:
            finding, evidence = explain.limit(channel, self.memory.unit(name)), self._evidence()
            incidents.begin("limit", "limit", name, finding, evidence, now)
            if len(incidents.open["limit"].active) > 1:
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
            return [] if name in self._dismissed or self._limit_covers(name, now) else self._report(channel, name, now)
        if channel["news"] & (state.CALMED | state.OUTLASTED):
            return self._end_episode(column, bool(channel["news"] & state.CALMED), now)
        return []

    def _end_episode(self, column: int, calmed: bool, now: float) -> list[Alert]:
        channel, name = self.memory.channels[column], self.memory.names[column]
        incident = self.incidents.open.get("anomaly")
        incident = incident if incident and name in incident.active else None
        confirmed, dismissed = bool(incident and incident.confirmed), self._dismissed.pop(name, None)
        if not (calmed or dismissed) and (
            confirmed or channel["past_limit"] or (incident and episodes.is_stuck(channel))
        ):
            channel["episode"]["deadline"] = now + 3600  # these never become normal by waiting
            return []

        peaks = episodes.unusual_peaks(channel)
        if incident:
            incident.peaks[name] = peaks.tobytes()
            incident.adapted |= not calmed or bool(channel["episode"]["changed"])
            incident.note(explain.detectors([channel], self.detectors(), over_episode=True))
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
        if incident and channel["episode"]["height"] > explain.WORTH_ESCALATING:
            return self.incidents.escalate("anomaly", name, finding, evidence, now, SPREAD_AFTER)
        return []

    def _evidence(self) -> dict[str, float]:
        return explain.detectors(self.memory.channels, self.detectors())


def _plain(array: Floats) -> Floats:
    """Any other layout or type would compile the kernel again."""
    return array if array.flags.carray and array.dtype == np.float64 else np.array(array, np.float64, order="C")
