"""Tells measurements from what only looks like one: codes, lone glitches, running totals and angles that wrap."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors.signal import DAY, STEPS

LEAP = 20.0  # ordinary steps
WILD = 12.0  # widths of the usual range, outside it
GLITCH_KEPT = 30 * DAY
RISES = 8  # without a fall make a total
WRAPS = 3  # make an angle
RESET_EVERY = 0.8 * DAY  # at the most; a level that empties more often is a cycle

# The digits of what devices send for "no reading": rows of nines, and the ends of 16 and 32 bits.
CODES = np.array([999, 9999, 99_999, 999_999, 2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1], float)
POWER_ON = (85.0, 185.0)  # a DS18B20 that has not measured yet, in °C and °F
OVERLOAD = 9.9e37  # of bench instruments; the largest 32-bit float lies past it
TURN = 360.0
ACROSS = 30  # readings in a row that may lie across the end of a turn before they count as a leap

MEASUREMENT, TOTAL, ANGLE, SWITCH, SPEED = range(5)  # only a measurement is judged

SCREEN = np.dtype(
    [
        ("asked_for", "i8"),  # the config says to judge it, whatever it looks like
        ("role", "i8"),  # SPEED, or SWITCH if a rule names it: it is one for as long as it only gives 0 and 1
        ("in_between", "i8"),
        ("kind", "i8"),
        ("rises", "i8"),
        ("falls", "i8"),  # other than a total's resets
        ("reset_at", "f8"),  # the channel's age
        ("lowest", "f8"),
        ("highest", "f8"),
        ("across", "i8"),  # readings in a row that would be a small step, were it an angle
        ("wraps", "i8"),  # times that it has come back from there
        ("wild", "i8"),  # the latest reading was
        ("before", "f8"),
        ("leapt_to", "f8"),
        ("lasted", "i8"),  # the latest reading shows that the wild one before it was real
        ("suspect_until", "f8"),  # the age up to which a wild reading waits for a second one
    ]
)


@step
def is_glitch(screen: Any, signal: Any, value: float) -> bool:
    """Whether to leave a reading out: a code, or the first wild one of a probe that has glitched before."""
    was_wild, screen.wild = screen.wild, 0
    screen.lasted = was_wild and abs(value - screen.before) > abs(screen.leapt_to - screen.before) / WILD
    if was_wild and not screen.lasted:
        screen.suspect_until = signal.age + GLITCH_KEPT
        return False
    leap, pace = abs(value - signal.value), LEAP * max(signal.step, signal.averages[STEPS] * (signal.unusual_for > 0))
    if leap <= pace and signal.count:
        return False
    low, high = (signal.low, signal.high) if signal.history else (signal.value, signal.value)
    outside = max(min(low, signal.value) - value, value - max(high, signal.value))
    if outside > 0 and leap > abs(value) / 10 and _is_code(value):
        return True
    lively = 10 * signal.changes > signal.count  # or else it is a switch, or something that is used in bursts
    if was_wild or not lively or outside <= WILD * (high - low if signal.history else pace):
        return False
    screen.wild, screen.before, screen.leapt_to = 1, signal.value, value
    return bool(signal.age < screen.suspect_until)


@step
def _is_code(value: float) -> bool:
    if value in POWER_ON or value == -99 or abs(value) >= OVERLOAD:
        return True
    if -99 < value < 300:  # 99.9 and 65.535 are ordinary values
        return False
    for scale in (1.0, 10.0, 100.0, 1000.0):
        for code in CODES:
            if abs(abs(value) * scale - code) < 0.01:
                return True
    return False


@step
def note_course(screen: Any, signal: Any, value: float) -> bool:
    """Take in a reading before the signal does. False if it should wait, as it may be an angle that has wrapped."""
    screen.in_between |= value != 0 and value != 1
    if not signal.count:
        screen.lowest = screen.highest = value
        screen.reset_at = -np.inf
        return True
    screen.lowest, screen.highest = min(screen.lowest, value), max(screen.highest, value)
    change = value - signal.value
    if change > 0:
        screen.rises += 1
    elif change < 0:
        is_reset = 0 <= value < signal.value / 10 and signal.age - screen.reset_at > RESET_EVERY
        screen.falls += not is_reset
        screen.reset_at = signal.age
    if (
        TURN - abs(change) < min(LEAP * signal.step, TURN / 4)
        and _is_in_turn(screen, 1.0)
        and signal.rest_mark == -np.inf
    ):
        screen.across += 1
        return bool(screen.across > ACROSS or is_angle(screen))
    screen.wraps += screen.across > 0
    screen.across = 0
    return True


@step
def _is_in_turn(screen: Any, slack: float) -> bool:
    """Whether its values lie in 0 to 360 or in -180 to 180, and reach to within this share of the turn's ends."""
    start = 0.0 if screen.lowest >= 0 else -TURN / 2
    return bool(0 <= screen.lowest - start <= slack * TURN and 0 <= start + TURN - screen.highest <= slack * TURN)


@step
def is_angle(screen: Any) -> bool:
    return bool(screen.wraps >= WRAPS and _is_in_turn(screen, 0.01))


@step
def follow_kind(screen: Any) -> None:
    is_total = screen.rises >= RISES and not screen.falls
    if screen.asked_for:
        screen.kind = MEASUREMENT
    elif screen.role == SPEED or (screen.role == SWITCH and not screen.in_between):
        screen.kind = screen.role
    else:
        screen.kind = TOTAL if is_total else ANGLE if is_angle(screen) else MEASUREMENT
