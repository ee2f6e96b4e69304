"""Healthy signal shapes that tend to cause false alerts, and faults to inject into them."""

from collections.abc import Callable

import numpy as np

from oddwatch.common.readings import Floats, Readings

DAY = 86_400
START = 1_767_571_200  # a Monday, 00:00 UTC

Shape = Callable[[np.random.Generator, Floats], Floats]


def _slow(chance: np.random.Generator, times: Floats, seconds: float) -> Floats:
    """Smooth noise of about unit size, with parts that change over `seconds` and over a fifth of that."""
    total = np.zeros(len(times))
    for spacing, size in ((seconds, 1.0), (seconds / 5, 0.35)):
        knots = np.arange(times[0] - spacing, times[-1] + spacing, spacing)
        total += size * np.interp(times, knots, chance.normal(size=len(knots)))
    return total


def _noise(chance: np.random.Generator, times: Floats) -> Floats:
    return chance.normal(size=len(times))


def _bursts(chance: np.random.Generator, times: Floats) -> Floats:
    starts = (chance.random(len(times)) < 0.01) * chance.gamma(4, 2, len(times))
    return np.convolve(starts, np.ones(4))[: len(times)].round(1)


def _working_hours(times: Floats) -> Floats:
    hour, weekday = times % DAY / 3600, (times - START) // DAY % 7
    return ((hour > 8) & (hour < 17) & (weekday < 5)).astype(float)


def _sun(times: Floats) -> Floats:
    return -np.cos(2 * np.pi * times / DAY)


def running(times: Floats, cycle: float = 2400.0) -> Floats:
    """1 for two fifths of each cycle, else 0."""
    return (times % cycle < 0.4 * cycle).astype(float)


SHAPES: dict[str, Shape] = {
    "constant": lambda chance, times: np.full(len(times), 21.5),
    "noisy": lambda chance, times: 20 + _noise(chance, times),
    "coarse": lambda chance, times: (20.2 + 0.2 * _slow(chance, times, DAY) + 0.03 * _noise(chance, times)).round(),
    "bursty": _bursts,
    "on_off": lambda chance, times: (
        running(times + 200 * _slow(chance, times, 9000)) * (400 + 6 * _noise(chance, times))
    ),
    "heavy_tailed": lambda chance, times: 20 + chance.standard_t(4, len(times)),
    "wandering": lambda chance, times: 20 + _slow(chance, times, 2 * DAY) + 0.05 * _noise(chance, times),
    "daily": lambda chance, times: 20 + 5 * _sun(times) + 0.2 * _noise(chance, times),
    "daily_job": lambda chance, times: 5 + 0.3 * _noise(chance, times) + 60 * (abs(times % DAY - 36_000) < 600),
    "weekly": lambda chance, times: 10 + 30 * _working_hours(times) + _noise(chance, times),
    "on_change": lambda chance, times: (20 + 2 * _sun(times) + 0.5 * _slow(chance, times, DAY / 2)).round(1),
    "counter": lambda chance, times: np.cumsum(chance.poisson(3 + 2 * _sun(times))).astype(float),
}


def healthy(shape: str, days: float, period: float = 60.0, seed: int = 0) -> Readings:
    times = START + np.arange(0, days * DAY, period, dtype=np.float64)
    values = SHAPES[shape](np.random.default_rng(seed), times)
    readings = Readings(shape, ("value",), times, values[:, None])
    return readings[np.diff(values, prepend=np.inf) != 0] if shape == "on_change" else readings


# For each fault: the healthy shape that it occurs in, and how it changes the values from its start on.
Break = Callable[[np.random.Generator, Floats, Floats], Floats]
FAULTS: dict[str, tuple[str, Break]] = {
    "spike": ("noisy", lambda chance, times, values: values + 12 * (times == times[0])),
    "level_shift": ("noisy", lambda chance, times, values: values + 2),
    "shift_in_a_cycle": ("daily", lambda chance, times, values: values + 3),
    "slow_ramp": ("noisy", lambda chance, times, values: values + 3 * (times - times[0]) / DAY),
    "more_noise": ("daily", lambda chance, times, values: values + 0.5 * _noise(chance, times)),
    "less_noise": ("noisy", lambda chance, times, values: 20 + (values - 20) / 4),
    "stuck": ("daily", lambda chance, times, values: np.full(len(times), values[0])),
    "missing_cycle": ("on_off", lambda chance, times, values: values * (times > times[0] + 6000)),
    "short_cycle": ("on_off", lambda chance, times, values: running(times, 800) * (400 + 6 * _noise(chance, times))),
    "noon_at_night": ("daily", lambda chance, times, values: values + 4.5 * (1 - _sun(times)) * (_sun(times) < 0.9)),
}


def broken(fault: str, at_day: float, days: float, period: float = 60.0, seed: int = 0) -> Readings:
    shape, change = FAULTS[fault]
    readings = healthy(shape, days, period, seed)
    after = readings.times >= START + at_day * DAY
    chance = np.random.default_rng(seed + 1000)
    readings.values[after, 0] = change(chance, readings.times[after], readings.values[after, 0])
    return readings
