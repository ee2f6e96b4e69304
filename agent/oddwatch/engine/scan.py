"""The kernel: scores one sensor's readings row by row, and stops after any row that brings an event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.jit import inlined, kernel, step
from oddwatch.common.readings import Floats
from oddwatch.detectors.signal import LARGEST, MODEL_SCORES, advance
from oddwatch.engine import checks, layout, limits, presence, speeds
from oddwatch.engine.calibration import WARM_UP, calibrate, end_block, evidence, learn, margin_used, weigh
from oddwatch.engine.chain import observe_all
from oddwatch.engine.judge import SETTLING, begin, excuse_bystanders, excuse_step, is_in_doubt, is_new_beneath, judge
from oddwatch.engine.layout import CHANNEL, SENSOR
from oddwatch.engine.screen import MEASUREMENT, follow_kind, is_glitch, note_course
from oddwatch.engine.views import COUNT, DETECTOR_OF, DETECTORS, HIGH, IS_LAST


@kernel
def scan(
    sensor_bytes: NDArray[np.uint8],
    channel_bytes: NDArray[np.uint8],
    products: Floats,
    times: Floats,
    values: Floats,
    model_scores: Floats,
    trace: Floats,
    start: int,
) -> int:
    """Go on from row `start`, and return the next row to score. `model_scores` and `trace` may have no rows."""
    sensor, records = sensor_bytes.view(SENSOR)[0], channel_bytes.view(CHANNEL)
    columns = values.shape[1]  # the records after these are copies, which watch beneath a channel's episode
    sensor.events = 0
    for row in range(start, len(times)):
        time, calm, upset = times[row], True, False
        sensor.excused |= sensor.stopped
        _note_time(sensor, records, time)
        if sensor.stopped:
            _only_limits(sensor, records[:columns], time, values[row])
            if sensor.events:
                return row + 1
            continue
        for column in range(columns):
            channel = records[column]
            for model in range(MODEL_SCORES if len(model_scores) else 0):
                if not np.isnan(model_scores[row, column, model]):
                    channel.signal.model_scores[model] = model_scores[row, column, model]
            channel.taken = _check(channel, time, values[row, column], sensor.silent_after)
        for column in range(columns if sensor.has_limits else 0):
            is_read = np.isfinite(values[row, column]) and not records[column].checks.failed_reads
            limits.follow(records[column], records, time, is_read)
        if sensor.shaft >= 0 and records[sensor.shaft].taken:
            speeds.note(sensor, values[row, sensor.shaft])
        if len(model_scores) and columns > 1:
            excuse_bystanders(records[:columns])
        for place in range(len(records)):
            record = records[place]
            channel, episode = records[record.column], record.episode
            if channel.taken:
                partner = record.pairing.partner
                trusted = partner >= 0 and records[partner].taken
                trusted = trusted and (episode.open or not is_in_doubt(records[partner]))
                partner_value = values[row, partner] if trusted else np.nan
                value = min(max(values[row, record.column], -LARGEST), LARGEST)
                fired = _take(record, time, value, partner_value, sensor.silent_after)
                if (
                    fired
                    and channel.screen.kind == MEASUREMENT
                    and (place < columns or is_new_beneath(record, channel))
                ):
                    begin(record)
            if record.events:
                sensor.events |= layout.CHANNEL_EVENT
            if place < columns:
                calm &= not episode.open
                upset |= episode.open and episode.readings < SETTLING
                if len(trace):
                    _trace(record, trace[row], place)
        # A fault that shows plainly in one channel often shows faintly in others, which must not learn it.
        for place in range(0 if upset else len(records)):
            if records[records[place].column].taken and not records[place].episode.open and learn(records[place]):
                end_block(records[place])
        if columns > 1:
            _pair(sensor, records[:columns], products, calm)
        if sensor.events:
            return row + 1
    return len(times)


@kernel
def recalibrate(channel_bytes: NDArray[np.uint8], place: int) -> None:
    calibrate(channel_bytes.view(CHANNEL)[place])


@kernel
def lapse(sensor_bytes: NDArray[np.uint8], channel_bytes: NDArray[np.uint8], columns: int, time: float) -> None:
    """Let the limits' delays run, with no reading."""
    sensor, records = sensor_bytes.view(SENSOR)[0], channel_bytes.view(CHANNEL)
    sensor.events = 0
    for column in range(columns):
        limits.lapse(records[column], time)
        sensor.events |= layout.CHANNEL_EVENT if records[column].events else 0


@kernel
def due(sensor_bytes: NDArray[np.uint8], since: float, allowed: float) -> float:
    return presence.due(sensor_bytes.view(SENSOR)[0], since, allowed)


@step
def _only_limits(sensor: Any, channels: Any, time: float, values: Floats) -> None:
    sensor.excused = 1
    for column in range(len(channels)):
        if np.isfinite(values[column]):
            channels[column].limit.latest = values[column]
    for column in range(len(channels)):
        limits.follow(channels[column], channels, time, np.isfinite(values[column]))
        sensor.events |= layout.CHANNEL_EVENT if channels[column].events else 0


@inlined
def _note_time(sensor: Any, records: Any, time: float) -> None:
    before, allowed = sensor.time, sensor.silent_after
    if sensor.excused or not 0 <= time - before <= allowed:  # no channel is to blame for the sensor's gap
        for place in range(len(records)):
            records[place].presence.time, records[place].presence.excused = time, 1
    noticed = presence.due(sensor, before, allowed) if time - before > allowed else np.inf
    if presence.heard(sensor, time):
        sensor.events |= layout.GAP
        sensor.gap_from, sensor.gap_noticed = before, noticed


@inlined
def _check(channel: Any, time: float, value: float, longest_gap: float) -> bool:
    """Whether the value is a measurement."""
    if np.isnan(value):
        checks.absent(channel, time, longest_gap)
        return False
    checks.present(channel, time)
    if np.isinf(value) or is_glitch(channel.screen, channel.signal, value):
        checks.failed_read(channel, time, value)
        return False
    value = min(max(value, -LARGEST), LARGEST)
    checks.good_read(channel, time, value)
    taken = note_course(channel.screen, channel.signal, value)
    follow_kind(channel.screen)
    return taken


@inlined
def _take(channel: Any, time: float, value: float, partner_value: float, longest_gap: float) -> bool:
    """True if an episode could begin."""
    signal, calibration, episode, pairing = channel.signal, channel.calibration, channel.episode, channel.pairing
    resolution = signal.resolution
    if not signal.count:
        pairing.origin = value
    signal.after_gap = _has_lost_track(channel, time)
    if signal.after_gap:
        excuse_step(channel)
    advance(signal, time, value, longest_gap)
    if signal.change and (signal.changes == 1 or signal.resolution < resolution / 2) and not episode.open:
        calibrate(channel)  # the bars rest on the resolution
    weigh(channel)
    signal.unusual_for = episode.readings + 1 if episode.open else 0
    signal.passing = episode.open and (episode.sudden or episode.readings < SETTLING)
    signal.learning = not episode.open and calibration.least <= value <= calibration.most
    signal.partner_place = np.nan
    if pairing.partner >= 0:
        signal.partner_place = (partner_value - pairing.low) * pairing.scale if np.isfinite(partner_value) else -1.0
    observe_all(channel)
    return judge(channel)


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
    """A row holds the evidence of each detector, then the usual low and high of each channel.

    A row with room for the detectors only holds how much of its margin each has used.
    """
    views, at = channel.views, len(DETECTORS) + 2 * column
    if len(row) == len(DETECTORS):
        for view in range(COUNT if channel.screen.kind == MEASUREMENT else 0):
            row[DETECTOR_OF[view]] = max(row[DETECTOR_OF[view]], margin_used(views, view))
        return
    strongest = 0.0
    for view in range(COUNT if channel.screen.kind == MEASUREMENT else 0):
        strongest = max(strongest, evidence(views, view, views.scores[view]))
        if IS_LAST[view]:
            row[DETECTOR_OF[view]], strongest = max(row[DETECTOR_OF[view]], strongest), 0.0
    known = views.seen[HIGH] >= WARM_UP
    row[at], row[at + 1] = (channel.signal.low, channel.signal.high) if known else (np.nan, np.nan)
