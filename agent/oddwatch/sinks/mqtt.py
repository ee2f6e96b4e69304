"""Alerts on the broker, in order. Its acknowledgement confirms each."""

import functools
import itertools
import textwrap
import time
from collections import deque
from collections.abc import Callable

import msgspec

from oddwatch.mqtt.link import Link
from oddwatch.protocol.alerts import Alert
from oddwatch.sinks.outbox import Queue, Sink
from oddwatch.store.store import Store

WINDOW = 20
RETRY_DENIED_AFTER = 5.0


class MqttSink(Sink):
    def __init__(self, store: Store, topic: str, wake: Callable[[], None]) -> None:
        super().__init__(Queue(store, "delivered", 0))
        self.link: Link | None = None
        self._topic, self._wake = topic, wake
        self._sent: set[int] = set()
        self._answers: deque[tuple[int, bool]] = deque()
        self._connection = 0
        self._retry_at = 0.0

    def discard(self) -> None:
        """For a node with no broker, so that one which is added later does not get old alerts."""
        if self.queue.waiting:
            self.queue.confirm(self.queue.waiting[-1].id)

    def deliver(self) -> None:
        link, waiting = self.link, self.queue.waiting
        if link is None:
            return
        while self._answers:
            number, taken = self._answers.popleft()
            if not taken:
                self._sent.clear()
                self._retry_at = time.monotonic() + RETRY_DENIED_AFTER
            elif waiting and waiting[0].id == number:
                self.queue.confirm(number)
                self._sent.discard(number)
        if self._connection != link.connections:
            self._connection = link.connections
            self._sent.clear()
        if waiting and time.monotonic() >= self._retry_at:
            for row in itertools.islice(waiting, WINDOW):
                if row.id not in self._sent:
                    done = functools.partial(self._answered, row.id)
                    body = row.body if link.fits(self._topic, row.body) else _shortened(row.body)
                    if self._connection != link.connections or not link.publish(self._topic, body, done=done):
                        break
                    self._sent.add(row.id)

    def close(self) -> None:
        """Deliver for about two more seconds."""
        link, deadline = self.link, time.monotonic() + 2
        while link and self.queue.waiting and link.flush(1.0) and not link.denied and time.monotonic() < deadline:
            self.deliver()

    def _answered(self, number: int, taken: bool) -> None:
        self._answers.append((number, taken))
        self._wake()


def _shortened(body: bytes) -> bytes:
    """For a broker that takes only small messages."""
    alert = msgspec.json.decode(body, type=Alert)
    message = textwrap.shorten(alert.message, 200, placeholder=" ...")
    return msgspec.json.encode(
        msgspec.structs.replace(
            alert, message=message, channels=alert.channels[:3], sensors=alert.sensors[:3], evidence={}
        )
    )
