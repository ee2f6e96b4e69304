"""How far a channel's present state lies from every state that it has been in.

The state is its level at four time scales. Prototypes cover the past states evenly: a new one takes the place of one of
the closest pair. Novelty learns from faults too, so it tells what is new; other views tell what is still wrong.
"""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.common.text import duration
from oddwatch.detectors.detector import NO_SCORE, Caution, Detector, Measure, Sighting, View, Words
from oddwatch.detectors.signal import STEPS

SIZE = 4  # the first of the moving averages
CAPACITY = 64
FIRST_SCORE = 100  # readings; before that everything is new
LASTING = 500  # readings of a gross fault, after which it is no longer learned
ROUND = 8  # readings; each round's oddest state is learned a round later, so that a fault cannot hide behind its start
NOISE = 2.0  # a distance of this many ordinary steps is never new

STATE = np.dtype(
    [
        ("prototypes", "f8", (SIZE, CAPACITY)),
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
def observe(own: Any, signal: Any, scores: Floats) -> None:
    own.seen += 1
    if own.seen % ROUND == 0:
        # A gross fault that lasts would spread the prototypes thin.
        if own.oddness[1] > own.spacing and not (signal.passing and signal.unusual_for > LASTING):
            _add(own)
        for feature in range(SIZE):
            own.oddest[1, feature] = own.oddest[0, feature]
        own.oddness[1], own.oddness[0] = own.oddness[0], 0.0
    squared = _nearest(own, signal.averages, own.count)
    if squared > own.oddness[0]:
        own.oddness[0] = squared
        for feature in range(SIZE):
            own.oddest[0, feature] = signal.averages[feature]
    scores[0] = np.sqrt(squared) if own.seen > FIRST_SCORE else NO_SCORE


@step
def review(own: Any, signal: Any, usual: Floats, least: Floats) -> None:
    least[0] = max(2.2 * signal.resolution, NOISE * signal.averages[STEPS + 1])


@step
def _nearest(own: Any, state: Floats, count: int) -> float:
    """The squared distance to the nearest of the first `count` prototypes."""
    known, distances = own.prototypes, own.distances
    a, b, c, d = state[0], state[1], state[2], state[3]
    for i in range(CAPACITY):
        distances[i] = (known[0, i] - a) ** 2 + (known[1, i] - b) ** 2 + (known[2, i] - c) ** 2 + (known[3, i] - d) ** 2
    # Squared distances sort as their bits do, and a minimum of integers compiles to vector instructions.
    least = np.float64(np.inf).view(np.int64)
    for i in range(count):
        least = min(least, np.float64(distances[i]).view(np.int64))
    return float(np.int64(least).view(np.float64))


@step
def _add(own: Any) -> None:
    if _nearest(own, own.oddest[1], own.count) <= own.spacing:
        return
    place = own.count if own.count < CAPACITY else own.closest
    own.count = min(own.count + 1, CAPACITY)
    for feature in range(SIZE):
        own.prototypes[feature, place] = own.oddest[1, feature]
    if own.count == CAPACITY:
        own.spacing = np.inf
        for i in range(1, CAPACITY):
            squared = _nearest(own, own.prototypes[:, i], i)
            if squared < own.spacing:
                own.spacing, own.closest = squared, i


def say(seen: Sighting) -> Words:
    """The state is new because of how the channel came to its value or, if it has hardly moved, because of where."""
    _, _, recent, earlier = seen.signal["averages"][:SIZE]
    before, span = (recent, 16) if abs(seen.value - recent) > abs(recent - earlier) else (earlier, 64)
    now, lately = seen.show(seen.value, before), duration(span * seen.signal["period"])
    if abs(seen.value - before) < seen.score:
        return Words(f"has stayed near {now} for about {lately}, which it has not done before")
    way = "risen" if seen.value > before else "fallen"
    course = f"has {way} to {now} from about {seen.show(before, seen.value)} over the last {lately}"
    return Words(f"{course}, which it has not done before")


# Its peaks hold past faults too, so on a quiet channel that reports slowly it needs no margin at all.
CAUTION = Caution(base=0.0, spread=0.0, wander=4.85, youth=0.0, unexplored=6.0, crowd=0.55, speed=1.8)

DETECTOR = Detector(
    name="novelty",
    version=1,
    views=(View("novelty", Measure.MOVEMENT, 64, echo=32, learns_faults=True, caution=CAUTION),),
    state=STATE,
    observe=observe,
    review=review,
    say=say,
)
