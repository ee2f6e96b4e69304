"""A running total's growth per hour."""

import math

from oddwatch.common.readings import ABSENT

STOPPED_AFTER = 3.0  # times the gap between its last two changes
FIRST_CHANGE = 6 * 3600.0  # seconds; a total that has not moved for this long has a rate of 0


class Rate:
    """Measures from one change of the total to the next, so that a coarse total gives an even rate and not bursts."""

    __slots__ = ("_before_fall", "_changed_at", "_gap", "_growth", "_time", "_total")

    def __init__(self) -> None:
        self._time = self._changed_at = -math.inf
        self._total = self._growth = self._gap = math.nan
        self._before_fall = math.inf

    def take(self, time: float, total: float) -> float:
        if not math.isfinite(total):
            return total
        if time <= self._time:
            return ABSENT
        self._time, growth, gap = time, total - self._total, time - self._changed_at
        if growth == 0:
            return self._while_still(gap)
        # A total that fell was reset. If it leaps back to where it was, it was misread instead.
        leapt_back = total >= self._before_fall and growth > total / 2
        if growth < 0 or total >= self._before_fall:
            self._before_fall = self._total if growth < 0 else math.inf
        self._total, self._changed_at = total, time
        if leapt_back or not growth > 0:
            return ABSENT
        self._growth, self._gap = float(f"{growth:.7g}"), gap  # without the dust of a subtraction
        return 3600 * self._growth / gap

    def _while_still(self, gap: float) -> float:
        if math.isnan(self._gap):
            return 0.0 if gap > FIRST_CHANGE else ABSENT
        return 0.0 if gap > STOPPED_AFTER * self._gap else 3600 * self._growth / max(gap, self._gap)
