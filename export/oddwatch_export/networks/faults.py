"""What VAE4AS is shown in training: healthy features with one channel broken.

Trained to undo that, the network restores the odd channel out from the others and from the time of day. A plain
autoencoder would split the difference between the channels, and the alert would name any of them.
"""

import numpy as np

from oddwatch.detectors.runtime import Singles
from oddwatch.detectors.vae4as import FEATURES

HIDDEN = np.array([0] * (FEATURES - 1) + [-2], np.float32)  # no real channel has a negative roughness
SHARES = (0.2, 0.3, 0.15, 0.35)  # left whole, hidden, taken from another time, shifted


def break_one_channel(features: Singles, rng: np.random.Generator) -> Singles:
    count, channels, _ = features.shape
    rows, columns = np.arange(count), rng.integers(channels, size=count)
    whole = features[rows, columns]
    shifted = whole + _shifts(count, rng) * np.exp(rng.uniform(-2, 1, (count, 1)))
    ways = (whole, HIDDEN, features[rng.permutation(count), columns], shifted)
    broken = features.copy()
    broken[rows, columns] = np.choose(rng.choice(len(ways), (count, 1), p=SHARES), ways)
    return broken


def gross_faults(features: Singles, rng: np.random.Generator) -> Singles:
    """Stand-ins for confirmed incidents: one channel thrown several spreads out."""
    count, channels, _ = features.shape
    broken = features.copy()
    broken[np.arange(count), rng.integers(channels, size=count)] += 8 * _shifts(count, rng)
    return broken


def _shifts(count: int, rng: np.random.Generator) -> Singles:
    return (rng.normal(size=(count, 1)) + 0.5 * rng.normal(size=(count, FEATURES))).astype(np.float32)
