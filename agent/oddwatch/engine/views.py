"""All detectors' views in one table, with their traits as arrays that kernels can read."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from oddwatch import detectors
from oddwatch.detectors.detector import Context, Measure, View

TABLE = tuple(view for detector in detectors.ALL for view in detector.views)
COUNT = len(TABLE)
DETECTOR_OF = np.array([place for place, detector in enumerate(detectors.ALL) for _ in detector.views])
IS_LAST = np.diff(DETECTOR_OF, append=-1) != 0  # of its detector's views
_ENDS = itertools.accumulate(len(detector.views) for detector in detectors.ALL)
PLACES = {d.name: slice(end - len(d.views), end) for d, end in zip(detectors.ALL, _ENDS, strict=True)}
# Names that outlive a change of the table, for what is stored by view.
KEYS = tuple(f"{d.name} {view.name} {view.span} {view.sign}" for d in detectors.ALL for view in d.views)

_TRAINED = Measure.FIT, Measure.FORECAST
DETECTORS = tuple(PLACES)
NETWORKS = tuple(d.name for d in detectors.ALL if any(view.measure in _TRAINED for view in d.views))
ONLINE = tuple(name for name in DETECTORS if name not in NETWORKS)  # those that need no bundle


def where(has: Callable[[View], bool]) -> NDArray[np.bool_]:
    return np.array([has(view) for view in TABLE])


def measuring(*measures: Measure) -> NDArray[np.bool_]:
    return where(lambda view: view.measure in measures)


def detectors_of(chosen: NDArray[np.bool_]) -> list[str]:
    return [name for name, place in PLACES.items() if chosen[place].any()]


def _value_view(span: int) -> int:
    """The upper side of the value's average over about `span` readings."""
    upper = np.flatnonzero(IS_VALUE & (SIGNS > 0))
    return int(upper[abs(SPANS[upper] - span).argmin()])


SPANS = np.array([view.span for view in TABLE])
SIGNS = np.array([view.sign for view in TABLE])
MARGINS = np.array([view.margin for view in TABLE])
ECHOES = np.array([view.echo for view in TABLE])
CAUTIONS = np.array([view.caution for view in TABLE])
OTHER_SIDE = np.array(
    [PLACES[d.name].start + d.views.index(view._replace(sign=-view.sign)) for d in detectors.ALL for view in d.views]
)

# The view of the same quantity that looks back least.
QUICKEST = np.array(
    [next(i for i, other in enumerate(TABLE) if (other.name, other.sign) == (view.name, view.sign)) for view in TABLE]
)
CONTEXT_OF = np.array([int(view.context) for view in TABLE])
PATIENCE = np.array([view.patience for view in TABLE])

IS_VALUE = measuring(Measure.VALUE)
IS_LEVEL = measuring(Measure.VALUE, Measure.DEPARTURE)
IS_CHANGE = measuring(Measure.MOVEMENT, Measure.SHAPE, Measure.RATIO, Measure.FORECAST)
IS_MOVEMENT = measuring(Measure.MOVEMENT, Measure.SHAPE)
IS_SHAPE = measuring(Measure.SHAPE)
IS_TIMER = measuring(Measure.DURATION)
IS_MODEL = measuring(*_TRAINED)
IS_FIT = measuring(Measure.FIT)
IS_WEAR = measuring(Measure.WEAR)
IN_UNITS = IS_LEVEL | IS_MOVEMENT
BY_CLOCK = where(lambda view: view.context is Context.CLOCK)
BY_PARTNER = where(lambda view: view.context is Context.PARTNER)
# Their evidence says how bad it is. An ordinary value at an odd hour is never gross, since schedules change.
IS_GRADED = (IS_LEVEL & ~BY_CLOCK) | IS_WEAR | measuring(Measure.RATIO, Measure.FIT)
LEARNS_FAULTS = where(lambda view: view.learns_faults)

# The channel's usual range is read off the views of its value.
HIGH, SHORT_HIGH, SLOW_HIGH = (_value_view(span) for span in (1, 4, 64))
LOW, SHORT_LOW, SLOW_LOW = (int(OTHER_SIDE[view]) for view in (HIGH, SHORT_HIGH, SLOW_HIGH))
