"""When a channel moves: how long since it changed, rested, was high and was low, and how long its cycles take."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.common.text import duration
from oddwatch.detectors.detector import NO_SCORE, NOT_READY, START_AGAIN, Detector, Measure, Sighting, View, Words
from oddwatch.detectors.signal import DAY

STUCK, STAYS_HIGH, STAYS_LOW, CYCLING, RUNS = range(5)
MARKS = 0.45  # of the way from the middle to the typical extremes
CYCLES = 8  # that must fit into the history
SHORTEST_STALL = 20  # readings
REGULAR = 0.25  # cycles that differ in length by less than this share

STATE = np.dtype(
    [
        ("high_mark", "f8"),  # a cycle runs from one mark to the other and back
        ("low_mark", "f8"),
        ("is_high", "i8"),
        ("unchanged", "i8"),  # readings
        ("unchanged_seconds", "f8"),
        ("since_rest", "f8"),  # seconds, as are the next four
        ("since_high", "f8"),
        ("since_low", "f8"),
        ("this_cycle", "f8"),
        ("cycle", "f8"),
        ("irregularity", "f8"),  # how much cycles differ in length, as a share of it
    ]
)


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    own.unchanged = 0 if signal.change else own.unchanged + 1
    own.unchanged_seconds = 0.0 if signal.change else own.unchanged_seconds + signal.seconds
    # Readings and seconds both count, so that neither a faster nor a sparser reporter looks stuck.
    scores[STUCK] = (
        np.sqrt(own.unchanged * min(own.unchanged_seconds, 2 * own.unchanged * signal.period))
        if signal.changes
        else NO_SCORE
    )
    if signal.value <= signal.rest_mark and signal.age > 4 * DAY:  # a rest is judged by the time of day from then on
        scores[STUCK] = min(scores[STUCK], 0.0)
    rests = signal.rest_mark > -np.inf
    own.since_rest = own.since_rest + signal.seconds if rests and signal.value > signal.rest_mark else 0.0
    scores[RUNS] = own.since_rest if rests else NO_SCORE
    if own.high_mark <= own.low_mark:
        scores[STAYS_HIGH] = scores[STAYS_LOW] = scores[CYCLING] = NO_SCORE
        return
    if signal.after_gap:
        own.since_high = own.since_low = 0.0
    own.since_high += signal.seconds
    own.since_low += signal.seconds
    own.this_cycle += signal.seconds
    if signal.averages[1] <= own.low_mark:
        own.since_low, own.is_high = 0.0, 0
    elif signal.averages[1] >= own.high_mark:
        own.since_high = 0.0
        if not own.is_high:
            surprise = own.this_cycle - own.cycle
            own.irregularity += (abs(surprise) / max(own.this_cycle, own.cycle) - own.irregularity) / 8
            own.cycle += surprise / 4 if own.cycle else surprise
            own.this_cycle, own.is_high = 0.0, 1
            signal.cycle = own.cycle if own.irregularity < REGULAR else 0.0
    scores[STAYS_HIGH], scores[STAYS_LOW] = own.since_low, own.since_high
    scores[CYCLING] = 1 / own.cycle if own.cycle else NO_SCORE


@step
def review(own: Any, signal: Any, usual: Floats, least: Floats) -> None:
    least[STUCK] = SHORTEST_STALL * np.sqrt(signal.period)
    repeated = CYCLES * max(usual[STAYS_HIGH], usual[STAYS_LOW]) < signal.age
    least[STAYS_HIGH] = least[STAYS_LOW] = 3 * SHORTEST_STALL * signal.period if repeated else NOT_READY
    least[RUNS] = (
        3 * SHORTEST_STALL * signal.period
        if 0 < CYCLES * usual[RUNS] < signal.age and signal.age > 2 * DAY
        else NOT_READY
    )
    if signal.history and _place_marks(own, signal):
        least[STAYS_HIGH] = least[STAYS_LOW] = least[CYCLING] = START_AGAIN


@step
def _place_marks(own: Any, signal: Any) -> bool:
    """Whether they had to move. They stay while they can, since what was learned holds for them alone."""
    middle, least = signal.middle, signal.resolution / 100
    up, down = max(signal.typical_high - middle, least), max(middle - signal.typical_low, least)
    inside = middle - 0.8 * down < own.low_mark < own.high_mark < middle + 0.8 * up
    if inside and own.high_mark - own.low_mark > 0.25 * (up + down):
        return False
    own.high_mark, own.low_mark = middle + MARKS * up, middle - MARKS * down
    return True


def say(seen: Sighting) -> Words:
    usual = seen.usual[1]
    if seen.view.name == "stuck":
        lasted = float(seen.own["unchanged_seconds"])
        return Words(
            f"has not changed for {duration(lasted)}: it stays at {seen.show(seen.value)}", lasted=lasted, stuck=True
        )
    if seen.view.name == "cycling":
        quickest = duration(1 / max(usual, 1e-9))
        return Words(f"cycles every {duration(1 / seen.score)}, where it seldom takes under {quickest}")
    if seen.view.name == "runs":
        text = f"has not come to rest at {seen.show(seen.signal['low'])} for {duration(seen.score)}"
        return Words(
            f"{text}, and is at {seen.show(seen.value)}; it usually does within {duration(usual)}", lasted=seen.score
        )
    way, mark = ("come down to", "low_mark") if seen.view.name == "stays_high" else ("risen to", "high_mark")
    text = f"has not {way} {seen.show(seen.own[mark])} for {duration(seen.score)}"
    return Words(f"{text}; it usually does within {duration(usual)}", lasted=seen.score)


DETECTOR = Detector(
    name="rhythm",
    version=1,
    views=(
        View("stuck", Measure.DURATION, 1, 3.0, clarity=10, patience=np.inf),
        View("stays_high", Measure.DURATION, 1, 3.5, clarity=6),
        View("stays_low", Measure.DURATION, 1, 3.5, clarity=6),
        View("cycling", Measure.RATIO, 128, 1.7, clarity=4),
        View("runs", Measure.DURATION, 1, 3.5, clarity=6, patience=np.inf),
    ),
    state=STATE,
    observe=observe,
    review=review,
    say=say,
)
