"""A channel's value against what is usual at this time of day."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.detectors import profile
from oddwatch.detectors.detector import Context, Detector, Measure, Sighting, View, Words, both_ways
from oddwatch.detectors.profile import BINS, PROFILE
from oddwatch.detectors.signal import DAY

DAYS = 7.0  # that the profile remembers


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    # An hour either way is forgiven, which also covers the change to summer time.
    place = int(signal.time * (BINS / DAY)) % BINS
    both_ways(scores, 0, profile.departure(own, place, 2, True, signal.value, 2.0) if signal.age > 2 * DAY else np.nan)
    if signal.learning:
        profile.learn(own, place, signal.value, max(DAYS, DAYS * DAY / BINS / signal.period))


def say(seen: Sighting) -> Words:
    return profile.say(seen, seen.own, "time of day")


DETECTOR = Detector(
    name="daily",
    version=1,
    views=View("daily", Measure.DEPARTURE, 1, 1.4, context=Context.CLOCK, clarity=7).both_ways(),
    state=PROFILE,
    observe=observe,
    say=say,
)
