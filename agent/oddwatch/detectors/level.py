"""Where a channel is: its value, and its averages at four time scales."""

from typing import Any

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import Caution, Detector, Measure, Sighting, View, Words
from oddwatch.detectors.signal import STEPS, VALUE_SPANS

MARGINS = {16: 0.55, 64: 1.3, 256: 1.3}
CAUTION = Caution(wander=1.05, unexplored=32.0)


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    for i in range(STEPS):
        scores[2 * i], scores[2 * i + 1] = signal.averages[i], -signal.averages[i]


def say(seen: Sighting) -> Words:
    value = seen.score * seen.view.sign
    shown, band = seen.show(value, *seen.usual), seen.band(*seen.usual, value)
    if seen.view.span == 1:
        return Words(f"is {shown}, {seen.side} its usual {band}", value, seen.usual)
    return Words(f"has averaged {shown} lately, {seen.side} its usual average of {band}", value, seen.usual)


DETECTOR = Detector(
    name="level",
    version=1,
    views=tuple(
        side
        for span in VALUE_SPANS
        for side in View(
            "level", Measure.VALUE, span, MARGINS.get(span, 1.0), clarity=9, caution=CAUTION, echo=max(span // 2, 1)
        ).both_ways()
    ),
    observe=observe,
    say=say,
)
