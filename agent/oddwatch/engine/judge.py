"""Holds a channel's scores against their bars, and sees when an episode opens, gets worse and is over."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import AVERAGE_SPANS, DAY
from oddwatch.engine import layout
from oddwatch.engine.calibration import evidence
from oddwatch.engine.views import (
    BY_CLOCK,
    COUNT,
    ECHOES,
    HIGH,
    IS_CHANGE,
    IS_MOVEMENT,
    IS_TIMER,
    IS_VALUE,
    LEARNS_FAULTS,
    LOW,
    SIGNS,
    SPANS,
)

CALM_READINGS = 30.0  # in a row end an episode,
LINGER = 0.5  # or this share of the span of the slowest view that it rests on
LONGEST_CYCLE = 3 * 3600  # a regular cycle up to this long must also pass calmly
CLEARLY = 1.3  # evidence
SETTLING = 60  # readings in which an episode shows how bad it is
MUCH_WORSE = 5
LASTING = 150  # readings in a state that was new
AFTER_GAP = 16  # readings

# Which of an episode's two spans a view answers to. A clear level outranks all slower views, a clear change only these.
FAMILY = IS_CHANGE.astype(np.int64)
SETS_SPAN = IS_VALUE | (IS_MOVEMENT & (SIGNS == 0) & (SPANS <= 8))


@step
def judge(channel: Any) -> None:
    views, episode, signal = channel.views, channel.episode, channel.signal
    if episode.echoing:
        _mute_echoes(channel)
    if episode.open:
        _follow(channel)
        return
    fired = restless = 0
    for view in range(COUNT):
        fired += views.scores[view] > views.bar[view]
        restless += views.scores[view] > views.edge[view]
    if fired:
        channel.events |= layout.OPENED
    elif not restless:
        episode.since = signal.time
        if signal.changes != 1 or not signal.change:  # a first change cannot be judged yet
            for i in range(len(AVERAGE_SPANS)):
                episode.averages[i] = signal.averages[i]


@step
def excuse_step(channel: Any) -> None:
    """After a gap the value may be anywhere in its range, and the views that watch its movement would take fright."""
    channel.episode.echoing = 1
    for view in range(COUNT):
        if IS_MOVEMENT[view]:
            channel.views.echoes[view] = max(channel.views.echoes[view], AFTER_GAP)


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
    views, episode, signal = channel.views, channel.episode, channel.signal
    scores, peaks = views.scores, views.episode_peaks
    episode.readings += 1
    calm, needed, late = True, CALM_READINGS, 2 * signal.time >= episode.opened_at + episode.deadline
    for view in range(COUNT):
        peaks[view] = max(peaks[view], scores[view])
        if late:
            views.late_peaks[view] = max(views.late_peaks[view], scores[view])
        if peaks[view] <= views.bar[view]:
            continue
        peak = evidence(views, view, peaks[view])
        if view in (HIGH, LOW):
            episode.height = max(episode.height, peak)
        if SETS_SPAN[view] and peak > CLEARLY:
            for family in range(FAMILY[view], 2):
                episode.spans[family] = min(episode.spans[family], SPANS[view])
        if SPANS[view] <= 8 and scores[view] > views.bar[view]:
            episode.loud_until = episode.readings
        if SPANS[view] <= episode.spans[FAMILY[view]]:
            calm &= scores[view] <= views.edge[view]
            needed = max(needed, LINGER * SPANS[view])

    episode.calm_readings = episode.calm_readings + 1 if calm else 0
    episode.calm_seconds = episode.calm_seconds + signal.seconds if calm else 0.0
    if episode.calm_readings >= needed and not _may_only_pause(channel):
        channel.events |= layout.CALMED
    elif not calm and signal.time >= episode.deadline and episode.readings >= episode.deadline_readings:
        channel.events |= layout.OUTLASTED
    elif episode.readings <= SETTLING:
        episode.reported = episode.height
    elif episode.height > MUCH_WORSE * episode.reported:
        channel.events |= layout.WORSENED


@step
def _may_only_pause(channel: Any) -> bool:
    """Whether a calm episode should stay open until the time comes at which it would show again."""
    views, episode, signal = channel.views, channel.episode, channel.signal
    moved = by_the_clock = restless = False
    for view in range(COUNT):
        if views.episode_peaks[view] > views.bar[view]:
            by_the_clock |= BY_CLOCK[view]
            # Views of movement get used to where a channel is, and would be calm without its having come back.
            shift = signal.averages[2] - episode.averages[2]
            if IS_MOVEMENT[view] and SPANS[view] > 8:
                moved |= (abs(shift) if LEARNS_FAULTS[view] else shift * SIGNS[view]) > views.bar[view]
        # A slow view that is still climbing will confirm what a quick one saw.
        restless |= SPANS[view] >= 64 and views.record[view] < views.scores[view] and views.bar[view] < np.inf
    episode.changed = episode.spans[0] > 16 and (moved or restless)
    if episode.changed and episode.readings < LASTING:
        return True
    spike = episode.spans[0] == 1 and episode.readings - episode.calm_readings <= 3
    if not spike and episode.calm_seconds / 1.2 < signal.cycle < LONGEST_CYCLE:
        return True
    lasted = signal.time - episode.opened_at
    by_the_clock &= episode.spans[0] > 16
    return bool(by_the_clock and lasted - episode.calm_seconds > LONGEST_CYCLE and lasted < DAY + LONGEST_CYCLE)
