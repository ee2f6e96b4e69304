"""Which time a reading gets: its own if that is unambiguous and plausible, else its arrival."""

import math
import re
from collections import deque
from datetime import datetime
from enum import Enum, auto
from typing import Any

EARLIEST = 1_577_836_800.0  # 2020: a clock that was never set starts in 1970, 2000 or 2016
AHEAD = 120.0  # how far a device's clock may run ahead of ours
IN_STEP = 2.0  # seconds within which two clocks agree
PATIENCE = 60.0  # seconds of only late readings, after which the device's clock counts as wrong

_EPOCH = re.compile(r"[0-9]{10,19}(\.[0-9]*)?")


class OutOfOrder(Enum):
    LATE = auto()
    DUPLICATE = auto()


def own_time(stamp: Any) -> float | None:
    """Seconds since 1970 from an epoch in any unit or from ISO text. Text without an offset could be in any zone."""
    if type(stamp) is str:
        if not _EPOCH.fullmatch(stamp):
            try:
                moment = datetime.fromisoformat(stamp)
            except ValueError:
                return None
            return moment.timestamp() if moment.tzinfo else None
        stamp = float(stamp)
    if type(stamp) not in (int, float) or not EARLIEST <= stamp < 1e19:
        return None
    return float(stamp / (1 if stamp < 1e11 else 1000 if stamp < 1e14 else 10**6 if stamp < 1e17 else 10**9))


class DeviceClock:
    """Tells one device's new readings from those that come late or twice."""

    __slots__ = ("_coarse", "_latest", "_newest", "_recent", "_stale", "_stale_from", "_stale_since")

    def __init__(self, latest: float = -math.inf) -> None:
        self._latest = latest
        self._newest: tuple[float, int] | None = None
        self._recent: deque[tuple[float, int]] = deque(maxlen=32)
        self._stale = 0
        self._stale_from = self._stale_since = 0.0  # the first late reading's own time, and its arrival
        self._coarse = False  # its clock ticks more slowly than it reports, so equal readings can share a time

    def judge(self, own: float, row: bytes, arrival: float) -> float | OutOfOrder:
        mark = own, hash(row)
        is_corrected = self._latest > arrival + IN_STEP >= own >= arrival - IN_STEP and mark not in self._recent
        if own > self._latest or is_corrected:
            self._recent.append(mark)
            self._latest, self._newest, self._stale = own, mark, 0
            return own
        # A backlog ends soon, or comes faster than it was written. Otherwise the clock has stopped or was reset.
        waited = abs(arrival - self._stale_since)
        if self._stale > 2 and waited > PATIENCE and abs(own - self._stale_from) <= 2 * waited:
            return arrival
        if mark in self._recent and (own < self._latest or (mark == self._newest and not self._coarse)):
            return OutOfOrder.DUPLICATE
        self._recent.append(mark)
        if not self._stale:
            self._stale_from, self._stale_since = own, arrival
        self._stale += 1
        if own < self._latest:
            return OutOfOrder.LATE
        self._coarse |= self._newest not in (None, mark)
        self._newest = mark
        return own
