"""Feeds all of a node's sources into one decoder."""

import contextlib
import select
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Self

from oddwatch.config.settings import Config
from oddwatch.decode.decoder import Decoder
from oddwatch.decode.port import QUIET
from oddwatch.protocol import topics
from oddwatch.sources.mqtt import MqttSource
from oddwatch.sources.serial import SerialSource

MESSAGES_A_ROUND = 8000
MOST_TOPICS = 20_000
REGULAR_AFTER = 10  # readings
FLOOD = "more arrives than this computer can score; send less often, or narrow the topic filter"


class Sources:
    """Call `wait` and `pump` in turn, from one thread."""

    def __init__(
        self, config: Config, decoder: Decoder, on_flood: Callable[[str, str, int], object] = lambda *_: None
    ) -> None:
        self.decoder = decoder
        self.serial = [SerialSource(port, self.wake) for port in config.serial]
        self.mqtt = MqttSource(config.broker, config.topics, self.wake) if config.broker and config.topics else None
        self.threads = [source.thread for source in (*self.serial, self.mqtt) if source]
        self._on_flood = on_flood
        self._regulars: set[str] = set()  # topics that keep a share of their own in a flood
        self._newcomers: Counter[str] = Counter()
        self.unmatched = set(self.mqtt.filters if self.mqtt else ())
        self._compared: set[str] = set()
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._awake = False

    def __enter__(self) -> Self:
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._waker.close()
        self._woken.close()

    def stop(self) -> None:
        """Stop receiving. What is `waiting` can still be pumped."""
        for thread in self.threads:
            thread.stop()
        if self.mqtt:
            self.mqtt.close()

    @property
    def tried(self) -> bool:
        """Whether every source has either failed or is ready to receive."""
        quiet_since = time.monotonic() - QUIET  # a line that comes sooner after opening is skipped as partial
        ports = all(port.problem or (port.opened_at and port.opened_at < quiet_since) for port in self.serial)
        return ports and bool(not self.mqtt or self.mqtt.subscribed_at or self.mqtt.problem)

    @property
    def waiting(self) -> bool:
        mqtt = self.mqtt
        return bool(mqtt and (mqtt.busy or mqtt.backlog.messages)) or any(len(port.chunks) > 8 for port in self.serial)

    def wake(self) -> None:
        """End the `wait`, from any thread or a signal handler."""
        if not self._awake:
            self._awake = True
            with contextlib.suppress(OSError):
                self._waker.send(b"!")

    def wait(self, seconds: float, others: Iterable[socket.socket] = ()) -> list[Any]:
        """Until something arrives, here or on the other sockets. Returns the sockets that are ready."""
        sockets: list[Any] = [self._woken, *others]
        if self.mqtt and (client := self.mqtt.client) and (connection := client.socket()):
            sockets.append(connection)
        ready = select.select(sockets, [], [], 0 if self.waiting else max(0, seconds))[0]
        if self._woken in ready:
            self._woken.recv(4096)
            self._awake = False
        return ready

    def pump(self, offset: float | None = None) -> None:
        """Decode a bounded share of what has arrived. `offset` turns time.monotonic() into the time of day."""
        offset = time.time() - time.monotonic() if offset is None else offset
        for port in self.serial:
            for arrival, chunk in port.take():
                if chunk is None:
                    self.decoder.opened(port.port, arrival + offset)
                else:
                    self.decoder.serial(port.port, chunk, arrival + offset)
            if port.chunks:
                self.wake()
        if not self.mqtt:
            return
        self.mqtt.read(time.monotonic())
        if self.mqtt.backlog.full:
            for topic, count in self.mqtt.backlog.shed(self._regulars).items():
                self._on_flood(topic or "new topics", FLOOD, count)
        messages = self.mqtt.backlog.take(MESSAGES_A_ROUND)
        decode, regulars = self.decoder.message, self._regulars
        for topic, payload, arrival, retained in messages:
            if decode(topic, payload, arrival + offset, retained) and topic not in regulars:
                self._count_towards_regular(topic)
        if self.unmatched:
            self._match({message[0] for message in messages} - self._compared)

    def problems(self, patience: float = 60.0) -> list[str]:
        """Why readings are not arriving. An open source is reported only after `patience` seconds of silence."""
        long_ago = time.monotonic() - patience
        found = [source.problem for source in (*self.serial, self.mqtt) if source and source.problem]
        found += [
            f"{port.port} is open but sends nothing. Check that the board prints, and its wiring and baud rate."
            for port in self.serial
            if port.opened_at and port.opened_at <= long_ago and not port.heard
        ]
        if (mqtt := self.mqtt) and mqtt.subscribed_at:
            found += [
                f"Reading {each} is denied by {mqtt.broker}. Allow it in the broker's ACL." for each in mqtt.denied
            ]
            found += [
                f"Nothing has arrived on {each} yet. Topics are case-sensitive, a final /# takes in all below, and the "
                "broker's ACL must allow reading. `oddwatch inspect` with --topic '#' shows what there is."
                for each in sorted(self.unmatched)
                if mqtt.subscribed_at <= long_ago and each not in mqtt.denied
            ]
        return found

    def _count_towards_regular(self, topic: str) -> None:
        if len(self._newcomers) >= MOST_TOPICS:
            self._newcomers.clear()
        self._newcomers[topic] += 1
        if self._newcomers[topic] >= REGULAR_AFTER and len(self._regulars) < MOST_TOPICS:
            self._regulars.add(topic)

    def _match(self, new_topics: set[str]) -> None:
        if len(self._compared) > MOST_TOPICS:
            self._compared.clear()
        self._compared |= new_topics
        for topic in new_topics:
            if not topic.startswith(f"{topics.ROOT}/"):
                self.unmatched -= {each for each in self.unmatched if topics.matches(each, topic)}
