"""What makes one side better than another. The trainer and the gate both go by this, and a draw is no better."""

import math
from typing import NamedTuple

from oddwatch_export.tuning.judge import Scorecard

CHANCE = 0.05  # the significance level for accepting a gain
TRADE = 0.9  # a quieter side may find as little as this share of the injected faults
LONGER_IN_ALARM = 0.01  # of healthy time
NEAR = 0.5  # of a margin
SOONER = 5  # readings


class Comparison(NamedTuple):
    gain: str | None
    loss: str | None

    @property
    def better(self) -> bool:
        return bool(self.gain and not self.loss)

    def __str__(self) -> str:
        if self.loss:
            return f"Worse: {self.loss}."
        return f"Better: {self.gain}." if self.gain else "No better than what is deployed."


def compare(old: Scorecard, new: Scorecard) -> Comparison:
    return Comparison(_gain(old, new), _loss(old, new))


def _loss(old: Scorecard, new: Scorecard) -> str | None:
    if any(before is not None and now is None for before, now in zip(old.events, new.events, strict=True)):
        return "it misses a marked fault that is found now"
    if new.dismissed > old.dismissed:
        return "it raises more alerts where a person said that all was normal"
    if new.false_alerts > old.false_alerts:
        return "it raises more false alerts"
    if new.in_alarm > old.in_alarm + LONGER_IN_ALARM:
        return "it spends more healthy time in alarm"
    lost = old.wins_over(new) - new.wins_over(old)
    traded = _quieter(old, new) and lost <= (1 - TRADE) * sum(old.faults)
    return "it finds fewer injected faults" if _finds_more(old, new) and not traded else None


def _gain(old: Scorecard, new: Scorecard) -> str | None:
    if new.marked_found > old.marked_found:
        return "it finds a marked fault that is missed now"
    if quieter := _quieter(old, new):
        return quieter
    if _finds_more(new, old):
        return "it finds more injected faults"
    leads = [was - now for was, now in zip(old.events, new.events, strict=True) if was is not None and now is not None]
    return "it raises a marked fault sooner" if leads and min(leads) >= 0 and max(leads) >= SOONER else None


def _quieter(old: Scorecard, new: Scorecard) -> str | None:
    if new.dismissed < old.dismissed:
        return "it raises fewer alerts where a person said that all was normal"
    if new.false_alerts < old.false_alerts:
        return "it raises fewer false alerts"
    was, now = (card.margins.blocks.max(1) > NEAR for card in (old, new))
    return "it comes near a false alert less often" if _wins(sum(was & ~now), sum(now & ~was)) else None


def _finds_more(one: Scorecard, other: Scorecard) -> bool:
    return _wins(one.wins_over(other), other.wins_over(one))


def _wins(wins: int, losses: int) -> bool:
    """A sign test: would a fair coin seldom win this often?"""
    wins, losses = int(wins), int(losses)
    return sum(math.comb(wins + losses, count) for count in range(losses + 1)) <= CHANCE * (1 << (wins + losses))
