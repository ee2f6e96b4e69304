"""Finds, for each channel, the one that moves most closely with it, so that the two can be seen to disagree."""

from typing import Any

import numpy as np

from oddwatch.common.readings import Floats
from oddwatch.detectors.motion import DISAGREEMENT
from oddwatch.detectors.profile import BINS
from oddwatch.detectors.views import LEVEL, NO_SCORE, named

FIRST_REVIEW = 256  # rows
CLOSE = 0.6  # the share of a channel's variance that a partner must explain

_VIEWS = named("partner")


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
    channels["origin"] = channels["calibration"]["centre"][:, LEVEL]
    sensor["pairings"], sensor["review_at"] = 0, sensor["readings"] + max(sensor["readings"] // 2, FIRST_REVIEW)


def _choose(channel: Any, channels: Any, shares: Floats) -> None:
    current, best = int(channel["partner"]), int(shares.argmax())
    if current >= 0 and shares[current] > CLOSE / 2 and 1 - shares[best] > (1 - shares[current]) / 4:
        best = current  # a new partner must be much better, since all is learned again
    elif shares[best] < CLOSE:
        best = -1
    usual = channels[best]["calibration"]["usual"]
    low, width = -usual[LEVEL + 1], usual[LEVEL] + usual[LEVEL + 1]
    if not width > 0:
        best = -1
    first, last = (np.array([low, low + width]) - channel["partner_low"]) * channel["partner_scale"]
    if best == current and (best < 0 or (first >= 0 and last < BINS and last - first > BINS / 4)):
        return
    channel["partner"] = best
    if best >= 0:  # the bins reach past the usual range, and no edge falls on its round ends
        channel["partner_low"], channel["partner_scale"] = low - 0.2317 * width, BINS / (1.4811 * width)
    channel["paired"]["counts"] = channel["motion"]["averages"][DISAGREEMENT] = 0
    calibration = channel["calibration"]
    calibration["peaks"][_VIEWS] = calibration["block"][_VIEWS] = NO_SCORE
    calibration["bar"][_VIEWS] = calibration["edge"][_VIEWS] = np.inf
    calibration["accepted_until"][_VIEWS] = 0
