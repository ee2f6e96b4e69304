"""Tunes each detector's gain. A colony searches on scores kept from one replay, and later history tests its find."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from oddwatch.common.readings import Floats, Readings
from oddwatch.common.rules import Rules
from oddwatch.engine import DETECTORS, Trained, Tuning
from oddwatch_export.labels import Mark
from oddwatch_export.tuning.colony import bee_colony
from oddwatch_export.tuning.comparison import compare
from oddwatch_export.tuning.judge import Margins, Scorecard, judge, make_trial

FEWEST_READINGS = 1000
SEARCHED = 1 / 6, 2 / 3  # the shares of the history between which the colony works
FAULTS = 72
EVALUATIONS, SOURCES, VISITS = 3000, 8, 40  # a source is abandoned after so many visits that gain nothing

LOWEST, HIGHEST = 0.5, 2.0  # gains
HIGHEST_FOR_A_MARK = 16.0
# The colony's merit is the share of injected faults found, with these added and taken off.
MARKED_FAULT = 5.0
NEW_FALSE_ALERT = 6.0  # one that the history itself would now raise
FALSE_ALERT = 0.5  # for each that the healthy blocks let one expect
CHANGE = 0.01  # for each factor of e by which a gain leaves its default
LEAST_TAIL = 0.1  # of a margin


@dataclass(frozen=True)
class Tuned:
    tuning: Tuning
    note: str
    convergence: list[float] = field(default_factory=list)  # the best merit after each evaluation


def tune(
    history: Readings,
    marks: Sequence[Mark],
    rules: Rules | None,
    start: Trained,
    evaluations: int | None,
    seed: int,
    rows: int,
    progress: Callable[[float], None] = lambda share: None,
) -> Tuned:
    """Keep the gains of `start` unless others prove better. Of the rows after the first `rows`, only marks count."""
    kept = "the deployed settings" if start.tuning.gains else "the default settings"
    if evaluations == 0:
        return Tuned(start.tuning, f"Keeps {kept}: tuning is turned off.")
    if rows < FEWEST_READINGS:
        why = f"tuning needs {FEWEST_READINGS:,} readings, and there are {rows:,}"
        return Tuned(start.tuning, f"Keeps {kept}: {why}.")

    first, cut = (history.times[int(share * rows)] for share in SEARCHED)
    earlier = make_trial(history, marks, rules, since=first, until=cut, faults=FAULTS, seed=seed)
    margins = judge(replace(start, tuning=Tuning()), earlier).margins
    progress(0.3)
    found, convergence = _search(margins, start.tuning, evaluations or EVALUATIONS, seed)
    progress(0.4)
    if found.gains != start.tuning.gains:
        later = make_trial(
            history, marks, rules, since=cut, until=history.times[rows - 1], faults=FAULTS, seed=seed + 1
        )
        old, new = judge(start, later), judge(replace(start, tuning=found), later)
        if (outcome := compare(old, new)).better:
            changes = ", ".join(f"{name} x {gain:g}" for name, gain in found.gains.items()) or "the defaults"
            return Tuned(found, f"Tuned: {changes}. On later data {outcome.gain}: {_figures(old, new)}.", convergence)
    return Tuned(start.tuning, f"Keeps {kept}: the colony found none that proved better on later data.", convergence)


class Merit:
    """Judges gains by the kept margins alone."""

    def __init__(self, margins: Margins) -> None:
        self._events, self._faults = margins.events.clip(0, 4), margins.faults.clip(0, 4)
        self._blocks = margins.blocks.clip(-4, 1.5)
        # The blocks' peaks fall off like a Gumbel distribution. Its scale says how often a higher one will come.
        upper = np.sort(self._blocks, axis=0)[len(self._blocks) // 2 :]
        self._tail = np.maximum((upper[1:] - upper[0]).mean(0), LEAST_TAIL)

    def __call__(self, gains: Floats) -> float:
        false_alerts = np.exp(np.minimum((self._blocks - 1 / gains) / self._tail, 0)).sum()
        found = _found(self._faults, gains) / max(len(self._faults), 1) + MARKED_FAULT * _found(self._events, gains)
        new = ((self._blocks <= 1) & (self._blocks * gains > 1)).any(1).sum()
        return float(found - NEW_FALSE_ALERT * new - FALSE_ALERT * false_alerts - CHANGE * np.abs(np.log(gains)).sum())


def _found(used: Floats, gains: Floats) -> float:
    """One that only just passes its bar counts for less, so that no gain is set on the edge."""
    return float(((used * gains).max(1) * 4 - 3.6).clip(0, 1).sum())


def _search(margins: Margins, start: Tuning, evaluations: int, seed: int) -> tuple[Tuning, list[float]]:
    merit, missed = Merit(margins), margins.events[margins.events.max(1) < 1]
    highest = np.where((missed > 0).any(0), HIGHEST_FOR_A_MARK, HIGHEST)
    # Injected faults are only some of what can go wrong, so no detector is lowered unless it has raised a false alert.
    lowest = np.where(margins.blocks.max(0) > 1, LOWEST, 1.0)

    def gains_at(point: Floats) -> Floats:
        gains: Floats = lowest * (highest / lowest) ** point
        return gains

    def point_of(tuning: Tuning) -> Floats:
        gains = np.array([tuning.gains.get(name, 1.0) for name in DETECTORS]).clip(lowest, highest)
        point: Floats = np.log(gains / lowest) / np.log(highest / lowest)
        return point

    starts = [point_of(start), point_of(Tuning())]
    search = bee_colony(
        lambda point: -merit(gains_at(point)),
        len(DETECTORS),
        evaluations,
        sources=SOURCES,
        limit=VISITS,
        start=starts,
        seed=seed,
    )
    gains = {name: float(f"{gain:.3g}") for name, gain in zip(DETECTORS, gains_at(search.best), strict=True)}
    return Tuning(gains={name: gain for name, gain in gains.items() if abs(gain - 1) > 0.03}), (
        -search.convergence
    ).tolist()


def _figures(old: Scorecard, new: Scorecard) -> str:
    marked = f"{new.marked_found} of {len(new.events)} marked faults found (was {old.marked_found}), "
    return (
        f"{marked if new.events else ''}"
        f"{sum(new.faults)} of {len(new.faults)} injected faults found (was {sum(old.faults)}), "
        f"false alerts {new.false_alerts} (was {old.false_alerts})"
    )
