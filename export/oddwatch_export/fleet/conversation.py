"""Signed orders to one node, and its answers. Any message may be lost, so an order is repeated until it is answered."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
from nacl.signing import SigningKey

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration
from oddwatch.mqtt.link import Message
from oddwatch.protocol import control, topics
from oddwatch.protocol.control import Offer, Order, Part, Pull, Reply, Rollback
from oddwatch.updates.signing import order_id, sign
from oddwatch_export.executor import POLL, check
from oddwatch_export.fleet.view import Fleet

PATIENCE = 30.0  # seconds without progress
PAUSE = 2.0  # seconds of silence before asking again

Progress = Callable[[str, float], object]  # a stage in words, and how far it is from 0 to 1


def quietly(*_: object) -> None:
    """A progress callback that does nothing."""


class Refused(OddwatchError):
    """The node received the order and refused it."""


@dataclass(frozen=True)
class Controller:
    """The broker connection and the key that are needed to give orders."""

    fleet: Fleet
    key: SigningKey
    patience: float = PATIENCE

    @contextlib.contextmanager
    def talk_to(self, node: str, cancel: threading.Event | None = None) -> Iterator["Conversation"]:
        check_node(node)
        with self.fleet.listening_to(node) as inbox:
            yield Conversation(self, node, inbox, cancel)


def check_node(node: str) -> None:
    try:
        topics.check_node(node)
    except ValueError as error:
        raise OddwatchError(f"{error}.") from error


class Conversation:
    def __init__(
        self, controller: Controller, node: str, inbox: queue.Queue[Message], cancel: threading.Event | None
    ) -> None:
        self.node = node
        self.patience = controller.patience
        self._fleet, self._key, self._inbox, self._cancel = controller.fleet, controller.key, inbox, cancel
        self._counter = 0
        self._action: Offer | Rollback | Pull | None = None
        self._orders: set[str] = set()  # the ids of every signed copy of this action

    def ask(self, action: Offer | Rollback | Pull, patience: float = 0.0) -> Reply:
        """Send until a reply comes that is not "stale". A longer `patience` applies while the node is online."""
        if action != self._action:
            self._action, self._orders = action, set()
        earlier, began, pause = set(self._orders), time.monotonic(), PAUSE
        while (waited := time.monotonic() - began) < self.patience or (
            waited < patience and self._fleet.node(self.node).online
        ):
            payload = sign(self._key, Order(self.node, self._counter, action))
            self._orders.add(order_id(payload))
            sent = self.send(control.orders(self.node), payload)
            heard = self.hear(min(pause, self.patience) if sent else POLL, stale=order_id(payload))
            if heard is None:
                pause = min(2 * pause, 4 * PAUSE) if sent else pause  # back off, since the node's queue is short
            elif isinstance(heard, Reply) and heard.state == "receiving" and heard.order in earlier:
                began = time.monotonic()  # a slow link is still delivering the parts that went before this question
            elif isinstance(heard, Reply) and heard.state != "stale":
                return heard
        raise OddwatchError(self.why_silent())

    def send(self, topic: str, payload: bytes) -> bool:
        return self._fleet.link.publish(topic, payload, qos=0)

    def hear(self, seconds: float, *, stale: str = "", page: str = "") -> Reply | Part | None:
        """The next reply to the current action, or part of the page named. Of stale replies, only that to `stale`."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            check(self._cancel)
            try:
                message = self._inbox.get(timeout=min(seconds, POLL))
                if message.topic != control.replies(self.node):
                    if (part := Part.decode(message.payload)).whole.hex() == page:
                        return part
                    continue
                reply = msgspec.json.decode(message.payload, type=Reply)
            except (queue.Empty, OddwatchError, ValueError, msgspec.DecodeError, RecursionError):
                continue
            self._counter = reply.counter
            if reply.order in self._orders and reply.state == "refused":
                raise Refused(f"Refused. {reply.reason}")
            if not page and reply.order in self._orders and (reply.state != "stale" or reply.order == stale):
                return reply
        return None

    def why_silent(self) -> str:
        view, broker = self._fleet.node(self.node), self._fleet.link.broker
        if self._fleet.problem:
            return f"Cannot reach {self.node}. {self._fleet.problem}"
        if view.status is None:
            return (
                f"No node called {self.node} has reported to {broker}. `oddwatch-export nodes` lists those that have."
            )
        if not view.online:
            return f"{self.node} is offline. Start it, and try again."
        return (
            f"{self.node} is online but has not answered for {duration(self.patience)}. Check that the broker's ACL "
            f"lets {control.orders(self.node)} and {control.replies(self.node)} through, and look at the node's log."
        )
