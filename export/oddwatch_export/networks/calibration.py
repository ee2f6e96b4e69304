"""Statistics of healthy history that the device needs: peak errors, and references for the drift tests."""

from collections.abc import Sequence

import numpy as np

from oddwatch.common.readings import Floats
from oddwatch.detectors.averages import averaged
from oddwatch.detectors.drift import DriftSpec, ks_distance, nearest

QUANTILES = 40
KEPT_ANOMALIES = 24
BLOCKS = 12
SMALLEST_ERROR = 0.01  # in spreads; a smaller error never counts, however well a network fits
LEAST_PEAK = 3.0  # times the root mean square of a signed error
SHORT = 512  # steps; the peaks of a history of this length are doubled
ALIKE = 8  # steps in a row whose errors may be alike by chance
WANDERING = 4.0  # how much higher the bar of an average lies if all of it is slow change


def peaks(errors: Floats, spans: Sequence[int], stride: int = 1, lasting: bool = False) -> Floats:
    """How high each average of held-out errors [step, channel] can be expected to run: [average, channel].

    `lasting` errors have signs, and are held against these peaks for good. So it counts against them if they keep
    their sign for long: as in a short history, there are then only a few independent stretches.
    """
    youth, errors = (SHORT / len(errors)) ** 2, errors[::stride]
    scores = averaged(errors.astype(np.float32), tuple(1 / span for span in spans))
    highest = np.maximum(peak(scores), SMALLEST_ERROR)
    if lasting:
        blocks, power = np.array_split(errors, BLOCKS), np.square(scores).mean(0) + 1e-12
        by_chance = np.square(errors).mean(0) * ALIKE / len(blocks[0])
        slow = np.mean([block.mean(0) ** 2 for block in blocks], axis=0) - by_chance
        doubt = 1 + WANDERING * (slow[:, None] / power).clip(0, 1)
        highest = np.maximum(highest, LEAST_PEAK * np.sqrt(power)) * doubt
    return highest.T * (1 + youth)


def peak(scores: Floats) -> Floats:
    """How high scores [step, ...] can be expected to run, from how they ran in each block of the history."""
    blocks = np.sort([block.max(0) for block in np.array_split(scores, BLOCKS)], axis=0) + 1e-3
    # A peak far above the rest is probably a fault. It can span two blocks, so cap by the third highest.
    highest = np.minimum(blocks[-1], 2 * blocks[-3])
    # The more the blocks' peaks differ, the further the future may exceed them.
    expected: Floats = highest * np.sqrt(np.minimum(highest / np.median(blocks, axis=0), 4))
    return expected


def threshold(losses: Floats) -> float:
    """Eq. 5."""
    return float(losses.mean() + 2 * losses.std())


def drift_spec(
    latents: Floats,
    anomalies: Floats,
    window: int,
    replaced_after: int,
    most_independent: float,
    kept: int = KEPT_ANOMALIES,
) -> DriftSpec:
    """Both drift tests' references, from the latent vectors of normal samples in order, and anomalies' vectors."""
    reference = np.quantile(latents, (np.arange(QUANTILES) + 0.5) / QUANTILES, axis=0).T
    independent = [min(_independent_samples(dimension, window), most_independent) for dimension in latents.T]
    anomalies = anomalies[np.linspace(0, len(anomalies) - 1, min(len(anomalies), kept), dtype=int)]
    return DriftSpec(window, replaced_after, _listed(reference), independent, _listed(anomalies), _reach(anomalies))


def _independent_samples(series: Floats, window: int) -> float:
    """N_eff, measured rather than counted.

    The KS test takes samples as independent. A sensor's are not, and its days differ. So each stretch of history is
    tested against the rest, and N_eff is the size at which the largest distance found is ordinary (p = 0.27).
    """
    length = min(window, len(series) // 2)
    shifted = (np.roll(series, -start) for start in range(0, len(series), max(length // 4, len(series) // 48, 1)))
    largest = max(ks_distance(np.sort(stretch[length:]), np.sort(stretch[:length])) for stretch in shifted)
    return 1 / largest**2 if largest else 0.0


def _reach(anomalies: Floats) -> float:
    """DIS_thre: nine in ten reference anomalies lie this close to one in the other half of the set."""
    if len(anomalies) < 2:
        return 0.0
    first, second = np.array_split(anomalies, 2)
    return float(np.quantile(np.concatenate([nearest(first, second), nearest(second, first)]), 0.9))


def _listed(table: Floats) -> list[list[float]]:
    rows: list[list[float]] = table.round(4).tolist()
    return rows
