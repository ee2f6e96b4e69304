"""Statistics of healthy history that the device needs: peak errors, and references for the drift tests."""

import numpy as np

from oddwatch.common.readings import Floats
from oddwatch.detectors.drift import DriftSpec, ks_distance, nearest
from oddwatch.detectors.steps import Grid

QUANTILES = 100
REFERENCE_ANOMALIES = 50
BLOCKS = 12
SMALLEST_ERROR = 0.05  # in spreads; a smaller error never counts, however well a network fits


def peak(errors: Floats) -> Floats:
    """How high errors [step, ...] can be expected to run, from how they ran in each block of the history."""
    blocks = np.sort([np.nan_to_num(block).max(0) for block in np.array_split(errors, BLOCKS)], axis=0) + 1e-3
    # A peak far above the rest is probably a fault. It can span two blocks, so cap by the third highest.
    highest = np.minimum(blocks[-1], 2 * blocks[-3])
    # Add a margin that grows with the spread of the blocks' peaks, since the future may then exceed them by more.
    peaks: Floats = highest * np.sqrt(np.minimum(highest / np.median(blocks, axis=0), 4))
    return np.maximum(peaks, SMALLEST_ERROR)


def caution(grid: Grid, steps: int) -> Floats:
    """A safety factor on each channel's peak. It is larger if the history is short or the channel wanders."""
    wander = np.array([scaling.wander for scaling in grid.scalings])
    factors: Floats = (1 + 6 / np.sqrt(steps)) * (1 + np.sqrt(wander))
    return factors


def drift_spec(
    latents: Floats, anomalies: Floats, window: int, replaced_after: int, most_independent: float
) -> DriftSpec:
    """Both drift tests' references, from the latent vectors of normal samples in order, and anomalies' vectors."""
    reference = np.quantile(latents, (np.arange(QUANTILES) + 0.5) / QUANTILES, axis=0).T
    independent = [min(_independent_samples(dimension, window), most_independent) for dimension in latents.T]
    anomalies = anomalies[np.linspace(0, len(anomalies) - 1, min(len(anomalies), REFERENCE_ANOMALIES), dtype=int)]
    return DriftSpec(window, replaced_after, _listed(reference), independent, _listed(anomalies), _reach(anomalies))


def _independent_samples(series: Floats, window: int) -> float:
    """N_eff, measured rather than counted.

    The KS test takes samples as independent. A sensor's are not, and its days differ. So each stretch of history is
    tested against the rest, and N_eff is the size at which the largest distance found is ordinary (p = 0.27).
    """
    length = min(window, len(series) // 2)
    shifted = (np.roll(series, -start) for start in range(0, len(series), max(length // 4, len(series) // 48, 1)))
    largest = max(ks_distance(np.sort(stretch[length:]), stretch[:length]) for stretch in shifted)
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
