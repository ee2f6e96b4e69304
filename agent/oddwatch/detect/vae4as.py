"""VAE4AS on the device: do this sensor's channels, taken together, look as they did when it was healthy?"""

from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.detect.drift import DriftMonitor, DriftSpec
from oddwatch.detect.runtime import Graph, Singles
from oddwatch.detect.steps import WINDOW, Positive, Rows, Steps, smooth
from oddwatch.readings import Floats

SPANS = (3, 10, WINDOW)  # a channel's part of the vector: its mean over this many steps, then its roughness
FEATURES = len(SPANS) + 1
SMOOTHING = 0.5

_MEANS = np.array([[(age >= WINDOW - span) / span for span in SPANS] for age in range(WINDOW)], np.float32)


class Vae4asSpec(msgspec.Struct, frozen=True):
    peaks: list[Positive]  # each channel's highest smoothed error on healthy history
    threshold: float  # theta: a loss above it is anomalous for DD2
    spacing: Annotated[int, msgspec.Meta(ge=1)]  # steps from one drift sample to the next
    drift: DriftSpec


def vectors(windows: Singles) -> Singles:
    """Sum up windows [step, channel, WINDOW] as the network's input [step, channel, FEATURES]."""
    features = np.empty((*windows.shape[:2], FEATURES), np.float32)
    features[..., :-1] = windows @ _MEANS
    features[..., -1] = np.abs(windows[..., 1:] - windows[..., :-1]).sum(-1) / (WINDOW - 1)
    return features


class Vae4as:
    def __init__(self, spec: Vae4asSpec, graph: Graph) -> None:
        self._spec = spec
        self._graph = graph
        self._peaks = np.array(spec.peaks)[:, None]
        self._level = np.zeros_like(self._peaks)
        self._steps = np.zeros(1, np.int64)
        self._samples: list[tuple[int, Floats, Floats, bool]] = []
        self.drift = DriftMonitor(spec.drift)
        self.state = (self._level, self._steps, *self.drift.state)

    def score(self, steps: Steps) -> tuple[Rows, Floats]:
        """Rows and scores [step, channel, 1] for the steps at which every channel is known."""
        whole = steps.known.all(1)
        rows, batch = steps.rows[whole], vectors(steps.windows[whole])
        if not len(rows):
            return rows, np.empty((0, *self._peaks.shape))
        losses, latents, errors = self._graph(batch)
        for index in range(-int(self._steps[0]) % self._spec.spacing, len(rows), self._spec.spacing):
            vector = batch[index].astype(float).ravel()
            self._samples.append(
                (rows[index], vector, latents[index].astype(float), losses[index] > self._spec.threshold)
            )
        self._steps[0] += len(rows)
        scores = errors.astype(float)[..., None]
        smooth(scores, steps.known[whole], SMOOTHING, self._level)
        return rows, scores / self._peaks

    def track_drift(self, healthy: NDArray[np.bool_] | None) -> None:
        """Pass the last readings' samples to the drift tests, or with None, drop them.

        Incidents are left out, rather than every high loss as in the paper: a fault must not be taken for drift, and
        a reference without its own tail would shrink with every update.
        """
        samples, self._samples = self._samples, []
        for row, vector, latent, anomalous in samples:
            if healthy is not None and healthy[row]:
                self.drift.observe(vector, latent, normal=True, anomalous=anomalous)
