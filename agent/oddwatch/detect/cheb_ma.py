"""Cheb-MA on the device: does each channel still move in the shapes that it did when it was healthy?"""

import msgspec
import numpy as np

from oddwatch.detect.runtime import Graph, Singles
from oddwatch.detect.steps import WINDOW, Positive, Rows, Steps, smooth
from oddwatch.readings import Floats

STRIDE = 2  # steps from one scored window to the next
SMOOTHING = 0.2
KINDS = 2  # the forecast's error and the generator's; the discriminator's opinion is too weak to alert on


class ChebMaSpec(msgspec.Struct, frozen=True):
    peaks: list[tuple[Positive, Positive]]  # each channel's highest smoothed errors on healthy history


def errors(graph: Graph, windows: Singles) -> Floats:
    """[step, channel, KINDS] from one call: the channels share a network."""
    (scores,) = graph(windows.reshape(-1, WINDOW))
    return scores[:, :KINDS].astype(float, order="C").reshape(*windows.shape[:2], KINDS)


class ChebMa:
    def __init__(self, spec: ChebMaSpec, graph: Graph) -> None:
        self._graph = graph
        self._peaks = np.array(spec.peaks)
        self._level = np.zeros_like(self._peaks)
        self._steps = np.zeros(1, np.int64)
        self.state = (self._level, self._steps)

    def score(self, steps: Steps) -> tuple[Rows, Floats]:
        """Rows and scores [step, channel, KINDS] for every STRIDE-th step."""
        chosen = slice(-int(self._steps[0]) % STRIDE, None, STRIDE)
        self._steps[0] += len(steps.rows)
        rows = steps.rows[chosen].copy()
        if not len(rows):
            return rows, np.empty((0, *self._peaks.shape))
        scores = errors(self._graph, steps.windows[chosen])
        smooth(scores, steps.known[chosen].copy(), SMOOTHING, self._level)
        return rows, scores / self._peaks
