"""Each sensor's current state, retained, so that a subscriber that connects late knows what is wrong now."""

import time
from collections import deque
from collections.abc import Iterable, Sequence

import msgspec

from oddwatch.protocol import topics
from oddwatch.protocol.alerts import Alert, SensorStatus
from oddwatch.publish.per_sensor import PerSensor
from oddwatch.services.interface import Host

OLD_NODE = "old node"  # the note with the name that the node had before, until its states are gone from the broker
REFRESH = 30.0  # seconds between messages that only bring the count of readings up to date
LOOKED_AT_PER_POLL = 10  # in turn, so that the cost does not grow with the number of sensors


class SensorStates(PerSensor):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._latest: dict[str, tuple[float, SensorStatus]] = {}
        self._turn: deque[str] = deque()

    def filters(self) -> Iterable[str]:
        return [topics.sensor_states(self.host.config.node)]

    def start(self) -> None:
        if old := self.host.store.get(OLD_NODE):
            self._left_over |= {topics.sensor_state(old.decode(), sensor) for sensor in self.host.engine.sensors}

    def topic(self, sensor: str) -> str:
        return topics.sensor_state(self.host.config.node, sensor)

    def payload(self, sensor: str) -> bytes:
        status = self.host.engine.sensor_status(sensor)
        self._latest[sensor] = time.monotonic(), status
        return msgspec.json.encode(status)

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        self.send({alert.sensor for alert in alerts if alert.sensor in self.host.engine.sensors})

    def on_forget(self, sensor: str) -> None:
        super().on_forget(sensor)
        self._latest.pop(sensor, None)

    def poll(self) -> None:
        super().poll()
        if not self._left_over:
            self.host.store.put(OLD_NODE, b"")
        self._turn = self._turn or deque(self.sent)
        sensors = [self._turn.popleft() for _ in range(min(LOOKED_AT_PER_POLL, len(self._turn)))]
        self.send([sensor for sensor in sensors if sensor in self.sent and self._outdated(sensor)])

    def _outdated(self, sensor: str) -> bool:
        sent_at, old = self._latest[sensor]
        new = self.host.engine.sensor_status(sensor)
        return new != old and (time.monotonic() - sent_at >= REFRESH or _news(new) != _news(old))


def _news(status: SensorStatus) -> SensorStatus:
    """The status without the fields that change at every reading."""
    return msgspec.structs.replace(status, readings=0, last_time=None, learning=int(status.learning * 10))
