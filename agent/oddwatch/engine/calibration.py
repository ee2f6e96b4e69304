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

USUAL_SHARE = 0.92  # of the peaks lie under the usual one
TAIL = 1.0  # the margin grows with how much the peaks differ,
BODY = 0.15  # with how far they lie from the centre,
YOUTH = 4.0  # with how little history there is,
WANDER = 1.5  # and, for levels, with how much of the channel's range is slow movement
WANDER_YOUTH = 10.0
WANDER_POWER = 2.0
WANDER_OTHERS = 0.5
STEP_FLOOR = 1.1  # one step of the resolution is never news
SHORTEST_STALL = 20.0  # periods
EDGE = 0.25  # of the margin: a view is calm again under this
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
    position = min(USUAL_SHARE * (count - 1), count - 2)  # never the highest, which may be one freak
    below = int(position)
    calibration.usual[view] = ranked[below] + (position - below) * (ranked[below + 1] - ranked[below]) * (
        position > below
    )
    calibration.typical[view] = ranked[(count - 1) // 2]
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
    whole = usual[LEVEL] + usual[LEVEL + 1]
    wander = min(max(usual[SLOW] + usual[SLOW + 1], 0.0) / whole, 1.0) ** WANDER_POWER if whole > 0 else 0.0
    warm = calibration.blocks * calibration.block_size >= WARM_UP

    for view in range(COUNT):
        seen = counts[view] * calibration.block_size
        ready = warm and 2 * counts[view] >= calibration.blocks and seen >= 4 * SPANS[view]
        reach = usual[view] - centre[view]
        margin = TAIL * (usual[view] - typical[view]) + BODY * reach
        youth = np.sqrt((SPANS[view] + 16) / max(seen, 1))
        slowness = wander * (1.0 if IS_LEVEL[view] else WANDER_OTHERS)
        margin *= 1 + YOUTH * youth + slowness * (WANDER + WANDER_YOUTH * youth)
        high = usual[view]
        if view >= VAE4AS:  # the trainer has scaled these so that 1 is the peak of healthy history
            ready, high = True, max(high, 1.0)
            margin = high
        margin *= calibration.margins[view]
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
    if IS_TIMER[view]:
        return float(SHORTEST_STALL * channel.period * (1 if view == STUCK else 3))
    if view == views.NOVELTY:
        steps = 0.0
        for feature in range(SIZE):
            steps += (STEP_FLOOR * channel.motion.resolution * channel.novelty.weights[feature]) ** 2
        return float(np.sqrt(steps))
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
    if whole > 0:
        for feature in range(SIZE):
            width = usual[LEVEL + 2 * feature] + usual[LEVEL + 2 * feature + 1] if feature < SIZE - 1 else usual[ROUGH]
            channel.novelty.weights[feature] = 1 / (width + whole * NOVELTY_EVEN)
    if calibration.block_size == FIRST_BLOCK and calibration.blocks <= BLOCKS // 2:
        # A freak value in the warm-up opens no episode, so nothing else would take it out of the slow averages.
        for i in range(1, LEVELS):
            if abs(motion.averages[i] - calibration.centre[LEVEL]) > 3 * whole:
                motion.averages[i] = calibration.centre[LEVEL]
        for i in range(STEPS, STEPS + 2):
            if motion.averages[i] > 3 * whole:
                motion.averages[i] = whole / 4


NOVELTY_EVEN = 0.2
