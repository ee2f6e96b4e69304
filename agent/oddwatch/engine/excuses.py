"""Keeps quiet about an episode for as long as it stays within a pattern that a person has dismissed.

No bar moves for this. An episode that begins otherwise, fires another view, goes further or lasts longer is told.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oddwatch.engine import episodes
from oddwatch.engine.trained import Pattern
from oddwatch.engine.views import IS_WEAR, KEYS

HEADROOM = 1.3  # a pattern never returns exactly


class Episode(NamedTuple):
    """What a pattern is made from."""

    channel: str
    opened_at: float
    opened_by: tuple[str, ...]
    wrong_readings: int
    peaks: dict[str, float]


def describe(channel: Any, name: str) -> Episode:
    """The channel's latest episode."""
    episode, views = channel["episode"], channel["views"]
    opened_by = tuple(itertools.compress(KEYS, views["opening"] > views["bar"]))
    peaks = episodes.by_key(views["episode_peaks"])
    return Episode(name, float(episode["opened_at"]), opened_by, int(episode["wrong_readings"]), peaks)


def cover(channel: Any, patterns: Sequence[Pattern]) -> bool:
    """Whether one of the channel's patterns covers its episode so far. If so, the kernel wakes when it leaves that."""
    episode, views, fired = channel["episode"], channel["views"], episodes.fired(channel)
    episode["excused_for"] = 0
    for pattern in patterns:
        if not (views["opening"] > views["edge"])[np.isin(KEYS, pattern.opened_by)].any():
            continue
        peaks = np.array([pattern.peaks.get(key, np.nan) for key in KEYS])
        ceilings = np.maximum(peaks, views["centre"] + HEADROOM * (peaks - views["centre"]))
        # A view that had no score then says nothing against it, unless it is one of wear.
        ceilings = np.where(np.isnan(peaks), np.where(IS_WEAR, -np.inf, np.inf), ceilings)
        outlasted = episode["wrong_readings"] >= pattern.readings
        if (views["episode_peaks"] > ceilings)[fired].any() or (outlasted and not pattern.lasting):
            continue
        if outlasted:
            episodes.dismiss(channel)
        else:
            episode["excused_for"], views["dismissed"] = pattern.readings, ceilings
            episode["worse_at"] = episode["deeper_at"] = np.inf
        return True
    return False
