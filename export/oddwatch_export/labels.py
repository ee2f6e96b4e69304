"""Labels that people give to stretches of history."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from oddwatch.common.readings import Readings

Verdict = Literal["fault", "normal", "ignore"]


class Mark(Struct, frozen=True):
    """A verdict on one sensor from `start` to `end`, both included, in seconds since 1970."""

    sensor: str
    start: float
    end: float
    verdict: Verdict

    def covers(self, history: Readings) -> NDArray[np.bool_]:
        return (history.times >= self.start) & (history.times <= self.end) & (self.sensor == history.sensor)


def marked(history: Readings, marks: Sequence[Mark], *verdicts: Verdict) -> NDArray[np.bool_]:
    """The rows that have one of these verdicts. Where marks overlap, the later in the list wins."""
    rows = np.zeros(len(history), bool)
    for mark in marks:
        rows[mark.covers(history)] = mark.verdict in verdicts
    return rows


def stretches(rows: NDArray[np.bool_]) -> list[slice]:
    """Each unbroken run of true rows."""
    edges = np.flatnonzero(np.diff(rows, prepend=False, append=False))
    return [slice(int(start), int(stop)) for start, stop in edges.reshape(-1, 2)]


def marked_faults(history: Readings, marks: Sequence[Mark]) -> list[slice]:
    """The rows of each marked fault, in order. Marks that touch are two faults, unless one mostly repeats the other."""
    faulty, taken, found = marked(history, marks, "fault"), np.zeros(len(history), bool), []
    for mark in marks:
        rows = mark.covers(history) & faulty if mark.verdict == "fault" else None
        if rows is not None and rows.any() and taken[rows].mean() < 0.5:
            found += stretches(rows & ~taken)
            taken |= rows
    return sorted(found, key=lambda rows: rows.start)
