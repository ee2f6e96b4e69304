"""Sets each view's bar from that view's own past, so that all evidence is on one scale: 1 is the bar.

History is a row of blocks, of which only the peaks are kept. When the row is full, neighbours merge, so a block is a
fixed share of the history whatever the sampling rate, and chance records get rarer as the history grows.
"""

from typing import Any

import numpy as np

from oddwatch.detect import views
from oddwatch.detect.motion import LEVELS, STEPS
from oddwatch.detect.novelty import SIZE
from oddwatch.detect.views import COUNT, LEVEL, NO_SCORE, ROUGH, SIGNS, SPANS, STUCK, VAE4AS
from oddwatch.engine.state import BLOCKS
from oddwatch.jit import step

DAY = 86_400.0
FIRST_BLOCK = 8  # readings
WARM_UP = FIRST_BLOCK * BLOCKS // 2
LONGEST_BLOCK = DAY  # past this, the oldest block is dropped instead

USUAL_SHARE = 0.95  # of the peaks lie under the usual one
TAIL = 1.2  # the margin grows with how much the peaks differ,
BODY = 0.33  # with how far they lie from the centre,
YOUTH = 2.0  # with how little history there is,
WANDER = 0.6  # and, for levels, with how much of the channel's range is slow movement
WANDER_YOUTH = 20.0
WANDER_POWER = 2.53
WANDER_OTHERS = 0.4
RECORD = 0.5
RECORD_CAP = 0.5
CROWD = 1.12
DRIFT_POWER = 2.15
NOVELTY_SHARE = 0.83
NOVELTY_BODY = 0.1
NOVELTY_WANDER = 1.1
NOVELTY_YOUTH = 0.03
NOVELTY_DRIFT = 18.95
WMODE = 0.0
STEP_MARGIN = 1.1
STEP_POWER = 0.6
DAILY_YOUTH = 0.15
YOUTH_OTHERS = 0.8
NOVELTY_NOISE = 2.0
NOVELTY_FAST = 0.8
NOVELTY_TAIL = 0.06
NOVELTY_RANGE = 0.04
NOVELTY_CROWD = 0.5
STEP_FLOOR = 1.1  # one step of the resolution is never news
SHORTEST_STALL = 20.0  # periods
EDGE = 0.42  # of the margin: a view is calm again under this
HEADROOM = 0.25  # over an accepted score
MARKS = 0.5  # of the way from the middle to the typical extremes

IS_LEVEL = views.named("level", "daily", "partner")
IN_UNITS = views.named("level", "jump", "shift", "rough", "daily", "partner", "oesnn")
IS_TIMER = views.named("stuck", "stays_high", "stays_low")
SLOW = LEVEL + 2 * 3  # the level over 64 readings


@step
def end_block(channel: Any) -> None:
    calibration = channel.calibration
    peaks = calibration.peaks
    for view in range(COUNT):
        peaks[view, calibration.blocks], calibration.block[view] = calibration.block[view], NO_SCORE
    calibration.blocks += 1
    calibration.filled = 0
    calibrate(channel)
    if calibration.blocks < BLOCKS:
        return
    merging = calibration.block_size * channel.period < LONGEST_BLOCK
    calibration.blocks = BLOCKS // 2 if merging else BLOCKS - 1
    calibration.block_size *= 2 if merging else 1
    for view in range(COUNT):
        for i in range(calibration.blocks):
            peaks[view, i] = max(peaks[view, 2 * i], peaks[view, 2 * i + 1]) if merging else peaks[view, i + 1]


@step
def _rank(calibration: Any, view: int) -> int:
    """Set the view's typical and usual peaks, and say how many blocks have one."""
    ranked, count = calibration.sorted, 0
    for block in range(calibration.blocks):
        peak, place = calibration.peaks[view, block], count
        if peak > NO_SCORE:
            while place and ranked[place - 1] > peak:
                ranked[place] = ranked[place - 1]
                place -= 1
            ranked[place] = peak
            count += 1
    if count < 2:
        calibration.typical[view] = calibration.usual[view] = 0.0
        return 0
    position = min(
        (NOVELTY_SHARE if view == views.NOVELTY else USUAL_SHARE) * (count - 1), count - 2
    )  # never the highest, which may be one freak
    below = int(position)
    calibration.usual[view] = ranked[below] + (position - below) * (ranked[below + 1] - ranked[below]) * (
        position > below
    )
    calibration.typical[view], calibration.record[view] = ranked[(count - 1) // 2], ranked[count - 1]
    return count


@step
def calibrate(channel: Any) -> None:
    calibration = channel.calibration
    usual, typical, centre = calibration.usual, calibration.typical, calibration.centre
    counts = calibration.edge  # borrowed until each view's edge is set
    for view in range(COUNT):
        counts[view] = _rank(calibration, view)
    for view in range(COUNT):
        centre[view] = (typical[view] - typical[view + SIGNS[view]]) / 2
    wander = min(channel.slow_variance / channel.variance, 1.0) ** (WANDER_POWER / 2) if channel.variance > 0 else 0.0
    if WMODE > 0:
        wander = _slow_share(calibration, LEVEL + int(WMODE)) ** WANDER_POWER
    drift = _slow_share(calibration, SLOW) ** DRIFT_POWER
    warm = calibration.blocks * calibration.block_size >= WARM_UP

    for view in range(COUNT):
        seen = counts[view] * calibration.block_size
        ready = warm and 2 * counts[view] >= calibration.blocks and seen >= 2 * SPANS[view]
        reach = usual[view] - centre[view]
        youth = np.sqrt((SPANS[view] + 16) / max(seen, 1))
        if view == views.DAILY or view == views.DAILY + 1:
            youth = max(youth, DAILY_YOUTH * np.sqrt(DAY / channel.age))
        high = usual[view]
        if view >= VAE4AS:  # the trainer has scaled these so that 1 is the peak of healthy history
            ready, high = True, max(high, 1.0)
            margin = high
        elif view == views.NOVELTY:
            margin = high * (
                NOVELTY_BODY
                + NOVELTY_WANDER * wander
                + NOVELTY_YOUTH * youth * (1 + NOVELTY_DRIFT * drift)
                + NOVELTY_CROWD * np.log(calibration.crowd)
                + NOVELTY_FAST * max(np.log(300 / channel.period), 0.0)
            )
            margin += NOVELTY_TAIL * (usual[view] - typical[view]) + NOVELTY_RANGE * (
                typical[LEVEL] + typical[LEVEL + 1]
            )
        else:
            margin = TAIL * (usual[view] - typical[view]) + BODY * reach
            margin *= (
                1
                + YOUTH * youth
                + WANDER * wander * (1.0 if IS_LEVEL[view] else WANDER_OTHERS)
                + WANDER_YOUTH * youth * drift * (1.0 if IS_LEVEL[view] else YOUTH_OTHERS)
            )
            high += RECORD * min(calibration.record[view] - high, RECORD_CAP * reach)
            margin *= calibration.crowd ** (CROWD - 1)
        margin *= calibration.margins[view]
        if IN_UNITS[view]:
            margin = max(margin, STEP_MARGIN * channel.motion.step / SPANS[view] ** STEP_POWER)
        floor = centre[view] + _least_news(channel, view)
        if channel.age < calibration.accepted_until[view]:
            floor = max(floor, calibration.accepted[view] + HEADROOM * (calibration.accepted[view] - centre[view]))
            if calibration.peaks[view, calibration.blocks - 1] > high + margin:
                calibration.accepted_until[view] = max(calibration.accepted_until[view], channel.age + 8 * DAY)
        on = ready and calibration.margins[view] < np.inf and (channel.motion.resolution > 0 or view >= VAE4AS)
        calibration.bar[view] = max(high + margin, floor) if on else np.inf
        calibration.edge[view] = max(high + EDGE * margin, floor) if on else np.inf
    _guide_detectors(channel)


@step
def _least_news(channel: Any, view: int) -> float:
    if IN_UNITS[view]:
        return float(STEP_FLOOR * channel.motion.resolution)
    if view == views.NOISE or view == views.NOISE + 1:
        return 0.5
    if IS_TIMER[view]:
        return float(SHORTEST_STALL * (np.sqrt(channel.period) if view == STUCK else 3 * channel.period))
    if view == views.NOVELTY:
        return float(
            max(
                2 * STEP_FLOOR * channel.motion.resolution,
                NOVELTY_NOISE * np.exp(channel.calibration.centre[views.NOISE]),
            )
        )
    return 0.0


@step
def _guide_detectors(channel: Any) -> None:
    """Tell the detectors the channel's scale."""
    calibration, motion = channel.calibration, channel.motion
    usual, typical = calibration.usual, calibration.typical
    if calibration.blocks < 8:
        return
    middle = calibration.centre[SLOW]
    motion.high_mark = middle + max(MARKS * (typical[LEVEL + 2] - middle), motion.resolution / 100)
    motion.low_mark = middle - max(MARKS * (typical[LEVEL + 3] + middle), motion.resolution / 100)
    whole = usual[LEVEL] + usual[LEVEL + 1] + motion.resolution
    if calibration.block_size == FIRST_BLOCK and calibration.blocks <= BLOCKS // 2:
        # A freak value in the warm-up opens no episode, so nothing else would take it out of the slow averages.
        for i in range(1, LEVELS):
            if abs(motion.averages[i] - calibration.centre[LEVEL]) > 3 * whole:
                motion.averages[i] = calibration.centre[LEVEL]
        for i in range(STEPS, STEPS + 2):
            if motion.averages[i] > 3 * whole:
                motion.averages[i] = whole / 4


@step
def _slow_share(calibration: Any, view: int) -> float:
    """How much of the channel's usual range is left in one of its averages."""
    usual = calibration.usual
    whole = usual[LEVEL] + usual[LEVEL + 1]
    return float(min(max(usual[view] + usual[view + 1], 0.0) / whole, 1.0)) if whole > 0 else 0.0
