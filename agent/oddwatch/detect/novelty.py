"""How far a channel's present state lies from every state that it has been in.

The state is its level at four time scales and its roughness, all in the channel's own unit. Prototypes cover the past
states evenly: a new one takes the place of one of the closest pair. It learns from faults too, so it tells
what is new; other views tell what is still wrong.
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
        ("count", "i8"),
        ("born", "i8", CAPACITY),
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
def _measure(novelty: Any, a: float, b: float, c: float, d: float, e: float) -> None:
    known = novelty.prototypes
    for i in range(CAPACITY):
        novelty.distances[i] = (
            (known[0, i] - a) ** 2
            + (known[1, i] - b) ** 2
            + (known[2, i] - c) ** 2
            + (known[3, i] - d) ** 2
            + (known[4, i] - e) ** 2
        )


@step
def _least(novelty: Any, count: int) -> float:
    # Squared distances sort as their bits do, and a minimum of integers compiles to vector instructions.
    least = np.float64(np.inf).view(np.int64)
    for i in range(count):
        least = min(least, np.float64(novelty.distances[i]).view(np.int64))
    return float(np.int64(least).view(np.float64))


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
    _measure(novelty, averages[0], averages[1], averages[2], averages[3], averages[STEPS])
    squared = _least(novelty, novelty.count)
    if squared > novelty.oddness[0]:
        novelty.oddness[0] = squared
        for feature in range(SIZE):
            novelty.oddest[0, feature] = averages[FEATURES[feature]]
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
def _add(novelty: Any) -> None:
    known = novelty.prototypes
    _measure(
        novelty,
        novelty.oddest[1, 0],
        novelty.oddest[1, 1],
        novelty.oddest[1, 2],
        novelty.oddest[1, 3],
        novelty.oddest[1, 4],
    )
    if _least(novelty, novelty.count) <= novelty.spacing:
        return
    place = novelty.count if novelty.count < CAPACITY else novelty.closest
    novelty.count, novelty.born[place] = min(novelty.count + 1, CAPACITY), novelty.seen
    for feature in range(SIZE):
        known[feature, place] = novelty.oddest[1, feature]
    if novelty.count == CAPACITY:
        novelty.spacing = np.inf
        for i in range(1, CAPACITY):
            _measure(novelty, known[0, i], known[1, i], known[2, i], known[3, i], known[4, i])
            if _least(novelty, i) < novelty.spacing:
                novelty.spacing, novelty.closest = _least(novelty, i), i
