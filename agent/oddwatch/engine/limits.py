"""Hard limits, with their delays and conditions. One that is broken again and again stays open in between."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.engine import layout
from oddwatch.engine.checks import GOOD_READS
from oddwatch.engine.screen import SWITCH

FLAPPING = 12 * 3600.0  # seconds; a limit that is broken again within this has not really been mended
FREE_BREAKS = 2  # in a row, after which it must be kept for twice its longest lull


@step
def follow(channel: Any, channels: Any, time: float, fresh: bool) -> None:
    """`fresh` says that this row has a reading of the channel. Otherwise its latest stands."""
    checks, limit = channel.checks, channel.limit
    lapse(channel, time)
    other = limit.condition
    applies = other == layout.ALWAYS or (other >= 0 and limit.least <= channels[other].limit.latest <= limit.most)
    is_switch = channel.screen.kind == SWITCH
    if not applies:  # a rest is neither a fault nor a recovery
        limit.broken_since = limit.kept_since = np.inf
    elif limit.latest < checks.min or limit.latest > checks.max:
        if fresh or is_switch or limit.delay:
            _broken(channel, time)
    else:
        limit.broken_since = np.inf
        if checks.past_limit and (fresh or is_switch):
            limit.kept_since = min(limit.kept_since, time)
            limit.good_reads = GOOD_READS if is_switch else limit.good_reads + 1
    lapse(channel, time)


@step
def _broken(channel: Any, time: float) -> None:
    limit = channel.limit
    if limit.kept_since < time and channel.checks.past_limit and limit.breaks > FREE_BREAKS:
        limit.hold = max(limit.hold, min(2 * (time - limit.kept_since), 2 * FLAPPING))
    if channel.checks.past_limit:
        limit.kept_since = np.inf
    limit.broken_since, limit.value, limit.good_reads = min(limit.broken_since, time), limit.latest, 0


@step
def lapse(channel: Any, time: float) -> None:
    """See to what time alone brings about: a sensor that reports on change may say nothing more."""
    checks, limit = channel.checks, channel.limit
    if not checks.past_limit and time - limit.broken_since >= limit.delay:
        lull = limit.broken_since - limit.mended_at
        is_again = limit.breaks and 0 <= lull < FLAPPING
        limit.breaks, limit.lull = (limit.breaks + 1, max(limit.lull, lull)) if is_again else (1, 0.0)
        limit.hold = 2 * limit.lull if limit.breaks > FREE_BREAKS else 0.0
        limit.since, limit.kept_since, checks.past_limit = limit.broken_since, np.inf, 1
        channel.events |= layout.PAST_LIMIT
    elif checks.past_limit and limit.good_reads >= GOOD_READS and time - limit.kept_since >= limit.hold:
        checks.past_limit, limit.mended_at = 0, limit.kept_since
        channel.events |= layout.WITHIN_LIMIT
