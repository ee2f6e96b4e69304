"""Chains the listed detectors' kernel steps, so that the kernel runs them all with one call."""

import functools
from collections.abc import Callable
from typing import Any

from oddwatch import detectors
from oddwatch.common.jit import inlined
from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import Detector
from oddwatch.engine.views import PLACES

Step = Callable[[Any, Floats], None]  # takes a channel and its row of the tables


def _with_own_state(detector: Detector, run: Callable[..., None]) -> Callable[..., None]:
    """One of the detector's steps, taking a channel and its table in place of its own state and the signal."""
    name = detector.name

    @inlined
    def in_record(channel: Any, table: Floats, rest: Any) -> None:
        run(channel.detectors[name], channel.signal, *rest)

    @inlined
    def in_table(channel: Any, table: Floats, rest: Any) -> None:
        run(table[channel.detectors[name].start : channel.detectors[name].stop], channel.signal, *rest)

    return in_table if callable(detector.state) else in_record


def _then_observe(earlier: Step, detector: Detector) -> Step:
    observe = _with_own_state(detector, detector.observe)
    start, stop = PLACES[detector.name].start, PLACES[detector.name].stop

    @inlined
    def run(channel: Any, table: Floats) -> None:
        earlier(channel, table)
        observe(channel, table, (channel.views.scores[start:stop],))

    return run


def _then_review(earlier: Step, detector: Detector) -> Step:
    review = _with_own_state(detector, detector.review)
    start, stop = PLACES[detector.name].start, PLACES[detector.name].stop

    @inlined
    def run(channel: Any, table: Floats) -> None:
        earlier(channel, table)
        review(channel, table, (channel.views.usual[start:stop], channel.views.least[start:stop]))

    return run


@inlined
def _nothing(channel: Any, table: Floats, /) -> None:
    pass


observe_all: Step = functools.reduce(_then_observe, detectors.ALL, _nothing)
review_all: Step = functools.reduce(_then_review, detectors.ALL, _nothing)
