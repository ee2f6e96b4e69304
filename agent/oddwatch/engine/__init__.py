"""Readings in, alerts out. The engine has no clock and does no I/O, and is used from one thread.

Its alerts depend neither on how the readings were batched nor on a restart from a snapshot.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from oddwatch.common import jit
from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch.common.rules import Rules
from oddwatch.detectors import models
from oddwatch.engine import silences, verdicts
from oddwatch.engine.excuses import Episode, describe
from oddwatch.engine.relearning import Relearning
from oddwatch.engine.sensor import Sensor
from oddwatch.engine.snapshot import Snapshot
from oddwatch.engine.trained import Trained, Tuning, trained_for
from oddwatch.engine.views import DETECTORS, NETWORKS, ONLINE
from oddwatch.protocol.alerts import LONGEST_SNOOZE, LONGEST_STOP, Alert, Feedback, SensorStatus
from oddwatch.protocol.control import Answered

__all__ = ["DETECTORS", "NETWORKS", "ONLINE", "Engine", "Outcome", "Snapshot", "Trace", "Trained", "Tuning", "warm_up"]

_CHUNK = 65_536  # rows; bounds the working memory that a long recording takes


@dataclass(frozen=True)
class Trace:
    alerts: list[Alert]
    evidence: dict[str, Floats]  # each detector's strongest at each reading; 1 is the bar
    low: Floats  # the usual range, [reading, channel]; NaN until it is known
    high: Floats


@dataclass(frozen=True)
class Outcome:
    sensor: str
    incident: Alert | None  # the latest alert of the incident that the feedback was about
    alerts: list[Alert]


class Engine:
    def __init__(self, node: str, rules: Rules | None = None, trained: Mapping[str, Trained] | None = None) -> None:
        self._node, self.rules, self._trained = node, rules or Rules(), trained or {}
        self._sensors: dict[str, Sensor] = {}
        self._live = False
        self.notices: Mapping[str, str] = {}  # by sensor: what else its status should say

    @property
    def sensors(self) -> Collection[str]:
        return self._sensors.keys()

    def feed(self, readings: Readings) -> list[Alert]:
        """Score readings of watched channels. A time that goes back is taken as a step of the clock."""
        if len(readings.times) > _CHUNK:
            return [alert for at in range(0, len(readings), _CHUNK) for alert in self.feed(readings[at : at + _CHUNK])]
        if not readings.values.size:
            return []
        sensor = self._sensor(readings.sensor)
        return sensor.feed(sensor.align(readings), self._live)

    def trace(self, readings: Readings) -> Trace:
        """`feed`, keeping what a plot needs."""
        sensor = self._sensor(readings.sensor)
        aligned = sensor.align(readings)
        rows = np.zeros((len(readings), len(DETECTORS) + 2 * len(aligned.channels)))
        alerts = sensor.feed(aligned, self._live, rows) if readings.values.size else []
        lows = np.array([len(DETECTORS) + 2 * aligned.channels.index(name) for name in readings.channels], int)
        evidence = {name: rows[:, DETECTORS.index(name)] for name in sensor.learning.detectors}
        return Trace(alerts, evidence, rows[:, lows], rows[:, lows + 1])

    def margins(self, readings: Readings) -> tuple[list[Alert], Floats]:
        """`feed`, keeping how much of its margin each detector has used: [reading, detector], where 1 is the bar."""
        sensor = self._sensor(readings.sensor)
        rows = np.full((len(readings), len(DETECTORS)), -np.inf)
        return sensor.feed(sensor.align(readings), self._live, rows) if readings.values.size else [], rows

    def episodes(self, sensor: str) -> list[Episode]:
        """The latest of each channel that has had one."""
        learning = self._sensors[sensor].learning
        named = zip(learning.channels, learning.names, strict=True)
        return [describe(channel, name) for channel, name in named if channel["episode"]["wake_at"]]

    def tick(self, now: float) -> list[Alert]:
        """Notice silent sensors. Call it about once a second; without it, gaps in the times stand for silence."""
        self._live = True
        return silences.tick(self._sensors, now)

    def excuse(self, sensors: Iterable[str], now: float) -> None:
        """These sensors could not be heard until now, so their silence counts from here."""
        for name in sensors:
            if sensor := self._sensors.get(name):
                sensor.excuse(now)

    def shift_clock(self, seconds: float, with_own_clocks: Collection[str] = ()) -> None:
        for name, sensor in self._sensors.items():
            sensor.shift_clock(seconds, name in with_own_clocks)

    def bring_back(self, now: float, leeway: float) -> bool:
        """Shift the sensors that were last heard in the future: a computer with no clock battery starts in the past."""
        times = {sensor: float(sensor.learning.sensor["time"]) for sensor in self._sensors.values()}
        ahead = {sensor: time for sensor, time in times.items() if time > now + leeway}
        step = now - max(ahead.values(), default=now)
        for sensor in ahead:
            sensor.shift_clock(step, has_own_clock=False)
        return bool(ahead)

    def declare_dead(self, sensor: str, now: float) -> None:
        """It has said that it is gone, so it is silent unless it is soon back."""
        if sensor in self._sensors:
            self._sensors[sensor].dead_at = now

    def feedback(self, feedback: Feedback, now: float) -> Outcome:
        if feedback.sensor is not None and feedback.sensor not in self._sensors:
            raise OddwatchError(f"There is no sensor {feedback.sensor!r}. `oddwatch status` lists the sensors.")
        if feedback.sensor is None and feedback.id is None:
            raise OddwatchError("Feedback must name a sensor or an incident's id.")
        for name in self._sensors if feedback.sensor is None else [feedback.sensor]:
            sensor = self._sensors[name]
            incident = sensor.incidents.find(feedback.id)
            if feedback.action == "snooze" and (incident or feedback.sensor):
                longest = LONGEST_STOP if feedback.start else LONGEST_SNOOZE
                if not 0 <= feedback.seconds <= longest:
                    raise OddwatchError(f"A snooze lasts from 0 to {longest:.0f} seconds.")
                if feedback.start:
                    sensor.plan_stop(feedback.start.timestamp(), feedback.seconds)
                    if feedback.seconds:
                        return Outcome(name, None, [])
                sensor.incidents.snoozed_until = float(now) + feedback.seconds if feedback.seconds else 0.0
                return Outcome(name, None, sensor.incidents.announce(now))
            if incident:
                then = sensor.own_time(now) if self._live and incident.trouble != "silent" else now
                alerts = verdicts.answer(sensor.learning, sensor.incidents, incident, feedback.action, then)
                return Outcome(name, incident.alert, alerts)
        missing = f"incident {feedback.id!r}" if feedback.id else f"incident on {feedback.sensor!r}"
        raise OddwatchError(f"There is no recent {missing}. `oddwatch status` lists the open ones.")

    def install(self, trained: Mapping[str, Trained]) -> None:
        """Swap tuning and models. What was learned online stays, and so do open incidents."""
        self._trained = trained
        for name, sensor in self._sensors.items():
            sensor.install(trained_for(name, trained))

    def requests(self) -> dict[str, str]:
        running = {name: sensor.networks.models for name, sensor in self._sensors.items()}
        return {name: models.request for name, models in running.items() if models and models.request}

    def model_errors(self) -> dict[str, str]:
        return {name: sensor.networks.error for name, sensor in self._sensors.items() if sensor.networks.error}

    def status(self) -> list[SensorStatus]:
        return [self.sensor_status(name) for name in self._sensors]

    def sensor_status(self, sensor: str) -> SensorStatus:
        status = self._sensors[sensor].status()
        return (
            structs.replace(status, notices=(*status.notices, self.notices[sensor]))
            if sensor in self.notices
            else status
        )

    def first_time(self, sensor: str) -> float:
        return self._sensors[sensor].first_time

    def learn_again(self, sensor: str, channels: tuple[str, ...], since: float) -> None:
        """Have `relearning` teach it its stored history, which now goes back to this time."""
        self._sensor(sensor).learn_again(channels, since)

    def snapshot(self, sensor: str) -> Snapshot:
        return self._sensors[sensor].snapshot()

    def restore(self, sensor: str, stored: Snapshot) -> None:
        """Learning that is damaged or no longer fits is left out, for `relearning` to make up."""
        self._sensors[sensor] = self._new_sensor(sensor)
        self._sensors[sensor].restore(stored)

    def lacking(self) -> list[str]:
        """The sensors that were restored without all their learning."""
        return [name for name, sensor in self._sensors.items() if sensor.lacking]

    def relearning(self, sensor: str, answers: Iterable[Answered]) -> Relearning:
        return Relearning(self._sensors[sensor], self._new_sensor(sensor), answers)

    def forget(self, sensor: str, now: float) -> list[Alert]:
        """Drop a sensor, and clear its open incidents."""
        return self._sensors.pop(sensor).retire(now) if sensor in self._sensors else []

    def retire_channel(self, sensor: str, channel: str, now: float) -> list[Alert]:
        """It is no longer passed on, so it is not missed and its incidents end."""
        known = self._sensors.get(sensor)
        if known is None or channel not in known.learning.names:
            return []
        return verdicts.retire(known.learning, known.incidents, channel, now)

    def expect(self, name: str, since: float, allowed: float) -> None:
        """Wait for a sensor that has never been heard, and call it silent if it is not within `allowed` seconds."""
        sensor = self._sensor(name)
        sensor.heard_at, sensor.learning.sensor["silent_after"] = since, allowed

    def close_orphans(self, unwatched: Collection[str], now: float) -> list[Alert]:
        """Close the incidents that a change of the config has left with no way to end. No learning is lost."""
        return [
            alert
            for name, sensor in self._sensors.items()
            for alert in (sensor.retire(now) if name in unwatched else sensor.close_orphans(now))
        ]

    def _sensor(self, name: str) -> Sensor:
        if name not in self._sensors:
            self._sensors[name] = self._new_sensor(name)
        return self._sensors[name]

    def _new_sensor(self, name: str) -> Sensor:
        return Sensor(self._node, name, self.rules, trained_for(name, self._trained))


def warm_up() -> None:
    """Compile or load the kernels now, rather than at the first reading."""
    jit.load(lambda: Engine("").feed(Readings("", ("value",), np.zeros(1), np.zeros((1, 1)))))
    jit.load(lambda: Engine("")._sensor("").learning.due(0.0, 0.0))
    jit.load(lambda: Engine("")._sensor("").learning.lapse(0.0))
    jit.load(models.warm_up)
