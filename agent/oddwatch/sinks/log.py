"""Alerts in the agent's log."""

import contextlib
import logging

import msgspec

from oddwatch.protocol.alerts import Alert
from oddwatch.sinks.outbox import Queue, Sink
from oddwatch.store.store import Store

log = logging.getLogger(__name__)


class LogSink(Sink):
    def __init__(self, store: Store) -> None:
        super().__init__(Queue(store, "logged", store.last_id["alerts"]))

    def deliver(self) -> None:
        while self.queue.waiting:
            row = self.queue.waiting[0]
            with contextlib.suppress(ValueError):  # a damaged row
                alert = msgspec.json.decode(row.body, type=Alert)
                level = logging.INFO if alert.state == "cleared" else logging.WARNING
                log.log(level, "%s %s: %s", alert.state.upper(), alert.id, alert.message)
            self.queue.confirm(row.id)
