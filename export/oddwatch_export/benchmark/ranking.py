"""The paper's two ways to rank alternatives (rows) across criteria (columns, on each of which more is better)."""

import numpy as np
from numpy.typing import ArrayLike

from oddwatch.common.readings import Floats


def weighted_sum(table: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """The criteria must share a scale. Weights are equal unless given."""
    return np.asarray(np.average(np.asarray(table, float), axis=1, weights=weights))  # type: ignore[arg-type]


def topsis(table: ArrayLike, weights: ArrayLike = 1.0) -> Floats:
    """Closeness to the ideal: 1 for a row that is best at everything, 0 for one that is worst at everything."""
    values = np.asarray(table, float)
    lengths = np.linalg.norm(values, axis=0)
    scaled = values / np.where(lengths > 0, lengths, 1) * np.asarray(weights)
    from_best = np.linalg.norm(scaled - scaled.max(axis=0), axis=1)
    from_worst = np.linalg.norm(scaled - scaled.min(axis=0), axis=1)
    apart = from_best + from_worst
    return np.asarray(np.divide(from_worst, apart, out=np.ones(len(values)), where=apart > 0))
