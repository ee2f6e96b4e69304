"""Turns a waveform into a few channels about once a second. The samples themselves are not kept."""

import itertools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oddwatch.common.readings import FAILED, Floats
from oddwatch.common.rules import SHAFT
from oddwatch.decode.limits import LARGEST, MAX_DEPTH, Dropped
from oddwatch.decode.vocabulary import words

FEWEST = 128  # samples make an array a waveform
ENOUGH = 1000  # samples for a reading, if the rate is not known
APART = 0.5  # seconds; a block that comes this long after the last is not waiting for others
MOST_AXES = 6
MOST_SENDERS = 1024
EDGES = np.array([0, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1])  # of the bands, as shares of half the rate
RATES = ("rate", "sample rate", "sampling rate", "samplerate", "rate hz", "sample rate hz", "fs", "odr", "hz")
BAD_SAMPLES = "a waveform with samples that are not numbers, or with rows of different lengths"
TOO_MANY_AXES = f"over {MOST_AXES} waveforms in one message"

Axes = dict[str, Floats]  # by the start of their channels' names


def features(axes: Axes, rate: float | None) -> dict[str, float]:
    """Each band is the RMS of its part of the spectrum, and the envelope's is that of the upper half's loudness."""
    hertz = [f"{edge * rate / 2:.0f}" for edge in EDGES] if rate else []
    bands = [f"band_{low}_{high}hz" for low, high in itertools.pairwise(hertz)] or [
        f"band_{n}" for n in range(1, len(EDGES))
    ]
    names, found = ("rms", "peak", "crest", "kurtosis", *bands, "envelope"), dict[str, float]()
    for prefix, samples in axes.items():
        values = _figures(samples - samples.mean()) if abs(samples).max() <= LARGEST else [FAILED] * len(names)
        found |= {prefix + name: float(f"{value:.5g}") for name, value in zip(names, values, strict=True)}
    loudest = max(axes, key=lambda prefix: found[f"{prefix}rms"] if found[f"{prefix}rms"] < FAILED else -1)
    return found | {SHAFT: float(f"{_shaft(axes[loudest]) * (rate or 1000):.4g}")}


def _figures(wave: Floats) -> list[float]:
    count, squares = len(wave), wave * wave
    power, peak = squares.mean(), math.sqrt(squares.max())
    if not power:
        return [0.0] * (4 + len(EDGES))
    window = np.hanning(count)  # or a strong tone would leak into every band
    spectrum = np.fft.rfft(wave * window)
    energy = (spectrum.real**2 + spectrum.imag**2) * (2 / (count * (window @ window)))
    bands = np.sqrt(np.add.reduceat(energy, (EDGES[:-1] * len(energy)).astype(int)))
    upper = spectrum[len(spectrum) // 2 :]
    loudness = abs(np.fft.ifft(upper)) * (2 * len(upper) / count)
    weights = np.hanning(len(upper))
    swing = loudness - weights * (loudness @ weights) / (weights @ weights)
    envelope = math.sqrt(swing @ swing / (weights @ weights))
    return [math.sqrt(power), peak, peak / math.sqrt(power), ((squares / power) ** 2).mean(), *bands, envelope]


def _shaft(samples: Floats) -> float:
    """The lowest tone that stands out, in cycles a sample. A harmonic may be louder. 0 if there is no tone."""
    if not abs(samples).max() <= LARGEST:
        return 0.0
    height = abs(np.fft.rfft((samples - samples.mean()) * np.hanning(len(samples))))[: len(samples) // 4]
    inner = height[2:-1]
    tones = (inner > height[1:-2]) & (inner >= height[3:]) & (inner > max(8 * np.median(height), inner.max() / 4))
    if not tones.any():
        return 0.0
    at = int(tones.argmax()) + 2
    before, top, after = height[at - 1 : at + 2]
    return float(at + 2 * (after - before) / (before + 2 * top + after)) / len(samples)


@dataclass
class _Gathered:
    time: float = -math.inf
    blocks: list[Axes] = field(default_factory=list)


class Gatherer:
    """Joins blocks that follow one another closely, until they make about a second."""

    def __init__(self) -> None:
        self._senders: dict[Hashable, _Gathered] = {}

    def add(self, sender: Hashable, axes: Axes, rate: float | None, time: float) -> dict[str, float] | None:
        if sender not in self._senders and len(self._senders) >= MOST_SENDERS:
            del self._senders[next(iter(self._senders))]
        gathered = self._senders.setdefault(sender, _Gathered())
        is_apart, gathered.time = not 0 <= time - gathered.time <= APART, time
        if is_apart or (gathered.blocks and gathered.blocks[0].keys() != axes.keys()):
            gathered.blocks.clear()
        gathered.blocks.append(axes)
        count = sum(max(map(len, block.values())) for block in gathered.blocks)
        if not is_apart and count < min(0.9 * (rate or ENOUGH), 8 * ENOUGH):
            return None
        blocks, gathered.blocks = gathered.blocks, []
        return features({prefix: np.concatenate([block[prefix] for block in blocks]) for prefix in axes}, rate)


def take_waveforms(document: Any, prefix: str = "", depth: int = 1) -> Axes:
    """Take the long arrays out of a document: of samples, or of rows with a sample for each axis."""
    axes: Axes = {}
    for key, value in list(document.items()) if type(document) is dict and depth <= MAX_DEPTH else ():
        if found := as_axes(value, f"{prefix}{key}.") or take_waveforms(value, f"{prefix}{key}.", depth + 1):
            axes |= found
            if type(value) is list:
                del document[key]
    if len(axes) > MOST_AXES:
        raise Dropped(TOO_MANY_AXES)
    return axes


def as_axes(value: Any, prefix: str = "") -> Axes:
    if type(value) is not list or not value:
        return {}
    first = value[0]
    is_nested = type(first) is list and bool(first)
    if max(len(value), len(first) if is_nested else 0) < FEWEST or type(first[0] if is_nested else first) not in (
        int,
        float,
    ):
        return {}
    try:
        samples = np.array(value, float)
    except (ValueError, TypeError, OverflowError):
        raise Dropped(BAD_SAMPLES) from None
    if samples.ndim == 1:
        return {prefix: samples}
    columns = samples.T if len(samples) >= FEWEST else samples
    if len(columns) > MOST_AXES:
        raise Dropped(TOO_MANY_AXES)
    return _named(columns, prefix)


def _named(columns: Floats, prefix: str) -> Axes:
    names = [f"{prefix}{axis}." for axis in "xyzuvw"] if len(columns) > 1 else [prefix]
    return dict(zip(names, columns, strict=False))


def take_rate(leaves: dict[str, Any]) -> float | None:
    """Take the sample rate out of a message's other fields."""
    for name, value in leaves.items():
        if words(name.rpartition(".")[2]) in RATES and type(value) in (int, float) and 1 <= value <= 1e7:
            del leaves[name]
            return float(value)
    return None


class SampleLines:
    """A serial port that prints a line for each sample, with a number for each axis."""

    def __init__(self, rate: float, drop: Callable[[str], object]) -> None:
        self._rate, self._drop = rate, drop
        self._lines: list[bytes] = []

    def add(self, lines: list[bytes]) -> list[dict[str, float]]:
        """A reading for each second of samples."""
        self._lines += filter(None, lines)
        found, count = [], round(self._rate)
        while len(self._lines) >= count:
            second, self._lines = self._lines[:count], self._lines[count:]
            if (samples := self._parse(second)) is None:
                self._drop(f"lines that are not up to {MOST_AXES} numbers, on a port with a sample_rate")
            else:
                axes = _named(samples.T, "")
                found.append(features(axes, self._rate))
        return found

    def _parse(self, lines: list[bytes]) -> Floats | None:
        """A few damaged lines are skipped. A first column that only rises is a clock."""
        rows = [line.replace(b",", b" ").replace(b";", b" ").split() for line in lines]
        width = sorted(map(len, rows))[len(rows) // 2]
        numbers = [values for row in rows if len(row) == width and (values := _numbers(row))]
        if len(numbers) < 0.9 * len(lines):
            return None
        samples = np.array(numbers)
        samples = samples[:, int(width > 1 and (np.diff(samples[:, 0]) >= 0).all() and np.ptp(samples[:, 0]) > 0) :]
        return samples if samples.shape[1] <= MOST_AXES else None


def _numbers(row: list[bytes]) -> list[float]:
    try:
        return list(map(float, row))
    except ValueError:
        return []
