"""What makes one tuning better than another: criteria to search by, and the stricter test that replaces a tuning."""

import math
from dataclasses import dataclass, replace

from oddwatch.engine.trained import Trained, Tuning
from oddwatch_export.metrics import event_f1
from oddwatch_export.tuning.judge import Scorecard, Trial, judge

# A few days hold too few false alerts to count, so alerts at this higher sensitivity are counted as near misses.
STRAIN = 2.0
CHANCE = 0.05  # the significance level for accepting a gain
TRADE = 0.9  # a much quieter tuning may find as little as this share of the injected faults found before

# Marked faults, injected faults, false alerts, near misses, time in alarm.
WEIGHTS = (4.0, 2.0, 2.0, 1.0, 1.0)


@dataclass(frozen=True)
class Assessment:
    card: Scorecard
    near_misses: int  # false alerts at the sensitivity STRAIN

    @property
    def criteria(self) -> tuple[float, ...]:
        """In the order of WEIGHTS, each from 0 to 1; more is better."""
        card = self.card
        return (
            event_f1(sum(card.events), len(card.events), card.false_alerts),
            sum(card.faults) / max(len(card.faults), 1),
            1 / (1 + card.false_alerts),
            1 / (1 + self.near_misses),
            1 - card.in_alarm,
        )


def assess(tuning: Tuning, trial: Trial) -> Assessment:
    trained = Trained(tuning)
    return Assessment(judge(trained, trial), judge(trained, replace(trial, faults=[]), STRAIN).false_alerts)


def much_quieter(new: Assessment, old: Assessment) -> bool:
    """Needs at least two false alerts fewer, since one may be luck or a real fault that nobody marked."""
    return old.card.false_alerts - new.card.false_alerts >= max(2, old.card.false_alerts / 2)


def no_worse(new: Assessment, old: Assessment) -> bool:
    return (
        all(found or not before for found, before in zip(new.card.events, old.card.events, strict=True))
        and sum(new.card.faults) >= sum(old.card.faults) * (TRADE if much_quieter(new, old) else 1)
        and new.card.false_alerts <= old.card.false_alerts
        and new.near_misses <= old.near_misses
        and new.card.in_alarm <= old.card.in_alarm
    )


def better(new: Assessment, old: Assessment) -> bool:
    """No worse, and it finds a marked fault more, is much quieter, or wins more often than chance would."""
    if not no_worse(new, old):
        return False
    if much_quieter(new, old) or sum(new.card.events) > sum(old.card.events):
        return True
    wins = new.card.wins_over(old.card) + old.card.false_alerts - new.card.false_alerts
    return sign_test(wins, old.card.wins_over(new.card)) <= CHANCE


def sign_test(wins: int, losses: int) -> float:
    """The one-sided p-value: the chance that a fair coin wins at least as often."""
    return sum(math.comb(wins + losses, count) for count in range(losses + 1)) / (1 << (wins + losses))
