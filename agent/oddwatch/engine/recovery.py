"""Whether an episode is over: it must be calm, and seen healthy in a state in which it was wrong."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors.detector import Context
from oddwatch.detectors.signal import CONTEXTS, DAY, UNKNOWN_STATE
from oddwatch.engine.views import (
    CONTEXT_OF,
    COUNT,
    IS_CHANGE,
    IS_FIT,
    IS_TIMER,
    IS_WEAR,
    PATIENCE,
    QUICKEST,
    SPANS,
)

CALM_READINGS = 30.0  # in a row end an episode
LONGEST_CYCLE = 3 * 3600  # a regular cycle up to this long must also pass calmly
SLOW = 64  # readings; a view that looks back this far sees what lasts
CLOCK, PARTNER = int(Context.CLOCK), int(Context.PARTNER)
# Which of an episode's two spans a view answers to. A clear level outranks all slower views, a clear change only these.
FAMILY = IS_CHANGE.astype(np.int64)


@step
def is_worn(channel: Any) -> bool:
    worn = False
    for view in range(COUNT):
        worn |= IS_WEAR[view] and channel.views.episode_peaks[view] > channel.views.bar[view]
    return worn


@step
def is_misfit(channel: Any) -> bool:
    """Whether the episode is a faint one that rests on how the channels fit together, and on nothing quicker."""
    episode, views, fired = channel.episode, channel.views, False
    for view in range(COUNT):
        if views.episode_peaks[view] > views.bar[view]:
            if not IS_FIT[view] and (SPANS[view] <= 8 or IS_WEAR[view]):
                return False
            fired |= IS_FIT[view]
    return fired and not episode.sudden


@step
def is_calm(channel: Any) -> tuple[bool, float]:
    """Whether the views that the episode rests on are calm, and for how many readings they must be."""
    views, episode = channel.views, channel.episode
    calm, worn = True, is_worn(channel)
    tail = min(episode.wrong_readings / 10, 5 * CALM_READINGS, LONGEST_CYCLE / channel.signal.period)
    needed = max(CALM_READINGS, tail)  # a long fault has a long tail
    for view in range(COUNT):
        # Wear has dragged the other views' idea of health along, so they cannot say when it is mended.
        counts = IS_WEAR[view] if worn else SPANS[view] <= episode.spans[FAMILY[view]]
        counts &= PATIENCE[view] > DAY or not (IS_TIMER[view] and episode.spans[0] == 1)
        if counts and views.episode_peaks[view] > views.bar[view]:
            calm &= views.scores[view] <= views.edge[view]
    for view in range(COUNT if is_misfit(channel) else 0):  # it may be wrong in one state only, which any may show
        healthy_peak = 2 * views.edge[view] - views.bar[view]
        calm &= not (IS_FIT[view] and views.scores[view] > healthy_peak)
    return calm, needed


@step
def prove(channel: Any, calm: bool) -> bool:
    """Whether it has been seen healthy in a state in which it was wrong: a rest or a night is no recovery."""
    views, episode, proven = channel.views, channel.episode, True
    for view in range(COUNT):
        # An average over all states is calm too soon if only one of them is wrong.
        if CONTEXT_OF[view] == PARTNER and views.episode_peaks[view] > views.bar[view]:
            calm &= views.scores[QUICKEST[view]] <= max(views.record[QUICKEST[view]], channel.signal.step)
    for context in range(CONTEXTS):
        state = channel.signal.states[context]
        there = state != UNKNOWN_STATE and episode.states[context] >> state & 1
        episode.proof[context] = episode.proof[context] + there if calm else 0
        if episode.states[context] and (context != CLOCK or _is_by_the_clock(episode)):
            proven &= episode.proof[context] > min(episode.wrong_readings / 2, CALM_READINGS)
    return proven or is_worn(channel)


@step
def _is_by_the_clock(episode: Any) -> bool:
    """A partner says more of a machine's state than the time of day does."""
    return bool(episode.states[CLOCK] and not episode.states[PARTNER])


@step
def may_only_pause(channel: Any) -> bool:
    """Whether a calm episode should stay open until the point of its cycle at which it would show again."""
    views, episode, signal = channel.views, channel.episode, channel.signal
    spike = episode.spans[0] == 1 and episode.readings - episode.calm_readings <= 3
    if not spike and episode.calm_seconds / 1.2 < signal.cycle < LONGEST_CYCLE:
        return True
    for view in range(COUNT if not episode.loud_until and episode.readings < 5 * CALM_READINGS else 0):
        if SPANS[view] >= SLOW and views.record[view] < views.scores[view] and views.bar[view] < np.inf:
            return True  # a slow view that is still climbing may confirm what another saw faintly
    if is_misfit(channel) and episode.calm_seconds < min(DAY, signal.age / 14):
        return True
    lasted = signal.time - episode.opened_at
    by_the_clock = _is_by_the_clock(episode) and episode.spans[0] > 16
    return bool(by_the_clock and lasted - episode.calm_seconds > LONGEST_CYCLE and lasted < DAY + LONGEST_CYCLE)
