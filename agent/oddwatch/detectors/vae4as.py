"""VAE4AS on the device: do this sensor's levels go together as they did in health?

Its graph takes one vector a step. It gives a loss and a latent vector for the drift tests, and each channel's error:
how far the channel is from where all the others place it.
"""

from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.jit import kernel
from oddwatch.common.readings import Floats
from oddwatch.detectors import model_scores
from oddwatch.detectors.averages import Averages, Scoring
from oddwatch.detectors.detector import Detector, Measure, Sighting, View, Words
from oddwatch.detectors.drift import DriftMonitor, DriftSpec
from oddwatch.detectors.runtime import Graph, Singles
from oddwatch.detectors.signal import DAY
from oddwatch.detectors.steps import WINDOW, Steps

PLACES = range(3)
SPANS = (1, 8, 64)  # steps in the averages of its errors
FEATURES = 3  # a channel's part of the vector: its latest level, its mean over LATELY steps, and its roughness
LATELY = 8
CLOCK = 2  # the vector ends with the time of day, as a point on a circle
SUMMER_TIME = 3600  # seconds: times are UTC, so every timer moves by this much twice a year


class Vae4asSpec(Scoring, frozen=True, kw_only=True):
    latest: Annotated[int, msgspec.Meta(ge=1, le=LATELY)] = 2  # steps in the latest level
    daily: bool  # it uses the time of day
    threshold: float  # theta: a loss above it is anomalous for DD2
    spacing: Annotated[int, msgspec.Meta(ge=1)]  # steps from one drift sample to the next
    drift: DriftSpec


def vectors(steps: Steps, latest: int, daily: bool) -> Singles:
    """The network's input [step, feature]."""
    batch = np.zeros((len(steps.rows), steps.windows.shape[1] * FEATURES + CLOCK), np.float32)
    _sum_up(steps.windows, latest, batch)
    return at_times(batch, steps.times) if daily else batch


def at_times(batch: Singles, times: Floats) -> Singles:
    angles = times * (2 * np.pi / DAY)
    return np.column_stack([batch[:, :-CLOCK], np.sin(angles), np.cos(angles)]).astype(np.float32)


@kernel
def _sum_up(windows: Singles, latest: int, batch: Singles) -> None:
    for index in range(len(windows)):
        for channel in range(windows.shape[1]):
            window, level, lately, roughness = windows[index, channel], 0.0, 0.0, 0.0
            for age in range(1, WINDOW):
                roughness += abs(window[age] - window[age - 1])
            for age in range(LATELY):
                lately += window[WINDOW - 1 - age]
                level = lately if age < latest else level
            at = channel * FEATURES
            batch[index, at], batch[index, at + 1] = level / latest, lately / LATELY
            batch[index, at + 2] = roughness / (WINDOW - 1)


class Vae4as:
    def __init__(self, spec: Vae4asSpec, graph: Graph, channels: int) -> None:
        self._spec, self._graph = spec, graph
        self._averages = Averages(spec, channels, PLACES)
        self._steps = np.zeros(1, np.int64)
        self._samples: list[tuple[int, Floats, Floats, bool]] = []
        self.drift = DriftMonitor(spec.drift)
        self.state = (self._averages.state, self._steps, *self.drift.state)

    def score(self, steps: Steps, out: Floats) -> None:
        """Score the steps at which every channel is known."""
        if not (count := len(steps := steps.whole())):
            return
        batch = vectors(steps, self._spec.latest, self._spec.daily)
        losses, latents, errors = self._graph(batch)
        for index in range(-int(self._steps[0]) % self._spec.spacing, count, self._spec.spacing):
            vector = batch[index, :-CLOCK].astype(float)
            # One odd channel hardly moves the latent vector, so DD1 watches the errors too.
            watched = np.concatenate([latents[index], errors[index]], dtype=float)
            self._samples.append((steps.rows[index], vector, watched, losses[index] > self._spec.threshold))
        self._steps[0] += count
        for shift in (-SUMMER_TIME, SUMMER_TIME) if self._spec.daily else ():
            shifted = self._graph(at_times(batch, steps.times + shift))[2]
            errors = np.where(abs(shifted) < abs(errors), shifted, errors)
        self._averages.add(errors, steps.known, steps.rows, out)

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
    now = seen.show(seen.value)
    if seen.view.span == 1:
        return Words(f"at {now} does not go with the sensor's other channels as it did in health")
    return Words(f"has lately not gone with the sensor's other channels as it did in health, and is now {now}")


DETECTOR = Detector(
    name="vae4as",
    version=2,
    views=tuple(View("fit", Measure.FIT, span, 0.6, echo=LATELY, patience=14 * DAY) for span in SPANS),
    state=model_scores.STATE,
    observe=model_scores.holder(PLACES),
    say=say,
)
