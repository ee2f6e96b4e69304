"""The kernel step of a trained network, which itself runs outside the kernel and scores only some readings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import NO_SCORE

STATE = np.dtype([("scores", "f8", 3), ("scored", "i8", 3), ("until", "f8")])  # the latest stand until this age


def holder(places: range) -> Callable[[Any, Any, Floats], None]:
    """The step of the network that has these places in `signal.model_scores`."""
    first, count = places.start, len(places)

    @step
    def observe(own: Any, signal: Any, scores: Floats) -> None:
        for view in range(count):
            if not np.isnan(signal.model_scores[first + view]):
                own.scores[view], own.scored[view] = signal.model_scores[first + view], 1
                own.until = signal.age + max(1800, 64 * signal.period)
                signal.model_scores[first + view] = np.nan
            # A network stops scoring when it lacks a channel, and its last score must not keep an episode open.
            scores[view] = own.scores[view] if own.scored[view] and signal.age <= own.until else NO_SCORE

    return observe
