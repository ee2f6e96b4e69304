"""Which of OeSNN's settings a search may move, and how far."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from oddwatch.common.readings import Floats
from oddwatch_export.benchmark.paper_oesnn import Settings


@dataclass(frozen=True)
class Range:
    """Maps the colony's 0 to 1 onto a setting. Whole bounds give whole values, others three digits."""

    low: float
    high: float
    by_ratio: bool = False

    def value(self, share: float) -> float:
        low, high = self.low, self.high
        value = low * (high / low) ** share if self.by_ratio else low + share * (high - low)
        return round(value) if isinstance(low, int) else float(f"{value:.3g}")

    def share(self, value: float) -> float:
        low, high, value = self.low, self.high, min(max(value, self.low), self.high)
        return math.log(value / low) / math.log(high / low) if self.by_ratio else (value - low) / (high - low)


Space = Mapping[str, Range]

_WINDOW = {"window": Range(10, 2000, by_ratio=True), "epsilon": Range(1.0, 10.0, by_ratio=True)}
_NETWORK = {"similarity": Range(0.0, 1.0), "modulation": Range(0.05, 0.95), "threshold": Range(0.05, 0.99)}
_REST = {
    "correction": Range(0.0, 1.0),
    "following": Range(0.0, 1.0),
    "inputs": Range(4, 20),
    "outputs": Range(4, 50),
    "memory": Range(1, 4096, by_ratio=True),
}

# The seed is never searched, since that would only fit chance.
SEARCH_SETS: dict[str, Space] = {"window": _WINDOW, "network": _WINDOW | _NETWORK, "all": _WINDOW | _NETWORK | _REST}


def settings_at(point: Floats, space: Space, base: Settings) -> Settings:
    return replace(base, **{name: span.value(share) for (name, span), share in zip(space.items(), point, strict=True)})


def point_of(settings: Settings, space: Space) -> Floats:
    return np.array([span.share(getattr(settings, name)) for name, span in space.items()])
