"""What every detector may know of a channel: its latest reading, its averages, its pace and its usual range."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step

DAY = 86_400.0
LARGEST = 1e100  # squares of larger values would overflow
VALUE_SPANS = (1, 4, 16, 64, 256)
STEP_SPANS = (8, 128)
AVERAGE_SPANS = np.array([*VALUE_SPANS, *STEP_SPANS])
STEPS = len(VALUE_SPANS)  # where the averages of the size of its steps begin
CONSTANT = 192  # readings with no change
CONTEXTS = 3  # see `detector.Context`
STATES = 8  # bands of a channel's range
UNKNOWN_STATE = -1
MODEL_SCORES = 5  # that the networks give a channel

SIGNAL = np.dtype(
    [
        # The latest reading.
        ("time", "f8"),
        ("value", "f8"),
        ("change", "f8"),
        ("seconds", "f8"),  # that it stands for; at least one, so that jitter in a fast stream is not a rhythm
        ("after_gap", "i8"),  # readings are missing before it, so how the value got here is unknown
        ("unusual_for", "i8"),  # readings in the open episode; 0 if there is none
        ("passing", "i8"),  # the open episode is young or came suddenly, so it is no wear
        ("excused", "i8"),  # the latest episode is over, and was faint or has been accepted
        ("states", "i8", CONTEXTS),  # whether it runs, and the band in which each other context expects it
        ("learning", "i8"),  # it may be taken as healthy
        ("partner_place", "f8"),  # its partner's value, in bins of that channel's range; NaN if there is none
        ("model_scores", "f8", MODEL_SCORES),  # NaN unless a model has a new score
        # All readings so far.
        ("count", "i8"),
        ("changes", "i8"),
        ("age", "f8"),  # seconds
        ("period", "f8"),
        ("jitter", "f8"),  # how far gaps lie from the period, on average
        ("averages", "f8", len(AVERAGE_SPANS)),
        ("resolution", "f8"),  # the smallest step seen; 0 until the value has changed
        ("step", "f8"),  # about the median of its recent changes
        ("cycle", "f8"),  # seconds, if a detector has found that it repeats regularly
        ("noise", "f8"),  # the lesser of two changes in a row, on average: a switch or a ramp is no noise
        ("pairings", "i8"),  # how often it has had a new partner
        # Its healthy readings, as of the last calibration.
        ("history", "i8"),  # readings
        ("low", "f8"),
        ("high", "f8"),
        ("middle", "f8"),
        ("rest_mark", "f8"),  # at or under this it is at rest; minus infinity if it does not rest
        ("typical_low", "f8"),  # what its short average reaches in half of all stretches
        ("typical_high", "f8"),
    ],
    align=True,
)


@step
def advance(signal: Any, time: float, value: float, longest_gap: float) -> None:
    """Take in a reading. A gap past `longest_gap` is an outage, and counts as one period."""
    gap, share = time - signal.time, 1 / min(max(signal.count, 1), 256)
    signal.seconds = max(gap if signal.count and 0 <= gap <= longest_gap else signal.period, 1.0)
    signal.period += (signal.seconds - signal.period) * share
    signal.jitter += (abs(signal.seconds - signal.period) - signal.jitter) * share
    signal.age += signal.seconds
    earlier = abs(signal.change)
    signal.change = value - signal.value if signal.count and not signal.after_gap else 0.0
    signal.time, signal.value = time, value
    signal.count += 1

    signal.states[0] = value > signal.rest_mark
    size, youth = abs(signal.change), 1 / signal.count
    signal.averages[0] = value
    # A sensor that reports on change sends most readings while it moves, so a value counts for as long as it stood.
    weight = min(signal.seconds / signal.period, 8.0)
    for i in range(1, len(AVERAGE_SPANS)):
        share = max((weight if 1 < i < STEPS else 1.0) / AVERAGE_SPANS[i], youth)
        signal.averages[i] += ((value if i < STEPS else size) - signal.averages[i]) * share
    if signal.learning:
        signal.noise += (min(size, earlier) - signal.noise) / min(signal.count, 1024)
    if size:
        _note_change(signal, size)


@step
def band(signal: Any, value: float) -> int:
    place = STATES * (value - signal.low) / (signal.high - signal.low)
    return UNKNOWN_STATE if np.isnan(place) else int(min(max(place, 0), STATES - 1))


@step
def _note_change(signal: Any, size: float) -> None:
    signal.changes += 1
    signal.resolution = min(size, signal.resolution) if signal.changes > 1 else size
    if signal.changes == 1 and signal.count > CONSTANT:
        # Nothing says how coarse the channel is, but a step of over a tenth of its value is not rounding.
        signal.resolution = min(size, max(abs(signal.value), size) / 10)
    pace = 1 + max(1 / 128, 2 / signal.changes)
    signal.step = min(max(size, signal.step / pace), signal.step * pace) if signal.changes > 2 else signal.resolution
