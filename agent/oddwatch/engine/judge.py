"""Holds a channel's scores against their bars, and sees when an episode opens, gets worse and is over."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors import novelty, views
from oddwatch.detectors.motion import AVERAGE_SPANS
from oddwatch.detectors.views import COUNT, DAILY, JUMP, LEVEL, NO_SCORE, NOISE, NOVELTY, SHIFT, SPANS
from oddwatch.engine import state
from oddwatch.engine.calibration import IS_TIMER, SLOW, evidence
from oddwatch.engine.state import DAY

CALM_READINGS = 30.0  # in a row end an episode,
LINGER = 0.5  # or this share of the span of the slowest view that it rests on
REGULAR = 0.25  # a cycle that varies less than this, and is no longer than the next, must also pass calmly
LONGEST_CYCLE = 3 * 3600
CLEARLY = 1.3  # evidence
SETTLING = 60  # readings in which an episode shows how bad it is
MUCH_WORSE = 5
LASTING = 150  # readings in a state that was new

# The calm readings after which a view has forgotten an episode.
RECOVERY = np.select([views.named("oesnn"), SPANS >= 256, views.named("novelty")], [200, 128, 32], 1)
# Which of an episode's two spans a view answers to. A clear level outranks all slower views, a clear change only these.
IS_CHANGE = views.named("jump", "shift", "rough", "noise", "novelty").astype(np.int64)
SEES_STEPS = views.named("shift", "novelty", "oesnn")
SETS_SPAN = views.named("level", "rough")


@step
def judge(channel: Any, seconds: float) -> None:
    scores, calibration, episode = channel.scores, channel.calibration, channel.episode
    if episode.echoing:
        _mute_echoes(channel)
    if episode.open:
        _follow(channel, seconds)
        return
    fired = restless = 0
    for view in range(COUNT):
        fired += scores[view] > calibration.bar[view]
        restless += scores[view] > calibration.edge[view]
    if fired:
        channel.news |= state.OPENED
        return
    if not restless:
        episode.since = channel.time
        if channel.motion.changes != 1 or channel.motion.unchanged:  # a first change cannot be judged yet
            for i in range(len(AVERAGE_SPANS)):
                episode.averages[i] = channel.motion.averages[i]


@step
def excuse_step(channel: Any) -> None:
    """After a gap the value may be anywhere in its range, and the views that watch its movement would take fright."""
    channel.episode.echoing = 1
    for view in range(COUNT):
        if SEES_STEPS[view]:
            channel.episode.echoes[view] = max(channel.episode.echoes[view], 2 * novelty.ROUND)


@step
def _mute_echoes(channel: Any) -> None:
    scores, episode = channel.scores, channel.episode
    episode.echoing = 0
    for view in range(COUNT):
        if episode.echoes[view]:
            calm = scores[view] <= (0.0 if IS_TIMER[view] else channel.calibration.edge[view])
            episode.echoes[view] = episode.echoes[view] - 1 if calm else RECOVERY[view]
            scores[view], episode.echoing = NO_SCORE, 1


@step
def _follow(channel: Any, seconds: float) -> None:
    scores, calibration, episode = channel.scores, channel.calibration, channel.episode
    episode.readings += 1
    calm, needed, late = True, CALM_READINGS, 2 * channel.time >= episode.opened_at + episode.deadline
    for view in range(COUNT):
        episode.peaks[view] = max(episode.peaks[view], scores[view])
        if late:
            episode.late_peaks[view] = max(episode.late_peaks[view], scores[view])
        if episode.peaks[view] <= calibration.bar[view]:
            continue
        peak = evidence(calibration, view, episode.peaks[view])
        if view in (LEVEL, LEVEL + 1):
            episode.height = max(episode.height, peak)
        if SETS_SPAN[view] and peak > CLEARLY:
            for family in range(IS_CHANGE[view], 2):
                episode.spans[family] = min(episode.spans[family], SPANS[view])
        if SPANS[view] <= 8 and scores[view] > calibration.bar[view]:
            episode.loud_until = episode.readings
        if SPANS[view] <= episode.spans[IS_CHANGE[view]]:
            calm &= scores[view] <= calibration.edge[view]
            needed = max(needed, LINGER * SPANS[view])

    episode.calm_readings = episode.calm_readings + 1 if calm else 0
    episode.calm_seconds = episode.calm_seconds + seconds if calm else 0.0
    if episode.calm_readings >= needed and not _may_only_pause(channel):
        channel.news |= state.CALMED
    elif not calm and channel.time >= episode.deadline and episode.readings >= episode.deadline_readings:
        channel.news |= state.OUTLASTED
    elif episode.readings <= SETTLING:
        episode.reported = episode.height
    elif episode.height > MUCH_WORSE * episode.reported:
        channel.news |= state.WORSENED


@step
def _may_only_pause(channel: Any) -> bool:
    """Whether a calm episode should stay open until the time comes at which it would show again."""
    episode, motion, bar = channel.episode, channel.motion, channel.calibration.bar
    episode.changed = episode.spans[0] > 16 and _has_changed(channel)
    if episode.changed and episode.readings < LASTING:
        return True
    spike = episode.spans[0] == 1 and episode.readings - episode.calm_readings <= 3
    if not spike and motion.irregularity < REGULAR and episode.calm_seconds / 1.2 < motion.cycle < LONGEST_CYCLE:
        return True
    # Rising noise first shows as single jumps, with calm between them.
    jumped = episode.peaks[JUMP] > bar[JUMP] or episode.peaks[JUMP + 1] > bar[JUMP + 1]
    if jumped and episode.spans[1] >= SPANS[NOISE] and channel.scores[NOISE] >= episode.peaks[NOISE] - 0.05:
        return bool(episode.readings < LASTING)
    by_the_clock = episode.spans[0] > 16 and (
        episode.peaks[DAILY] > bar[DAILY] or episode.peaks[DAILY + 1] > bar[DAILY + 1]
    )
    lasted = channel.time - episode.opened_at
    return bool(by_the_clock and lasted - episode.calm_seconds > LONGEST_CYCLE and lasted < DAY + LONGEST_CYCLE)


@step
def _has_changed(channel: Any) -> bool:
    """Whether the channel is calm not because it came back, but because the views have got used to where it is."""
    episode, calibration, averages = channel.episode, channel.calibration, channel.motion.averages
    for side in range(2):
        moved = (averages[2] - episode.averages[2]) * (1 - 2 * side)
        if episode.peaks[SHIFT + side] > calibration.bar[SHIFT + side] and moved > calibration.bar[SHIFT + side]:
            return True
        slow, slowest = SLOW + side, SLOW + 2 + side
        if channel.scores[slow] > calibration.record[slow] and channel.scores[slowest] > calibration.record[slowest]:
            return True
    bar = calibration.bar[NOVELTY]
    return bool(episode.peaks[NOVELTY] > bar and novelty.score_as_of(channel.novelty, episode.readings) > bar)
