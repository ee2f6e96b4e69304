"""Keeps one retained message per sensor at the broker, and none for a sensor that is gone."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from oddwatch.mqtt.link import Message
from oddwatch.services.interface import Host, Service

MOST_PER_POLL = 100  # Mosquitto drops messages for a subscriber that is more than 1000 behind


class PerSensor(Service, ABC):
    """Also subscribes to its own topics, to find retained messages of sensors forgotten while the broker was away."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.sent: set[str] = set()  # on this connection
        self._left_over: set[str] = set()

    @abstractmethod
    def topic(self, sensor: str) -> str: ...

    @abstractmethod
    def payload(self, sensor: str) -> bytes: ...

    def send(self, sensors: Iterable[str]) -> None:
        for sensor in sensors:
            self.sent.discard(sensor)
            if not self.host.publish(self.topic(sensor), self.payload(sensor), retain=True):
                return
            self.sent.add(sensor)

    def on_connect(self) -> None:
        self.sent.clear()

    def on_message(self, message: Message) -> None:
        if message.retained and message.payload:
            self._left_over.add(message.topic)

    def on_forget(self, sensor: str) -> None:
        self.sent.discard(sensor)
        self._left_over.add(self.topic(sensor))

    def poll(self) -> None:
        self.delete_left_overs()
        self.send([sensor for sensor in self.host.engine.sensors if sensor not in self.sent][:MOST_PER_POLL])

    def delete_left_overs(self) -> None:
        if self._left_over:
            gone = self._left_over - set(map(self.topic, self.host.engine.sensors))
            self._left_over = {topic for topic in gone if not self.host.publish(topic, b"", retain=True)}
