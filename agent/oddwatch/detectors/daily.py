"""A channel against what is usual at this time of day: its value, and whether it moves."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.common.text import duration
from oddwatch.detectors import profile
from oddwatch.detectors.detector import NO_SCORE, Caution, Context, Detector, Measure, Sighting, View, Words, both_ways
from oddwatch.detectors.profile import BINS, PROFILE
from oddwatch.detectors.signal import DAY, UNKNOWN_STATE, band

VALUE, IDLE = 0, 2
CLOCK = int(Context.CLOCK)
DAYS = 7.0  # that the profile remembers
REACH = 3  # bins either way are forgiven, which covers the change to summer time
LEAST_SPREADS = 3.0  # times its widest spread: the least departure that matters,
YOUNG = 10.0  # and this many more, divided by the days that it has seen
IDLE_READINGS = 30.0
SHORTEST_IDLE = 4 * 3600.0

STATE = np.dtype(
    [
        ("profile", PROFILE),
        ("activity", "f8", BINS),  # the share of readings that differ from the one before
        ("busiest", "f8"),
        ("missed", "f8"),  # seconds without a change, each weighted by its activity beside the busiest
        ("idle", "f8"),  # and unweighted
    ]
)


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    place, known = int(signal.time * (BINS / DAY)) % BINS, signal.age > 2 * DAY
    off = profile.departure(own.profile, place, REACH, True, signal.value, 2.0) if known else np.nan
    both_ways(scores, VALUE, off)
    signal.states[CLOCK] = UNKNOWN_STATE if np.isnan(off) else band(signal, own.profile.means[place])
    own.missed = (
        0.0
        if signal.change or not own.busiest
        else own.missed + own.activity[place] / own.busiest * min(signal.seconds, 4 * signal.period)
    )
    own.idle = 0.0 if signal.change else own.idle + signal.seconds
    scores[IDLE] = own.missed if known else NO_SCORE
    if signal.learning:
        memory = max(DAYS, DAYS * DAY / BINS / signal.period)
        profile.learn(own.profile, place, signal.value, memory)
        own.activity[place] += ((signal.change != 0) - own.activity[place]) / min(own.profile.counts[place], memory)


@step
def review(own: Any, signal: Any, usual: Floats, least: Floats) -> None:
    own.busiest = widest = 0.0
    for place in range(BINS):
        own.busiest, widest = max(own.busiest, own.activity[place]), max(widest, own.profile.spreads[place])
    least[VALUE] = least[VALUE + 1] = widest * (LEAST_SPREADS + YOUNG / max(signal.age / DAY - 2, 1.0))
    least[IDLE] = max(IDLE_READINGS * signal.period, SHORTEST_IDLE)


def say(seen: Sighting) -> Words:
    if seen.view.name == "daily":
        return profile.say(seen, seen.own["profile"], "time of day")
    lasted = float(seen.own["idle"])
    text = (
        f"has not changed for {duration(lasted)}: it stays at {seen.show(seen.value)}, at a time when it usually moves"
    )
    return Words(text, lasted=lasted, stuck=True)


DETECTOR = Detector(
    name="daily",
    version=1,
    views=(
        *View(
            "daily", Measure.DEPARTURE, 1, 1.4, context=Context.CLOCK, clarity=7, caution=Caution(unexplored=0.0)
        ).both_ways(),
        View("idle", Measure.DURATION, 1, 2.0, clarity=10, patience=np.inf),
    ),
    state=STATE,
    observe=observe,
    review=review,
    say=say,
)
