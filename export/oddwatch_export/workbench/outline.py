"""Thins a series to what a screen can show, keeping the lowest and the highest value of each pixel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats

Column = NDArray[np.floating[Any]]

BUCKETS = 1200


def usual_gap(times: Floats) -> float:
    """A longer pause than this breaks the line."""
    return 10 * float(np.quantile(np.diff(times[-10_000:]), 0.95)) if len(times) > 1 else 0.0


def in_view(times: Floats, start: float, end: float) -> slice:
    """The rows in the range, plus one on each side so that lines reach the edges."""
    return slice(max(int(np.searchsorted(times, start)) - 1, 0), int(np.searchsorted(times, end, "right")) + 1)


class Outline:
    """Two points for each bucket of time that has readings, and a NaN at each gap."""

    def __init__(self, times: Floats, start: float, end: float, gap: float) -> None:
        edges = np.unique(np.append(np.searchsorted(times, np.linspace(start, end, BUCKETS + 1)), [0, len(times)]))
        self._firsts, self._lasts = edges[:-1], edges[1:] - 1
        first, last = times[self._firsts], times[self._lasts]
        breaks = np.flatnonzero(first[1:] - last[:-1] > max(gap, (end - start) / BUCKETS))
        self._breaks = 2 * breaks + 2
        self.times = self._points(first, last, last[breaks])

    def line(self, values: Column) -> Floats:
        low, high = np.fmin.reduceat(values, self._firsts), np.fmax.reduceat(values, self._firsts)
        falling = values[self._firsts] > values[self._lasts]
        return self._points(np.where(falling, high, low), np.where(falling, low, high))

    def floor(self, values: Column) -> Floats:
        low = np.fmin.reduceat(values, self._firsts)
        return self._points(low, low)

    def ceiling(self, values: Column) -> Floats:
        high = np.fmax.reduceat(values, self._firsts)
        return self._points(high, high)

    def _points(self, first: Column, second: Column, at_breaks: Floats | float = np.nan) -> Floats:
        return np.insert(np.column_stack([first, second]).ravel().astype(np.float64), self._breaks, at_breaks)
