"""Finds, for each channel, the one that moves most closely with it, so that the two can be seen to disagree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats
from oddwatch.detectors.profile import BINS
from oddwatch.engine.calibration import forget_views
from oddwatch.engine.screen import ANGLE, TOTAL
from oddwatch.engine.views import BY_PARTNER, detectors_of

FIRST_REVIEW = 256  # rows
ABOUT_AS_CLOSE = 0.1  # of partners within this share of the best, the cleanest is chosen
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
        width = channels["signal"]["high"] - channels["signal"]["low"]
        rank = (channels["signal"]["noise"] / np.where(width > 0, width, np.inf)).argsort(kind="stable").argsort()
        for channel, shares in zip(channels, explained * _may_lead(channels, rank), strict=True):
            if not channel["episode"]["open"]:
                _choose(channel, channels, shares, rank)
    products[:] = 0
    channels["pairing"]["origin"] = channels["signal"]["middle"]
    sensor["pairings"], sensor["review_at"] = 0, sensor["readings"] + max(sensor["readings"] // 2, FIRST_REVIEW)


def _may_lead(channels: Any, rank: NDArray[np.intp]) -> NDArray[np.bool_]:
    """[channel, partner]. A channel is judged by a cleaner one, so that a disagreement is laid at one door."""
    allowed = rank < rank[:, None]
    for column, partner in enumerate(channels["pairing"]["partner"]):
        if partner >= 0:  # two that are about as clean keep their roles
            allowed[column, partner], allowed[partner, column] = True, False
    measures: NDArray[np.bool_] = ~np.isin(channels["screen"]["kind"], (TOTAL, ANGLE))
    return allowed & measures


def _choose(channel: Any, channels: Any, shares: Floats, rank: NDArray[np.intp]) -> None:
    pairing = channel["pairing"]
    current, best = (
        int(pairing["partner"]),
        int(np.where(shares >= shares.max() - ABOUT_AS_CLOSE, rank, len(rank)).argmin()),
    )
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
    unpair(channel)
    pairing["partner"] = best
    if best >= 0:  # the bins reach past the usual range, and no edge falls on its round ends
        pairing["low"], pairing["scale"] = low - 0.2317 * width, BINS / (1.4811 * width)


def unpair(channel: Any) -> None:
    channel["pairing"]["partner"] = -1
    channel["signal"]["pairings"] += 1
    for name in detectors_of(BY_PARTNER):
        channel["detectors"][name] = 0
    forget_views(channel["views"], BY_PARTNER)
