"""Readings as both networks see them: scaled windows of evenly spaced steps.

A step is the mean of each channel over one period. A channel that said nothing holds its value, so channels that
arrive apart, irregular times and reports on change all give the same kind of window. A gap is a step of NaN.
A channel that wanders, as with the seasons, is measured from a baseline that follows it at the pace of its history.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.jit import inlined, kernel, step
from oddwatch.common.readings import Floats
from oddwatch.detectors.runtime import Singles

WINDOW = 30  # steps
LIMIT = 16.0  # spreads; beyond it a value is just "far out", so that no network overflows
LONGEST_HOLD = 4 * WINDOW  # steps

Positive = Annotated[float, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Rows = NDArray[np.int64]

_STEP_END, _LAST_READING = range(2)
_HELD, _SEEN, _SUM, _COUNT, _BASELINE, _CATCH_UP, _FAR = range(7)
_CENTRE, _SPREAD, _PATIENCE, _WANDER, _PULL = range(5)
_FARTHEST_PULL = 3.0  # spreads: a gross fault moves the baseline no faster than ordinary wandering does


class Scaling(msgspec.Struct, frozen=True):
    """How one channel becomes steps."""

    centre: float
    spread: Positive
    patience: Positive  # seconds for which its last value holds
    wander: Share  # of its variance, the part that is slow change; 0 for a steady channel
    pull: Share  # of the way to each step, how far the baseline moves


class Grid(msgspec.Struct, frozen=True):
    interval: Positive  # the usual seconds between readings
    period: Positive  # seconds a step
    scalings: tuple[Scaling, ...]

    def __post_init__(self) -> None:
        if not self.scalings or self.period < self.interval:
            raise ValueError("a grid needs a channel, and steps no shorter than its readings' interval")


@dataclass(slots=True)
class Steps:
    rows: Rows  # the reading that completed each step
    times: Floats  # when each step ended
    windows: Singles  # [step, channel, WINDOW]; zeros where not known
    known: NDArray[np.bool_]  # [step, channel]: the window has no gap

    def __len__(self) -> int:
        return len(self.rows)

    def whole(self) -> "Steps":
        """Those at which every channel is known."""
        return self if self.known.all() else self.only(np.flatnonzero(self.known.all(1)))

    def only(self, chosen: slice | Rows) -> "Steps":
        return Steps(self.rows[chosen], self.times[chosen], self.windows[chosen], self.known[chosen])


class Stepper:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._scalings = np.array([msgspec.structs.astuple(scaling) for scaling in grid.scalings], float)
        self._gap = min(self._scalings[:, _PATIENCE].min(), LONGEST_HOLD * grid.period)
        channels = np.zeros((len(grid.scalings), 7))
        channels[:, _HELD] = channels[:, _FAR] = np.nan
        self.state = (np.full(2, np.nan), channels, np.full((len(channels), WINDOW), np.nan))

    def feed(self, times: Floats, values: Floats, first_row: int = 0) -> Steps:
        """Both arrays are contiguous and writable: any other kind would compile a kernel of its own."""
        most = _most_steps(times, self.state[0][_LAST_READING], self._grid.period, self._gap)
        shape = most, len(self._scalings)
        rows, ends = np.empty(most, np.int64), np.empty(most)
        windows, known = np.empty((*shape, WINDOW), np.float32), np.empty(shape, bool)
        pace = self._grid.interval, self._grid.period, self._gap
        count = _feed(times, values, first_row, *pace, self._scalings, *self.state, rows, ends, windows, known)
        return Steps(rows[:count], ends[:count], windows[:count], known[:count])


@step
def _close(
    end: float, scalings: Floats, pending: Floats, recent: Floats, out: Singles, known: NDArray[np.bool_]
) -> None:
    for channel in range(len(pending)):
        value = math.nan
        if pending[channel, _COUNT]:
            value = pending[channel, _SUM] / pending[channel, _COUNT]
        elif end - pending[channel, _SEEN] <= scalings[channel, _PATIENCE]:
            value = pending[channel, _HELD]
        pending[channel, _SUM] = pending[channel, _COUNT] = 0.0
        total = value
        for age in range(WINDOW - 1):
            recent[channel, age] = recent[channel, age + 1]
            total += recent[channel, age]
        recent[channel, WINDOW - 1] = value
        known[channel] = math.isfinite(total)
        if not known[channel]:
            out[channel].fill(0.0)
            continue
        scaling, state = scalings[channel], pending[channel]
        centre = scaling[_CENTRE] + state[_BASELINE]
        reach = _FARTHEST_PULL * scaling[_SPREAD]
        state[_BASELINE] += scaling[_PULL] * min(max(value - centre, -reach), reach)
        if state[_CATCH_UP]:
            # Only as far as the window's nearest step, so that neither a cycle nor a spike misleads it.
            low = high = value
            for past in recent[channel]:
                low, high = min(low, past), max(high, past)
            behind, farthest = min(max(centre, low), high) - centre, LIMIT * scaling[_SPREAD]
            state[_BASELINE] += state[_CATCH_UP] * min(max(behind, -farthest), farthest)
            state[_CATCH_UP] = 0.0
        for age in range(WINDOW):
            scaled = (recent[channel, age] - scaling[_CENTRE] - state[_BASELINE]) / scaling[_SPREAD]
            out[channel, age] = min(max(scaled, -LIMIT), LIMIT)


@inlined
def _is_code(value: float, scaling: Floats, state: Floats) -> bool:
    """A value far out is taken for a code for "no reading", until it has varied out there as a measurement does."""
    earlier, far = state[_FAR], abs(value - scaling[_CENTRE] - state[_BASELINE]) > LIMIT * scaling[_SPREAD]
    state[_FAR] = value if far else math.nan
    return bool(far and (math.isnan(earlier) or earlier == value))


@kernel
def _most_steps(times: Floats, last: float, period: float, gap: float) -> int:
    most, covered = 4, 0.0
    for time in times:
        if 0 <= time - last <= gap:
            covered += time - last
        else:
            most += 2
        last = time
    return most + int(covered / period)


@kernel
def _feed(
    times: Floats,
    values: Floats,
    first_row: int,
    interval: float,
    period: float,
    gap: float,
    scalings: Floats,
    clock: Floats,
    pending: Floats,
    recent: Floats,
    rows: Rows,
    ends: Floats,
    windows: Singles,
    known: NDArray[np.bool_],
) -> int:
    most = len(rows)
    count = 0
    for row in range(len(times)):
        time = times[row]
        if not 0 <= time - clock[_LAST_READING] <= gap:
            clock[_STEP_END] = time - interval + period
            missed = abs(time - clock[_LAST_READING]) / period  # NaN at the start
            for channel in range(len(pending)):
                pending[channel, _SUM] = pending[channel, _COUNT] = 0.0
                pending[channel, _SEEN] = min(pending[channel, _SEEN], time)
                recent[channel, WINDOW - 1] = math.nan
                # It went on wandering unseen, and at the start it has done so since training.
                behind = pending[channel, _CATCH_UP] + missed * scalings[channel, _PULL]
                pending[channel, _CATCH_UP] = (
                    behind if behind < scalings[channel, _WANDER] else scalings[channel, _WANDER]
                )
        clock[_LAST_READING] = time
        # A reading belongs to the step that ends nearest to it, so jitter moves none into a neighbour.
        while time >= clock[_STEP_END] + interval / 2 and count < most:
            _close(clock[_STEP_END], scalings, pending, recent, windows[count], known[count])
            rows[count], ends[count] = first_row + row, clock[_STEP_END]
            count += 1
            clock[_STEP_END] += period
        for channel in range(len(pending)):
            if math.isfinite(values[row, channel]) and not _is_code(
                values[row, channel], scalings[channel], pending[channel]
            ):
                pending[channel, _HELD] = values[row, channel]
                pending[channel, _SEEN] = time
                pending[channel, _SUM] += values[row, channel]
                pending[channel, _COUNT] += 1
        if time >= clock[_STEP_END] - interval / 2 and count < most:
            _close(clock[_STEP_END], scalings, pending, recent, windows[count], known[count])
            rows[count], ends[count] = first_row + row, clock[_STEP_END]
            count += 1
            clock[_STEP_END] += period
    return count
