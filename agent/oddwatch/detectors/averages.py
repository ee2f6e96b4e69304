"""From a network's errors to its scores: moving averages, each measured against how high it runs in health."""

from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.jit import kernel
from oddwatch.common.readings import Floats
from oddwatch.detectors.runtime import Singles
from oddwatch.detectors.steps import Positive, Rows

Rate = Annotated[float, msgspec.Meta(gt=0, le=1)]  # the weight of the latest error in an average


class Scoring(msgspec.Struct, frozen=True, kw_only=True):
    """A bundle of format 1 gives only the peaks. The defaults, here and in each network's settings, describe it."""

    peaks: list[Positive | None]  # for each average in turn, each channel's; None where the network has no say
    rates: tuple[Rate, ...] = (0.5,)
    slack: Positive = 2.0  # times the peaks, if these were measured on the history that the network learned


class Averages:
    def __init__(self, scoring: Scoring, channels: int, places: range) -> None:
        """`places` are the network's, among a channel's scores."""
        if len(scoring.peaks) != len(scoring.rates) * channels or len(scoring.rates) > len(places):
            raise ValueError("the peaks are for another number of channels or averages")
        self._rates, self._first = np.array(scoring.rates), places.start
        self._peaks = scoring.slack * np.array(scoring.peaks, float).reshape(-1, channels)
        self.state = np.zeros((2, *self._peaks.shape))

    def add(self, errors: Singles, known: NDArray[np.bool_], rows: Rows, out: Floats) -> None:
        """Take errors [step, channel], and write their scores to these rows of out [reading, channel, place]."""
        arrays = np.ascontiguousarray(errors), np.ascontiguousarray(known), np.ascontiguousarray(rows)
        _add(*arrays, self._rates, self._peaks, self.state, self._first, out)


def averaged(errors: Singles, rates: tuple[float, ...]) -> Floats:
    """What a device makes of errors [step, channel] before it divides by the peaks: [step, channel, average]."""
    steps, channels = errors.shape
    out = np.full((steps, channels, len(rates)), np.nan)
    scoring = Scoring(peaks=[1.0] * (len(rates) * channels), rates=rates, slack=1.0)
    Averages(scoring, channels, range(len(rates))).add(errors, np.ones(errors.shape, bool), np.arange(steps), out)
    return out


@kernel
def _add(
    errors: Singles,
    known: NDArray[np.bool_],
    rows: Rows,
    rates: Floats,
    peaks: Floats,
    state: Floats,
    first: int,
    out: Floats,
) -> None:
    for index in range(len(errors)):
        for channel in range(errors.shape[1]):
            for i in range(len(rates) if known[index, channel] else 0):
                average = state[0, i, channel] + rates[i] * (errors[index, channel] - state[0, i, channel])
                # It must stand for two steps: channels that switch together are often read a step apart.
                score = min(abs(average), state[1, i, channel]) / peaks[i, channel]
                state[0, i, channel], state[1, i, channel] = average, abs(average)
                out[rows[index], channel, first + i] = np.fmax(out[rows[index], channel, first + i], score)
