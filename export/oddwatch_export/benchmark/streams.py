"""The VAE4AS paper's Table I: streams with drift and anomalous sequences."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats
from oddwatch_export.metrics import Mask

Source = Callable[[np.random.Generator, int], Floats]  # draws this many vectors


@dataclass(frozen=True)
class Concept:
    normal: Source
    anomalous: Source


@dataclass(frozen=True)
class DriftStream:
    length: int
    drifts: tuple[int, ...]  # at each, the other concept takes over
    sequences: tuple[int, ...]  # where each anomalous sequence starts
    sequence_length: int
    concepts: tuple[Concept, Concept]
    drift_window: int = 1000
    training_window: int = 2000

    def concept_at(self, row: int) -> Concept:
        return self.concepts[sum(row >= drift for drift in self.drifts) % 2]

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Mask]:
        """The vectors, and which are anomalous."""
        spans = itertools.pairwise((0, *self.drifts, self.length))
        vectors = np.concatenate([self.concept_at(start).normal(rng, stop - start) for start, stop in spans])
        truth = np.zeros(self.length, bool)
        for start in self.sequences:
            rows = slice(start, start + self.sequence_length)
            vectors[rows], truth[rows] = self.concept_at(start).anomalous(rng, self.sequence_length), True
        return vectors, truth


def _region(low: tuple[float, float], high: tuple[float, float], inside: Callable[[Floats, Floats], Mask]) -> Source:
    def draw(rng: np.random.Generator, count: int) -> Floats:
        found = np.empty((0, 2))
        while len(found) < count:
            points = rng.uniform(low, high, (10_000, 2))
            found = np.concatenate([found, points[inside(*points.T)]])
        return found[:count]

    return draw


def _sea(normal_from: float, anomalous_to: float) -> Concept:
    box = (0, 0), (10, 10)  # the table says [0, 1], but its sums cannot be reached in that range
    return Concept(_region(*box, lambda x, y: x + y >= normal_from), _region(*box, lambda x, y: x + y <= anomalous_to))


def _sine(above: float, below: float) -> Concept:
    box = (0, -1), (np.pi, 1)
    return Concept(_region(*box, lambda x, y: y > np.sin(x) + above), _region(*box, lambda x, y: y < np.sin(x) - below))


def _disc(centre: float, radius: float) -> Source:
    return _region((0, 0), (1, 1), lambda x, y: np.hypot(x - centre, y - centre) <= radius)


def _vibration(mean: float, deviation: float) -> Source:
    return lambda rng, count: rng.normal(mean, deviation, (count, 10))


_CIRCLES = Concept(_disc(0.6, 0.2), _disc(0.2, 0.2)), Concept(_disc(0.6, 0.1), _disc(0.2, 0.15))
_VIBRATIONS = Concept(_vibration(0, 1), _vibration(5, 1)), Concept(_vibration(3, 1), _vibration(0, 0.5))
GENERATED = {
    "Sea": DriftStream(15_000, (5000, 10_000), (2000, 7000, 12_000), 100, (_sea(10, 3), _sea(15, 4))),
    "Sine": DriftStream(30_000, (10_000, 20_000), (5000, 15_000, 25_000), 50, (_sine(0.5, 1), _sine(0, 1.1))),
    "Circle": DriftStream(15_000, (5000, 10_000), (3000, 8000, 13_000), 200, _CIRCLES),
    "Vib": DriftStream(22_500, (7500, 15_000), (3000, 9000, 17_000), 200, _VIBRATIONS),
}


def recorded(folder: Path) -> dict[str, DriftStream]:
    """Wafer and Fraud, drawn with replacement from the rows of wafer.tsv and fraud.csv."""
    wafer, fraud = _table(folder / "wafer.tsv", "\t", 0), _table(folder / "fraud.csv", ",", 1)
    wafers = _scaled(wafer[:, 1:], wafer[:, 0] == -1, 0.5)
    payments = _scaled(fraud[:, 1:-1], fraud[:, -1] == 1, 0.1)
    return {
        "Wafer": DriftStream(5000, (2500,), (1500, 4000), 50, wafers, 200, 1000),
        "Fraud": DriftStream(6100, (3050,), (2000, 5050), 200, payments, 200, 1000),
    }


def _table(path: Path, separator: str, header: int) -> Floats:
    try:
        return np.loadtxt(path, delimiter=separator, skiprows=header, quotechar='"', encoding="utf-8-sig", ndmin=2)
    except (OSError, ValueError) as error:
        raise OddwatchError(f"Cannot read {path}: {error}. See `oddwatch-export benchmark vae4as --help`.") from error


def _scaled(vectors: Floats, anomalous: Mask, normal_factor: float) -> tuple[Concept, Concept]:
    if anomalous.all() or not anomalous.any():
        raise OddwatchError("Wafer and Fraud each need rows of both classes. See `benchmark vae4as --help`.")

    def source(rows: Mask, factor: float) -> Source:
        return lambda rng, count: factor * rng.choice(vectors[rows], count)

    before = Concept(source(~anomalous, 1), source(anomalous, 1))
    return before, Concept(source(~anomalous, normal_factor), source(anomalous, 0.95))
