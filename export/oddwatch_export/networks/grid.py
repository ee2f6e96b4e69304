"""Choosing a sensor's steps from its history: which channels, how long a step is, and each channel's scale."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oddwatch.detect.steps import WINDOW, Grid, Scaling
from oddwatch.readings import Floats, Readings

FEWEST_READINGS = 200
MOST_CHANNELS = 64
STEPS = 2048  # a longer history is averaged down to about this many steps, so that a window shows slow shapes...
LONGEST_STEP = 300.0  # ...but to no more than these seconds, so that a fault is still seen soon
WANDER = 0.1  # the share of a channel's variance that lies between the parts of its history, if it wanders
PARTS = 6


def why_left_out(history: Readings) -> dict[str, str]:
    """The channels that the networks cannot learn, each with the reason."""
    reasons: dict[str, str] = {}
    for index, (name, column) in enumerate(zip(history.channels, history.values.T, strict=True)):
        present = np.isfinite(column)
        if present.sum() < FEWEST_READINGS:
            reasons[name] = f"it has {present.sum()} readings and needs {FEWEST_READINGS}"
        elif not _spread(_tamed(column[present])):
            reasons[name] = "it is constant, or nearly"
        elif np.ptp(np.flatnonzero(present)) < len(column) / 2:
            reasons[name] = "it reported for less than half of the history"
        elif index - len(reasons) >= MOST_CHANNELS:
            reasons[name] = f"the networks take at most {MOST_CHANNELS} channels a sensor"
    return reasons


def fit_grid(history: Readings) -> Grid | None:
    """None if the times never advance."""
    waits = np.diff(history.times)
    waits = waits[waits > 0]
    if not len(waits):
        return None
    interval = float(np.median(waits))
    covered = np.minimum(waits, WINDOW * interval).sum()
    # A step shorter than the channels' own pace would only repeat their values.
    pace = np.median([_usual_wait(history.times[np.isfinite(column)]) for column in history.values.T])
    period = interval * max(1, round(max(pace, min(covered / STEPS, LONGEST_STEP)) / interval))
    return Grid(interval, period, tuple(_scaling(history.times, column, period) for column in history.values.T))


def _usual_wait(times: Floats) -> float:
    return float(np.median(np.diff(times)))


def _scaling(times: Floats, column: Floats, period: float) -> Scaling:
    present = np.isfinite(column)
    times, values = times[present], column[present]
    patience = 3 * max(period, float(np.quantile(np.diff(times), 0.98)))
    values = _tamed(values)
    centre, spread = float(values.mean()), _spread(values)
    standard = (values - centre) / spread
    wanders = bool(np.var([part.mean() for part in np.array_split(standard, PARTS)]) > WANDER)
    if wanders:
        length = min(math.ceil(WINDOW * period / max(_usual_wait(times), period / 1000)), len(values) // 2)
        windows = sliding_window_view(standard, max(length, WINDOW))[:: max(length // 4, 1)]
        spread *= max(math.sqrt(windows.var(1).mean()), 0.01)
    return Scaling(centre, spread, patience, wanders)


def _tamed(values: Floats) -> Floats:
    """A few wild readings must not set the scale."""
    return values.clip(np.quantile(values, 0.005, method="higher"), np.quantile(values, 0.995, method="lower"))


def _spread(values: Floats) -> float:
    """The deviation, computed so that huge values do not overflow."""
    size = float(np.ptp(values))
    return size * float(((values - values[0]) / size).std()) if 0 < size < math.inf else 0.0
