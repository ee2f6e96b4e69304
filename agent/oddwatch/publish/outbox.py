"""Delivers the alert log in order. An alert leaves the outbox only when the broker has acknowledged it."""

import functools
import itertools
import time
from collections import deque
from collections.abc import Callable

from oddwatch.mqtt.link import Link
from oddwatch.store.store import MOST_ROWS, Row, Store

WINDOW = 20
RETRY_DENIED_AFTER = 5.0


class Outbox:
    def __init__(self, store: Store, topic: str, wake: Callable[[], None]) -> None:
        self.lost = 0
        self._store = store
        self._topic = topic
        self._wake = wake
        self._waiting = deque(store.read("alerts", store.get_json("delivered", int) or 0, most_bytes=1 << 30))
        self._sent: set[int] = set()
        self._answers: deque[tuple[int, bool]] = deque()
        self._connection = 0
        self._retry_at = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, body: bytes) -> None:
        """Commit the store before the next `send`."""
        self._waiting.append(Row(self._store.append("alerts", body), body))
        if len(self._waiting) > MOST_ROWS:
            self._remove_first()
            self.lost += 1

    def store_again(self) -> None:
        """Write the waiting alerts to the new database, after a damaged one was set aside."""
        for _ in range(len(self._waiting)):
            body = self._waiting[0].body
            self._remove_first()
            self.add(body)

    def discard(self) -> None:
        """Empty the outbox when there is no broker. The alerts have been logged."""
        while self._waiting:
            self._remove_first()

    def send(self, link: Link) -> None:
        while self._answers:
            number, taken = self._answers.popleft()
            if not taken:
                self._sent.clear()
                self._retry_at = time.monotonic() + RETRY_DENIED_AFTER
            elif self._waiting and self._waiting[0].id == number:
                self._remove_first()
        if self._connection != link.connections:
            self._connection = link.connections
            self._sent.clear()
        if self._waiting and time.monotonic() >= self._retry_at:
            for row in itertools.islice(self._waiting, WINDOW):
                if row.id not in self._sent:
                    done = functools.partial(self._answered, row.id)
                    if self._connection != link.connections or not link.publish(self._topic, row.body, done=done):
                        break
                    self._sent.add(row.id)

    def _answered(self, number: int, taken: bool) -> None:
        self._answers.append((number, taken))
        self._wake()

    def _remove_first(self) -> None:
        number = self._waiting.popleft().id
        self._sent.discard(number)
        self._store.put("delivered", b"%d" % number)
