"""Choosing a sensor's steps from its history: which channels, how long a step is, and each channel's scale."""

import math

import numpy as np
from msgspec.structs import replace

from oddwatch.common.readings import Floats, Readings
from oddwatch.detectors.signal import DAY
from oddwatch.detectors.steps import Grid, Scaling, Stepper, Steps

FEWEST_READINGS = 200
MOST_CHANNELS = 64
STEPS = 5000  # a longer history is averaged down to about this many steps, so that a window shows slow shapes...
LONGEST_STEP = 300.0  # ...but to no more than these seconds, so that a fault is still seen soon
MOST_WINDOWS = 500_000  # of single channels; it bounds the memory that training takes
STEADY = 0.1  # a channel that wanders by less than this share of its variance is held to where it stood in health
EXPLAINED = 0.05  # of its variance; with no more than this left, the other channels pin a channel down
PARTS = 6  # in which a history of under three days is compared with itself; a longer one is compared day by day
CHANCE_WANDER = 0.02  # the parts of a steady channel differ by up to this share of its variance


def why_left_out(history: Readings) -> dict[str, str]:
    """The channels that the networks cannot learn, each with the reason."""
    reasons: dict[str, str] = {}
    for index, (name, column) in enumerate(zip(history.channels, history.values.T, strict=True)):
        present = np.isfinite(column)
        count = len(np.unique(history.times[present]))
        if count < FEWEST_READINGS:
            reasons[name] = f"it has readings at {count} times and needs {FEWEST_READINGS}"
        elif not _spread(_tamed(column[present])):
            reasons[name] = "it is constant, or nearly"
        elif index - len(reasons) >= MOST_CHANNELS:
            reasons[name] = f"the networks take at most {MOST_CHANNELS} channels a sensor"
    return reasons


def why_patchy(history: Readings, grid: Grid) -> dict[str, str]:
    """The networks need all their channels at once, so one that is often missing would silence them."""
    known = _steps(history, grid, MOST_WINDOWS // len(history.channels)).known.sum(0)
    patchy = np.flatnonzero(known < 0.6 * known.max())
    return {history.channels[column]: "it is missing from much of the history" for column in patchy}


def finest_step(history: Readings) -> float:
    """A step shorter than the channels' own pace would only repeat their values."""
    return float(np.median([_usual_wait(history.times[np.isfinite(column)]) for column in history.values.T]))


def fit_grid(history: Readings, period: float | None = None) -> Grid:
    """For channels that `why_left_out` lets through. Without a period, the steps suit the length of the history."""
    waits, interval = np.diff(history.times), _usual_wait(history.times)
    if period is None:
        covered = waits.clip(0, np.quantile(waits[waits > 0], 0.98)).sum()
        period = max(finest_step(history), min(covered / STEPS, LONGEST_STEP))
    period = interval * max(1, round(period / interval))
    return Grid(interval, period, tuple(_scaling(history.times, column, period) for column in history.values.T))


def standing(grid: Grid) -> Grid:
    return replace(grid, scalings=tuple(replace(scaling, wander=0.0, pull=0.0) for scaling in grid.scalings))


def following(grid: Grid, errors: Floats) -> Grid:
    """A grid whose baseline stands still, but for the channels that wander, or whose errors [step, channel] do."""
    scalings, times = [], grid.period * np.arange(len(errors), dtype=np.float64)
    for scaling, column in zip(grid.scalings, errors.T, strict=True):
        wander, part = _wander(times, column, grid.period, grid.period)
        if column.var() > EXPLAINED:  # the others may seem to explain its wandering, by chance
            wander = max(wander, scaling.wander)
        wander *= wander > STEADY
        scalings.append(replace(scaling, wander=wander, pull=min(wander / part, 1.0)))
    return replace(grid, scalings=tuple(scalings))


def whole_steps(history: Readings, grid: Grid, most: int | None = None) -> Steps:
    """The latest steps at which every channel is known."""
    return _steps(history, grid, most or MOST_WINDOWS // len(history.channels)).whole()


def _steps(history: Readings, grid: Grid, most: int) -> Steps:
    latest = history[-int(most * grid.period / grid.interval) :]
    return Stepper(grid).feed(np.array(latest.times, float), np.array(latest.values, float, order="C"))


def _usual_wait(times: Floats) -> float:
    waits = np.diff(times)
    return float(np.median(waits[waits > 0]))


def _scaling(times: Floats, column: Floats, period: float) -> Scaling:
    present = np.isfinite(column)
    times, values = times[present], column[present]
    patience = 3 * max(period, float(np.quantile(np.diff(times), 0.98)))
    values = _tamed(values)
    centre, spread = float(values.mean()), _spread(values)
    wander, part = _wander(times, (values - centre) / spread, period, patience)
    return Scaling(centre, spread, patience, wander, min(wander / part, 1.0))


def _wander(times: Floats, standard: Floats, period: float, patience: float) -> tuple[float, float]:
    """The share of variance that lies between the parts of the history, and the steps in a part."""
    held = np.diff(times, append=times[-1]).clip(0, patience)  # a value counts for as long as it stood
    elapsed = held.cumsum() - held
    # Whole days, so that a daily cycle is not taken for wandering.
    length = DAY if held.sum() >= 3 * DAY else held.sum() / PARTS
    parts = (elapsed // length).astype(int)
    weights, sums = np.bincount(parts, held), np.bincount(parts, held * standard)
    whole = weights > 0.9 * length
    if whole.sum() < 2:
        return 0.0, 1.0
    variance = np.average((standard - sums.sum() / weights.sum()) ** 2, weights=held)
    share = np.var(sums[whole] / weights[whole]) / variance if variance else 0.0
    return float(np.clip(share - CHANCE_WANDER, 0, 1)), float(length / period)


def _tamed(values: Floats) -> Floats:
    """Clip the extremes, so that a few outliers do not set the scale."""
    return values.clip(np.quantile(values, 0.005, method="higher"), np.quantile(values, 0.995, method="lower"))


def _spread(values: Floats) -> float:
    """The deviation, computed so that huge values do not overflow."""
    size = float(np.ptp(values))
    return size * float(((values - values[0]) / size).std()) if 0 < size < math.inf else 0.0
