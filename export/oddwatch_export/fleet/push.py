"""Sends a bundle to a node, or takes one back; and sends bundles to many nodes, a few first."""

import hashlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from msgspec import UNSET, UnsetType

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration
from oddwatch.protocol import control
from oddwatch.protocol.control import PART, Offer, Part, Reply, Rollback
from oddwatch_export.executor import POLL, check, contained
from oddwatch_export.fleet.conversation import PAUSE, Controller, Conversation, Progress, Refused, quietly
from oddwatch_export.fleet.pull import TOO_LARGE
from oddwatch_export.fleet.view import Fleet, NodeView
from oddwatch_export.workspace.workspace import Workspace

WINDOW = 8 * PART  # bytes on their way; a broker drops what queues up for too long
TESTING = 180.0  # seconds that a node may take over its self-test
AT_ONCE = 8  # nodes
WATCH = 120.0  # seconds that the first few nodes must keep a bundle before the rest get theirs


@dataclass(frozen=True)
class Parcel:
    content: bytes
    replaces: str | UnsetType | None = UNSET  # if given, the node takes it only in place of this bundle
    note: str = ""  # for the history of versions


@dataclass(frozen=True)
class Pushed:
    bundle: str
    unknown: tuple[str, ...]  # some sensors in it that the node has never seen

    def __str__(self) -> str:
        unknown = f" The node has not seen these sensors in it: {', '.join(self.unknown)}." if self.unknown else ""
        return f"The bundle {self.bundle} is active.{unknown}"


def push(
    controller: Controller,
    workspace: Workspace,
    node: str,
    parcel: Parcel,
    progress: Progress = quietly,
    cancel: threading.Event | None = None,
) -> Pushed:
    """Returns once the node reports the bundle active."""
    bundle = workspace.add_bundle(parcel.content).id
    try:
        with controller.talk_to(node, cancel) as conversation:
            if updates := controller.fleet.node(node).updates:
                workspace.catch_up(node, updates)
            reply = deliver(conversation, parcel, progress)
    except Refused as refusal:
        workspace.record(node, "refused", bundle, str(refusal))
        raise
    if reply.bundle != bundle:
        raise OddwatchError(f"{node} reports {reply.bundle or 'no bundle'} active, not {bundle}. Look at its log.")
    if workspace.active(node) != bundle:
        workspace.record(node, "active", bundle, parcel.note)
    _await_view(controller.fleet, node, lambda view: _shows(view, bundle))
    return Pushed(bundle, reply.unknown)


def deliver(conversation: Conversation, parcel: Parcel, progress: Progress = quietly) -> Reply:
    content, digest = parcel.content, hashlib.sha256(parcel.content).digest()
    offer = Offer(len(content), digest.hex(), parcel.replaces)
    reply = conversation.ask(offer)
    sent, received, advanced = reply.size, reply.size, time.monotonic()
    while reply.state != "done":
        if reply.size > received:
            advanced = time.monotonic()
        elif time.monotonic() - advanced > conversation.patience and reply.state == "receiving":
            raise OddwatchError(f"{conversation.node} answers, but the bundle does not reach it. {TOO_LARGE}")
        received = reply.size
        progress("sending" if reply.state == "receiving" else "testing on the node", received / len(content))
        while sent < min(len(content), received + WINDOW):
            part = Part(digest[:8], sent, content[sent : sent + PART])
            conversation.send(control.bundle_parts(conversation.node), part.encode())
            sent += PART
        if isinstance(heard := conversation.hear(PAUSE), Reply):
            reply = heard
        else:  # the offer queues behind the parts sent, so its reply gives the offset to resume from
            reply = conversation.ask(offer, TESTING if received + WINDOW >= len(content) else 0.0)
            sent = reply.size
    return reply


def roll_back(
    controller: Controller, workspace: Workspace, node: str, cancel: threading.Event | None = None
) -> str | None:
    """Return the node to its previous bundle, and say which that is."""
    fleet = controller.fleet
    with controller.talk_to(node, cancel) as conversation:
        _await_view(fleet, node, lambda view: view.updates is not None)
        if (updates := fleet.node(node).updates) is None:
            raise OddwatchError(conversation.why_silent())
        if updates.bundle is None:
            raise OddwatchError("It has no bundle, so there is nothing to roll back.")
        workspace.catch_up(node, updates)
        active = conversation.ask(Rollback(updates.bundle), TESTING).bundle
    workspace.record(node, "rolled back", updates.bundle, "The workstation ordered it.")
    workspace.record(node, "active", active)
    _await_view(fleet, node, lambda view: _shows(view, active))
    return active


def roll_out(
    controller: Controller,
    workspace: Workspace,
    parcels: Mapping[str, Parcel],
    watch: float = WATCH,
    progress: Callable[[str, str, float], object] = quietly,
    cancel: threading.Event | None = None,
) -> Iterator[tuple[str, Pushed | OddwatchError]]:
    """Push to a few nodes, and to the rest only if those keep their bundles. Yields each node's outcome once."""

    def attempt(node: str) -> tuple[str, Pushed | OddwatchError]:
        try:
            return node, push(controller, workspace, node, parcels[node], lambda *how: progress(node, *how), cancel)
        except Exception as error:
            return node, contained(error)

    # Online nodes go first. An unreachable or refusing node is no test of the bundle.
    waiting = sorted(parcels, key=lambda node: not controller.fleet.node(node).online)
    first: dict[str, Pushed] = {}
    while waiting and len(first) < min(math.ceil(len(parcels) / 10), 3):
        node, outcome = attempt(waiting.pop(0))
        if isinstance(outcome, Pushed):
            first[node] = outcome
        else:
            yield node, outcome
    failed = _watch(controller.fleet, workspace, first, watch, progress, cancel) if waiting else {}
    yield from (first | failed).items()
    if failed:
        halted = OddwatchError(f"Not sent, since it went wrong on {', '.join(failed)}.")
        yield from ((node, halted) for node in waiting)
        return
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        for done in as_completed([pool.submit(attempt, node) for node in waiting]):
            yield done.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _watch(
    fleet: Fleet,
    workspace: Workspace,
    pushed: Mapping[str, Pushed],
    seconds: float,
    progress: Callable[[str, str, float], object],
    cancel: threading.Event | None,
) -> dict[str, OddwatchError]:
    began, failed = time.monotonic(), {}
    while True:
        over = time.monotonic() - began >= seconds
        for node, outcome in pushed.items():
            view = fleet.node(node)
            if view.updates and (last := view.updates.rolled_back) and last.bundle == outcome.bundle:
                workspace.catch_up(node, view.updates)
                failed[node] = OddwatchError(f"{node} rolled the bundle back. {last.reason}")
            elif over and not view.online:
                failed[node] = OddwatchError(f"{node} took the bundle and has gone offline. Look at its log.")
            progress(node, f"watching for {duration(seconds)}", 1.0 if over else (time.monotonic() - began) / seconds)
        if failed or over:
            return failed
        check(cancel)
        time.sleep(POLL)


def _shows(view: NodeView, bundle: str | None) -> bool:
    return bool(view.status and view.updates and view.status.bundle == view.updates.bundle == bundle)


def _await_view(fleet: Fleet, node: str, condition: Callable[[NodeView], bool]) -> None:
    """Wait briefly for the retained messages, which arrive just after the reply and which the caller reads next."""
    deadline = time.monotonic() + PAUSE
    while not condition(fleet.node(node)) and time.monotonic() < deadline:
        time.sleep(0.005)
