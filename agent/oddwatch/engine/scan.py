"""The kernel: scores one sensor's readings row by row, and stops after any row that brings an event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.jit import inlined, kernel, step
from oddwatch.common.readings import Floats
from oddwatch.detectors.signal import LARGEST, MODELS, advance
from oddwatch.engine import checks, layout
from oddwatch.engine.calibration import WARM_UP, calibrate, end_block, evidence, learn, weigh
from oddwatch.engine.chain import observe_all
from oddwatch.engine.judge import SETTLING, excuse_step, judge
from oddwatch.engine.layout import CHANNEL, SENSOR
from oddwatch.engine.views import COUNT, DETECTOR_OF, DETECTORS, HIGH


@kernel
def scan(
    sensor_bytes: NDArray[np.uint8],
    channel_bytes: NDArray[np.uint8],
    tables: Floats,
    products: Floats,
    times: Floats,
    values: Floats,
    model_scores: Floats,
    trace: Floats,
    start: int,
) -> int:
    """Go on from row `start`, and return the next row to score. `model_scores` and `trace` may have no rows."""
    sensor, channels = sensor_bytes.view(SENSOR)[0], channel_bytes.view(CHANNEL)
    sensor.events = 0
    for row in range(start, len(times)):
        time, calm, upset = times[row], True, False
        checks.time_gap(sensor, time)
        for column in range(len(channels)):
            channel, value = channels[column], values[row, column]
            for model in range(len(MODELS) if len(model_scores) else 0):
                if not np.isnan(model_scores[row, column, model]):
                    channel.signal.model_scores[model] = model_scores[row, column, model]
            if np.isinf(value):
                checks.failed_read(channel, time)
            elif not np.isnan(value):
                value = min(max(value, -LARGEST), LARGEST)
                checks.good_read(channel, value)
                _take(channel, tables[column], time, value, values[row, channel.pairing.partner], sensor.silent_after)
            if channel.events:
                sensor.events |= layout.CHANNEL_EVENT
            if len(trace):
                _trace(channel, trace[row], column)
            episode = channel.episode
            calm &= not episode.open
            upset |= channel.events & layout.OPENED != 0 or (episode.open and episode.readings < SETTLING)
        # A fault that shows plainly in one channel often shows faintly in others, which must not learn it.
        for column in range(0 if upset else len(channels)):
            if np.isfinite(values[row, column]) and not channels[column].episode.open and learn(channels[column]):
                end_block(channels[column], tables[column])
        if len(channels) > 1:
            _pair(sensor, channels, products, calm and not upset)
        if sensor.events:
            return row + 1
    return len(times)


@kernel
def recalibrate(channel_bytes: NDArray[np.uint8], tables: Floats, column: int) -> None:
    calibrate(channel_bytes.view(CHANNEL)[column], tables[column])


@inlined
def _take(channel: Any, table: Floats, time: float, value: float, partner_value: float, longest_gap: float) -> None:
    signal, calibration, episode, pairing = channel.signal, channel.calibration, channel.episode, channel.pairing
    resolution = signal.resolution
    if not signal.count:
        pairing.origin = value
    signal.after_gap = _has_lost_track(channel, time)
    if signal.after_gap:
        excuse_step(channel)
    advance(signal, time, value, longest_gap)
    if signal.change and (signal.changes == 1 or signal.resolution < resolution / 2) and not episode.open:
        calibrate(channel, table)  # the bars rest on the resolution
    weigh(channel)
    signal.unusual_for = episode.readings + 1 if episode.open else 0
    signal.learning = not episode.open and calibration.least <= value <= calibration.most
    signal.partner_place = np.nan
    if pairing.partner >= 0:
        signal.partner_place = (partner_value - pairing.low) * pairing.scale if np.isfinite(partner_value) else -1.0
    observe_all(channel, table)
    judge(channel)


@step
def _has_lost_track(channel: Any, time: float) -> bool:
    """Whether readings are missing from a punctual channel whose values follow on from one another."""
    signal, smooth = channel.signal, channel.calibration.slow_variance > channel.calibration.variance / 2
    return bool(smooth and abs(time - signal.time) > 5 * signal.period > 20 * signal.jitter)


@step
def _pair(sensor: Any, channels: Any, products: Floats, calm: bool) -> None:
    """Sum the channels' products, from which partners are chosen. The last column sums the values themselves."""
    if sensor.readings % 4 == 0 and calm:
        sensor.pairings += 1
        for a in range(len(channels)):
            first = channels[a].signal.value - channels[a].pairing.origin
            products[a, len(channels)] += first
            for b in range(a + 1):
                products[a, b] += first * (channels[b].signal.value - channels[b].pairing.origin)
    if sensor.readings >= sensor.review_at:
        sensor.events |= layout.REVIEW


@step
def _trace(channel: Any, row: Floats, column: int) -> None:
    """A row holds the evidence of each detector, then the usual low and high of each channel."""
    views, at = channel.views, len(DETECTORS) + 2 * column
    for view in range(COUNT):
        row[DETECTOR_OF[view]] = max(row[DETECTOR_OF[view]], evidence(views, view, views.scores[view]))
    known = views.seen[HIGH] >= WARM_UP
    row[at], row[at + 1] = (channel.signal.low, channel.signal.high) if known else (np.nan, np.nan)
