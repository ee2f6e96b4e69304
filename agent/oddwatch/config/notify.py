"""The targets of `notify`. Their URLs hold secrets, so nothing shows more of one than its scheme."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_TARGET = re.compile(r"(?:(warning|critical)=)?(([A-Za-z][A-Za-z0-9+.-]{0,30})://\S*)")


@dataclass(frozen=True, repr=False)
class Target:
    url: str
    least: str  # severity
    name: str

    def __repr__(self) -> str:
        return self.name


def targets(texts: Sequence[str]) -> list[Target]:
    """Each text is an Apprise URL, after `critical=` if it is to get only critical alerts."""
    found = {}
    for number, text in enumerate(texts, 1):
        if not (match := _TARGET.fullmatch(text.strip())):
            raise ValueError(f"notify target {number} is no URL. Write one such as ntfys://ntfy.sh/SECRET-TOPIC")
        found[match[2]] = Target(match[2], match[1] or "warning", f"Notify target {number} ({match[3]})")
    return list(found.values())
