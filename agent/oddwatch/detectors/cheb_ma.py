"""Cheb-MA on the device: does each channel still move in the shapes that it did when it was healthy?"""

import msgspec
import numpy as np

from oddwatch.common.readings import Floats
from oddwatch.detectors import model_scores
from oddwatch.detectors.detector import Detector, Measure, View
from oddwatch.detectors.runtime import Graph, Singles
from oddwatch.detectors.steps import WINDOW, Positive, Rows, Steps, smooth

STRIDE = 2  # steps from one scored window to the next
SMOOTHING = 0.4
FORECAST, GENERATOR, DISCRIMINATOR = range(3)  # the columns of the graph's output


class ChebMaSpec(msgspec.Struct, frozen=True):
    peaks: list[Positive]  # how high each channel's smoothed error runs when healthy


def errors(graph: Graph, windows: Singles) -> Floats:
    """The generator's errors [step, channel], from one call: the channels share a network.

    The forecast's error raises more false alerts for the same finds, and the discriminator finds next to nothing.
    """
    (scores,) = graph(windows.reshape(-1, WINDOW))
    return scores[:, GENERATOR].astype(float).reshape(windows.shape[:2])


class ChebMa:
    def __init__(self, spec: ChebMaSpec, graph: Graph) -> None:
        self._graph = graph
        self._peaks = np.array(spec.peaks)
        self._level = np.zeros_like(self._peaks)
        self._steps = np.zeros(1, np.int64)
        self.state = (self._level, self._steps)

    def score(self, steps: Steps) -> tuple[Rows, Floats]:
        """Rows and scores [step, channel] for every STRIDE-th step."""
        chosen = slice(-int(self._steps[0]) % STRIDE, None, STRIDE)
        self._steps[0] += len(steps.rows)
        rows = steps.rows[chosen].copy()
        if not len(rows):
            return rows, np.empty((0, len(self._peaks)))
        scores = errors(self._graph, steps.windows[chosen])
        smooth(scores, steps.known[chosen].copy(), SMOOTHING, self._level)
        return rows, scores / self._peaks


DETECTOR = Detector(
    name="cheb_ma",
    version=1,
    views=(View("cheb_ma", Measure.MODEL, 32, 4.0),),
    state=model_scores.STATE,
    observe=model_scores.holder("cheb_ma"),
)
