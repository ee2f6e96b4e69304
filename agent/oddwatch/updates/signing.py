"""Ed25519 keys, and orders signed with them."""

import os
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

import msgspec
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from oddwatch.common.errors import OddwatchError
from oddwatch.protocol.control import LARGEST_ORDER, Order

PRIVATE = "ODDWATCH-PRIVATE-KEY-"
PURPOSE = b"oddwatch order 1\0"  # signed with each order, so that a signature for another purpose is invalid
SIGNATURE = 64


def create_key(path: Path) -> SigningKey:
    key = SigningKey.generate()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{PRIVATE}{bytes(key).hex()}\n")
            file.flush()
            os.fsync(file.fileno())
    except FileExistsError as error:
        raise OddwatchError(
            f"{path} exists, and a key is never overwritten. Choose another name, or add --show for its public key."
        ) from error
    except OSError as error:
        raise OddwatchError(f"Cannot write the key {path}: {error.strerror}. Choose another place.") from error
    return key


def load_key(path: Path) -> SigningKey:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            found = re.search(PRIVATE + r"([0-9a-f]{64})\b", file.read(4096))
    except OSError as error:
        raise OddwatchError(
            f"Cannot read the key {path}: {error.strerror}. Check the path, or make one with `oddwatch-export keygen`."
        ) from error
    if not found:
        raise OddwatchError(f"{path} holds no private key. Give the file that `oddwatch-export keygen` wrote.")
    return SigningKey(bytes.fromhex(found[1]))


def public_key(key: SigningKey) -> str:
    return bytes(key.verify_key).hex()


def trusted_key(text: str) -> VerifyKey:
    # Neither message repeats the text, which may be a secret.
    if PRIVATE in text:
        raise OddwatchError("A trusted key is a private key. Keep that on the workstation, and give its public key.")
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise OddwatchError("A trusted key is not valid. Give the 64 characters that `oddwatch-export keygen` printed.")
    return VerifyKey(bytes.fromhex(text))


def sign(key: SigningKey, order: Order) -> bytes:
    body = msgspec.json.encode(order)
    return key.sign(PURPOSE + body).signature + body


def order_id(payload: bytes) -> str:
    """Lets a reply identify an order that the node has not parsed."""
    return payload[:8].hex()


class StaleOrder(OddwatchError):
    """The order is authentic, but does not carry the node's counter."""

    def __init__(self, order: Order) -> None:
        super().__init__("Its counter is not the current one: it is an old order, sent again.")
        self.order = order


class OrderVerifier:
    """Accepts each signed order once.

    The counter starts anywhere and advances by random steps. A plain count would have to survive on disk, and a
    broker could lie about it to have an order signed now for use later.
    """

    def __init__(self, node: str, trust: Iterable[str]) -> None:
        self.node = node
        self.keys = [trusted_key(text) for text in trust]
        self.counter = 1 + secrets.randbits(62)

    def verify(self, payload: bytes) -> Order:
        if not self.keys:
            raise OddwatchError("The node trusts no key. Start it with --trust and the public key from `keygen`.")
        if len(payload) > LARGEST_ORDER:
            raise OddwatchError(f"The order is larger than the limit of {LARGEST_ORDER} bytes.")
        signature, body = payload[:SIGNATURE], payload[SIGNATURE:]
        if not any(_verifies(key, signature, body) for key in self.keys):
            raise OddwatchError(
                "The order is not signed by a key that the node trusts, or was changed on its way. "
                "Check --key against the node's --trust."
            )
        try:
            order = msgspec.json.decode(body, type=Order)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise OddwatchError(f"The order is not understood ({error}). Upgrade the node.") from error
        if order.node != self.node:
            raise OddwatchError(f"The order was signed for another node, {order.node}.")
        if order.counter != self.counter:
            raise StaleOrder(order)
        self.counter += 1 + secrets.randbits(32)
        return order


def _verifies(key: VerifyKey, signature: bytes, body: bytes) -> bool:
    try:
        key.verify(PURPOSE + body, signature)
    except CryptoError:
        return False
    return True
