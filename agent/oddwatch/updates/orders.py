"""Carries out a workstation's orders. It runs beside the working loop, in the updates thread."""

import hashlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
from msgspec import UNSET

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.protocol import control
from oddwatch.protocol.control import LARGEST_BUNDLE, PART, Offer, Page, Part, Pull, Reply, Rollback
from oddwatch.updates.signing import OrderVerifier, StaleOrder, order_id

log = logging.getLogger(__name__)

ABANDONED = 3600.0  # seconds after which an unfinished transfer is dropped
LOG_EVERY = 1.0  # seconds between refusals in the log, which anyone on the broker can cause


class Node(Protocol):
    """What orders act on."""

    @property
    def active(self) -> str | None: ...
    def install(self, content: bytes) -> None: ...
    def roll_back(self, bundle: str, reason: str) -> None: ...
    def holds(self, sha256: str) -> bool: ...
    def unknown_sensors(self) -> tuple[str, ...]: ...
    def page(self, pull: Pull) -> Page: ...


@dataclass
class _Transfer:
    offer: Offer
    order: str = ""
    heard: float = 0.0
    content: bytearray = field(default_factory=bytearray)


class Orders:
    def __init__(self, verifier: OrderVerifier, node: Node, publish: Callable[[str, bytes], object]) -> None:
        self.verifier = verifier
        self.refused: str | None = None
        self._node = node
        self._publish = publish
        self._transfer: _Transfer | None = None
        self._latest = ""  # the last order that passed verification
        self._logged = 0.0

    def on_order(self, payload: bytes) -> None:
        order = order_id(payload)
        try:
            action = self.verifier.verify(payload).action
            self._latest = order
            match action:
                case Offer() as offer:
                    self._begin(order, offer)
                case Rollback(bundle):
                    self._node.roll_back(bundle, "The workstation ordered it.")
                    self._reply(order, "done")
                case Pull() as pull:
                    self._send(order, msgspec.msgpack.encode(self._node.page(pull)))
        except StaleOrder as stale:
            # Some stale orders are normal and not logged: a workstation opens with counter 0 to learn the real one,
            # repeats an order while the node is busy, and can be overtaken by another workstation's pull.
            if stale.order.counter and order != self._latest and not isinstance(stale.order.action, Pull):
                self._note(str(stale))
            self._reply(order, "stale", reason=str(stale))
        except OddwatchError as error:
            self._refuse(order, str(error))

    def on_part(self, part: Part) -> None:
        transfer = self._transfer
        if not transfer or part.whole.hex() != transfer.offer.sha256[:16] or part.offset != len(transfer.content):
            return  # after a lost part, the workstation asks where to resume
        transfer.content += part.data
        transfer.heard = time.monotonic()
        if len(transfer.content) < transfer.offer.size:
            self._reply(transfer.order, "receiving", size=len(transfer.content))
            return
        self._transfer = None
        try:
            if hashlib.sha256(transfer.content).hexdigest() != transfer.offer.sha256:
                raise OddwatchError("The bundle is not the one that was signed: it was changed on its way. Push again.")
            self._check_replaces(transfer.offer)
            self._reply(transfer.order, "testing", size=transfer.offer.size)
            self._node.install(bytes(transfer.content))
        except OddwatchError as error:
            self._refuse(transfer.order, str(error))
        else:
            self.refused = None
            self._reply(transfer.order, "done", unknown=self._node.unknown_sensors())

    def drop_abandoned(self) -> None:
        if (transfer := self._transfer) and time.monotonic() - transfer.heard > ABANDONED:
            self._transfer = None

    def _begin(self, order: str, offer: Offer) -> None:
        if self._node.holds(offer.sha256):
            self._reply(order, "done", unknown=self._node.unknown_sensors())
            return
        if not 0 < offer.size <= LARGEST_BUNDLE:
            raise OddwatchError(f"A bundle of {offer.size} bytes is outside the limit of {LARGEST_BUNDLE >> 20} MB.")
        self._check_replaces(offer)
        transfer = self._transfer if self._transfer and self._transfer.offer == offer else _Transfer(offer)
        transfer.order, transfer.heard = order, time.monotonic()
        self._transfer = transfer
        self._reply(order, "receiving", size=len(transfer.content))

    def _check_replaces(self, offer: Offer) -> None:
        if offer.replaces not in (UNSET, self._node.active):
            raise OddwatchError(
                f"The bundle was judged against {offer.replaces or 'no bundle'}, but the node now runs "
                f"{self._node.active or 'none'}. Train and compare again."
            )

    def _send(self, order: str, page: bytes) -> None:
        self._reply(order, "done", size=len(page))
        for offset in range(0, len(page), PART):
            part = Part(bytes.fromhex(order), offset, page[offset : offset + PART])
            self._publish(control.history_parts(self.verifier.node), part.encode())

    def _refuse(self, order: str, reason: str) -> None:
        self._note(reason)
        self._reply(order, "refused", reason=reason[:1000])

    def _note(self, reason: str) -> None:
        self.refused = reason[:1000]
        if time.monotonic() - self._logged > LOG_EVERY:
            self._logged = time.monotonic()
            log.warning("An order is refused. %s", printable(self.refused))

    def _reply(self, order: str, state: control.Stage, **details: Any) -> None:
        reply = Reply(order, self.verifier.counter, state, bundle=self._node.active, **details)
        self._publish(control.replies(self.verifier.node), msgspec.json.encode(reply))
