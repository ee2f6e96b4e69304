"""How far a channel's present state lies from every state that it has been in.

The state is its level at four time scales and its roughness. Prototypes cover the past states evenly: a new one takes
the place of one of the closest pair.
"""

from typing import Any

import numpy as np

from oddwatch.detect.motion import STEPS
from oddwatch.jit import step
from oddwatch.readings import Floats

FEATURES = np.array([0, 1, 2, 3, STEPS])  # of the moving averages
SIZE = len(FEATURES)
CAPACITY = 64
ROUND = 16  # readings; each round's oddest state is learned a round later, so that a fault cannot hide behind its start

NOVELTY_STATE = np.dtype(
    [
        ("prototypes", "f8", (SIZE, CAPACITY)),
        ("weights", "f8", SIZE),
        ("count", "i8"),
        ("closest", "i8"),  # one of the closest pair, and their squared distance
        ("spacing", "f8"),
        ("oddest", "f8", (2, SIZE)),  # of this round and of the last
        ("oddness", "f8", 2),
        ("seen", "i8"),
        ("distances", "f8", CAPACITY),
    ],
    align=True,
)


@step
def _least(values: Floats, count: int) -> float:
    # Squared distances sort as their bits do, and a minimum of integers compiles to vector instructions.
    least = np.float64(np.inf).view(np.int64)
    for i in range(count):
        least = min(least, np.float64(values[i]).view(np.int64))
    return float(np.int64(least).view(np.float64))


@step
def _nearest(novelty: Any, a: float, b: float, c: float, d: float, e: float, count: int) -> float:
    known, weights = novelty.prototypes, novelty.weights
    for i in range(CAPACITY):
        novelty.distances[i] = (
            ((known[0, i] - a) * weights[0]) ** 2
            + ((known[1, i] - b) * weights[1]) ** 2
            + ((known[2, i] - c) * weights[2]) ** 2
            + ((known[3, i] - d) * weights[3]) ** 2
            + ((known[4, i] - e) * weights[4]) ** 2
        )
    return _least(novelty.distances, count)


@step
def score(novelty: Any, averages: Floats, learning: bool) -> float:
    """The distance to the nearest prototype, or infinity while there is none."""
    squared = _nearest(novelty, averages[0], averages[1], averages[2], averages[3], averages[STEPS], novelty.count)
    if not learning:
        novelty.oddness[0] = novelty.oddness[1] = 0.0
        return float(np.sqrt(squared))
    if squared > novelty.oddness[0]:
        novelty.oddness[0] = squared
        for feature in range(SIZE):
            novelty.oddest[0, feature] = averages[FEATURES[feature]]
    novelty.seen += 1
    if novelty.seen % ROUND == 0:
        if novelty.oddness[1] > novelty.spacing:
            _add(novelty)
        for feature in range(SIZE):
            novelty.oddest[1, feature] = novelty.oddest[0, feature]
        novelty.oddness[1], novelty.oddness[0] = novelty.oddness[0], 0.0
    return float(np.sqrt(squared))


@step
def _add(novelty: Any) -> None:
    known = novelty.prototypes
    place = novelty.count if novelty.count < CAPACITY else novelty.closest
    novelty.count = min(novelty.count + 1, CAPACITY)
    for feature in range(SIZE):
        known[feature, place] = novelty.oddest[1, feature]
    if novelty.count == CAPACITY:
        novelty.spacing = np.inf
        for i in range(1, CAPACITY):
            squared = _nearest(novelty, known[0, i], known[1, i], known[2, i], known[3, i], known[4, i], i)
            if squared < novelty.spacing:
                novelty.spacing, novelty.closest = squared, i
