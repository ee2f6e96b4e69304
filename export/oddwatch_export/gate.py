"""Is a candidate better than what is deployed? Both are replayed as the node runs, on history that neither saw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules
from oddwatch.common.text import duration
from oddwatch.engine import Engine, Trained
from oddwatch_export.labels import Mark
from oddwatch_export.metrics import WEEK, waking_rows
from oddwatch_export.text import count
from oddwatch_export.tuning import comparison
from oddwatch_export.tuning.judge import Scorecard, Trial, accept_standing, judge, make_trial

FEWEST_LATER = 200  # healthy readings
FAULTS = 72


class TooLittleHistory(OddwatchError):
    """There is too little history for a verdict."""


@dataclass(frozen=True)
class Verdict:
    passed: bool
    worse: bool  # a candidate can fail without being worse
    reason: str
    since: float  # where the later history starts
    readings: int  # healthy ones in it
    deployed: Scorecard
    candidate: Scorecard

    def __str__(self) -> str:
        new, old = self.candidate, self.deployed
        text = (
            f"{self.reason} On {self.readings:,} later readings ({duration(new.weeks * WEEK)}) it found "
            f"{sum(new.faults)} of {len(new.faults)} injected faults (deployed: {sum(old.faults)}), with "
            f"{count(new.false_alerts, 'false alert')} (deployed: {old.false_alerts})."
        )
        if new.events:
            text += f" It finds {new.marked_found} of {len(new.events)} marked faults (deployed: {old.marked_found})."
        if new.dismissed or old.dismissed:
            text += f" It raises {count(new.dismissed, 'dismissed alert')} again (deployed: {old.dismissed})."
        return text


def compare(
    deployed: Trained,
    candidate: Trained,
    history: Readings,
    marks: Sequence[Mark],
    trained_until: float,
    *,
    rules: Rules | None = None,
    seed: int = 0,
) -> Verdict:
    """Neither side has seen history after `trained_until`."""
    since = math.nextafter(trained_until, math.inf)
    trial = make_trial(history, marks, rules, since=since, faults=FAULTS, seed=seed)
    trial = replace(trial, ignored=[mark for mark in marks if mark.verdict == "ignore"])
    if (readings := int(trial.healthy.sum())) < FEWEST_LATER:
        raise TooLittleHistory(
            f"Comparing takes {FEWEST_LATER} healthy readings that neither side trained on, and there are {readings}."
        )
    old, new = judge(deployed, trial), judge(candidate, trial)
    outcome = comparison.compare(old, new)
    if not outcome.loss and _false_after_swap(deployed, candidate, trial, since) > old.false_alerts:
        outcome = outcome._replace(loss="it raises false alerts on taking over from what is deployed")
    return Verdict(outcome.better, bool(outcome.loss), str(outcome), since, readings, old, new)


def _false_after_swap(deployed: Trained, candidate: Trained, trial: Trial, since: float) -> int:
    """Count false alerts after a swap in mid-run, as on a node. A fresh engine would calibrate to a bad model."""
    history = trial.history
    engine = Engine("gate", trial.rules, {history.sensor: deployed})
    accept_standing(engine, engine.feed(history[history.times < since]), trial.ignored, since)
    engine.install({history.sensor: candidate})
    rows = waking_rows(engine.feed(history[history.times >= since]), history)
    return int((trial.healthy & ~trial.normal)[rows].sum())
