"""How a channel moves: its level at five time scales, its changes, and the rhythm of its highs and lows."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.detectors.views import CYCLING, JUMP, LEVEL, NO_SCORE, NOISE, ROUGH, SHIFT, STAYS_HIGH, STAYS_LOW, STUCK

# The moving averages: five of the value, two of the size of its steps, one of the distance from its partner.
AVERAGE_SPANS = np.array([1, 4, 16, 64, 256, 8, 128, 32])
LEVELS, STEPS, DISAGREEMENT = 5, 5, 7
CONSTANT = 192  # readings with no change

MOTION = np.dtype(
    [
        ("count", "i8"),
        ("changes", "i8"),
        ("averages", "f8", len(AVERAGE_SPANS)),
        ("resolution", "f8"),  # the smallest step seen; 0 until the value has changed
        ("step", "f8"),  # about the median of its recent changes
        ("high_mark", "f8"),  # a cycle runs from one mark to the other and back
        ("low_mark", "f8"),
        ("is_high", "i8"),
        ("unchanged", "i8"),  # readings
        ("unchanged_seconds", "f8"),
        ("since_high", "f8"),  # seconds, as are the next three
        ("since_low", "f8"),
        ("this_cycle", "f8"),
        ("cycle", "f8"),
        ("irregularity", "f8"),  # how much cycles differ in length, as a share of it
    ],
    align=True,
)


@step
def observe(motion: Any, value: float, seconds: float, after_gap: bool, scores: Floats) -> None:
    """Take in a value that came `seconds` after the last."""
    averages = motion.averages
    change = value - averages[0] if motion.count else 0.0
    if after_gap:  # what it did meanwhile is unknown
        change = motion.since_high = motion.since_low = 0.0
    motion.count += 1
    youth = 1 / motion.count
    averages[0] = value
    for i in range(1, LEVELS):
        averages[i] += (value - averages[i]) * max(1 / AVERAGE_SPANS[i], youth)
    for i in range(LEVELS):
        scores[LEVEL + 2 * i], scores[LEVEL + 2 * i + 1] = averages[i], -averages[i]
    for i in range(2):
        averages[STEPS + i] += (abs(change) - averages[STEPS + i]) * max(1 / AVERAGE_SPANS[STEPS + i], youth)
    scores[ROUGH] = averages[STEPS]
    scores[JUMP], scores[JUMP + 1] = change, -change
    scores[SHIFT], scores[SHIFT + 1] = averages[1] - averages[3], averages[3] - averages[1]

    _note_change(motion, abs(change), seconds)
    if motion.changes:
        # Readings and seconds both count, so that neither a faster nor a sparser reporter looks stuck.
        scores[STUCK] = np.sqrt(motion.unchanged * motion.unchanged_seconds)
        scores[NOISE] = np.log(averages[STEPS + 1] + max(motion.step / 2, motion.resolution))
        scores[NOISE + 1] = -scores[NOISE]
    _follow_cycle(motion, seconds, scores)


@step
def _note_change(motion: Any, size: float, seconds: float) -> None:
    if size == 0:
        motion.unchanged += 1
        motion.unchanged_seconds += seconds
        return
    motion.unchanged, motion.unchanged_seconds = 0, 0.0
    motion.changes += 1
    motion.resolution = min(size, motion.resolution) if motion.changes > 1 else size
    if motion.changes == 1 and motion.count > CONSTANT:
        # Nothing says how coarse the channel is, but a step of over a tenth of its value is not rounding.
        motion.resolution = min(size, max(abs(motion.averages[0]), size) / 10)
    pace = 1 + max(1 / 128, 2 / motion.changes)
    motion.step = min(max(size, motion.step / pace), motion.step * pace) if motion.changes > 2 else motion.resolution


@step
def _follow_cycle(motion: Any, seconds: float, scores: Floats) -> None:
    if motion.high_mark <= motion.low_mark:
        scores[STAYS_HIGH] = scores[STAYS_LOW] = scores[CYCLING] = NO_SCORE
        return
    motion.since_high += seconds
    motion.since_low += seconds
    motion.this_cycle += seconds
    if motion.averages[1] <= motion.low_mark:
        motion.since_low, motion.is_high = 0.0, 0
    elif motion.averages[1] >= motion.high_mark:
        motion.since_high = 0.0
        if not motion.is_high:
            surprise = motion.this_cycle - motion.cycle
            motion.irregularity += (abs(surprise) / max(motion.this_cycle, motion.cycle) - motion.irregularity) / 8
            motion.cycle += surprise / 4 if motion.cycle else surprise
            motion.this_cycle, motion.is_high = 0.0, 1
    scores[STAYS_HIGH], scores[STAYS_LOW] = motion.since_low, motion.since_high
    scores[CYCLING] = 1 / motion.cycle if motion.cycle else NO_SCORE
