"""Counts what is dropped, and logs it at a limited rate."""

import logging
import time
from collections import Counter

log = logging.getLogger(__name__)

LINES = 10  # log lines in each PERIOD, with at most one for each origin and cause
PERIOD = 600.0
MOST_CAUSES = 30
PERSISTENT = 10


class Drops:
    def __init__(self) -> None:
        self.by_cause: Counter[str] = Counter()
        self._logged: Counter[tuple[str, str]] = Counter()
        self._unlogged = 0
        self._period_ends = 0.0

    def count(self, origin: str, cause: str, count: int = 1, detail: str = "") -> bool:
        """True if it was logged."""
        known = cause in self.by_cause or len(self.by_cause) < MOST_CAUSES
        self.by_cause[cause if known else "other causes"] += count
        self._turn_over()
        key = origin[:200], cause
        first = key not in self._logged
        if first and len(self._logged) >= LINES:
            self._unlogged += count
            return False
        self._logged[key] += count
        if first:
            log.warning("Dropped input from %s: %s", key[0], detail[:500] or cause)
        return first

    def problems(self) -> list[str]:
        """Only causes that recur are reported, since a few drops are normal while a board boots."""
        self._turn_over()
        return [
            f"Input from {origin} is being dropped: {cause}"
            for (origin, cause), count in self._logged.items()
            if count >= PERSISTENT
        ]

    def _turn_over(self) -> None:
        if (now := time.monotonic()) >= self._period_ends:
            if self._unlogged:
                log.warning(
                    "Dropped %d more from other origins. `oddwatch status` counts them by cause.", self._unlogged
                )
            self._logged.clear()
            self._unlogged, self._period_ends = 0, now + PERIOD
