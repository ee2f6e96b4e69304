"""What needs no learning of values: silence, failed reads and hard limits."""

from typing import Any

from oddwatch.common.jit import step
from oddwatch.detectors.signal import DAY
from oddwatch.engine import layout

GAPS_TO_LEARN = 20
GAPS_TO_SILENCE = 5  # times the longest gap
SHORTEST_SILENCE = 30.0  # seconds
FAILED_READS = 3  # in a row make a fault
GOOD_READS = 10  # in a row clear a fault or a limit


@step
def time_gap(sensor: Any, time: float) -> None:
    """Learn how long the sensor may say nothing."""
    gap, before = time - sensor.time, sensor.time
    sensor.readings += 1
    sensor.time = time
    if sensor.readings == 1 or gap < 0 or sensor.excused:
        sensor.excused = 0
        sensor.first_time = time if sensor.readings == 1 else sensor.first_time + gap
        return
    if gap > sensor.silent_after:
        sensor.events |= layout.GAP
        sensor.gap_from, sensor.gap_noticed = before, before + sensor.silent_after
        gap = sensor.silent_after / 2
    sensor.period += (gap - sensor.period) / min(sensor.readings - 1, 256)
    sensor.longest_gap = max(gap, sensor.longest_gap * (1 - min(gap / (30 * DAY), 0.01)))
    if sensor.set_silent_after:
        sensor.silent_after = sensor.set_silent_after
    elif sensor.readings > GAPS_TO_LEARN:
        sensor.silent_after = max(SHORTEST_SILENCE, GAPS_TO_SILENCE * sensor.longest_gap)
        on_change = sensor.longest_gap > max(10.0, 3.5 * sensor.period)
        if on_change and time - sensor.first_time < 8 * DAY:  # its quietest night or weekend may be yet to come
            sensor.silent_after = max(sensor.silent_after, min(30 * sensor.longest_gap, 3 * DAY))


@step
def failed_read(channel: Any, time: float) -> None:
    checks = channel.checks
    if not checks.failed_reads:
        checks.failed_since = time
    checks.failed_reads += 1
    if checks.failing:
        checks.failing = GOOD_READS
    elif checks.failed_reads >= FAILED_READS and channel.signal.count:  # a field that is always null is not a probe
        checks.failing = GOOD_READS
        channel.events |= layout.FAILING


@step
def good_read(channel: Any, value: float) -> None:
    checks = channel.checks
    checks.failed_reads = 0
    if checks.failing:
        checks.failing -= 1
        channel.events |= 0 if checks.failing else layout.READING_AGAIN
    if value < checks.min or value > checks.max:
        channel.events |= 0 if checks.past_limit else layout.PAST_LIMIT
        checks.past_limit = GOOD_READS
    elif checks.past_limit:
        checks.past_limit -= 1
        channel.events |= 0 if checks.past_limit else layout.WITHIN_LIMIT
