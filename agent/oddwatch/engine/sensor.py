"""One sensor: runs the kernel over its readings, and hands over the news at each row where that stops."""

import msgspec
import numpy as np

from oddwatch.common.readings import Floats, Readings
from oddwatch.common.rules import Rules, SensorRules
from oddwatch.detectors.views import NETWORKS
from oddwatch.engine import explain
from oddwatch.engine.incidents import Incidents
from oddwatch.engine.memory import NO_TRACE, Memory, Saved
from oddwatch.engine.networks import Networks, fingerprint
from oddwatch.engine.responder import Responder
from oddwatch.engine.trained import Trained
from oddwatch.protocol.alerts import Alert, SensorStatus, moment

_NO_ROWS = np.ones(0, bool)


class Snapshot(msgspec.Struct):
    memory: Saved
    incidents: Incidents
    dismissed: dict[str, bytes]
    models_key: str
    models: bytes


class Sensor:
    def __init__(self, node: str, name: str, rules: Rules, trained: Trained) -> None:
        self.memory = Memory(rules.sensors.get(name, SensorRules()), rules.sensitivity)
        self.responder = Responder(self.memory, Incidents(node, name))
        self.networks = Networks(None)
        self.heard_at: float | None = None  # the first tick after its latest reading
        self._trained: Trained | None = None
        self.install(trained)

    @property
    def incidents(self) -> Incidents:
        return self.responder.incidents

    def install(self, trained: Trained) -> None:
        if trained is self._trained:
            return
        self._trained = trained
        if fingerprint(trained.models) != self.networks.key:
            self.networks = Networks(trained.models)
            self.memory.forget_models()
        self.memory.tune(trained.tuning, self.networks.models is not None)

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
        model_scores = self.networks.score(readings)
        healthy, row = np.ones(rows, bool) if self.networks.models else _NO_ROWS, 0
        while row < rows:
            start, row = row, self.memory.scan(readings, model_scores, trace, row)
            if incidents.open:
                healthy[start:row] = False
            if self.memory.has_news():
                alerts += self.responder.act(live)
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
            detectors=tuple(name for name in memory.detectors if models or name not in NETWORKS),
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
        return Snapshot(self.memory.save(), self.incidents, self.responder.dismissed, self.networks.key, models)

    def restore(self, snapshot: Snapshot) -> None:
        self.memory.restore(snapshot.memory)
        self.responder.incidents = msgspec.structs.replace(snapshot.incidents, node=self.incidents.node)
        self.responder.dismissed = snapshot.dismissed
        if snapshot.models_key != self.networks.key:
            self.memory.forget_models()
        elif self.networks.models and snapshot.models:
            self.networks.models.restore(snapshot.models)


def _plain(array: Floats) -> Floats:
    """Any other layout or type would compile the kernel again."""
    return array if array.flags.carray and array.dtype == np.float64 else np.array(array, np.float64, order="C")
