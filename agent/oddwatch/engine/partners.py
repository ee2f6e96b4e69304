"""Finds, for each channel, the one that moves most closely with it, so that the two can be seen to disagree."""

from typing import Any

import numpy as np

from oddwatch.common.readings import Floats
from oddwatch.detectors.profile import BINS
from oddwatch.engine.calibration import forget_views
from oddwatch.engine.views import BY_PARTNER, detectors_of

FIRST_REVIEW = 256  # rows
CLOSE = 0.6  # the share of a channel's variance that a partner must explain


def review(sensor: Any, channels: Any, products: Floats) -> None:
    """Choose from the rows since the last review, and start new sums."""
    rows = int(sensor["pairings"])
    if rows >= FIRST_REVIEW // 8:
        means = products[:, -1] / rows
        lower = products[:, :-1] / rows
        covariances = lower + np.tril(lower, -1).T - np.outer(means, means)
        spreads = np.sqrt(np.maximum(np.diag(covariances), 0))
        spreads[spreads <= 1e-6 * abs(means)] = np.inf  # constant
        explained = (covariances / spreads / spreads[:, None]) ** 2
        np.fill_diagonal(explained, 0)
        for channel, shares in zip(channels, explained, strict=True):
            if not channel["episode"]["open"]:
                _choose(channel, channels, shares)
    products[:] = 0
    channels["pairing"]["origin"] = channels["signal"]["middle"]
    sensor["pairings"], sensor["review_at"] = 0, sensor["readings"] + max(sensor["readings"] // 2, FIRST_REVIEW)


def _choose(channel: Any, channels: Any, shares: Floats) -> None:
    pairing = channel["pairing"]
    current, best = int(pairing["partner"]), int(shares.argmax())
    if current >= 0 and shares[current] > CLOSE / 2 and 1 - shares[best] > (1 - shares[current]) / 4:
        best = current  # a new partner must be much better, since all is learned again
    elif shares[best] < CLOSE:
        best = -1
    low, width = channels[best]["signal"]["low"], channels[best]["signal"]["high"] - channels[best]["signal"]["low"]
    if not width > 0:
        best = -1
    first, last = (np.array([low, low + width]) - pairing["low"]) * pairing["scale"]
    if best == current and (best < 0 or (first >= 0 and last < BINS and last - first > BINS / 4)):
        return
    pairing["partner"] = best
    if best >= 0:  # the bins reach past the usual range, and no edge falls on its round ends
        pairing["low"], pairing["scale"] = low - 0.2317 * width, BINS / (1.4811 * width)
    for name in detectors_of(BY_PARTNER):
        channel["detectors"][name] = 0
    forget_views(channel["views"], BY_PARTNER)
