"""VAE4AS on the device: do this sensor's channels, taken together, look as they did when it was healthy?"""

from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats
from oddwatch.detectors import model_scores
from oddwatch.detectors.detector import Detector, Measure, Sighting, View, Words
from oddwatch.detectors.drift import DriftMonitor, DriftSpec
from oddwatch.detectors.runtime import Graph, Singles
from oddwatch.detectors.signal import DAY
from oddwatch.detectors.steps import WINDOW, Positive, Rows, Steps, smooth

SPANS = (2, 8)  # a channel's part of the vector: its mean over this many steps, then its roughness
FEATURES = len(SPANS) + 1
CLOCK = 2  # the vector ends with the time of day, as a point on a circle
SUMMER_TIME = 3600  # seconds: times are UTC, so every timer moves by this much twice a year
SMOOTHING = 0.5

_MEANS = np.array([[(age >= WINDOW - span) / span for span in SPANS] for age in range(WINDOW)], np.float32)


class Vae4asSpec(msgspec.Struct, frozen=True):
    peaks: list[Positive]  # how high each channel's smoothed error runs when healthy
    daily: bool  # the history was long enough to learn the time of day from
    threshold: float  # theta: a loss above it is anomalous for DD2
    spacing: Annotated[int, msgspec.Meta(ge=1)]  # steps from one drift sample to the next
    drift: DriftSpec


def features(windows: Singles) -> Singles:
    """Sum up windows [step, channel, WINDOW] as [step, channel, FEATURES]."""
    summary = np.empty((*windows.shape[:2], FEATURES), np.float32)
    summary[..., :-1] = windows @ _MEANS
    summary[..., -1] = np.abs(windows[..., 1:] - windows[..., :-1]).sum(-1) / (WINDOW - 1)
    return summary


def vectors(summary: Singles, times: Floats, daily: bool) -> Singles:
    """The network's input: every channel's features, then the clock."""
    batch = np.zeros((len(summary), summary.shape[1] * FEATURES + CLOCK), np.float32)
    batch[:, :-CLOCK] = summary.reshape(batch[:, :-CLOCK].shape)
    if daily:
        angles = times * (2 * np.pi / DAY)
        batch[:, -2], batch[:, -1] = np.sin(angles), np.cos(angles)
    return batch


class Vae4as:
    def __init__(self, spec: Vae4asSpec, graph: Graph) -> None:
        self._spec = spec
        self._graph = graph
        self._peaks = np.array(spec.peaks)
        self._level = np.zeros_like(self._peaks)
        self._steps = np.zeros(1, np.int64)
        self._samples: list[tuple[int, Floats, Floats, bool]] = []
        self.drift = DriftMonitor(spec.drift)
        self.state = (self._level, self._steps, *self.drift.state)

    def score(self, steps: Steps) -> tuple[Rows, Floats]:
        """Rows and scores [step, channel] for the steps at which every channel is known."""
        whole = steps.known.all(1)
        rows = steps.rows[whole]
        if not len(rows):
            return rows, np.empty((0, len(self._peaks)))
        summary, times = features(steps.windows[whole]), steps.times[whole]
        shifts = (0, -SUMMER_TIME, SUMMER_TIME) if self._spec.daily else (0,)
        batch = np.concatenate([vectors(summary, times + shift, self._spec.daily) for shift in shifts])
        losses, latents, errors = self._graph(batch)
        for index in range(-int(self._steps[0]) % self._spec.spacing, len(rows), self._spec.spacing):
            vector = batch[index, :-CLOCK].astype(float)
            # The network is taught to keep one odd channel out of its latent vector, so DD1 watches the errors too.
            watched = np.concatenate([latents[index], errors[index]], dtype=float)
            self._samples.append((rows[index], vector, watched, losses[index] > self._spec.threshold))
        self._steps[0] += len(rows)
        scores = errors.reshape(len(shifts), len(rows), len(self._peaks)).min(0).astype(float)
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


def say(seen: Sighting) -> Words:
    return Words(f"at {seen.show(seen.value)} does not fit the pattern that this sensor was trained on")


DETECTOR = Detector(
    name="vae4as",
    version=1,
    views=(View("vae4as", Measure.MODEL, 32, 2.0),),
    state=model_scores.STATE,
    observe=model_scores.holder("vae4as"),
    say=say,
)
