"""Whether a device says that its battery is low. That is a notice, and wakes nobody."""

import re
from collections.abc import Iterable

from oddwatch.decode.vocabulary import words

LOW = 15  # percent
NOTICE = "its battery is low"

_FIELD = re.compile(r"(?:.* )?(?:bat|batt|battery)(?: (ok|low|level|percent|percentage|pct))?(?: value| state)?")


def battery_field(names: Iterable[str], counts_percent: bool) -> tuple[str, str] | None:
    """The field that says so most plainly, and how: "low", "ok" or "level". A bare `battery` may be in volts."""
    found = {name: match[1] for name in names if (match := _FIELD.fullmatch(words(name)))}
    kinds = {name: kind if kind in ("low", "ok") else "level" for name, kind in found.items() if kind or counts_percent}
    return min(kinds.items(), key=lambda item: item[1] == "level", default=None)


def is_low(kind: str, value: float) -> bool:
    return {"low": value == 1, "ok": 0 <= value <= LOW / 100, "level": 0 <= value <= LOW}[kind]
