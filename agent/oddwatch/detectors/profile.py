"""What a channel usually reads in each context: at each time of day, or for each value of a partner channel."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors.detector import Sighting, Words

BINS = 48

PROFILE = np.dtype(
    [("means", "f8", BINS), ("spreads", "f8", BINS), ("counts", "f8", BINS), ("low", "f8"), ("high", "f8")], align=True
)


@step
def departure(profile: Any, place: int, reach: int, wraps: bool, value: float, least: float) -> float:
    """How far the value lies outside the means of the bins within `reach`; NaN if this bin has too few readings."""
    if profile.counts[place] < least:
        return np.nan
    low = high = profile.means[place]
    for near in range(place - reach, place + reach + 1):
        other = near + BINS if near < 0 else near - BINS if near >= BINS else near
        if (wraps or other == near) and profile.counts[other] >= least:
            low, high = min(low, profile.means[other]), max(high, profile.means[other])
    profile.low, profile.high = low, high
    return float(value - min(max(value, low), high))


@step
def learn(profile: Any, place: int, value: float, memory: float) -> None:
    profile.counts[place] += 1
    share = 1 / min(profile.counts[place], memory)
    profile.means[place] += (value - profile.means[place]) * share
    profile.spreads[place] += (abs(value - profile.means[place]) - profile.spreads[place]) * share


def say(seen: Sighting, profile: Any, context: str) -> Words:
    """Compares the latest reading with what is usual."""
    usual = float(profile["low"] + min(seen.usual[0], 0)), float(profile["high"] + max(seen.usual[1], 0))
    shown, band = seen.show(seen.value, *usual), seen.band(*usual, seen.value)
    return Words(f"is {seen.lean} for this {context}: {shown}, where about {band} is usual", expected=usual)
