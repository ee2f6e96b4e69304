"""The kernel: scores one sensor's readings row by row, and stops after any row that brings news."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.jit import kernel, step
from oddwatch.common.readings import Floats
from oddwatch.detectors import motion, novelty, oesnn, profile, views
from oddwatch.detectors.motion import AVERAGE_SPANS, DISAGREEMENT
from oddwatch.detectors.profile import BINS
from oddwatch.detectors.views import COUNT, DAILY, DETECTOR_OF, LEVEL, NO_SCORE, NOVELTY, OESNN, PARTNER, VAE4AS
from oddwatch.engine import state, vitals
from oddwatch.engine.calibration import WARM_UP, calibrate, evidence, learn, weigh
from oddwatch.engine.judge import SETTLING, excuse_step, judge
from oddwatch.engine.state import CHANNEL, DAY, SENSOR


@kernel
def scan(
    sensor_bytes: NDArray[np.uint8],
    channel_bytes: NDArray[np.uint8],
    oesnn_states: Floats,
    products: Floats,
    times: Floats,
    values: Floats,
    model_scores: Floats,
    trace: Floats,
    start: int,
) -> int:
    """Go on from row `start`, and return the next row to score. `model_scores` and `trace` may have no rows."""
    sensor, channels = sensor_bytes.view(SENSOR)[0], channel_bytes.view(CHANNEL)
    sensor.news = 0
    for row in range(start, len(times)):
        time, calm, upset = times[row], True, False
        vitals.time_gap(sensor, time)
        for column in range(len(channels)):
            channel, value = channels[column], values[row, column]
            for model in range(2 if len(model_scores) else 0):
                _hold_model_score(channel, model, model_scores[row, column, model])
            if np.isinf(value):
                vitals.failed_read(channel, time)
            elif not np.isnan(value):
                value = min(max(value, -oesnn.LARGEST), oesnn.LARGEST)
                vitals.good_read(channel, value)
                after_gap = _has_lost_track(channel, time)
                seconds = _advance(channel, time, sensor.silent_after)
                # OeSNN sits an episode out, or it would learn the fault and be surprised by the recovery.
                error = np.nan if channel.episode.open else oesnn.observe(oesnn_states[column], value)[0]
                _score(channel, value, seconds, after_gap, values[row, channel.partner], error)
                judge(channel, seconds)
            if channel.news:
                sensor.news |= state.CHANNEL_NEWS
            if len(trace):
                _trace(channel, trace[row], column)
            calm &= not channel.episode.open
            upset |= channel.news & state.OPENED != 0 or (channel.episode.open and channel.episode.readings < SETTLING)
        # A fault that shows plainly in one channel often shows faintly in others, which must not learn it.
        for column in range(0 if upset else len(channels)):
            if np.isfinite(values[row, column]) and not channels[column].episode.open:
                learn(channels[column])
        if len(channels) > 1:
            _pair(sensor, channels, products, calm and not upset)
        if sensor.news:
            return row + 1
    return len(times)


@kernel
def recalibrate(channel_bytes: NDArray[np.uint8], column: int) -> None:
    calibrate(channel_bytes.view(CHANNEL)[column])


@step
def _hold_model_score(channel: Any, model: int, score: float) -> None:
    """A network stops scoring when it lacks a channel. Its last word must not keep an episode open."""
    if not np.isnan(score):
        channel.model_scores[model] = score
        channel.model_scores_until[model] = channel.age + max(1800, 10 * channel.period)
    elif channel.age > channel.model_scores_until[model]:
        channel.model_scores[model] = NO_SCORE


@step
def _has_lost_track(channel: Any, time: float) -> bool:
    """Whether readings are missing from a punctual channel whose values follow on from one another."""
    smooth = channel.calibration.slow_variance > channel.calibration.variance / 2
    return bool(smooth and abs(time - channel.time) > 5 * channel.period > 20 * channel.jitter)


@step
def _advance(channel: Any, time: float, longest: float) -> float:
    """The seconds that this reading stands for. At least one, so that jitter in a fast stream is not a rhythm."""
    gap = time - channel.time
    seconds = max(gap if channel.motion.count and 0 <= gap <= longest else channel.period, 1.0)
    channel.period += (seconds - channel.period) / min(max(channel.motion.count, 1), 256)
    channel.jitter += (abs(seconds - channel.period) - channel.jitter) / min(max(channel.motion.count, 1), 256)
    channel.age += seconds
    channel.time = time
    return float(seconds)


@step
def _score(channel: Any, value: float, seconds: float, after_gap: bool, partner_value: float, error: float) -> None:
    scores, averages, calibration = channel.scores, channel.motion.averages, channel.calibration
    resolution = channel.motion.resolution
    if not channel.motion.count:
        channel.origin = value
    if after_gap:
        excuse_step(channel)
    motion.observe(channel.motion, value, seconds, after_gap, scores)
    if not channel.motion.unchanged:
        channel.changed_at = channel.time
        if (channel.motion.changes == 1 or channel.motion.resolution < resolution / 2) and not channel.episode.open:
            calibrate(channel)  # the bars rest on the resolution

    weigh(channel)
    distance = novelty.score(channel.novelty, averages)
    scores[NOVELTY] = distance if channel.motion.count > novelty.FIRST_SCORE else NO_SCORE
    scores[OESNN] = NO_SCORE if np.isnan(error) else error
    scores[VAE4AS], scores[VAE4AS + 1] = channel.model_scores[0], channel.model_scores[1]
    learning = not channel.episode.open and calibration.least <= value <= calibration.most

    # An hour either way is forgiven, which also covers the change to summer time.
    place = int(channel.time * (BINS / DAY)) % BINS
    off = profile.departure(channel.daily, place, 2, True, value, 2.0) if channel.age > 2 * DAY else np.nan
    _both_ways(scores, DAILY, off)
    if learning:
        profile.learn(channel.daily, place, value, max(7.0, 7 * DAY / BINS / channel.period))

    off, position = np.nan, (partner_value - channel.partner_low) * channel.partner_scale
    if channel.partner >= 0 and 0 <= position < BINS:
        off = profile.departure(channel.paired, int(position), 1, False, value, 8.0)
        if learning:
            profile.learn(channel.paired, int(position), value, 4.0 * calibration.block_size)
    if not np.isnan(off):
        averages[DISAGREEMENT] += (off - averages[DISAGREEMENT]) / AVERAGE_SPANS[DISAGREEMENT]
    _both_ways(scores, PARTNER, off)
    _both_ways(scores, PARTNER + 2, averages[DISAGREEMENT] if channel.partner >= 0 else np.nan)


@step
def _both_ways(scores: Floats, view: int, score: float) -> None:
    scores[view], scores[view + 1] = (NO_SCORE, NO_SCORE) if np.isnan(score) else (score, -score)


@step
def _pair(sensor: Any, channels: Any, products: Floats, calm: bool) -> None:
    """Sum the channels' products, from which partners are chosen. The last column sums the values themselves."""
    if sensor.readings % 4 == 0 and calm:
        sensor.pairings += 1
        for a in range(len(channels)):
            first = channels[a].motion.averages[0] - channels[a].origin
            products[a, len(channels)] += first
            for b in range(a + 1):
                products[a, b] += first * (channels[b].motion.averages[0] - channels[b].origin)
    if sensor.readings >= sensor.review_at:
        sensor.news |= state.REVIEW


@step
def _trace(channel: Any, row: Floats, column: int) -> None:
    """A row holds the evidence of each detector, then the usual low and high of each channel."""
    calibration, at = channel.calibration, len(views.DETECTORS) + 2 * column
    for view in range(COUNT):
        row[DETECTOR_OF[view]] = max(row[DETECTOR_OF[view]], evidence(calibration, view, channel.scores[view]))
    known = calibration.seen[LEVEL] >= WARM_UP
    row[at], row[at + 1] = (-calibration.usual[LEVEL + 1], calibration.usual[LEVEL]) if known else (np.nan, np.nan)
