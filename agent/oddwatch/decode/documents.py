"""JSON as devices write it, and its nested keys as flat names."""

import re
from typing import Any

import msgspec

from oddwatch.decode.limits import MAX_DEPTH, Dropped

BROKEN = "broken JSON; check the sender, or the link if it happens often"
TOO_DEEP = f"JSON nested over {MAX_DEPTH} levels deep"

_decode = msgspec.json.Decoder().decode
# A string is matched first so that it is left alone. The others are what printf and String() make of a bad float.
_SLIPS = re.compile(
    rb'("(?:[^"\\]|\\.)*"?)|(?P<failed>[+-]?(?:\b(?:nan|inf(?:inity)?|ovf)\b|\d++(?:\.\d++)?e\+?\d{3,}))|[\d.]++'
    rb"|(?P<comma>,\s*+(?=[}\]]))",
    re.IGNORECASE,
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


def _mend(match: re.Match[bytes]) -> bytes:
    return b'"nan"' if match["failed"] else b"" if match["comma"] else match[0]


def walk(document: dict[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Any]:
    """Every number, text, boolean and null, under its keys and list positions joined by dots."""
    if depth > MAX_DEPTH:
        raise Dropped(TOO_DEEP)
    leaves = {}
    for key, value in document.items():
        if type(value) is dict:
            leaves.update(walk(value, f"{prefix}{key}.", depth + 1))
        elif type(value) is list:
            leaves.update(walk({str(i): item for i, item in enumerate(value)}, f"{prefix}{key}.", depth + 1))
        else:
            leaves[prefix + key] = value
    return leaves
