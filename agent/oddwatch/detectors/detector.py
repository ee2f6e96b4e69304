"""What a detector declares. The engine knows a detector by this and by nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from oddwatch.common.jit import step
from oddwatch.common.readings import Floats
from oddwatch.common.text import amount, number
from oddwatch.detectors.signal import DAY

NO_SCORE = -np.inf
NOT_READY = np.inf  # from `review`: the view may not fire yet
START_AGAIN = -1.0  # from `review`: the view's past scores no longer compare with its next ones


class Measure(Enum):
    """What a view's score is. The first four are in the channel's unit."""

    VALUE = auto()  # the channel's value, or an average of it
    DEPARTURE = auto()  # how far the value is from what is usual in its context
    MOVEMENT = auto()  # how far or how oddly it has moved
    SHAPE = auto()  # how far its course is from all that it remembers; one that it knows well speaks for it
    RATIO = auto()  # anything about its movement that has no unit
    DURATION = auto()  # how long it has gone without doing something
    WEAR = auto()  # how far it has crept from a baseline, scaled so that 1 is the bar
    # A trained network's errors, scaled so that 1 is their peak on history that it did not learn from.
    FIT = auto()  # about where the channel stands. It remembers health, so its bar stands still
    FORECAST = auto()  # about how it has moved


class Context(IntEnum):
    """What a view's score depends on, besides the channel. Its detector keeps that place of `signal.states`."""

    NONE = 0
    CLOCK = 1
    PARTNER = 2


class Caution(NamedTuple):
    """How much each reason for doubt widens a view's margin; see `calibration.margin`."""

    base: float = 1.0
    spread: float = 3.5
    wander: float = 0.75
    youth: float = 1.5
    unexplored: float = 36.0
    crowd: float = 0.0
    speed: float = 0.0


class View(NamedTuple):
    """One raw score. Only a high score is unusual, so a quantity that matters both ways has two views."""

    name: str
    measure: Measure
    span: int  # about how many readings it looks back over
    margin: float = 1.0  # how far past its usual peaks the bar lies, relative to other views
    sign: int = 0  # 1 and -1 for the two sides of one quantity
    context: Context = Context.NONE
    clarity: int = 0  # of views that fire together, the clearest speaks; 0 cannot say what is wrong
    echo: int = 1  # the calm readings after which it has forgotten an episode
    learns_faults: bool = False  # it gets used to whatever lasts, so it tells what is new and not what is still wrong
    caution: Caution = Caution()
    patience: float = DAY  # seconds for which what it sees must stop growing to be the new normal; infinite for never

    def both_ways(self) -> tuple["View", "View"]:
        return self._replace(sign=1), self._replace(sign=-1)


class Sighting(NamedTuple):
    """A view over its bar, with all that its detector needs to put that into words."""

    view: View
    score: float
    usual: tuple[float, float]  # the range of the quantity that the view measures
    own: Any  # the detector's state
    signal: Any
    unit: str
    partner: str
    limits: tuple[float, float] = (-np.inf, np.inf)

    @property
    def value(self) -> float:
        return float(self.signal["value"])

    @property
    def side(self) -> str:
        return "above" if self.view.sign > 0 else "below"

    @property
    def lean(self) -> str:
        return "high" if self.view.sign > 0 else "low"

    def show(self, value: float, *beside: float) -> str:
        """A value of the channel, with the digits that its range needs and that tell it from those beside it."""
        return amount(value, self.unit, self._width(value, *beside))

    def size(self, difference: float) -> str:
        return amount(abs(difference), self.unit)

    def band(self, low: float, high: float, value: float) -> str:
        first, last = (number(end, self._width(end, value, low, high)) for end in (low, high))
        return f"{first if first == last else f'{first} to {last}'} {self.unit}".rstrip()

    def _width(self, value: float, *beside: float) -> float:
        widths = [self.signal["high"] - self.signal["low"], *(abs(value - other) for other in beside)]
        return float(max(min((width for width in widths if width > 0), default=0.0), self.signal["resolution"]))


class Words(NamedTuple):
    text: str  # follows the sensor's and the channel's name
    value: float | None = None  # if it is not the latest reading
    expected: tuple[float, float] | None = None
    lasted: float | None = None  # seconds, if the view knows better than the episode
    stuck: bool = False


@step
def _no_review(own: Any, signal: Any, usual: Floats, least: Floats) -> None:
    pass


def _unexplained(seen: Sighting) -> Words:
    return Words(f"is moving in a way that it has not before, now at {seen.show(seen.value)}")


@dataclass(frozen=True, kw_only=True)
class Detector:
    name: str
    version: int  # raise it when the state or the views change, and what was stored is learned again from history
    views: tuple[View, ...]
    # Its state for one channel: a record that starts as zeros.
    state: np.dtype[np.void] = field(default=np.dtype([("unused", "f8")]))
    # observe(own, signal, scores), a kernel step: take in the signal's latest reading, and write a score for each view.
    observe: Callable[[Any, Any, Floats], None]
    # review(own, signal, usual, least), a kernel step run whenever bars are set: given each view's usual peak, it may
    # write the least score that matters, NOT_READY or START_AGAIN.
    review: Callable[[Any, Any, Floats, Floats], None] = _no_review
    say: Callable[[Sighting], Words] = _unexplained


@step
def both_ways(scores: Floats, view: int, score: float) -> None:
    """Write a score, or NaN for none, to the two sides of a quantity."""
    scores[view], scores[view + 1] = (NO_SCORE, NO_SCORE) if np.isnan(score) else (score, -score)
