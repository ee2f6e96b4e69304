"""A channel's value against what is usual for the value of its partner, the channel that predicts it best."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.detectors import profile
from oddwatch.detectors.detector import Caution, Context, Detector, Measure, Sighting, View, Words, both_ways
from oddwatch.detectors.profile import BINS, PROFILE
from oddwatch.detectors.signal import UNKNOWN_STATE, band

NOW, LATELY = 0, 2
SPAN = 32
PARTNER = int(Context.PARTNER)
CAUTION = Caution(unexplored=8.0)  # a range that it has not been through gives no score, so needs little margin

STATE = np.dtype([("profile", PROFILE), ("average", "f8")])


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    off = np.nan
    if 0 <= signal.partner_place < BINS:
        off = profile.departure(own.profile, int(signal.partner_place), 1, False, signal.value, 8.0)
        if signal.learning:
            profile.learn(own.profile, int(signal.partner_place), signal.value, max(signal.history / 8, 32.0))
    signal.states[PARTNER] = UNKNOWN_STATE
    if not np.isnan(off):
        expected = own.profile.means[int(signal.partner_place)]
        signal.states[PARTNER] = band(signal, expected)
        if max(expected, signal.value) > signal.rest_mark:  # a rest says nothing of how it runs
            own.average += (off - own.average) / SPAN
    both_ways(scores, NOW, off)
    both_ways(scores, LATELY, np.nan if np.isnan(signal.partner_place) else own.average)


@step
def review(own: Any, signal: Any, usual: Floats, least: Floats) -> None:
    least[LATELY] = least[LATELY + 1] = signal.step  # the profile's own errors can average this much


def say(seen: Sighting) -> Words:
    own = seen.own["profile"]
    if seen.view.span == 1:
        return profile.say(seen, own, seen.partner)
    mean = own["high" if seen.view.sign > 0 else "low"]
    if (seen.value - mean) * seen.view.sign > seen.score:  # the average lags behind
        usual = f"where it usually averages {seen.show(mean, seen.value)}"
        return Words(f"is {seen.lean} for this {seen.partner}: {seen.show(seen.value, mean)}, {usual}")
    off = f"it has averaged {seen.size(seen.score)} {seen.side} what is usual"
    return Words(f"has been {seen.lean} for this {seen.partner} lately: {off}, and is now {seen.show(seen.value)}")


DETECTOR = Detector(
    name="partner",
    version=1,
    views=(
        *View("partner", Measure.DEPARTURE, 1, 1.2, caution=CAUTION, context=Context.PARTNER, clarity=8).both_ways(),
        *View("partner", Measure.DEPARTURE, SPAN, 1.8, caution=CAUTION, context=Context.PARTNER, clarity=8).both_ways(),
    ),
    state=STATE,
    observe=observe,
    review=review,
    say=say,
)
