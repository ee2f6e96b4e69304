"""What a channel learns from an episode that has passed by itself."""

from typing import Any

import numpy as np

from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import DAY
from oddwatch.engine.episodes import NEW_NORMAL_KEPT, accept, fired, unusual_peaks, with_quicker
from oddwatch.engine.judge import GROSS
from oddwatch.engine.views import (
    IS_VALUE,
    LEARNS_FAULTS,
    SPANS,
)

BRIEF = 5  # readings; an episode that a quick view sees for longer is a fault, and teaches nothing
LEARNED_UP_TO = 2.4  # evidence; lesser ones raise the bars by steps as they recur, but none deafens a channel
FIRST_DAY_ROOM = 5.0  # times what two episodes have shown of a pattern that is still new
FROM_THE_START = 8 * DAY  # the latest age at which a gross pattern can first be seen and still become routine
LIKE = 4.0  # times the height of an earlier episode, at most
AGAIN = 3 * DAY
ON_TIME = 1800  # seconds either side of the same time of day
ROUTINE_KEPT = 30 * DAY


def is_grave(channel: Any) -> bool:
    return bool(channel["episode"]["loud_until"] > BRIEF)


def learn_a_little(channel: Any) -> None:
    views = channel["views"]
    ceiling = views["centre"] + LEARNED_UP_TO * (views["bar"] - views["centre"])
    views["block"] = np.maximum(views["block"], np.minimum(views["episode_peaks"], ceiling))


def learn_routine(channel: Any) -> None:
    """Stop waking people for what has come again and again from the start or, if it is faint, at one time of day."""
    episode, views, signal = channel["episode"], channel["views"], channel["signal"]
    ago, is_faint = episode["opened_at"] - episode["past_starts"], episode["height"] < GROSS
    alike = (views["past_peaks"][:, fired(channel)] > NO_SCORE).any(axis=1) & (ago > 0) & (ago < FROM_THE_START)
    age_then = signal["age"] - (signal["time"] - episode["past_starts"])
    # Had it come at this rate before it was first seen, it would have been seen sooner.
    longest_gap = np.diff(np.sort(ago[alike]), prepend=0).max(initial=0)
    early = (age_then < min(2 * longest_gap, FROM_THE_START)) & (
        episode["height"] < LIKE * episode["past_heights"].clip(1)
    )
    from_start = alike & (early | (age_then < DAY))
    days = (ago / DAY).round()
    on_time = alike & (abs(ago - days * DAY) < ON_TIME) & (days >= 1)
    signal["excused"] = is_faint or from_start.any() or episode["dismissed"]
    if from_start.any():
        _accept_pattern(
            channel, views["past_peaks"][from_start].max(axis=0), ago[from_start].min(), age_then[from_start].min()
        )
    elif is_faint and (on_time.sum() >= 2 or (on_time & (days == 7)).any()):
        accept(channel, unusual_peaks(channel), ROUTINE_KEPT)
    elif is_faint and (alike & (ago < AGAIN)).any():  # a level that hovers at its bar, as at a change of season
        accept(channel, np.where(IS_VALUE & (SPANS >= 16), unusual_peaks(channel), NO_SCORE), NEW_NORMAL_KEPT)
    oldest = episode["past_starts"].argmin()
    episode["past_starts"][oldest], episode["past_heights"][oldest] = episode["opened_at"], episode["height"]
    views["past_peaks"][oldest] = unusual_peaks(channel)


def _accept_pattern(channel: Any, earlier: Floats, every: float, first_seen: float) -> None:
    centre = channel["views"]["centre"]
    peaks = with_quicker(np.maximum(earlier, unusual_peaks(channel)))
    peaks[LEARNS_FAULTS & (channel["signal"]["age"] > DAY)] = NO_SCORE
    if first_seen < DAY:
        accept(channel, centre + FIRST_DAY_ROOM * (peaks - centre), max(DAY, 2 * every))
    else:
        accept(channel, peaks, ROUTINE_KEPT)
    if channel["episode"]["height"] >= GROSS:  # a view that learns by itself needs a few more to get used to these
        accept(channel, np.where(LEARNS_FAULTS, unusual_peaks(channel), NO_SCORE), 1.5 * every)
