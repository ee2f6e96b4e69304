"""A Victron GX device publishes only for 60 s after it was asked to."""

import math
import re
from collections.abc import Iterable

EVERY = 30.0
MOST_PORTALS = 100
ONLY_CHANGES = b'{"keepalive-options":["suppress-republish"]}'

_PORTAL = re.compile(r"((?:[^+#]*/)?)N/([\da-f]{12})/")


class Keepalives:
    """A portal is known from a topic filter, or from the serial number that it retains."""

    def __init__(self, filters: Iterable[str]) -> None:
        self._sent_at: dict[str, float] = {}
        for each in filters:
            self.notice(each)

    def notice(self, topic: str) -> None:
        if (found := _PORTAL.match(topic)) and len(self._sent_at) < MOST_PORTALS:
            self._sent_at.setdefault(f"{found[1]}R/{found[2]}/keepalive", -math.inf)

    def restart(self) -> None:
        self._sent_at = dict.fromkeys(self._sent_at, -math.inf)

    def due(self, now: float) -> list[tuple[str, bytes]]:
        """The first asks for all values."""
        due = {topic: sent for topic, sent in self._sent_at.items() if now - sent >= EVERY}
        self._sent_at |= dict.fromkeys(due, now)
        return [(topic, b"" if sent == -math.inf else ONLY_CHANGES) for topic, sent in due.items()]
