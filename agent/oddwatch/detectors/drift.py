"""VAE4AS's two drift tests, and its requests for training.

DD1 compares the latent vectors of normal samples with a reference, one Kolmogorov-Smirnov test a dimension.
DD2 asks whether a run of anomalous samples is far from the reference anomalies: if so it is a new normal.
"""

import math
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.jit import kernel
from oddwatch.common.readings import Floats

Count = Annotated[int, msgspec.Meta(ge=1, le=2000)]

P_WARN = 0.01
P_ALARM = 0.001
EXPIRY = 100  # samples after which a warning that led to no alarm lapses
RUN = 50  # W_distance: anomalous samples that DD2 judges together
RUN_SHARE = 0.8  # of the samples in a run, at least these are anomalous: scattered false positives are no sequence
TEST_EVERY = 10  # samples

_NORMAL, _SEEN, _ANOMALOUS, _WARNED_AT, _ALARM_UNTIL = range(5)


class DriftSpec(msgspec.Struct, frozen=True):
    window: Count  # W_drift, in samples
    replaced_after: int  # W_train: normal samples after which to ask for an update
    latents: Annotated[list[list[float]], msgspec.Meta(max_length=128)]  # each dimension's reference quantiles
    independent: list[Annotated[float, msgspec.Meta(ge=0)]]  # each one's N_eff, as measured; 0 turns DD1 off
    anomalies: list[list[float]]  # the reference anomalies' vectors; none turns DD2 off
    distance: float  # DIS_thre

    def __post_init__(self) -> None:
        widths = {len(row) for row in self.latents}, {len(row) for row in self.anomalies}
        if len(self.latents) != len(self.independent) or any(len(found) > 1 or 0 in found for found in widths):
            raise ValueError("the drift tests' references have uneven sizes")


@kernel
def ks_distance(reference: Floats, sample: Floats) -> float:
    """The largest gap between the distribution functions of two sorted arrays."""
    first, second, largest = 0, 0, 0.0
    while first < len(reference) and second < len(sample):
        point = min(reference[first], sample[second])
        while first < len(reference) and not reference[first] > point:
            first += 1
        while second < len(sample) and not sample[second] > point:
            second += 1
        largest = max(largest, abs(first / len(reference) - second / len(sample)))
    return largest


@kernel
def ks_p_value(distance: float, independent: float) -> float:
    """Eq. 8."""
    root = math.sqrt(independent)
    gamma = (root + 0.12 + 0.11 / root) * distance
    if gamma < 0.3:  # the series converges too slowly here, and its sum is 1 to four places
        return 1.0
    total = 0.0
    for i in range(1, 12):
        total += (2 if i % 2 else -2) * math.exp(-2 * (i * gamma) ** 2)
    return total


def nearest(reference: Floats, vectors: Floats) -> Floats:
    """Each vector's Euclidean distance to the closest of the reference."""
    squares = (vectors**2).sum(1)[:, None] + (reference**2).sum(1) - 2 * vectors @ reference.T
    distances: Floats = np.sqrt(np.maximum(squares.min(1), 0))
    return distances


class DriftMonitor:
    def __init__(self, spec: DriftSpec) -> None:
        self._spec = spec
        self._reference = np.array(spec.latents)
        self._anomalies = np.array(spec.anomalies)
        self._counts = np.zeros(5, np.int64)
        self._latents = np.zeros((spec.window, len(spec.latents)), np.float32)  # mov_driftx
        self._run = np.zeros((RUN, 2))  # mov_AN: when each sample came, and how far it was from the reference
        self._p_values = np.ones(len(spec.latents))  # of each dimension, at DD1's latest test
        self.state: tuple[NDArray[np.generic], ...] = (self._counts, self._latents, self._run, self._p_values)

    @property
    def warned_for(self) -> int | None:
        """Samples since DD1's warning, if one stands."""
        return int(self._counts[_SEEN] - self._counts[_WARNED_AT]) if self._counts[_WARNED_AT] else None

    @property
    def request(self) -> str | None:
        if self._counts[_SEEN] < self._counts[_ALARM_UNTIL]:
            return "rebuild"
        replaced = self._counts[_NORMAL] >= self._spec.replaced_after
        return "update" if replaced and self.warned_for is None else None

    def suspects(self, last: int) -> list[int]:
        """Of the last so many dimensions, the three at most that have drifted, or else the one nearest to it."""
        p_values = self._p_values[-last:]
        first, *others = np.argsort(p_values, kind="stable")[:3].tolist()
        return [first, *(at for at in others if p_values[at] <= P_ALARM)]

    def observe(self, vector: Floats, latent: Floats, *, normal: bool, anomalous: bool) -> None:
        """Take one sample. It can be both: outside any incident, yet over the model's threshold."""
        counts = self._counts
        counts[_SEEN] += 1
        if normal:
            self._latents[counts[_NORMAL] % self._spec.window] = latent
            counts[_NORMAL] += 1
            if counts[_NORMAL] >= self._spec.window and counts[_NORMAL] % TEST_EVERY == 0:
                self._test_latents()
        if anomalous and len(self._anomalies):
            self._run[counts[_ANOMALOUS] % RUN] = counts[_SEEN], nearest(self._anomalies, vector[None])[0]
            counts[_ANOMALOUS] += 1
            self._test_run()

    def _raise_alarm(self) -> None:
        """The trainer may be off for weeks. If the drift has gone by then, so should the request."""
        self._counts[_ALARM_UNTIL] = self._counts[_SEEN] + self._spec.window

    def _test_latents(self) -> None:
        tests = zip(
            self._reference, np.sort(self._latents.T.astype(float, order="C")), self._spec.independent, strict=True
        )
        self._p_values[:] = [ks_p_value(ks_distance(ref, moving), size) if size else 1.0 for ref, moving, size in tests]
        p_value = self._p_values.min(initial=1.0)
        if p_value <= P_ALARM:
            self._raise_alarm()
        elif self.warned_for is None:
            self._counts[_WARNED_AT] = self._counts[_SEEN] if p_value <= P_WARN else 0
        elif self.warned_for > EXPIRY:
            self._counts[_WARNED_AT] = 0

    def _test_run(self) -> None:
        came, distances = self._run.T
        is_run = self._counts[_ANOMALOUS] >= RUN and self._counts[_SEEN] - came.min() < RUN / RUN_SHARE
        if is_run and np.median(distances) > self._spec.distance:
            self._raise_alarm()
