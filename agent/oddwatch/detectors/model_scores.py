"""The kernel step of a trained network, which itself runs outside the kernel and scores only some readings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import MODELS

STATE = np.dtype([("score", "f8"), ("until", "f8")])  # the latest, which stands until the channel has this age


def holder(name: str) -> Callable[[Any, Any, Floats], None]:
    model = MODELS.index(name)

    @step
    def observe(own: Any, signal: Any, scores: Floats) -> None:
        if not np.isnan(signal.model_scores[model]):
            own.score, own.until = signal.model_scores[model], signal.age + max(1800, 10 * signal.period)
            signal.model_scores[model] = np.nan
        # A network stops scoring when it lacks a channel, and its last score must not keep an episode open.
        scores[0] = own.score if signal.age <= own.until else NO_SCORE

    return observe
