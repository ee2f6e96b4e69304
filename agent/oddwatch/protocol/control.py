"""What a workstation may ask of a node, and what the node answers.

Orders, replies and parts travel at QoS 0: the workstation asks again when nothing comes, and every order can be
carried out twice. Nothing waits in a broker's queue, and a message over its size limit blocks no other.
"""

import struct
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType

from oddwatch.common.errors import OddwatchError
from oddwatch.common.rules import Rules
from oddwatch.protocol.alerts import Alert, Feedback
from oddwatch.protocol.topics import under

LARGEST_BUNDLE = 64 * 2**20
LARGEST_ORDER = 4096
LARGEST_PAGE = 4 * 2**20
PART = 60_000  # bytes; with its topic and header a part passes a broker that allows 64 KB

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Stage = Literal["stale", "refused", "receiving", "testing", "done"]
Need = Literal["first", "drift", "window", "feedback", "age"]

NEEDS: dict[Need, str] = {
    "first": "enough history for a first model",
    "drift": "the readings have drifted",
    "window": "the training window has been replaced",
    "feedback": "an operator gave feedback",
    "age": "the models are old",
}


def orders(node: str) -> str:
    return under(node, "control", "orders")


def bundle_parts(node: str) -> str:
    return under(node, "control", "bundle")


def replies(node: str) -> str:
    return under(node, "replies")


def history_parts(node: str) -> str:
    return under(node, "history")


def updates(node: str) -> str:
    return under(node, "updates")


def feedback_results(node: str) -> str:
    return under(node, "feedback", "results")


class Cursor(Struct, frozen=True):
    """How far a workspace has read a node's store: the last row of each kind."""

    store: str = ""  # a new state folder counts from the start again
    history: Count = 0
    alerts: Count = 0
    feedback: Count = 0
    checks: dict[str, int] = {}  # by log, the CRC-32 of that row


class Offer(Struct, frozen=True, tag="offer"):
    """Take this bundle. Sent again, it asks how far the transfer is."""

    size: Count
    sha256: str
    replaces: str | UnsetType | None = UNSET  # if given, only in place of this bundle


class Rollback(Struct, frozen=True, tag="rollback"):
    """Return to the previous bundle, or to none."""

    bundle: str  # the one to leave, so that a repeated order does not go back twice


class Pull(Struct, frozen=True, tag="pull"):
    """Send the next page of what was recorded."""

    after: Cursor
    flush: bool = False  # first record what is still in memory


class Order(Struct, frozen=True):
    """What a signature covers."""

    node: str
    counter: Count  # the node's, from its latest reply
    action: Offer | Rollback | Pull


class Reply(Struct, frozen=True, omit_defaults=True):
    """How an order stands. A stale one lacked the node's counter, and may be signed again with it."""

    order: str  # the start of the order's signature, in hex
    counter: Count  # for the next order
    state: Stage
    reason: str = ""
    size: Count = 0  # of the bundle received so far, or of the page that follows
    bundle: str | None = None  # the active one
    unknown: tuple[str, ...] = ()  # some of the sensors in it that the node has never seen


class Part(NamedTuple):
    """A piece of a bundle or of a page of history."""

    whole: bytes  # 8 bytes: the start of the bundle's SHA-256, or of the signature of the order for the page
    offset: int
    data: bytes

    def encode(self) -> bytes:
        return _PART_HEADER.pack(self.whole, self.offset) + self.data

    @classmethod
    def decode(cls, payload: bytes) -> "Part":
        if not _PART_HEADER.size < len(payload) <= _PART_HEADER.size + PART:
            raise OddwatchError(f"A message of {len(payload)} bytes is no part of a transfer. It is ignored.")
        whole, offset = _PART_HEADER.unpack_from(payload)
        return cls(whole, offset, payload[_PART_HEADER.size :])


_PART_HEADER = struct.Struct(">8sI")


class Page(Struct, frozen=True):
    """What a node recorded after a cursor, as MessagePack."""

    history: list[bytes]  # the store's chunks
    alerts: list[bytes]  # Alert, as JSON
    feedback: list[bytes]  # Answered, as JSON
    cursor: Cursor
    more: bool
    newest: Count = 0  # the last row of history, to show progress by
    again: bool = False  # it starts from the beginning, because the state folder was restored from a backup
    rules: Rules | None = None  # on the last page: the sensitivity and limits that the node runs with


class Answered(Struct, frozen=True, kw_only=True):
    """Feedback that took effect."""

    time: datetime
    sensor: str
    feedback: Feedback
    incident: Alert | None  # its latest alert; none for a snooze


class FeedbackResult(Struct, frozen=True):
    """What came of a message on the feedback topic."""

    accepted: bool
    message: str


class RolledBack(Struct, frozen=True):
    """A bundle that the node gave up, by itself or by order."""

    bundle: str
    time: datetime
    reason: str


class Updates(Struct, frozen=True, kw_only=True):
    """Retained, so that a workstation that was off for weeks finds it."""

    bundle: str | None = None
    previous: str | None = None
    probation: bool = False
    rolled_back: RolledBack | None = None  # the latest rollback, unless a bundle was installed since
    refused: str | None = None  # why the latest order was refused, unless a bundle was installed since
    trusts_a_key: bool = False
    requests: dict[str, Need] = {}  # by sensor
