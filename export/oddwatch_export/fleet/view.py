"""A connection to the broker that tracks each node's latest retained messages."""

import contextlib
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from oddwatch.config.settings import BrokerConfig
from oddwatch.mqtt.link import Link, Message
from oddwatch.protocol import control, topics
from oddwatch.protocol.alerts import Alert, SensorStatus
from oddwatch.protocol.control import Updates
from oddwatch.protocol.status import Status

LARGEST_MESSAGE = 65_536
MOST_TOPICS = 100_000
MOST_UNREAD = 256  # replies and parts from one node
QUIET = 0.3  # seconds without a retained message, after which the broker is taken to have sent them all
LONGEST_SETTLING = 10.0


@dataclass
class NodeView:
    name: str
    status: Status | None = None
    updates: Updates | None = None
    sensors: dict[str, SensorStatus] = field(default_factory=dict)

    @property
    def online(self) -> bool:
        return bool(self.status and self.status.online)

    @property
    def incidents(self) -> list[Alert]:
        return [alert for sensor in self.sensors.values() for alert in sensor.incidents]


class Fleet:
    """`with Fleet(broker) as fleet:` connects or raises OddwatchError; `start()` keeps trying. For any thread."""

    def __init__(self, broker: BrokerConfig, nodes: Iterable[str] = ("+",)) -> None:
        heard = (topics.status, topics.sensor_states, control.updates, control.replies, control.history_parts)
        filters = [topic(node) for node in nodes for topic in heard]
        self.link = Link(broker, filters, self._take, self._on_connect)
        self._said: dict[str, dict[str, Status | Updates | SensorStatus]] = {}  # by node, then topic
        self._topics = 0
        self._replayed = time.monotonic()
        self._inboxes: dict[str, queue.Queue[Message]] = {}
        self._turns: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self.link.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        self.link.start()

    def close(self) -> None:
        self.link.close()

    @property
    def problem(self) -> str | None:
        """Why the view may be out of date."""
        return self.link.problem or next(iter(list(self.link.denied.values())), None)

    def settle(self) -> None:
        """Wait for the retained messages that follow a connection."""
        deadline = time.monotonic() + LONGEST_SETTLING
        while time.monotonic() < min(self._replayed + QUIET, deadline):
            time.sleep(0.02)

    def nodes(self) -> dict[str, NodeView]:
        with self._lock:
            names = sorted(node for node, said in self._said.items() if said)
        return {name: self.node(name) for name in names}

    def node(self, name: str) -> NodeView:
        view = NodeView(name)
        with self._lock:
            bodies = list(self._said.get(name, {}).values())
        for body in bodies:
            if isinstance(body, Status):
                view.status = body
            elif isinstance(body, Updates):
                view.updates = body
            else:
                view.sensors[body.sensor] = body
        return view

    @contextlib.contextmanager
    def listening_to(self, node: str) -> Iterator[queue.Queue[Message]]:
        """A queue of the node's replies and parts. Only one thread at a time can listen to a node."""
        with self._turns.setdefault(node, threading.Lock()):
            self._inboxes[node] = queue.Queue(MOST_UNREAD)
            try:
                yield self._inboxes[node]
            finally:
                del self._inboxes[node]

    def _on_connect(self) -> None:
        with self._lock:  # messages may have been deleted meanwhile, and the broker replays the rest
            self._said.clear()
            self._topics, self._replayed = 0, time.monotonic()

    def _take(self, message: Message) -> None:
        if message.retained:
            self._replayed = time.monotonic()
        with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError, queue.Full):
            node = topics.node_of(message.topic)
            topics.check_node(node)
            if len(message.payload) > LARGEST_MESSAGE:
                return
            if message.topic not in (control.replies(node), control.history_parts(node)):
                self._keep(node, message)
            elif inbox := self._inboxes.get(node):
                inbox.put_nowait(message)

    def _keep(self, node: str, message: Message) -> None:
        body: Any = None
        if message.payload:
            kinds = {topics.status(node): Status, control.updates(node): Updates}
            body = msgspec.json.decode(message.payload, type=kinds.get(message.topic, SensorStatus))
        with self._lock:
            self._topics -= self._said.get(node, {}).pop(message.topic, None) is not None
            if body and self._topics < MOST_TOPICS:
                self._said.setdefault(node, {})[message.topic] = body
                self._topics += 1
