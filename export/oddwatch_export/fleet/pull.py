"""Copies what a node has recorded since the last time into the workspace, a page at a time."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.protocol.alerts import Alert, moment
from oddwatch.protocol.control import LARGEST_PAGE, Answered, Page, Part, Pull
from oddwatch.store import chunks
from oddwatch_export.fleet.conversation import Controller, Conversation, Progress, quietly
from oddwatch_export.text import count
from oddwatch_export.workspace.workspace import Workspace

log = logging.getLogger(__name__)

T = TypeVar("T")

TRIES = 4  # for a page
TOO_LARGE = "Check that the broker passes messages of 64 KB, and that its ACL allows them."


@dataclass
class Pulled:
    readings: int = 0
    values: int = 0
    alerts: int = 0
    feedback: int = 0

    def __str__(self) -> str:
        return (
            f"{count(self.readings, 'reading')}, {count(self.alerts, 'alert')} and "
            f"{count(self.feedback, 'item')} of feedback are new"
        )


def pull(
    controller: Controller,
    workspace: Workspace,
    node: str,
    progress: Progress = quietly,
    cancel: threading.Event | None = None,
) -> Pulled:
    """Each page is saved with its cursor, so a pull that is cut off goes on from there the next time."""
    pulled, cursor, first_row = Pulled(), workspace.cursor(node), None
    forgotten: dict[str, Alert] = {}  # open incidents that the node may no longer know, each as it would be closed
    with controller.talk_to(node, cancel) as conversation:
        while True:
            page = _page(conversation, Pull(cursor, flush=first_row is None))
            if cursor.store not in ("", page.cursor.store):
                workspace.add(node, alerts=_closed(workspace, node, "began again with nothing learned"))
            elif page.again:
                forgotten = {alert.id: alert for alert in _closed(workspace, node, "was restored from a backup")}
            history = [readings for chunk in _each(node, page.history, chunks.unpack) for readings in chunk]
            alerts = list(_each(node, page.alerts, msgspec.json.Decoder(Alert).decode))
            feedback = list(_each(node, page.feedback, msgspec.json.Decoder(Answered).decode))
            workspace.add(node, history, alerts, feedback, page.cursor)
            for alert in alerts:
                forgotten.pop(alert.id, None)
            if page.rules:
                workspace.record_rules(node, page.rules)
            pulled.readings += sum(map(len, history))
            pulled.values += sum(readings.values.size for readings in history)
            pulled.alerts += len(alerts)
            pulled.feedback += len(feedback)
            if not page.more or page.cursor == cursor:
                break
            cursor = page.cursor
            first_row = cursor.history - len(page.history) if first_row is None else first_row
            progress("pulling", (cursor.history - first_row) / max(page.newest - first_row, 1))
    workspace.add(node, alerts=forgotten.values())
    if updates := controller.fleet.node(node).updates:
        workspace.catch_up(node, updates)
    progress("pulling", 1.0)
    return pulled


def _page(conversation: Conversation, order: Pull) -> Page:
    for _ in range(TRIES):
        reply = conversation.ask(order)
        if reply.size > LARGEST_PAGE:
            raise OddwatchError(f"{conversation.node} offers a page beyond the limit of {LARGEST_PAGE >> 20} MB.")
        content = bytearray()
        while len(content) < reply.size:
            part = conversation.hear(conversation.patience / 2, page=reply.order)
            if not isinstance(part, Part) or part.offset != len(content):
                break
            content += part.data
        else:
            try:
                return msgspec.msgpack.decode(content, type=Page)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                raise OddwatchError(f"A page from {conversation.node} is damaged ({error}). Pull again.") from error
    raise OddwatchError(f"{conversation.node} answers, but its history does not arrive. {TOO_LARGE}")


def _each(node: str, rows: Iterable[bytes], decode: Callable[[bytes], T]) -> Iterator[T]:
    """Skips damaged rows, so that one cannot block all later ones."""
    for row in rows:
        try:
            yield decode(row)
        except (OddwatchError, ValueError, msgspec.DecodeError, RecursionError) as error:
            log.warning("%s: a damaged record is skipped: %s", node, printable(str(error)))


def _closed(workspace: Workspace, node: str, cause: str) -> list[Alert]:
    """An end for each open incident of a replaced state folder, which would keep all later history from training."""
    changes = {"state": "cleared", "reason": "new_normal", "message": f"{node} {cause}"}
    return [
        msgspec.structs.replace(incident.alerts[-1], time=moment(extent.last), **changes)
        for sensor, extent in workspace.sensors(node).items()
        for incident in workspace.incidents(node, sensor)
        if incident.open
    ]
