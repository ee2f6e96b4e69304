"""Feeds stored history to the sensors whose learning was lost, a little in each round of the working loop."""

import contextlib
import logging
import time
from collections import defaultdict

import msgspec

from oddwatch.daemon.checkpoints import ScoredHistory
from oddwatch.daemon.imports import in_order_of_time
from oddwatch.engine import Engine
from oddwatch.protocol.alerts import Alert
from oddwatch.protocol.control import Answered
from oddwatch.store.history import History
from oddwatch.store.store import Store

log = logging.getLogger(__name__)

SLICE = 0.02  # seconds of work in one round, so that no alert waits long behind it


class Relearner:
    def __init__(self, engine: Engine, store: Store, history: History) -> None:
        self._store, self._history = store, history
        lacking = engine.lacking()
        verdicts = _verdicts(store) if lacking else {}
        self.sensors = {name: engine.relearning(name, verdicts.get(name, [])) for name in lacking}
        self._reader = ScoredHistory(store, in_order_of_time(store))
        for name in lacking:
            log.info("%s is learned again from its history.", name)

    def work(self) -> tuple[list[str], list[Alert]] | None:
        """Once the history is through: the sensors that were learned again, and the alerts that follow from that."""
        until = time.monotonic() + SLICE
        while self._feed_next():
            if time.monotonic() > until:
                return None
        self._history.flush()  # what has arrived meanwhile
        self._store.commit()
        while self._feed_next():
            pass
        done, self.sensors = self.sensors, {}
        return list(done), [alert for relearning in done.values() for alert in relearning.finish()]

    def _feed_next(self) -> bool:
        batches = self._reader.next(lambda sensor, chunk: sensor in self.sensors)
        for readings in batches or ():
            self.sensors[readings.sensor].feed(readings)
        return batches is not None


def _verdicts(store: Store) -> dict[str, list[Answered]]:
    found, after = defaultdict(list), 0
    while rows := store.read("feedback", after):
        after = rows[-1].id
        for row in rows:
            with contextlib.suppress(ValueError):  # a damaged row
                verdict = msgspec.json.decode(row.body, type=Answered)
                found[verdict.sensor].append(verdict)
    return found
