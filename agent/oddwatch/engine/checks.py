"""What needs no learning of values: failed reads, glitches and a channel that stops."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors.signal import DAY
from oddwatch.engine import layout, presence
from oddwatch.engine.screen import GLITCH_KEPT

FAILED_READS = 3  # in a row make a fault
GOOD_READS = 10  # in a row clear a fault or a limit
BRIEFLY = 3600.0  # seconds; runs of failed reads that are all shorter than this become a habit after a day


@step
def absent(channel: Any, time: float, sensor_allowed: float) -> None:
    """The sensor has reported without this channel."""
    own, checks = channel.presence, channel.checks
    allowed = max(own.silent_after - presence.RECONNECT, sensor_allowed)
    if time - own.time > allowed and not checks.missing and time > presence.due(own, own.time, allowed):
        checks.missing = 1
        channel.events |= layout.MISSING


@step
def present(channel: Any, time: float) -> None:
    presence.heard(channel.presence, time)
    if channel.checks.missing:
        channel.checks.missing = 0
        channel.events |= layout.BACK


@step
def failed_read(channel: Any, time: float, code: float) -> None:
    """`code` is what the probe sent in place of a measurement, or infinity if it said that it failed."""
    checks = channel.checks
    if not checks.failed_reads:
        checks.failed_since, checks.unexcused = time, 0
    checks.failed_reads += 1
    checks.unexcused += not presence.is_always_away(channel.presence, time)
    checks.code = code
    too_many = checks.unexcused >= max(FAILED_READS, 2 * checks.usual_run)
    if checks.failing:
        checks.failing = GOOD_READS
    elif too_many and channel.signal.count:  # a field that is always null is not a probe
        checks.failing, checks.failing_since, checks.longest_run = GOOD_READS, time, 0
        channel.events |= layout.FAILING


@step
def good_read(channel: Any, time: float, value: float) -> None:
    checks = channel.checks
    if checks.glitching:
        checks.glitching -= 1
        channel.events |= 0 if checks.glitching else layout.GLITCH_OVER
    if checks.failed_reads:
        _end_run(channel, time)
    if checks.failing:
        checks.failing -= 1
        channel.events |= 0 if checks.failing else layout.READING_AGAIN
    channel.limit.latest = value


@step
def _end_run(channel: Any, time: float) -> None:
    checks, age = channel.checks, channel.signal.age
    run, checks.failed_reads = checks.failed_reads, 0
    if time - checks.failed_since > BRIEFLY and run >= FAILED_READS:
        presence.note_absence(channel.presence, checks.failed_since, time)
        checks.failing_since = time
    elif checks.failing:
        checks.longest_run = max(checks.longest_run, run)
        if time - checks.failing_since > DAY:
            checks.usual_run, checks.failing = checks.longest_run, 0
            channel.events |= layout.FAILS_BY_HABIT
    elif np.isfinite(checks.code) and channel.signal.count and not channel.screen.lasted:
        if age >= checks.glitches_until:
            checks.glitching = GOOD_READS
            channel.events |= layout.GLITCH
        checks.glitches += 1
        checks.glitches_until = channel.screen.suspect_until = age + GLITCH_KEPT
