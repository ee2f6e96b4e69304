"""JSON as devices write it, and its nested keys as flat names."""

import re
from typing import Any

import msgspec

from oddwatch.decode.limits import LONG_NAME, MAX_DEPTH, MAX_NAME, Dropped

BROKEN = "broken JSON; check the sender, or the link if it happens often"
TOO_DEEP = f"JSON nested over {MAX_DEPTH} levels deep"

_decode = msgspec.json.Decoder().decode
# Strings and ordinary numbers are matched only so that they are left unchanged.
_SLIPS = re.compile(
    rb'"(?:[^"\\]|\\.)*"?'
    rb"|(?P<failed>[+-]?(?:\b(?i:nan|inf|infinity|ovf)\b|\d++(?:\.\d++)?[eE]\+?\d{3,}))|[\d.]++"
    rb"|(?P<stray>,\s*+(?=[}\]])|\x00)"  # a comma after the last item, or the end of a C string
    rb"|'(?P<quoted>[^'\"\\]*+)'|\b(?P<python>True|False|None)\b"  # MicroPython's str() of a dict
)


def load(data: bytes) -> Any:
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return _decode(_SLIPS.sub(_mend, data).decode(errors="replace"))
    except msgspec.DecodeError:
        raise Dropped(BROKEN) from None
    except RecursionError:
        raise Dropped(TOO_DEEP) from None


def _mend(slip: re.Match[bytes]) -> bytes:
    match slip.lastgroup:
        case "failed":
            return b'"nan"'
        case "stray":
            return b""
        case "quoted":
            return b'"' + slip["quoted"] + b'"'
        case "python":
            return slip[0].lower().replace(b"none", b"null")
    return slip[0]


def is_objects(value: Any) -> bool:
    return type(value) is list and bool(value) and all(type(item) is dict for item in value)


def walk(document: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Every number, text, boolean and null, under its keys and list positions joined by dots."""
    if depth > MAX_DEPTH:
        raise Dropped(TOO_DEEP)
    if len(prefix) > MAX_NAME:
        raise Dropped(LONG_NAME)
    leaves = {}
    for key, value in document.items():
        if type(value) is dict:
            leaves.update(walk(value, f"{prefix}{key}.", depth + 1))
        elif type(value) is list:
            leaves.update(walk({str(i): item for i, item in enumerate(value)}, f"{prefix}{key}.", depth + 1))
        else:
            leaves[prefix + key] = value
    return leaves
