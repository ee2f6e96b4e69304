"""A network's last layer, solved exactly. Solved again without each stretch of history, it gives honest errors."""

from dataclasses import dataclass

import numpy as np

from oddwatch.common.readings import Floats

FOLDS = 5
RIDGE = 1e-4  # for each step; it keeps channels that repeat one another from getting huge weights


@dataclass(frozen=True)
class Readout:
    weights: Floats  # [feature, target]
    errors: Floats  # [step, target], each from weights that were solved without that step's stretch


def solve(features: Floats, targets: Floats, folds: int = FOLDS) -> Readout:
    parts = list(zip(np.array_split(features, folds), np.array_split(targets, folds), strict=True))
    products, crossed = np.array([x.T @ x for x, _ in parts]), np.array([x.T @ y for x, y in parts])
    whole = products.sum(0) + RIDGE * len(features) * np.eye(features.shape[1])
    without = np.linalg.solve(whole - products, crossed.sum(0) - crossed)
    errors = np.concatenate([y - x @ weights for (x, y), weights in zip(parts, without, strict=True)])
    return Readout(np.linalg.solve(whole, crossed.sum(0)), errors)
