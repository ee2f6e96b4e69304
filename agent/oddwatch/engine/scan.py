"""The kernel: scores one sensor's readings row by row, and stops after any row that brings news."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.detect import motion, novelty, oesnn, profile, views
from oddwatch.detect.motion import DISAGREEMENT
from oddwatch.detect.profile import BINS
from oddwatch.detect.views import COUNT, DAILY, DETECTOR_OF, LEVEL, NO_SCORE, NOVELTY, OESNN, PARTNER, SPANS, VAE4AS
from oddwatch.engine import state
from oddwatch.engine.calibration import DAY, calibrate, end_block
from oddwatch.engine.state import CHANNEL, SENSOR
from oddwatch.jit import kernel, step
from oddwatch.readings import Floats

LARGEST = 1e100  # squares of larger values would overflow

GAPS_TO_LEARN = 20
SHORTEST_SILENCE = 30.0
FAILED_READS = 3  # in a row make a fault
GOOD_READS = 10  # in a row clear a fault or a limit

CALM_READINGS = 20.0  # in a row end an episode
LONGEST_CYCLE = 3 * 3600.0  # a regular cycle up to this long must also pass calmly
LINGER = 0.5
UPSET = 60.0
REGULAR = 0.24
CLEARLY = 1.3  # evidence
SETTLING = 60  # readings in which an episode shows how bad it is
MUCH_WORSE = 5.0

SEES_LEVEL = views.named("level")


@kernel
def scan(
    sensor_bytes: NDArray[np.uint8],
    channel_bytes: NDArray[np.uint8],
    networks: Floats,
    products: Floats,
    times: Floats,
    values: Floats,
    errors: Floats,
    model_scores: Floats,
    trace: Floats,
    start: int,
) -> int:
    """Go on from row `start`, and return the next row to score. `model_scores` and `trace` may have no rows."""
    sensor, channels = sensor_bytes.view(SENSOR)[0], channel_bytes.view(CHANNEL)
    if start == 0:
        flags = np.empty(len(times), np.bool_)
        for column in range(len(channels)):
            oesnn.score(networks[column], values[:, column], errors[column], flags)
    return _scan(sensor, channels, products, times, values, errors, model_scores, trace, start)


@step
def _scan(
    sensor: Any,
    channels: Any,
    products: Floats,
    times: Floats,
    values: Floats,
    errors: Floats,
    model_scores: Floats,
    trace: Floats,
    start: int,
) -> int:
    sensor.news = 0
    for row in range(start, len(times)):
        time, calm, upset = times[row], True, False
        _time_gap(sensor, time)
        for column in range(len(channels)):
            channel, value = channels[column], values[row, column]
            if len(model_scores):
                for model in range(2):
                    if not np.isnan(model_scores[row, column, model]):
                        channel.model_scores[model] = model_scores[row, column, model]
            if np.isinf(value):
                _failed_read(channel, time)
            elif not np.isnan(value):
                value = min(max(value, -LARGEST), LARGEST)
                _good_read(channel, value)
                seconds = _advance(channel, time, sensor.silent_after)
                _score(channel, value, seconds, values[row, channel.partner], errors[column, row])
                _judge(channel, seconds)
            if channel.news:
                sensor.news |= state.CHANNEL_NEWS
            if len(trace):
                _trace(channel, trace[row], column)
            calm &= not channel.episode.open
            upset |= bool(channel.news & state.OPENED) or (channel.episode.open and channel.episode.readings < UPSET)
        for column in range(len(channels)):
            channel = channels[column]
            if not (upset or channel.episode.open or not np.isfinite(values[row, column])):
                _learn(channel)
        if len(channels) > 1:
            _pair(sensor, channels, products, calm)
        if sensor.news:
            return row + 1
    return len(times)


@step
def _time_gap(sensor: Any, time: float) -> None:
    """Learn how long the sensor may say nothing."""
    gap, before = time - sensor.time, sensor.time
    sensor.readings += 1
    sensor.time = time
    if sensor.readings == 1 or gap < 0 or sensor.excused:
        sensor.excused = 0
        sensor.first_time = time if sensor.readings == 1 else sensor.first_time + gap
        return
    if gap > sensor.silent_after:
        sensor.news |= state.GAP
        sensor.gap_from, sensor.gap_noticed = before, before + sensor.silent_after
        gap = sensor.silent_after / 2
    sensor.period += (gap - sensor.period) / min(sensor.readings - 1, 256)
    sensor.longest_gap = max(gap, sensor.longest_gap * (1 - min(gap / (30 * DAY), 0.01)))
    if sensor.set_silent_after:
        sensor.silent_after = sensor.set_silent_after
    elif sensor.readings > GAPS_TO_LEARN:
        sensor.silent_after = max(SHORTEST_SILENCE, 5 * sensor.longest_gap)
        on_change = sensor.longest_gap > max(10.0, 3.5 * sensor.period)
        if on_change and time - sensor.first_time < 8 * DAY:  # its quietest night or weekend may be yet to come
            sensor.silent_after = max(sensor.silent_after, min(30 * sensor.longest_gap, 3 * DAY))


@step
def _failed_read(channel: Any, time: float) -> None:
    if not channel.failed_reads:
        channel.failed_since = time
    channel.failed_reads += 1
    if channel.failing:
        channel.failing = GOOD_READS
    elif channel.failed_reads >= FAILED_READS and channel.motion.count:  # a field that is always null is not a probe
        channel.failing = GOOD_READS
        channel.news |= state.FAILING


@step
def _good_read(channel: Any, value: float) -> None:
    channel.failed_reads = 0
    if channel.failing:
        channel.failing -= 1
        channel.news |= 0 if channel.failing else state.READING_AGAIN
    if value < channel.min or value > channel.max:
        channel.news |= 0 if channel.past_limit else state.PAST_LIMIT
        channel.past_limit = GOOD_READS
    elif channel.past_limit:
        channel.past_limit -= 1
        channel.news |= 0 if channel.past_limit else state.WITHIN_LIMIT


@step
def _advance(channel: Any, time: float, longest: float) -> float:
    """The seconds that this reading stands for. At least one, so that jitter in a fast stream is not a rhythm."""
    gap = time - channel.time
    seconds = max(gap if channel.motion.count and 0 <= gap <= longest else channel.period, 1.0)
    channel.period += (seconds - channel.period) / min(max(channel.motion.count, 1), 256)
    channel.age += seconds
    channel.time = time
    return float(seconds)


@step
def _score(channel: Any, value: float, seconds: float, partner_value: float, error: float) -> None:
    scores, averages, learning = channel.scores, channel.motion.averages, not channel.episode.open
    resolution = channel.motion.resolution
    motion.observe(channel.motion, value, seconds, scores)
    if not channel.motion.unchanged:
        channel.changed_at = channel.time
    if learning and (channel.motion.resolution < resolution / 2 or (channel.motion.resolution > 0) > (resolution > 0)):
        calibrate(channel)  # the bars rest on the resolution

    distance = novelty.score(channel.novelty, averages)
    scores[NOVELTY] = distance if channel.novelty.count > 2 else NO_SCORE
    scores[OESNN] = NO_SCORE if np.isnan(error) else error
    scores[VAE4AS], scores[VAE4AS + 1] = channel.model_scores[0], channel.model_scores[1]
    plausible = learning and -channel.calibration.bar[LEVEL + 1] <= value <= channel.calibration.bar[LEVEL]

    # An hour either way is forgiven, which also covers the change to summer time.
    place = int(channel.time * (BINS / DAY)) % BINS
    off = profile.departure(channel.daily, place, 2, True, value, 2.0) if channel.age > 2 * DAY else np.nan
    _both_ways(scores, DAILY, off)
    if plausible:
        profile.learn(channel.daily, place, value, max(7.0, 7 * DAY / BINS / channel.period))

    off, position = np.nan, (partner_value - channel.partner_low) * channel.partner_scale
    if channel.partner >= 0 and 0 <= position < BINS:
        off = profile.departure(channel.paired, int(position), 1, False, value, 8.0)
        if plausible:
            profile.learn(channel.paired, int(position), value, 4.0 * channel.calibration.block_size)
    if not np.isnan(off):
        averages[DISAGREEMENT] += (off - averages[DISAGREEMENT]) / motion.AVERAGE_SPANS[DISAGREEMENT]
    _both_ways(scores, PARTNER, off)
    _both_ways(scores, PARTNER + 2, averages[DISAGREEMENT] if channel.partner >= 0 else np.nan)


@step
def _both_ways(scores: Floats, view: int, score: float) -> None:
    scores[view], scores[view + 1] = (NO_SCORE, NO_SCORE) if np.isnan(score) else (score, -score)


@step
def _judge(channel: Any, seconds: float) -> None:
    scores, calibration, episode = channel.scores, channel.calibration, channel.episode
    if episode.echoing:
        episode.echoing = 0
        for view in range(COUNT):
            if episode.echoes[view] > 1 or NO_SCORE < scores[view] <= calibration.edge[view]:
                episode.echoes[view] = max(episode.echoes[view] - 1, 0)
            if episode.echoes[view]:
                scores[view], episode.echoing = NO_SCORE, 1
    if episode.open:
        _follow_episode(channel, seconds)
        return
    fired = restless = 0
    for view in range(COUNT):
        fired += scores[view] > calibration.bar[view]
        restless += scores[view] > calibration.edge[view]
    if fired:
        channel.news |= state.OPENED
        return
    share = 1 / min(channel.motion.count, 32 * calibration.block_size)
    now, slow = channel.motion.averages[0], (channel.motion.averages[1] + channel.motion.averages[2]) / 2
    channel.mean += (now - channel.mean) * share
    channel.variance += ((now - channel.mean) ** 2 - channel.variance) * share
    channel.slow_variance += ((slow - channel.mean) ** 2 - channel.slow_variance) * share
    if not restless:
        episode.since = channel.time
    for i in range(len(motion.AVERAGE_SPANS)):
        episode.averages[i] = channel.motion.averages[i]


@step
def _learn(channel: Any) -> None:
    scores, calibration = channel.scores, channel.calibration
    for view in range(COUNT):
        calibration.block[view] = max(calibration.block[view], scores[view])
    calibration.filled += 1
    if calibration.filled >= calibration.block_size:
        end_block(channel)


@step
def _follow_episode(channel: Any, seconds: float) -> None:
    scores, calibration, episode = channel.scores, channel.calibration, channel.episode
    episode.readings += 1
    calm, loud, needed = True, False, CALM_READINGS
    late = 2 * channel.time >= episode.opened_at + episode.deadline
    for view in range(COUNT):
        episode.peaks[view] = max(episode.peaks[view], scores[view])
        if late:
            episode.late_peaks[view] = max(episode.late_peaks[view], scores[view])
        if episode.peaks[view] > calibration.bar[view]:
            if SEES_LEVEL[view]:
                episode.height = max(episode.height, evidence(calibration, view, scores[view]))
            if SPANS[view] <= episode.span and view != NOVELTY:
                needed = max(needed, LINGER * SPANS[view])
            if view != NOVELTY:
                episode.worst = max(episode.worst, evidence(calibration, view, scores[view]))
                loud |= scores[view] > calibration.bar[view] and SPANS[view] <= 8
            if SEES_LEVEL[view] and evidence(calibration, view, episode.peaks[view]) > CLEARLY:
                episode.span = min(episode.span, SPANS[view])
            calm &= scores[view] <= calibration.edge[view] or SPANS[view] > episode.span
    if calm and episode.span > 16 and episode.peaks[NOVELTY] > calibration.bar[NOVELTY]:
        episode.changed = novelty.score_as_of(channel.novelty, episode.readings) > calibration.bar[NOVELTY]
    if loud:
        episode.loud = episode.readings
    episode.calm_readings = episode.calm_readings + 1 if calm else 0
    episode.calm_seconds = episode.calm_seconds + seconds if calm else 0.0
    regular = channel.motion.irregularity < REGULAR and channel.motion.cycle < LONGEST_CYCLE
    if episode.calm_readings >= needed and not (regular and episode.calm_seconds < 1.5 * channel.motion.cycle):
        channel.news |= state.CALMED
    elif not calm and channel.time >= episode.deadline and episode.readings >= episode.deadline_readings:
        channel.news |= state.OUTLASTED
    elif episode.readings <= SETTLING:
        episode.reported = episode.height
    elif episode.height > MUCH_WORSE * episode.reported:
        channel.news |= state.WORSENED


@step
def evidence(calibration: Any, view: int, score: float) -> float:
    """0 at the centre and 1 at the bar."""
    reach = calibration.bar[view] - calibration.centre[view]
    return float(max(score - calibration.centre[view], 0.0) / reach) if reach > 0 else 0.0


@step
def _pair(sensor: Any, channels: Any, products: Floats, calm: bool) -> None:
    """Sum the channels' products, from which partners are chosen. The last column sums the values themselves."""
    if sensor.readings % 4 == 0 and calm:
        sensor.pairings += 1
        for a in range(len(channels)):
            first = _centred(channels[a])
            products[a, len(channels)] += first
            for b in range(a + 1):
                products[a, b] += first * _centred(channels[b])
    if sensor.readings >= sensor.review_at:
        sensor.news |= state.REVIEW


@step
def _centred(channel: Any) -> float:
    return float(channel.motion.averages[0] - channel.origin)


@step
def _trace(channel: Any, row: Floats, column: int) -> None:
    """A row holds the evidence of each detector, then the usual low and high of each channel."""
    calibration, at = channel.calibration, len(views.DETECTORS) + 2 * column
    for view in range(COUNT):
        row[DETECTOR_OF[view]] = max(row[DETECTOR_OF[view]], evidence(calibration, view, channel.scores[view]))
    known = calibration.blocks * calibration.block_size >= 64
    row[at], row[at + 1] = (-calibration.usual[LEVEL + 1], calibration.usual[LEVEL]) if known else (np.nan, np.nan)


@kernel
def recalibrate(channel_bytes: NDArray[np.uint8], column: int) -> None:
    calibrate(channel_bytes.view(CHANNEL)[column])
