"""Sets each view's bar from that view's own past, so that all evidence is on one scale: 1 is the bar.

History is a row of blocks, of which only the peaks are kept. When the row is full, neighbours merge, so a block is a
fixed share of the history whatever the sampling rate, and chance records get rarer as the history grows.
"""

from typing import Any

import numpy as np

from oddwatch.common.jit import inlined, step
from oddwatch.detectors.detector import NO_SCORE, START_AGAIN
from oddwatch.detectors.signal import AVERAGE_SPANS, DAY, STEPS
from oddwatch.engine.chain import review_all
from oddwatch.engine.layout import BLOCKS, UNKNOWN
from oddwatch.engine.views import (
    CAUTIONS,
    COUNT,
    HIGH,
    IN_UNITS,
    IS_CHANGE,
    IS_LEVEL,
    IS_MODEL,
    IS_WEAR,
    LEARNS_FAULTS,
    LOW,
    MARGINS,
    OTHER_SIDE,
    SHORT_HIGH,
    SHORT_LOW,
    SLOW_HIGH,
    SLOW_LOW,
    SPANS,
)

FIRST_BLOCK = 8  # readings
WARM_UP = FIRST_BLOCK * BLOCKS // 2
LONGEST_BLOCK = 6 * DAY  # past this, the oldest block is dropped instead

FAULTY_SHARE = 0.905  # a view whose peaks include faults takes one that is higher than this share of them as usual
RECORD = 0.2  # of the way to the highest peak counts as usual too, within reason
MARGIN = 0.4
CROWD = 0.23  # a power of the number of channels
WANDER_SPAN = 12.0  # readings; a channel wanders by the share of its variance that is left in an average this long,
WANDER_POWER = 1.75  # to this power
UNEXPLORED_POWER = 1.7  # of the share of its range that is slow
SLOW_PERIOD = 300.0  # seconds; a channel that reports faster has more chances of a false alert
STEP_MARGIN = 2.0  # no margin is narrower than this many of the channel's ordinary steps
LARGE = 1.0  # times the usual peak
LAG = 4  # the latest blocks do not count for levels yet, or a slow ramp would carry its own bar along
EDGE = 0.5  # of the margin: a view is calm again under this
REST_BAND = 0.015  # of its range, or more if it is noisy there
RESTING = 0.2  # of its readings
HEADROOM = 0.15  # over an accepted score


@inlined
def evidence(views: Any, view: int, score: float) -> float:
    """0 at the centre and 1 at the bar."""
    reach = views.bar[view] - views.centre[view]
    return float(max(score - views.centre[view], 0.0) / reach) if reach > 0 else 0.0


@inlined
def margin_used(views: Any, view: int) -> float:
    """0 at its usual peak and 1 at its bar. So the view would fire at a gain of one over this."""
    over, room = views.scores[view] - views.bar[view], (views.bar[view] - views.edge[view]) / (1 - EDGE)
    return float(1 + over / room if room > 0 else 1 + np.sign(over) * np.inf if over else 0.0)


@step
def size(channel: Any, view: int, score: float) -> float:
    """Like evidence, but the margin for rare peaks does not make a large departure look small."""
    views = channel.views
    reach = LARGE * (views.usual[view] - views.centre[view]) + STEP_MARGIN * channel.signal.step
    return max(
        evidence(views, view, score), (score - views.centre[view]) / reach if IN_UNITS[view] and reach > 0 else 0.0
    )


@step
def weigh(channel: Any) -> None:
    """Follow how much of the channel's variance is slow. Spikes count, within reason: they are not wandering."""
    calibration = channel.calibration
    if calibration.least > calibration.most:
        return
    slack = 2 * (calibration.most - calibration.least)
    value = min(max(channel.signal.value, calibration.least - slack), calibration.most + slack)
    calibration.weighed += 1
    calibration.slow += (value - calibration.slow) / min(calibration.weighed, WANDER_SPAN)
    share = 1 / min(calibration.weighed, 32 * calibration.block_size)
    calibration.resting += ((value <= calibration.floor) - calibration.resting) * share
    calibration.mean += (value - calibration.mean) * share
    calibration.variance += ((value - calibration.mean) ** 2 - calibration.variance) * share
    calibration.slow_variance += ((calibration.slow - calibration.mean) ** 2 - calibration.slow_variance) * share


@step
def learn(channel: Any) -> bool:
    """Count the channel's present scores as normal. True if that fills the block."""
    views = channel.views
    for view in range(COUNT):
        views.block[view] = max(views.block[view], views.scores[view])
    channel.calibration.filled += 1
    return bool(channel.calibration.filled >= channel.calibration.block_size)


@step
def end_block(channel: Any) -> None:
    calibration, views, peaks = channel.calibration, channel.views, channel.views.peaks
    for view in range(COUNT):
        peaks[calibration.blocks, view], views.block[view] = views.block[view], NO_SCORE
    calibration.blocks += 1
    calibration.filled = 0
    calibrate(channel)
    if calibration.blocks < BLOCKS:
        return
    merging = calibration.block_size * channel.signal.period < LONGEST_BLOCK
    calibration.blocks = BLOCKS // 2 if merging else BLOCKS - 1
    calibration.block_size *= 2 if merging else 1
    for i in range(calibration.blocks):
        for view in range(COUNT):
            peaks[i, view] = max(peaks[2 * i, view], peaks[2 * i + 1, view]) if merging else peaks[i + 1, view]


@step
def calibrate(channel: Any) -> None:
    calibration, views, signal = channel.calibration, channel.views, channel.signal
    for view in range(COUNT):
        _rank(channel, view)
    for view in range(COUNT):
        views.centre[view] = (views.typical[view] - views.typical[OTHER_SIDE[view]]) / 2
        views.least[view] = 0.0
    if calibration.blocks >= 8 and views.seen[HIGH]:
        signal.history = calibration.blocks * calibration.block_size
        signal.low, signal.high, signal.middle = -views.usual[LOW], views.usual[HIGH], views.centre[SLOW_HIGH]
        signal.typical_low, signal.typical_high = -views.typical[SHORT_LOW], views.typical[SHORT_HIGH]
        _find_rest(channel)
    review_all(channel)
    for view in range(COUNT):
        if views.least[view] == START_AGAIN:
            views.seen[view], views.block[view] = 0.0, NO_SCORE
            for block in range(BLOCKS):
                views.peaks[block, view] = NO_SCORE
        _set_bar(channel, view)
    if signal.history:
        _bound(channel)


@step
def _find_rest(channel: Any) -> None:
    """A channel rests if it spends much of its time in a narrow band at the bottom of its range."""
    calibration, signal = channel.calibration, channel.signal
    width, noise = signal.high - signal.low, -channel.views.typical[LOW] - signal.low
    calibration.floor = (
        signal.low + min(max(6 * noise, REST_BAND * width), 5 * REST_BAND * width) if width > 0 else -np.inf
    )
    signal.rest_mark = calibration.floor if calibration.resting > RESTING else -np.inf


@step
def _rank(channel: Any, view: int) -> None:
    calibration, views = channel.calibration, channel.views
    ranked, count = calibration.ranked, 0
    lag = min(LAG, calibration.block_size // 16) if IS_LEVEL[view] else 0
    for block in range(calibration.blocks - lag):
        peak, place = views.peaks[block, view], count
        if peak > NO_SCORE:
            while place and ranked[place - 1] > peak:
                ranked[place] = ranked[place - 1]
                place -= 1
            ranked[place] = peak
            count += 1
    if count < 2:
        views.seen[view] = views.typical[view] = views.usual[view] = views.record[view] = 0.0
        return
    # Never the highest, which may be one freak.
    position = min(FAULTY_SHARE * (count - 1) if LEARNS_FAULTS[view] else count, count - 2)
    below = int(position)
    views.usual[view] = ranked[below] + (position - below) * (ranked[below + 1] - ranked[below])
    views.typical[view], views.record[view] = ranked[(count - 1) // 2], ranked[count - 1]
    views.seen[view] = count * calibration.block_size


@step
def _set_bar(channel: Any, view: int) -> None:
    views, signal = channel.views, channel.signal
    centre, usual, leeway = views.centre[view], views.usual[view], views.leeway[view]
    if IS_WEAR[view]:
        views.bar[view], views.edge[view] = leeway, EDGE * leeway if leeway < np.inf else np.inf
        return
    if IS_MODEL[view]:
        # A fit is held to its trained bar, unless the channel has once settled elsewhere and so shown that it moves.
        ready, peak = True, max(usual, 1.0) if IS_CHANGE[view] or views.accepted_until[view] else 1.0
        crowd = channel.calibration.crowd**CROWD if IS_CHANGE[view] else 1.0
        room = peak * (MARGINS[view] * crowd * leeway + MARGIN * max(leeway - 1, 0.0))
    else:
        ready = signal.history >= WARM_UP and signal.changes > 0
        ready &= views.seen[view] >= max(signal.history / 2, 2 * SPANS[view])
        peak = usual if LEARNS_FAULTS[view] else usual + RECORD * min(views.record[view] - usual, (usual - centre) / 2)
        room = margin(channel, view)

    floor = centre + views.least[view]
    if IN_UNITS[view]:  # one step of the channel's resolution is never news
        floor = max(floor, (usual if SPANS[view] == 1 else centre) + 1.1 * signal.resolution)
    edge_floor = floor if SPANS[view] < 32 else (centre + floor) / 2
    if signal.age < views.accepted_until[view]:
        accepted = views.accepted[view] + HEADROOM * (views.accepted[view] - centre)
        floor, edge_floor = max(floor, accepted), max(edge_floor, accepted)
        if views.peaks[channel.calibration.blocks - 1, view] > peak + room:  # it is still needed
            views.accepted_until[view] = max(views.accepted_until[view], signal.age + 8 * DAY)
    ready &= leeway < np.inf
    views.bar[view] = max(peak + room, floor) if ready else np.inf
    views.edge[view] = max(peak + EDGE * room, edge_floor) if ready else np.inf


@step
def margin(channel: Any, view: int) -> float:
    """How far past its usual peak a view's bar lies: the size of its peaks, times the reasons to doubt them."""
    calibration, views, signal = channel.calibration, channel.views, channel.signal
    base, by_spread, by_wander, by_youth, by_unexplored, by_crowd, by_speed = CAUTIONS[view]
    body, width = views.usual[view] - views.centre[view], signal.high - signal.low
    size = body + by_spread * (views.usual[view] - views.typical[view])

    smooth = min(calibration.slow_variance / calibration.variance, 1.0) if calibration.variance > 0 else 0.0
    slow = min(max(views.usual[SLOW_HIGH] + views.usual[SLOW_LOW], 0.0) / width, 1.0) if width > 0 else 0.0
    youth = np.sqrt((SPANS[view] + 16) / max(views.seen[view], 1.0))
    doubt = (
        base
        + by_wander * smooth**WANDER_POWER
        + by_youth * youth
        + by_unexplored * youth * slow**UNEXPLORED_POWER  # a young, slow channel has shown little of its range
        + by_crowd * np.log(calibration.crowd)
        + by_speed * max(np.log(SLOW_PERIOD / signal.period), 0.0)
    )
    room = MARGIN * MARGINS[view] * size * doubt * (calibration.crowd**CROWD if base else 1.0)

    if IN_UNITS[view]:
        room = max(room, base * STEP_MARGIN * signal.step / np.sqrt(SPANS[view]))
    # A margin may be next to nothing, so a lower sensitivity also lifts the peak that it stands on.
    leeway = views.leeway[view]
    return float(room * leeway + MARGIN * body * max(leeway - 1, 0.0))


@step
def _bound(channel: Any) -> None:
    """Say what is absurd for this channel."""
    calibration, signal, bar = channel.calibration, channel.signal, channel.views.bar
    if bar[HIGH] < np.inf:
        calibration.least, calibration.most = -bar[LOW], bar[HIGH]
        return
    room = 3 * (signal.high - signal.low + signal.resolution)
    calibration.least, calibration.most = signal.low - room, signal.high + room
    # A freak value in the warm-up opens no episode, so nothing else would take it out of the averages.
    for i in range(1, len(AVERAGE_SPANS)):
        if i < STEPS and not calibration.least <= signal.averages[i] <= calibration.most:
            signal.averages[i] = channel.views.centre[HIGH]
        elif i >= STEPS and signal.averages[i] > room:
            signal.averages[i] = signal.step


def forget_views(views: Any, chosen: Any) -> None:
    """Start these views afresh, in one channel's record of them or in an array of such records."""
    for field in views.dtype.names:
        if field != "leeway":
            views[field][..., chosen] = UNKNOWN.get(field, 0.0)
