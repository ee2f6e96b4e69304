"""Cheb-MA on the device: did each channel move as its own recent past, and its neighbours', foretold?

Its graph takes the channels' windows, and gives a row of figures for each, of which one is its error.
"""

from typing import Annotated

import msgspec
import numpy as np

from oddwatch.common.readings import Floats
from oddwatch.detectors import model_scores
from oddwatch.detectors.averages import Averages, Rate, Scoring
from oddwatch.detectors.detector import Detector, Measure, Sighting, View, Words
from oddwatch.detectors.runtime import Graph
from oddwatch.detectors.steps import Grid, Positive, Steps

PLACES = range(3, 5)
SPANS = (8, 32)  # about how many steps the averages of its errors cover


class ChebMaSpec(Scoring, frozen=True, kw_only=True):
    grid: Grid | None = None  # if its steps are not the sensor's
    stride: Annotated[int, msgspec.Meta(ge=1)] = 2  # steps from one scored window to the next
    column: Annotated[int, msgspec.Meta(ge=0)] = 1  # of the graph's output
    rates: tuple[Rate, ...] = (0.4,)
    slack: Positive = 3.3


class ChebMa:
    def __init__(self, spec: ChebMaSpec, graph: Graph, channels: int) -> None:
        self._spec, self._graph = spec, graph
        self._averages = Averages(spec, channels, PLACES)
        self._steps = np.zeros(1, np.int64)
        self.state = (self._averages.state, self._steps)

    def score(self, steps: Steps, out: Floats) -> None:
        first, stride = -int(self._steps[0]) % self._spec.stride, self._spec.stride
        self._steps[0] += len(steps.rows)
        if first >= len(steps.rows):
            return
        steps = steps.only(slice(first, None, stride))
        batch, known = steps.windows, steps.known
        if self._graph.rank == 2:  # it takes each channel's window on its own
            batch = batch.reshape(-1, batch.shape[-1])
        elif not known.all():  # a channel's forecast rests on the others
            known = known & known.all(1, keepdims=True)
        errors = self._graph(batch)[0][..., self._spec.column].reshape(known.shape)
        self._averages.add(errors, known, steps.rows, out)


def say(seen: Sighting) -> Words:
    return Words(f"has not moved as its recent course foretold, and is now {seen.show(seen.value)}")


DETECTOR = Detector(
    name="cheb_ma",
    version=2,
    views=tuple(View("forecast", Measure.FORECAST, span, 0.5) for span in SPANS),
    state=model_scores.STATE,
    observe=model_scores.holder(PLACES),
    say=say,
)
