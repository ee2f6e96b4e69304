"""Readings from the broker, on a connection of their own so that a flood cannot delay an alert.

A thread connects, and the working loop reads in batches. A reading thread would spend more time contending for the
GIL than on the messages. With a session, an MQTT 5 broker keeps QoS 1 readings while the agent is away.
"""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from oddwatch.common.errors import OddwatchError
from oddwatch.common.worker import Worker
from oddwatch.config.settings import BrokerConfig
from oddwatch.decode.decoder import Decoder
from oddwatch.mqtt.bulk_client import BulkClient
from oddwatch.mqtt.connect import LONGEST_PAUSE, connect, subscribe
from oddwatch.protocol import topics
from oddwatch.sources.backlog import Backlog
from oddwatch.sources.source import Source
from oddwatch.sources.victron import Keepalives

log = logging.getLogger(__name__)

BYTES_A_ROUND = 2 << 20
MESSAGES_A_ROUND = 8000
MOST_TOPICS = 20_000
REGULAR_AFTER = 10  # readings
FLOOD = "more arrives than this computer can score; send less often, or narrow the topic filter"
SESSION_SECONDS = 3600
MOST_IN_FLIGHT = 65_535  # Mosquitto would send 20 at a time, and drop the rest of a burst without telling
PROBE_AFTER = 5.0
FROZEN_AFTER = 4.0  # seconds without an answer to the probe


class MqttSource(Source):
    def __init__(
        self,
        broker: BrokerConfig,
        filters: tuple[str, ...],
        wake: Callable[[], None],
        on_flood: Callable[[str, str, int], object] = lambda *_: None,
        session: str = "",
    ) -> None:
        """`session` must be the same in each run of this node, and no other's."""
        self.broker = broker
        self.filters = topics.widest(filters)
        self.problem: str | None = None
        self.denied: list[str] = []
        self.subscribed_at: float | None = None
        self.busy = False  # more waits to be read
        self.backlog = Backlog()
        self.client: BulkClient | None = None  # set by the thread; from then on only the working loop touches it
        self.thread = Worker(f"the readings from {broker}", self._keep_connected)
        self.threads = (self.thread,)
        self._wake, self._on_flood = wake, on_flood
        self._regulars: set[str] = set()  # topics that keep a share of their own in a flood
        self._newcomers: Counter[str] = Counter()
        self._unmatched = set(self.filters)
        self._compared: set[str] = set()
        self._pumped: Client | None = None
        self._heard_at = self._checked_at = 0.0
        self._probed_at: float | None = None
        self._asked: dict[int | None, Sequence[str]] = {}
        self._keepalives = Keepalives(self.filters)
        # Other filters get another session, since the old one would go on delivering its own.
        digest = hashlib.sha256(repr((session, self.filters)).encode()).hexdigest()
        self._client_id = f"oddwatch-{digest[:14]}" if session else ""

    @property
    def up(self) -> bool:
        return self.subscribed_at is not None and self.problem is None

    @property
    def tried(self) -> bool:
        return bool(self.subscribed_at or self.problem)

    @property
    def waiting(self) -> bool:
        return bool(self.busy or self.backlog.messages)

    def sockets(self) -> list[Any]:
        return [connection] if self.client and (connection := self.client.socket()) else []

    def pump(self, decoder: Decoder, offset: float) -> None:
        if (client := self.client) and client is not self._pumped:
            self._pumped = client
            decoder.connected()
            self._keepalives.restart()
        self.read(time.monotonic())
        if self.backlog.full:
            for topic, count in self.backlog.shed(self._regulars).items():
                self._on_flood(topic or "new topics", FLOOD, count)
        messages = self.backlog.take(MESSAGES_A_ROUND)
        decode, regulars = decoder.message, self._regulars
        for topic, payload, arrival, retained in messages:
            if decode(topic, payload, arrival + offset, retained) and topic not in regulars:
                self._count_towards_regular(topic)
        if new_topics := {message[0] for message in messages} - self._compared:
            self._match(new_topics)
        if self.up:
            for topic, payload in self._keepalives.due(time.monotonic()):
                self.request(topic, payload)

    def request(self, topic: str, payload: bytes) -> None:
        """Ask something of a device."""
        if self.client:
            self.client.publish(topic, payload)

    def problems(self, patience: float) -> list[str]:
        found = [self.problem] if self.problem else []
        if self.subscribed_at:
            found += [f"Reading {one} is denied by {self.broker}. Allow it in the broker's ACL." for one in self.denied]
            found += [
                f"Nothing has arrived on {each} yet. Topics are case-sensitive, a final /# takes in all below, and the "
                "broker's ACL must allow reading. `oddwatch inspect` with --topic '#' shows what there is."
                for each in sorted(self._unmatched)
                if self.subscribed_at <= time.monotonic() - patience and each not in self.denied
            ]
        return found

    def cannot_hear(self, sensors: Iterable[str], decoder: Decoder) -> list[str]:
        return [] if self.up else [sensor for sensor in sensors if decoder.port_of(sensor) is None]

    def check(self, heard: set[str | None], drops: Sequence[tuple[str, str]]) -> Iterator[tuple[bool | None, str]]:
        for each in self.filters:
            yield (None, "") if each in self._unmatched else (True, f"Messages arrive on {each}.")

    def read(self, arrival: float) -> None:
        """Move what has arrived into the backlog, and keep the connection alive."""
        if not (client := self.client):
            return
        now, before = time.monotonic(), client.bytes_read
        client.arrival, client.drained = arrival, False
        try:
            failed = False
            while not (failed or client.drained) and client.bytes_read - before < BYTES_A_ROUND:
                failed = bool(client.loop_read())
            self.busy = not (failed or client.drained)
            if client.bytes_read > before:
                self._heard_at, self._probed_at = now, None
                self.problem = self.problem if self.subscribed_at is None else None
            if not failed and now - self._checked_at >= 0.5:
                failed = self._check(client, now)
        except Exception:
            log.exception("The connection to %s failed; starting a new one.", self.broker)
            failed = True
        if client.arrived:
            self.backlog.add(client.arrived)
            client.arrived = []
        if failed:
            self.problem = f"The connection to {self.broker} was lost. Trying again."
            self.close(patience=0)

    def close(self, patience: float = 1.0) -> None:
        if client := self.client:
            client.leave(patience)
        self.subscribed_at, self.busy, self.client = None, False, None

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
            self._keepalives.notice(topic)
            if not topic.startswith(f"{topics.ROOT}/"):
                self._unmatched -= {each for each in self._unmatched if topics.matches(each, topic)}

    def _check(self, client: Client, now: float) -> bool:
        """Probe a quiet broker with a harmless unsubscribe, which detects a freeze long before the keep-alive does."""
        self._checked_at = now
        if self._probed_at is None and now - self._heard_at >= PROBE_AFTER:
            self._probed_at = now
            client.unsubscribe(f"{topics.ROOT}/probe")
        elif self._probed_at is not None and now - self._probed_at >= FROZEN_AFTER:
            self.problem = f"{self.broker} has stopped answering. Check the broker and the network."
        return bool((client.want_write() and client.loop_write()) or client.loop_misc())

    def _keep_connected(self) -> None:
        pause = 0.1
        while self.thread.goes_on():
            if self.client is None:
                try:
                    self._connect()
                    pause = 0.1
                except OddwatchError as error:
                    self.problem = str(error)
                    pause = min(2 * pause, LONGEST_PAUSE)
                self._wake()
            self.thread.pause(pause if self.client is None else 1.0)

    def _connect(self) -> None:
        seconds = SESSION_SECONDS if self._client_id else 0
        client, _ = connect(
            self.broker, BulkClient, self._client_id, SessionExpiryInterval=seconds, ReceiveMaximum=MOST_IN_FLIGHT
        )
        client.on_subscribe = self._on_subscribe
        self.denied = []
        # MQTT 3.1.1 can set neither a session's end nor how many messages are in flight.
        self._asked = subscribe(client, self.filters, int(client.protocol == MQTTProtocolVersion.MQTTv5))
        self._heard_at, self._probed_at = time.monotonic(), None
        self.client = client

    def _on_subscribe(self, _client: Client, _data: Any, mid: int, reasons: list[ReasonCode], _more: Any) -> None:
        answers = zip(self._asked.pop(mid, ()), reasons, strict=False)
        self.denied += [each for each, reason in answers if reason.is_failure]
        if not self._asked:
            self.subscribed_at = time.monotonic()
