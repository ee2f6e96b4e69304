"""How far a channel's present state lies from every state that it has been in.

The state is its level at four time scales. Prototypes cover the past states evenly: a new one takes the place of one of
the closest pair. Novelty learns from faults too, so it tells what is new; other views tell what is still wrong.
"""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats

SIZE = 4  # the first of the moving averages
CAPACITY = 64
FIRST_SCORE = 100  # readings; before that everything is new
ROUND = 8  # readings; each round's oddest state is learned a round later, so that a fault cannot hide behind its start

NOVELTY_STATE = np.dtype(
    [
        ("prototypes", "f8", (SIZE, CAPACITY)),
        ("born", "i8", CAPACITY),
        ("count", "i8"),
        ("closest", "i8"),  # one of the closest pair, and their squared distance
        ("spacing", "f8"),
        ("oddest", "f8", (2, SIZE)),  # of this round and of the last, and their squared distances
        ("oddness", "f8", 2),
        ("seen", "i8"),
        ("distances", "f8", CAPACITY),
    ],
    align=True,
)


@step
def score(novelty: Any, averages: Floats) -> float:
    """The distance to the nearest prototype, or infinity while there is none."""
    novelty.seen += 1
    if novelty.seen % ROUND == 0:
        if novelty.oddness[1] > novelty.spacing:
            _add(novelty)
        for feature in range(SIZE):
            novelty.oddest[1, feature] = novelty.oddest[0, feature]
        novelty.oddness[1], novelty.oddness[0] = novelty.oddness[0], 0.0
    squared = _nearest(novelty, averages, novelty.count)
    if squared > novelty.oddness[0]:
        novelty.oddness[0] = squared
        for feature in range(SIZE):
            novelty.oddest[0, feature] = averages[feature]
    return float(np.sqrt(squared))


@step
def score_as_of(novelty: Any, readings_ago: int) -> float:
    """What the last score would have been without the prototypes that were learned since."""
    squared = np.inf
    for i in range(novelty.count):
        if novelty.born[i] <= novelty.seen - readings_ago:
            squared = min(squared, novelty.distances[i])
    return float(np.sqrt(squared))


@step
def _nearest(novelty: Any, state: Floats, count: int) -> float:
    """The squared distance to the nearest of the first `count` prototypes."""
    known, distances = novelty.prototypes, novelty.distances
    a, b, c, d = state[0], state[1], state[2], state[3]
    for i in range(CAPACITY):
        distances[i] = (known[0, i] - a) ** 2 + (known[1, i] - b) ** 2 + (known[2, i] - c) ** 2 + (known[3, i] - d) ** 2
    # Squared distances sort as their bits do, and a minimum of integers compiles to vector instructions.
    least = np.float64(np.inf).view(np.int64)
    for i in range(count):
        least = min(least, np.float64(distances[i]).view(np.int64))
    return float(np.int64(least).view(np.float64))


@step
def _add(novelty: Any) -> None:
    if _nearest(novelty, novelty.oddest[1], novelty.count) <= novelty.spacing:
        return
    place = novelty.count if novelty.count < CAPACITY else novelty.closest
    novelty.count, novelty.born[place] = min(novelty.count + 1, CAPACITY), novelty.seen
    for feature in range(SIZE):
        novelty.prototypes[feature, place] = novelty.oddest[1, feature]
    if novelty.count == CAPACITY:
        novelty.spacing = np.inf
        for i in range(1, CAPACITY):
            squared = _nearest(novelty, novelty.prototypes[:, i], i)
            if squared < novelty.spacing:
                novelty.spacing, novelty.closest = squared, i
