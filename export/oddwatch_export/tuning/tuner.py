"""Tunes a sensor's online detectors: a colony searches on the earlier history, and the later validates the result."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import msgspec
import numpy as np

from oddwatch.common.readings import Floats, Readings
from oddwatch.common.text import duration
from oddwatch.engine import ONLINE, Tuning
from oddwatch_export.labels import Mark, marked
from oddwatch_export.metrics import WEEK, weeks
from oddwatch_export.tuning.colony import bee_colony
from oddwatch_export.tuning.judge import Trial, make_trial
from oddwatch_export.tuning.objective import WEIGHTS, Assessment, assess, better, no_worse
from oddwatch_export.tuning.ranking import topsis, weighted_sum
from oddwatch_export.tuning.space import Range

FEWEST_READINGS = 1000
TRUSTED_READINGS = 2000  # with fewer, the faults injected into the last third overlap too much to differ
SHORTEST_HISTORY = 2 * 86_400.0  # seconds; shorter history hides day-to-day variation, so bars seem too high
BOLD_HISTORY = 4 * WEEK  # the history needed to show that a lower bar stays under one false alert a month
SEARCHED_SHARE = 2 / 3

# Effort is counted in values, never by the clock, so that a seed gives the same result on any machine.
SEARCHED_VALUES = 150_000  # the latest of the searched share
SEARCH_EFFORT = 12_000_000  # values through the engine
FEWEST_EVALUATIONS, MOST_EVALUATIONS = 30, 120
SOURCES, FINALISTS = 5, 4
SEARCH_FAULTS, CONFIRMING_FAULTS = 30, 90

GAIN = Range(0.5, 2.0, by_ratio=True)


@dataclass(frozen=True)
class Effort:
    evaluations: int | None = None  # as many as suit the history's size if None; 0 skips the tuning
    threads: int = 1


@dataclass(frozen=True)
class Tuned:
    tuning: Tuning
    note: str
    convergence: list[float] = field(default_factory=list)  # the best merit after each evaluation


class _Space:
    """A point is a gain for each online detector."""

    def __init__(self, start: Tuning, may_raise_gains: bool) -> None:
        self.start = np.array([GAIN.share(start.gains.get(name, 1.0)) for name in ONLINE])
        self._ceilings = np.ones(len(ONLINE)) if may_raise_gains else np.maximum(self.start, GAIN.share(1.0))

    def tuning(self, point: Floats) -> Tuning:
        shares = np.minimum(point, self._ceilings)
        return Tuning(
            gains={name: gain for name, share in zip(ONLINE, shares, strict=True) if (gain := GAIN.value(share)) != 1}
        )


def tune(
    history: Readings,
    marks: Sequence[Mark],
    deployed: Tuning | None,
    effort: Effort,
    seed: int,
    progress: Callable[[float], None],
) -> Tuned:
    """Start from the deployed tuning, or else the defaults, and keep it unless another proves better."""
    start = deployed or Tuning()
    start = Tuning(gains={name: gain for name, gain in start.gains.items() if name in ONLINE})
    kept = "the default settings" if start == Tuning() else "the deployed settings"
    seconds = weeks(history, np.ones(len(history), bool)) * WEEK
    if effort.evaluations == 0:
        return Tuned(start, f"Keeps {kept}: tuning is turned off.")
    if len(history) < FEWEST_READINGS:
        return Tuned(start, f"Keeps {kept}: tuning needs {FEWEST_READINGS:,} readings, and there are {len(history):,}.")

    cut = int(SEARCHED_SHARE * len(history))
    earlier = history[max(cut - max(SEARCHED_VALUES // len(history.channels), FEWEST_READINGS), 0) : cut]
    space = _Space(start, seconds >= BOLD_HISTORY or bool(marked(earlier, marks, "fault").any()))
    candidate, convergence = _search(earlier, marks, space, effort, seed, progress)
    later = make_trial(history, marks, since=history.times[cut], faults=CONFIRMING_FAULTS, seed=seed + 2)
    outcome = functools.cache(lambda encoded: assess(msgspec.json.decode(encoded, type=Tuning), later))
    new, old, default = (outcome(msgspec.json.encode(one)) for one in (candidate, start, Tuning()))
    if better(new, old) and no_worse(new, default):
        if seconds >= SHORTEST_HISTORY and len(history) >= TRUSTED_READINGS:
            return Tuned(candidate, f"Tuned: {_changes(candidate)}. On later data: {_compare(new, old)}.", convergence)
        why = f"a change is only trusted on {TRUSTED_READINGS:,} readings and {duration(SHORTEST_HISTORY)} of history"
        return Tuned(start, f"Keeps {kept}: {why}.", convergence)
    if not no_worse(old, default):
        return Tuned(
            Tuning(), f"Returns to the default settings. On later data: {_compare(default, old)}.", convergence
        )
    return Tuned(start, f"Keeps {kept}: the colony found none that proved better on later data.", convergence)


def _search(
    history: Readings,
    marks: Sequence[Mark],
    space: _Space,
    effort: Effort,
    seed: int,
    progress: Callable[[float], None],
) -> tuple[Tuning, list[float]]:
    since = history.times[len(history) // 4]
    heat = make_trial(history, marks, since=since, faults=SEARCH_FAULTS, seed=seed)
    final = make_trial(history, marks, since=since, faults=2 * SEARCH_FAULTS, seed=seed + 1)

    def criteria(point: Floats, trial: Trial) -> tuple[float, ...]:
        return assess(space.tuning(point), trial).criteria

    def cost(point: Floats) -> float:
        weights = WEIGHTS if heat.events else (0, *WEIGHTS[1:])
        return -float(weighted_sum([criteria(point, heat)], weights)[0])

    values = 2 * history.values.size + sum(fault.readings.values.size for fault in heat.faults)
    evaluations = effort.evaluations or int(np.clip(SEARCH_EFFORT // values, FEWEST_EVALUATIONS, MOST_EVALUATIONS))
    with ThreadPoolExecutor(effort.threads) as pool:
        search = bee_colony(
            cost,
            len(space.start),
            evaluations,
            sources=SOURCES,
            start=[space.start],
            seed=seed,
            each=pool.map,
            progress=progress,
        )
        finalists = [space.start, *search.leaders(FINALISTS)]
        table = list(pool.map(lambda point: criteria(point, final), finalists))
    winner = finalists[int(np.argmax(topsis(table, WEIGHTS)))].copy()

    # Undo each change from the start that does not lower the cost, since it only adds risk.
    least = cost(winner)
    for axis in np.flatnonzero(winner != space.start):
        plainer = np.where(np.arange(len(winner)) == axis, space.start, winner)
        if (price := cost(plainer)) <= least:
            winner, least = plainer, price
    return space.tuning(winner), (-search.convergence).tolist()


def _changes(tuning: Tuning) -> str:
    return ", ".join(f"{name} x {gain:g}" for name, gain in tuning.gains.items()) or "the defaults"


def _compare(new: Assessment, old: Assessment) -> str:
    return (
        f"{new.card.found} of {new.card.total} faults found (was {old.card.found}), "
        f"false alerts {new.card.false_alerts} (was {old.card.false_alerts}), "
        f"near misses {new.near_misses} (was {old.near_misses})"
    )
