"""When a sensor or a channel is due: how long it may say nothing, and the hours at which it is always away."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors.signal import DAY

GAPS_TO_LEARN = 20
GAPS_TO_SILENCE = 5  # times the longest gap,
RECONNECT = 30.0  # and the seconds that a device needs to join its network again
SLOTS = 48  # of a day
SLOT = DAY / SLOTS
EITHER_SIDE = 3600.0  # of an absence counts as part of it, since dusk moves and clocks change
HABIT_KEPT = 8 * DAY

PRESENCE = [
    ("readings", "i8"),
    ("time", "f8"),
    ("first_time", "f8"),
    ("period", "f8"),
    ("longest_gap", "f8"),
    ("silent_after", "f8"),
    ("set_silent_after", "f8"),  # the user's; 0 if it is learned
    ("excused", "i8"),  # the next gap is not the sensor's doing
    ("silent_at", "i8"),  # the reading that ended the latest silence
    ("away_at", "f8", SLOTS),  # the latest absence in each part of the day, and the one on a day before that
    ("away_before", "f8", SLOTS),
]


@step
def heard(presence: Any, time: float) -> bool:
    """Learn from the gap that a reading ends. True if that was a silence."""
    gap, before = time - presence.time, presence.time
    presence.readings += 1
    presence.time = time
    if presence.readings == 1 or gap < 0 or presence.excused:
        presence.excused = 0
        if presence.readings == 1:
            presence.silent_after = presence.set_silent_after or np.inf
        presence.first_time = time if presence.readings == 1 else presence.first_time + gap
        return False
    silence = False
    if gap > presence.silent_after:
        silence = time > due(presence, before, presence.silent_after)
        note_absence(presence, before, time)
        # One long outage says nothing of a punctual sensor's pace. Two in a row do.
        is_pace = gap < EITHER_SIDE or _is_on_change(presence) or presence.silent_at == presence.readings - 1
        presence.silent_at = presence.readings
        if not (silence and is_pace):
            return silence
        gap = presence.silent_after / 2
    presence.period += (gap - presence.period) / min(presence.readings - 1, 256)
    presence.longest_gap = max(gap, presence.longest_gap * (1 - min(gap / (30 * DAY), 0.01)))
    if presence.set_silent_after:
        presence.silent_after = presence.set_silent_after
    elif presence.readings > GAPS_TO_LEARN:
        presence.silent_after = RECONNECT + GAPS_TO_SILENCE * presence.longest_gap
        if _is_on_change(presence) and time - presence.first_time < 8 * DAY:  # its quietest weekend may be yet to come
            presence.silent_after = max(presence.silent_after, min(30 * presence.longest_gap, 3 * DAY))
    return silence


@step
def _is_on_change(presence: Any) -> bool:
    return bool(presence.longest_gap > max(10.0, 3.5 * presence.period))


@step
def due(presence: Any, since: float, allowed: float) -> float:
    """When a gap that began at `since` becomes a silence. Hours at which it is always away do not count."""
    time = since
    for _ in range(0 if presence.set_silent_after else SLOTS):
        end = (np.floor(time / SLOT) + 1) * SLOT
        if not is_always_away(presence, time):
            if time + allowed <= end:
                break
            allowed -= end - time
        time = end
    return time + allowed


@step
def is_always_away(presence: Any, time: float) -> bool:
    """Whether it was away at this time of day on two recent days."""
    return bool(0 < time - presence.away_before[int(time // SLOT) % SLOTS] < HABIT_KEPT)


@step
def note_absence(presence: Any, start: float, end: float) -> None:
    """Only an absence of hours, which ended within the day, can be a habit."""
    if not EITHER_SIDE < end - start < DAY - 3 * EITHER_SIDE:
        return
    for slot in range(int((start - EITHER_SIDE) // SLOT), int((end + EITHER_SIDE) // SLOT) + 1):
        if slot * SLOT > presence.away_at[slot % SLOTS]:
            presence.away_before[slot % SLOTS] = presence.away_at[slot % SLOTS]
        presence.away_at[slot % SLOTS] = slot * SLOT
