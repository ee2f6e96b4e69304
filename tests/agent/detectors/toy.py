"""A toy detector: how many readings in a row have turned back from the one before."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import Detector, Measure, View, Words


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    own.turns = own.turns + 1 if signal.change * own.change < 0 else 0
    own.change, scores[0] = signal.change, own.turns


DETECTOR = Detector(
    name="toy",
    version=1,
    views=(View("zigzag", Measure.RATIO, 1, clarity=1),),
    state=np.dtype([("change", "f8"), ("turns", "i8")]),
    observe=observe,
    say=lambda seen: Words(f"has zigzagged for {seen.score:.0f} readings"),
)
