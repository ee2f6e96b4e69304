"""Is a candidate better than what is deployed? Both are replayed through the engine on history that neither saw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.common.text import duration
from oddwatch.engine import Engine, Trained
from oddwatch.protocol.alerts import Alert
from oddwatch_export.labels import Mark, marked, stretches
from oddwatch_export.metrics import WEEK, waking_rows
from oddwatch_export.text import count
from oddwatch_export.tuning.judge import Scorecard, Trial, judge, make_trial
from oddwatch_export.tuning.objective import CHANCE, STRAIN, sign_test

FEWEST_LATER = 200  # healthy readings
FAULTS = 72
TRADE = 0.9  # for fewer false alerts, a candidate may find as little as this share of the injected faults found now
LONGER_IN_ALARM = 0.01  # of healthy time


class TooLittleHistory(OddwatchError):
    """There is too little history for a verdict."""


@dataclass(frozen=True)
class Side:
    card: Scorecard  # on the later history
    alerts: list[Alert]  # on all of it
    confirmed: tuple[bool, ...]  # was each marked fault found, in all of it?
    dismissed: int  # alerts where the operator said that all was normal


@dataclass(frozen=True)
class Verdict:
    passed: bool
    worse: bool  # a candidate can fail without being worse
    reason: str
    since: float  # where the later history starts
    readings: int  # healthy ones in it
    deployed: Side
    candidate: Side

    def __str__(self) -> str:
        new, old = self.candidate.card, self.deployed.card
        return (
            f"{self.reason} On {self.readings:,} later readings ({duration(new.weeks * WEEK)}) it found {new.found} of "
            f"{new.total} faults (deployed: {old.found}), with {count(new.false_alerts, 'false alert')} "
            f"(deployed: {old.false_alerts})."
        )


def compare(
    deployed: Trained,
    candidate: Trained,
    history: Readings,
    marks: Sequence[Mark],
    trained_until: float,
    *,
    stale: bool = False,
    seed: int = 0,
) -> Verdict:
    """Neither side has seen history after `trained_until`. `stale` means the node reported that its models drifted."""
    since = math.nextafter(trained_until, math.inf)
    trial = make_trial(history, marks, since=since, faults=FAULTS, seed=seed)
    if (readings := int(trial.healthy.sum())) < FEWEST_LATER:
        raise TooLittleHistory(
            f"Comparing takes {FEWEST_LATER} healthy readings that neither side trained on, and there are {readings}."
        )
    faults, normal = stretches(marked(history, marks, "fault")), marked(history, marks, "normal")

    def replay(trained: Trained) -> Side:
        alerts = Engine("gate", trained={history.sensor: trained}).feed(history)
        rows = waking_rows(alerts, history)
        confirmed = tuple(bool(np.any((rows >= fault.start) & (rows < fault.stop))) for fault in faults)
        return Side(judge(trained, trial), alerts, confirmed, int(normal[rows].sum()))

    old, new = replay(deployed), replay(candidate)
    # After drift the old models are close to alerting on anything, so the faults that they find prove nothing.
    jumpy = stale and _near_misses(deployed, trial) > _near_misses(candidate, trial)
    to_match = judge(replace(deployed, models=None), trial) if jumpy else old.card
    loss, gain = _loss(old, new, to_match), _gain(old.card, new.card)
    if not loss and _false_after_swap(deployed, candidate, trial, since) > old.card.false_alerts:
        loss = "it raises false alerts on taking over from what is deployed"
    if not gain and candidate.models:
        # Injected faults are only a sample of what can go wrong, so a tie goes to the side with models that fit.
        if jumpy:
            gain = f"the deployed models are close to alerting on anything; without them {to_match.found} are found"
        elif stale or not deployed.models:
            merit = "the deployed models no longer fit" if deployed.models else "it adds the models"
            gain = f"the figures are level within chance, and {merit}"
    reason = f"Worse: {loss}." if loss else f"Better: {gain}." if gain else "No better than what is deployed."
    return Verdict(bool(gain and not loss), bool(loss), reason, since, readings, old, new)


def _near_misses(trained: Trained, trial: Trial) -> tuple[float, int]:
    card = judge(trained, replace(trial, faults=[]), STRAIN)
    return card.in_alarm, card.false_alerts


def _false_after_swap(deployed: Trained, candidate: Trained, trial: Trial, since: float) -> int:
    """Count false alerts after a swap in mid-run, as on a node. A fresh engine would calibrate to a bad model."""
    history = trial.history
    engine = Engine("gate", trained={history.sensor: deployed})
    engine.feed(history[history.times < since])
    engine.install({history.sensor: candidate})
    return int(trial.healthy[waking_rows(engine.feed(history[history.times >= since]), history)].sum())


def _loss(old: Side, new: Side, to_match: Scorecard) -> str | None:
    if any(before and not now for before, now in zip(old.confirmed, new.confirmed, strict=True)):
        return "it misses a confirmed fault that is found now"
    if new.dismissed > old.dismissed:
        return "it raises more alerts where the operator said that all was normal"
    if new.card.false_alerts > old.card.false_alerts:
        return "it raises more false alerts"
    if new.card.in_alarm > old.card.in_alarm + LONGER_IN_ALARM:
        return "it spends more healthy time in alarm"
    traded = new.card.false_alerts < old.card.false_alerts
    if new.card.found < TRADE * to_match.found or (not traded and _finds_more(to_match, new.card)):
        return "it finds fewer faults"
    return None


def _gain(old: Scorecard, new: Scorecard) -> str | None:
    if sum(new.events) > sum(old.events):
        return "it finds a confirmed fault that is missed now"
    if new.false_alerts < old.false_alerts:
        return "it raises fewer false alerts"
    return "it finds more faults" if _finds_more(new, old) else None


def _finds_more(one: Scorecard, other: Scorecard) -> bool:
    """Whether `one` finds significantly more of the injected faults."""
    return sign_test(one.wins_over(other), other.wins_over(one)) <= CHANCE
