"""Sets each view's bar from that view's own past, so that all evidence is on one scale: 1 is the bar.

History is a row of blocks, of which only the peaks are kept. When the row is full, neighbours merge, so a block is a
fixed share of the history whatever the sampling rate, and chance records get rarer as the history grows.
"""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors import views
from oddwatch.detectors.motion import LEVELS, STEPS
from oddwatch.detectors.views import COUNT, LEVEL, NO_SCORE, NOVELTY, SIGNS, SPANS, STAYS_HIGH, STAYS_LOW, VAE4AS
from oddwatch.engine.state import BLOCKS, DAY

FIRST_BLOCK = 8  # readings
WARM_UP = FIRST_BLOCK * BLOCKS // 2
LONGEST_BLOCK = DAY  # past this, the oldest block is dropped instead

# A bar lies a margin past the usual peak, which is higher than this share of the peaks.
USUAL_SHARE = 0.96
RECORD = 0.45  # of the way to the highest peak counts as usual too, within reason
# The margin grows with
TAIL = 1.4  # how much the peaks differ,
BODY = 0.4  # how far they lie from the centre,
YOUTH = 1.5  # how little history there is,
WANDER = 0.5  # how smoothly the channel moves,
UNEXPLORED = 27.0  # both together: a slow channel has shown little of its range,
UNEXPLORED_POWER = 1.7  # of the share of the range that is slow
CROWD = 0.22  # and the number of channels, to this power.
WANDER_SPAN = 12.0  # readings; smoothness is the share of the spread that is left in an average this long,
WANDER_POWER = 3.5  # to this power
DAILY_YOUTH = 0.17  # the time of day is young by its days, not its readings
DAILY_RANGE = 0.2  # of the channel's range, since no two days are alike

# Novelty learns from faults, so its peaks hold them too, and a lower one counts as usual. Its margin is a share of
# that peak.
NOVELTY_SHARE = 0.89
NOVELTY_WANDER = 1.6
NOVELTY_UNEXPLORED = 0.5
NOVELTY_CROWD = 0.3
NOVELTY_FAST = 0.65  # for each factor of e in readings past one every five minutes
NOVELTY_NOISE = 1.5  # steps

HEAVY_TAILS = 2.0  # of how far both sides stray past where normal noise ends
STEP_MARGIN = 2.0  # no margin is narrower than this many of the channel's ordinary steps
LAG = 4  # the latest blocks do not count for levels yet, or a slow ramp would carry its own bar along
CYCLES = 8  # that must fit into the history
SHORTEST_STALL = 20  # readings
EDGE = 0.5  # of the margin: a view is calm again under this
HEADROOM = 0.25  # over an accepted score
MARKS = 0.45  # of the way from the middle to the typical extremes

IN_UNITS = views.named("level", "jump", "shift", "rough", "daily", "partner", "oesnn")
IS_TIMER = views.named("stuck", "stays_high", "stays_low")
SEES_RAMP = views.named("level", "daily", "partner")
IS_DAILY, IS_NOISE = views.named("daily"), views.named("noise")
SLOW = LEVEL + 2 * 3  # the level over 64 readings


@step
def evidence(calibration: Any, view: int, score: float) -> float:
    """0 at the centre and 1 at the bar."""
    reach = calibration.bar[view] - calibration.centre[view]
    return float(max(score - calibration.centre[view], 0.0) / reach) if reach > 0 else 0.0


@step
def weigh(channel: Any) -> None:
    """Follow how much of the channel's variance is slow. Spikes count, within reason: they are not wandering."""
    calibration, averages = channel.calibration, channel.motion.averages
    if calibration.least > calibration.most:
        return
    slack = 2 * (calibration.most - calibration.least)
    value = min(max(averages[0], calibration.least - slack), calibration.most + slack)
    calibration.weighed += 1
    calibration.slow += (value - calibration.slow) / min(calibration.weighed, WANDER_SPAN)
    share = 1 / min(calibration.weighed, 32 * calibration.block_size)
    calibration.mean += (value - calibration.mean) * share
    calibration.variance += ((value - calibration.mean) ** 2 - calibration.variance) * share
    calibration.slow_variance += ((calibration.slow - calibration.mean) ** 2 - calibration.slow_variance) * share


@step
def learn(channel: Any) -> None:
    """Count the channel's present scores as normal."""
    calibration = channel.calibration
    for view in range(COUNT):
        calibration.block[view] = max(calibration.block[view], channel.scores[view])
    calibration.filled += 1
    if calibration.filled >= calibration.block_size:
        _end_block(channel)


@step
def _end_block(channel: Any) -> None:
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
def calibrate(channel: Any) -> None:
    calibration = channel.calibration
    usual, typical, centre = calibration.usual, calibration.typical, calibration.centre
    for view in range(COUNT):
        _rank(calibration, view)
    for view in range(COUNT):
        centre[view] = (typical[view] - typical[view + SIGNS[view]]) / 2
    history, width = calibration.blocks * calibration.block_size, usual[LEVEL] + usual[LEVEL + 1]
    smoothness = min(calibration.slow_variance / calibration.variance, 1.0) if calibration.variance > 0 else 0.0
    slowness = min(max(usual[SLOW] + usual[SLOW + 1], 0.0) / width, 1.0) if width > 0 else 0.0
    wander, drift = smoothness ** (WANDER_POWER / 2), slowness**UNEXPLORED_POWER

    for view in range(COUNT):
        seen = calibration.seen[view]
        ready = history >= WARM_UP and channel.motion.changes > 0 and seen >= max(history / 2, 2 * SPANS[view])
        if view >= VAE4AS:  # the trainer has scaled these so that 1 is the peak of healthy history
            ready, high = True, max(usual[view], 1.0)
            margin = high * calibration.margins[view]
        else:
            high, margin = _reach(channel, view, wander, drift)
        if view in (STAYS_HIGH, STAYS_LOW):  # a rhythm is known only once it has repeated
            ready &= CYCLES * max(usual[STAYS_HIGH], usual[STAYS_LOW]) < channel.age
        floor = centre[view] + _least_news(channel, view)
        edge_floor = floor if SPANS[view] < 32 else (centre[view] + floor) / 2
        if channel.age < calibration.accepted_until[view]:
            accepted = calibration.accepted[view] + HEADROOM * (calibration.accepted[view] - centre[view])
            floor, edge_floor = max(floor, accepted), max(edge_floor, accepted)
            if calibration.peaks[view, calibration.blocks - 1] > high + margin:  # it is still needed
                calibration.accepted_until[view] = max(calibration.accepted_until[view], channel.age + 8 * DAY)
        ready &= calibration.margins[view] < np.inf
        calibration.bar[view] = max(high + margin, floor) if ready else np.inf
        calibration.edge[view] = max(high + EDGE * margin, edge_floor) if ready else np.inf
    if calibration.blocks >= 8:
        _place_marks(channel)
        _bound(channel, width + channel.motion.resolution)


@step
def _rank(calibration: Any, view: int) -> None:
    ranked, count = calibration.ranked, 0
    lag = min(LAG, calibration.block_size // 16) if SEES_RAMP[view] else 0
    for block in range(calibration.blocks - lag):
        peak, place = calibration.peaks[view, block], count
        if peak > NO_SCORE:
            while place and ranked[place - 1] > peak:
                ranked[place] = ranked[place - 1]
                place -= 1
            ranked[place] = peak
            count += 1
    if count < 2:
        calibration.seen[view] = calibration.typical[view] = calibration.usual[view] = calibration.record[view] = 0.0
        return
    # Never the highest, which may be one freak.
    position = min((NOVELTY_SHARE if view == NOVELTY else USUAL_SHARE) * (count - 1), count - 2)
    below = int(position)
    calibration.usual[view] = ranked[below] + (position - below) * (ranked[below + 1] - ranked[below])
    calibration.typical[view], calibration.record[view] = ranked[(count - 1) // 2], ranked[count - 1]
    calibration.seen[view] = count * calibration.block_size


@step
def _reach(channel: Any, view: int, wander: float, drift: float) -> tuple[float, float]:
    """How high the view usually gets, and its margin."""
    calibration = channel.calibration
    usual, typical = calibration.usual[view], calibration.typical[view]
    youth = np.sqrt((SPANS[view] + 16) / max(calibration.seen[view], 1.0))
    # Noise that strays far both ways has heavy tails, whereas spikes that mean something go one way.
    stray = min(calibration.usual[LEVEL] - calibration.mean, calibration.usual[LEVEL + 1] + calibration.mean)
    tails = HEAVY_TAILS * max(stray - 3.5 * np.sqrt(calibration.variance), 0.0)
    if view == NOVELTY:
        share = NOVELTY_WANDER * wander + NOVELTY_UNEXPLORED * youth * drift
        share += NOVELTY_CROWD * np.log(calibration.crowd) + NOVELTY_FAST * max(np.log(300 / channel.period), 0.0)
        # Its margin may be next to nothing, so sensitivity acts more steeply, and lowering it lifts the whole bar.
        leeway = calibration.margins[view]
        return usual * np.sqrt(max(leeway, 1.0)), usual * share * min(leeway, leeway**3) + tails * leeway
    if IS_DAILY[view]:
        youth = max(youth, DAILY_YOUTH * np.sqrt(DAY / channel.age))
    body = usual - calibration.centre[view]
    margin = (TAIL * (usual - typical) + BODY * body) * (1 + WANDER * wander + youth * (YOUTH + UNEXPLORED * drift))
    if IS_DAILY[view]:
        margin += DAILY_RANGE * (calibration.typical[LEVEL] + calibration.typical[LEVEL + 1])
    margin *= calibration.crowd**CROWD
    if IN_UNITS[view]:
        margin = max(margin, STEP_MARGIN * channel.motion.step / np.sqrt(SPANS[view]) / views.MARGINS[view])
        margin += tails / (1 if view == views.OESNN else SPANS[view]) / views.MARGINS[view]
    return usual + RECORD * min(calibration.record[view] - usual, body / 2), margin * calibration.margins[view]


@step
def _least_news(channel: Any, view: int) -> float:
    """How far from its centre a view must be to matter at all, whatever the sensitivity."""
    one_step = 1.1 * channel.motion.resolution  # which is never news
    if view in (views.PARTNER + 2, views.PARTNER + 3):  # the average of a profile's own errors can be this far off
        return float(max(one_step, channel.motion.step))
    if IN_UNITS[view] and SPANS[view] == 1:
        return float(one_step + channel.calibration.usual[view] - channel.calibration.centre[view])
    if IN_UNITS[view]:
        return float(one_step)
    if IS_TIMER[view]:
        return float(SHORTEST_STALL * (np.sqrt(channel.period) if view == views.STUCK else 3 * channel.period))
    if view == NOVELTY:
        return float(max(2 * one_step, NOVELTY_NOISE * np.exp(channel.calibration.centre[views.NOISE])))
    return 0.5 if IS_NOISE[view] else 0.0


@step
def _place_marks(channel: Any) -> None:
    """The marks stay put while they can, since what was learned of the rhythm holds for them alone."""
    calibration, motion = channel.calibration, channel.motion
    middle, least = calibration.centre[SLOW], motion.resolution / 100
    up, down = max(calibration.typical[LEVEL + 2] - middle, least), max(calibration.typical[LEVEL + 3] + middle, least)
    inside = middle - 0.8 * down < motion.low_mark < motion.high_mark < middle + 0.8 * up
    if inside and motion.high_mark - motion.low_mark > 0.25 * (up + down):
        return
    motion.high_mark, motion.low_mark = middle + MARKS * up, middle - MARKS * down
    for view in range(STAYS_HIGH, views.CYCLING + 1):
        calibration.bar[view] = calibration.edge[view] = np.inf
        calibration.block[view] = NO_SCORE
        for block in range(calibration.blocks):
            calibration.peaks[view, block] = NO_SCORE


@step
def _bound(channel: Any, width: float) -> None:
    """Say what is absurd for this channel."""
    calibration, motion = channel.calibration, channel.motion
    usual, bar = calibration.usual, calibration.bar
    if bar[LEVEL] < np.inf:
        calibration.least, calibration.most = -bar[LEVEL + 1], bar[LEVEL]
        return
    calibration.least, calibration.most = -usual[LEVEL + 1] - 3 * width, usual[LEVEL] + 3 * width
    # A freak value in the warm-up opens no episode, so nothing else would take it out of the averages.
    for i in range(1, LEVELS):
        if not calibration.least <= motion.averages[i] <= calibration.most:
            motion.averages[i] = calibration.centre[LEVEL]
    for i in range(STEPS, STEPS + 2):
        if motion.averages[i] > 3 * width:
            motion.averages[i] = motion.step
