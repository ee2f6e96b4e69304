"""Chains the listed detectors' kernel steps, so that the kernel runs them all with one call."""

import functools
from collections.abc import Callable
from typing import Any

from oddwatch import detectors
from oddwatch.common.jit import inlined
from oddwatch.detectors.detector import Detector
from oddwatch.engine.views import PLACES

Step = Callable[[Any], None]  # takes a channel


def _then_observe(earlier: Step, detector: Detector) -> Step:
    name, observe, start, stop = (
        detector.name,
        detector.observe,
        PLACES[detector.name].start,
        PLACES[detector.name].stop,
    )

    @inlined
    def run(channel: Any) -> None:
        earlier(channel)
        observe(channel.detectors[name], channel.signal, channel.views.scores[start:stop])

    return run


def _then_review(earlier: Step, detector: Detector) -> Step:
    name, review, start, stop = detector.name, detector.review, PLACES[detector.name].start, PLACES[detector.name].stop

    @inlined
    def run(channel: Any) -> None:
        earlier(channel)
        review(
            channel.detectors[name], channel.signal, channel.views.usual[start:stop], channel.views.least[start:stop]
        )

    return run


@inlined
def _nothing(channel: Any, /) -> None:
    pass


observe_all: Step = functools.reduce(_then_observe, detectors.ALL, _nothing)
review_all: Step = functools.reduce(_then_review, detectors.ALL, _nothing)
