"""How a channel moves: jumps, quick shifts, and the size of its noise."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.common.text import duration
from oddwatch.detectors.detector import Detector, Measure, Sighting, View, Words, both_ways
from oddwatch.detectors.signal import STEP_SPANS, STEPS

JUMP, SHIFT, ROUGH, NOISE = 0, 2, 4, 5
LEAST_NOISE = 0.5  # the logarithm of the ratio


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    averages = signal.averages
    both_ways(scores, JUMP, signal.change)
    both_ways(scores, SHIFT, averages[1] - averages[3])
    scores[ROUGH] = averages[STEPS]
    noise = averages[STEPS + 1] + max(signal.step / 2, signal.resolution)
    both_ways(scores, NOISE, np.log(noise) if signal.changes else np.nan)


@step
def review(own: Any, signal: Any, usual: Floats, least: Floats) -> None:
    least[NOISE] = least[NOISE + 1] = LEAST_NOISE


def say(seen: Sighting) -> Words:
    rose, now = "rose" if seen.view.sign > 0 else "fell", seen.show(seen.value)
    size, usual = seen.size(seen.score), seen.size(seen.usual[seen.view.sign >= 0])
    match seen.view.name:
        case "jump":
            return Words(f"{rose} by {size} at once, to {now}; it seldom moves {usual}")
        case "shift":
            lately = duration(seen.view.span * seen.signal["period"])
            return Words(f"{rose} unusually fast, to {now}: {size} {seen.side} its average of {lately}")
        case "rough":
            return Words(f"is unusually restless: it moves {size} a reading, seldom {usual}")
    around = seen.show(seen.signal["averages"][3])
    return Words(f"varies much {'more' if seen.view.sign > 0 else 'less'} than usual, around {around}")


DETECTOR = Detector(
    name="change",
    version=1,
    views=(
        *View("jump", Measure.MOVEMENT, 1, 1.3, clarity=5).both_ways(),
        *View("shift", Measure.MOVEMENT, 64, clarity=2).both_ways(),
        View("rough", Measure.MOVEMENT, STEP_SPANS[0], clarity=3),
        *View("noise", Measure.RATIO, STEP_SPANS[1], 0.55, clarity=1).both_ways(),
    ),
    observe=observe,
    review=review,
    say=say,
)
