"""The alert log as each sink sees it. An alert leaves a sink's queue only when that sink has confirmed it."""

from collections import deque
from collections.abc import Sequence

from oddwatch.common.worker import Worker
from oddwatch.store.store import MOST_ROWS, Row, Store


class Queue:
    def __init__(self, store: Store, cursor: str, start: int) -> None:
        """`cursor` is the note that holds the last confirmed alert. Without that note it begins after `start`."""
        self.lost = 0
        self._store, self._cursor = store, cursor
        confirmed = store.get_json(cursor, int)
        self.waiting = deque(store.read("alerts", start if confirmed is None else confirmed, most_bytes=1 << 30))
        if confirmed is None:
            store.put(cursor, b"%d" % start)

    def confirm(self, number: int) -> None:
        """All alerts up to this one are delivered."""
        while self.waiting and self.waiting[0].id <= number:
            self._store.put(self._cursor, b"%d" % self.waiting.popleft().id)


class Sink:
    """To add one, write its file and list it in `daemon/addons.py`. Its methods run in the working loop."""

    threads: Sequence[Worker] = ()

    def __init__(self, queue: Queue) -> None:
        self.queue = queue

    def deliver(self) -> None:
        """Go on with the queue, without waiting for anything. Called in each round, and after each new alert."""
        raise NotImplementedError

    def problems(self) -> list[str]:
        return []

    def close(self) -> None:
        """At a clean stop. What is still queued is delivered by the next run."""


class Outbox:
    def __init__(self, store: Store, sinks: Sequence[Sink]) -> None:
        self.sinks, self._store = sinks, store

    @property
    def lost(self) -> int:
        return sum(sink.queue.lost for sink in self.sinks)

    def add(self, body: bytes) -> None:
        """Commit the store before the next `deliver`."""
        row = Row(self._store.append("alerts", body), body)
        for sink in self.sinks:
            sink.queue.waiting.append(row)
            if len(sink.queue.waiting) > MOST_ROWS:
                sink.queue.confirm(sink.queue.waiting[0].id)
                sink.queue.lost += 1

    def deliver(self) -> None:
        for sink in self.sinks:
            sink.deliver()

    def store_again(self) -> None:
        """Write the waiting alerts to the new database, after a damaged one was set aside."""
        rows = sorted({row for sink in self.sinks for row in sink.queue.waiting})
        renumbered = {row.id: Row(self._store.append("alerts", row.body), row.body) for row in rows}
        for sink in self.sinks:
            sink.queue.waiting = deque(renumbered[row.id] for row in sink.queue.waiting)
