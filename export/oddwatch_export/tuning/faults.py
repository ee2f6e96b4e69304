"""Faults injected into a sensor's own history, so that detection can be measured where nobody has labelled any."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats, Readings

SHORTEST, LONGEST = 30, 120  # readings in a fault
SIZES = (0.05, 1.5)  # in usual ranges of the channel; from barely detectable to obvious, so that tunings differ


@dataclass(frozen=True)
class Fault:
    kind: str
    channel: str
    start: int  # the row of history at which `readings` takes over
    readings: Readings


# Each takes a stretch of a channel's values, a signed size in the channel's unit, and all its healthy values.
Injector = Callable[[Floats, float, Floats, np.random.Generator], Floats]


def _elsewhen(values: Floats, size: float, healthy: Floats, random: np.random.Generator) -> Floats:
    """Values that were normal at another time: out of step with the clock and with the other channels."""
    return np.take(healthy, random.integers(len(healthy)) + np.arange(len(values)), mode="wrap")


def _backwards(values: Floats, size: float, healthy: Floats, random: np.random.Generator) -> Floats:
    """A short stretch of ordinary values in the wrong shape."""
    length = random.integers(len(values) // 8, len(values) // 2 + 1)
    return np.concatenate([values[:length][::-1], values[length:]])


KINDS: dict[str, Injector] = {
    "spike": lambda values, size, *_: values + 2 * size * (np.arange(len(values)) < 2),
    "shift": lambda values, size, *_: values + size,
    "ramp": lambda values, size, *_: values + np.linspace(0, 2 * size, len(values)),
    "noise": lambda values, size, _, random: values + random.normal(0, abs(size) / 4, len(values)),
    "stuck": lambda values, *_: np.full_like(values, values[0]),
    "out_of_step": _elsewhen,
    "backwards": _backwards,
}


def inject(
    history: Readings, healthy: NDArray[np.bool_], free: NDArray[np.bool_], count: int, seed: int
) -> list[Fault]:
    """Up to `count` faults on the `free` rows, sorted by start. Each is run alone, so they may overlap."""
    random = np.random.default_rng(seed)
    length = int(np.clip(free.sum() // 4, SHORTEST, LONGEST))
    taken_before = np.concatenate([[0], np.cumsum(~free)])
    starts = 1 + np.flatnonzero((taken_before[length:] == taken_before[:-length])[1:])
    usual = {}
    for column, values in enumerate(history.values[healthy].T):
        finite = values[np.isfinite(values)]
        if len(finite) and finite.min() < finite.max():
            usual[column] = finite, float(np.ptp(np.quantile(finite, [0.01, 0.99])) or np.ptp(finite))
    if not len(starts) or not usual:
        return []

    faults = []
    for number, size in enumerate(np.geomspace(*SIZES, count)):
        kind = list(KINDS)[number % len(KINDS)]
        column, start = int(random.choice(list(usual))), int(random.choice(starts))
        finite, spread = usual[column]
        stretch = history[start : start + length]
        values = stretch.values.copy()
        present = np.isfinite(values[:, column])
        if present.any():
            signed = size * spread * random.choice([-1, 1])
            values[present, column] = KINDS[kind](values[present, column], signed, finite, random)
        if not np.array_equal(values, stretch.values, equal_nan=True):
            broken = Readings(history.sensor, history.channels, stretch.times, values)
            faults.append(Fault(kind, history.channels[column], start, broken))
    return sorted(faults, key=lambda fault: fault.start)
