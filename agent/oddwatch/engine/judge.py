"""Holds a channel's scores against their bars, and sees when an episode opens, gets worse and is over."""

from typing import Any

import numpy as np

from oddwatch.detect import novelty, views
from oddwatch.detect.motion import AVERAGE_SPANS
from oddwatch.detect.views import COUNT, NO_SCORE, NOVELTY, OESNN, SPANS
from oddwatch.engine import state
from oddwatch.engine.calibration import evidence
from oddwatch.jit import step

CALM_READINGS = 30.0  # in a row end an episode,
LINGER = 0.5  # or this share of the span of the slowest view that it rests on
REGULAR = 0.25  # a cycle that varies less than this, and is no longer than the next, must also pass calmly
LONGEST_CYCLE = 3 * 3600
CLEARLY = 1.3  # evidence
SETTLING = 60  # readings in which an episode shows how bad it is
MUCH_WORSE = 5
LASTING = 150.0  # readings in a state that was new
OESNN_RECOVERY = 200  # calm readings; its window and neurons take that long to forget an episode

IS_LEVEL = views.named("level")
# Which of an episode's two spans a view answers to. A clear level outranks all slower views, a clear change only these.
IS_CHANGE = views.named("jump", "shift", "rough", "noise", "novelty").astype(np.int64)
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
    for i in range(len(AVERAGE_SPANS)):
        episode.averages[i] = channel.motion.averages[i]


@step
def _mute_echoes(channel: Any) -> None:
    scores, episode = channel.scores, channel.episode
    episode.echoing = 0
    for view in range(COUNT):
        if episode.echoes[view]:
            if scores[view] <= channel.calibration.edge[view]:
                episode.echoes[view] -= 1
            elif view == OESNN:
                episode.echoes[view] = OESNN_RECOVERY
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
        if episode.peaks[view] <= calibration.bar[view] or view == OESNN:
            continue
        peak = evidence(calibration, view, episode.peaks[view])
        if IS_LEVEL[view]:
            episode.height = max(episode.height, peak)
        if SETS_SPAN[view] and peak > CLEARLY:
            for family in range(IS_CHANGE[view], 2):
                episode.spans[family] = min(episode.spans[family], SPANS[view])
        if SPANS[view] <= 8 and scores[view] > calibration.bar[view]:
            episode.loud_until = episode.readings
        if SPANS[view] <= episode.spans[IS_CHANGE[view]]:
            calm &= scores[view] <= calibration.edge[view]
            needed = max(needed, LINGER * SPANS[view])

    episode.changed = False
    if calm and episode.spans[0] > 16 and episode.peaks[NOVELTY] > calibration.bar[NOVELTY]:
        episode.changed = novelty.score_as_of(channel.novelty, episode.readings) > calibration.bar[NOVELTY]
    episode.calm_readings = episode.calm_readings + 1 if calm else 0
    episode.calm_seconds = episode.calm_seconds + seconds if calm else 0.0
    regular = channel.motion.irregularity < REGULAR and channel.motion.cycle < LONGEST_CYCLE
    waiting = (regular and episode.calm_seconds < 1.5 * channel.motion.cycle) or (
        episode.changed and episode.readings < LASTING
    )
    if episode.calm_readings >= needed and not waiting:
        channel.news |= state.CALMED
    elif not calm and channel.time >= episode.deadline and episode.readings >= episode.deadline_readings:
        channel.news |= state.OUTLASTED
    elif episode.readings <= SETTLING:
        episode.reported = episode.height
    elif episode.height > MUCH_WORSE * episode.reported:
        channel.news |= state.WORSENED
