"""Publishes the retained status, and notices another node that publishes under the same name."""

import math
import time

import msgspec

from oddwatch.mqtt.connect import Will
from oddwatch.mqtt.link import Link, Message
from oddwatch.protocol import topics
from oddwatch.protocol.status import Status

BUSY_REFRESH = 2.0
IDLE_REFRESH = 60.0


def last_will(node: str, instance: str) -> Will:
    return Will(topics.status(node), msgspec.json.encode(Status(node=node, online=False, instance=instance)))


def other_node(message: Message, instance: str | None) -> bool:
    """Whether this status is from a node that is online and keeps another state folder."""
    try:
        status = msgspec.json.decode(message.payload, type=Status)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
    return status.online and status.instance != instance


def name_taken(node: str) -> str:
    return (
        f"Another running node is also called {node}. Give one of them a name of its own with --node, or in its config."
    )


class NodeStatus:
    def __init__(self, link: Link, node: str) -> None:
        self.topic = topics.status(node)
        self._link = link
        self._node = node
        self._sent: Status | None = None
        self._sent_at = self._other_seen_at = -math.inf

    def send(self, status: Status, at_once: bool) -> None:
        timeless = msgspec.structs.replace(status, time=None)
        waited = time.monotonic() - self._sent_at
        due = at_once or waited >= (IDLE_REFRESH if timeless == self._sent else BUSY_REFRESH)
        if not due:
            return
        if not self._link.fits(self.topic, body := msgspec.json.encode(status)):
            body = msgspec.json.encode(msgspec.structs.replace(status, dropped_by={}, problems=status.problems[:1]))
        if self._link.publish(self.topic, body, retain=True):
            self._sent, self._sent_at = timeless, time.monotonic()

    def on_message(self, message: Message, instance: str) -> None:
        if not message.retained and other_node(message, instance):
            if not self.problems():
                self._sent = None  # publish again, so that the other node notices the clash too
            self._other_seen_at = time.monotonic()

    def problems(self) -> list[str]:
        return [name_taken(self._node)] if time.monotonic() - self._other_seen_at < 2 * IDLE_REFRESH else []
