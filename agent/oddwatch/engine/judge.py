"""Holds a channel's scores against their bars, and sees when an episode opens, gets worse and is over."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import AVERAGE_SPANS, CONTEXTS, DAY, STEPS, UNKNOWN_STATE
from oddwatch.engine import layout
from oddwatch.engine.calibration import evidence, size
from oddwatch.engine.recovery import CALM_READINGS, FAMILY, PARTNER, SLOW, is_calm, is_worn, may_only_pause, prove
from oddwatch.engine.views import (
    CONTEXT_OF,
    COUNT,
    ECHOES,
    IS_CHANGE,
    IS_FIT,
    IS_GRADED,
    IS_LEVEL,
    IS_MODEL,
    IS_MOVEMENT,
    IS_SHAPE,
    IS_TIMER,
    IS_VALUE,
    LEARNS_FAULTS,
    OTHER_SIDE,
    QUICKEST,
    SIGNS,
    SPANS,
)

GROSS = 2.5  # height
CLEARLY = 1.3  # evidence
ONSET = 8  # readings in which one thing may go wrong
SETTLING = 60  # readings in which an episode shows how bad it is
AFTER_GAP = 16  # readings
BENEATH = 2.0  # the evidence that a young copy of a channel needs

LONGEST_SPAN = int(SPANS.max())

SETS_SPAN = IS_VALUE | ((IS_MOVEMENT | IS_MODEL) & (SIGNS == 0) & (SPANS <= 8))


@step
def judge(channel: Any) -> bool:
    """Follow the open episode or, if there is none, say whether some view is over its bar."""
    views, episode, signal = channel.views, channel.episode, channel.signal
    if episode.echoing:
        _mute_echoes(channel)
    if episode.open:
        _follow(channel)
        return False
    fired = restless = 0
    for view in range(COUNT):
        fired += views.scores[view] > views.bar[view]
        restless += views.scores[view] > views.edge[view]
    if not restless:
        episode.since = signal.time
        if signal.changes != 1 or not signal.change:  # a first change cannot be judged yet
            for i in range(len(AVERAGE_SPANS)):
                episode.averages[i] = signal.averages[i]
    return fired > 0


@step
def is_new_beneath(copy: Any, channel: Any) -> bool:
    """Whether a copy sees something clearly. It has seen little, so what is healthy for the channel never counts."""
    views = channel.views
    for view in range(COUNT if channel.episode.wrong_run > ONSET else 0):
        other = OTHER_SIDE[view]
        unhealthy = views.scores[view] > views.bar[view] or views.scores[other] > views.bar[other]
        if unhealthy and not LEARNS_FAULTS[view] and evidence(copy.views, view, copy.views.scores[view]) > BENEATH:
            return True
    return False


@step
def is_in_doubt(channel: Any) -> bool:
    """Whether it disagrees with its own partner or its baseline, so that no other should be judged by it."""
    return bool(channel.episode.open and (channel.episode.states[PARTNER] or is_worn(channel)))


@step
def begin(channel: Any) -> None:
    views, episode, signal = channel.views, channel.episode, channel.signal
    episode.open, episode.opened_at, episode.wake_at, signal.excused = 1, signal.time, SETTLING, 0
    episode.readings = episode.loud_until = episode.wrong_readings = episode.calm_readings = 0
    episode.wrong_run = episode.told_beneath = episode.came_back = episode.in_range = episode.excused_for = 0
    episode.depth = episode.height = episode.late_height = episode.furthest = episode.calm_seconds = episode.sudden = 0
    episode.early_height, episode.peak = -1.0, signal.value
    episode.spans[0] = episode.spans[1] = LONGEST_SPAN
    # Half of the time after which a faint change may be the new normal: a day, or twice all that came before it.
    episode.deadline, episode.deadline_readings = signal.time + min(max(signal.age, 1800), DAY / 2), 25
    for context in range(CONTEXTS):
        episode.states[context] = episode.proof[context] = 0
    for view in range(COUNT):
        views.opening[view], views.episode_peaks[view], views.late_peaks[view] = views.scores[view], NO_SCORE, NO_SCORE
    _measure(channel)
    episode.since = signal.time if episode.sudden else episode.since
    channel.events |= layout.OPENED


@step
def excuse_step(channel: Any) -> None:
    """After a gap the value may be anywhere in its range, and the views that watch its movement would take fright."""
    channel.episode.echoing = 1
    for view in range(COUNT):
        if IS_MOVEMENT[view]:
            channel.views.echoes[view] = max(AFTER_GAP, ECHOES[view] if IS_SHAPE[view] else channel.views.echoes[view])


@step
def excuse_bystanders(channels: Any) -> None:
    """One odd channel makes the others fit badly too, so while there is one, a misfit is no news of them."""
    explained = False
    for place in range(len(channels)):
        episode, peaks = channels[place].episode, channels[place].views.episode_peaks
        for view in range(COUNT if episode.open else 0):
            explained |= IS_FIT[view] and (peaks[view] > 1 or not episode.calm_readings)
    for place in range(len(channels) if explained else 0):
        channel = channels[place]
        for view in range(0 if channel.episode.open else COUNT):
            if IS_FIT[view]:
                channel.views.echoes[view], channel.episode.echoing = ECHOES[view], 1


@step
def _mute_echoes(channel: Any) -> None:
    views, episode = channel.views, channel.episode
    episode.echoing = 0
    for view in range(COUNT):
        if views.echoes[view]:
            calm = views.scores[view] <= (0.0 if IS_TIMER[view] else views.edge[view])
            views.echoes[view] = views.echoes[view] - 1 if calm else ECHOES[view]
            views.scores[view], episode.echoing = NO_SCORE, 1


@step
def _follow(channel: Any) -> None:
    episode, signal = channel.episode, channel.signal
    episode.readings += 1
    if _measure(channel):
        channel.events |= layout.NEWS
    calm, needed = is_calm(channel)
    episode.calm_readings = episode.calm_readings + 1 if calm else 0
    episode.calm_seconds = episode.calm_seconds + signal.seconds if calm else 0.0
    episode.wrong_readings += not calm
    episode.wrong_run = 0 if calm else episode.wrong_run + 1
    inside = signal.low <= signal.averages[1] <= signal.high
    episode.in_range = episode.in_range + 1 if inside else 0
    episode.came_back |= episode.in_range >= CALM_READINGS and episode.height >= GROSS
    proven = prove(channel, calm)
    if episode.calm_readings >= needed and proven and not may_only_pause(channel):
        channel.events |= layout.CALMED
    elif signal.time >= episode.deadline and episode.readings >= episode.deadline_readings:
        channel.events |= layout.OUTLASTED
    if not calm and (episode.present >= episode.worse_at or episode.depth >= episode.deeper_at):
        channel.events |= layout.WORSENED
    if episode.readings == episode.wake_at:
        channel.events |= layout.LASTED
    if 0 < episode.excused_for <= episode.wrong_readings:
        channel.events |= layout.WORSENED


@step
def _measure(channel: Any) -> bool:
    """Follow how bad the episode is, and the states in which it shows. True if something new has gone wrong."""
    views, episode, signal = channel.views, channel.episode, channel.signal
    news, quiet, episode.present = False, episode.calm_readings >= CALM_READINGS, 0.0
    leapt = episode.readings > ONSET and abs(signal.change) > 4 * signal.averages[STEPS]
    for view in range(COUNT):
        score, peak = views.scores[view], views.episode_peaks[view]
        views.episode_peaks[view], views.late_peaks[view] = max(peak, score), max(views.late_peaks[view], score)
        if score <= views.bar[view]:
            continue
        strength = evidence(views, view, score)
        news |= quiet and SPANS[view] <= 8 and peak <= views.bar[view] and not IS_MODEL[view]
        news |= episode.excused_for > 0 and score > views.dismissed[view]
        if IS_GRADED[view] and not (IS_FIT[view] and is_worn(channel)):  # a gauge of wear is the steadier
            _grade(channel, view, strength)
        if IS_LEVEL[view] and (SPANS[view] == 1 or score > peak):
            state = signal.states[CONTEXT_OF[view]]
            episode.states[CONTEXT_OF[view]] |= 0 if state == UNKNOWN_STATE else 1 << state
        if IS_LEVEL[view] and SPANS[view] == 1:
            if strength > episode.furthest:
                episode.furthest, episode.peak = strength, signal.value
            news |= leapt and IS_GRADED[view] and strength - evidence(views, view, peak) >= GROSS
        if (SETS_SPAN[view] and strength > CLEARLY) or (IS_LEVEL[view] and SPANS[view] == 1 and strength > GROSS):
            for family in range(FAMILY[view], 2):
                episode.spans[family] = min(episode.spans[family], SPANS[view])
        if SPANS[view] <= 8:
            episode.loud_until = episode.readings
    episode.height, episode.late_height = (
        max(episode.height, episode.present),
        max(episode.late_height, episode.present),
    )
    episode.sudden |= episode.present >= GROSS and signal.time - episode.opened_at < DAY and not is_worn(channel)
    return news


@step
def _grade(channel: Any, view: int, strength: float) -> None:
    """An average can be sure of a shift too small to matter, so how bad it is rests on its size as much as on that."""
    episode, score, quickest = channel.episode, channel.views.scores[view], QUICKEST[view]
    if IS_VALUE[view] and SPANS[view] >= SLOW:  # it has confirmed what the channel does now, and lags behind that
        score = max(score, SIGNS[view] * channel.signal.averages[2])
    large = 1.0 if IS_CHANGE[view] or IS_FIT[view] else size(channel, quickest, score)
    if SPANS[view] < SLOW and IS_LEVEL[view]:  # a brief peak is judged with the margin for such peaks
        episode.present = max(episode.present, np.sqrt(strength * evidence(channel.views, quickest, score)))
    else:
        episode.present = max(episode.present, np.sqrt(strength * large))
    episode.depth = max(episode.depth, large)
