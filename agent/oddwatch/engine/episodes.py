"""What a channel does as an episode opens and ends, and above all what it may learn from one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import AVERAGE_SPANS, DAY, STEPS
from oddwatch.engine.judge import FAMILY
from oddwatch.engine.views import (
    BY_CLOCK,
    BY_PARTNER,
    ECHOES,
    HIGH,
    IS_MOVEMENT,
    IS_TIMER,
    LEARNS_FAULTS,
    LOW,
    SPANS,
    TABLE,
    detectors_of,
)

BRIEF = 5  # readings; an episode that a quick view sees for longer is a fault, and teaches nothing
LEARNED_UP_TO = 2.0  # evidence; lesser ones raise the bars by steps as they recur, but none deafens a channel
FIRST_DAY_ROOM = 4  # times what two episodes have shown of a pattern that is still new
ON_TIME = 1800  # seconds either side of the same time of day

# How long accepted scores stand when nothing comes near them.
NEW_NORMAL_KEPT = 8 * DAY
ROUTINE_KEPT = 30 * DAY
DISMISSED_KEPT = 400 * DAY

# For each view, the next quicker one of its kind: a slow average that is still climbing will stop under its peak.
_QUICKER = np.array(
    [
        max((i for i in range(at) if (TABLE[i].name, TABLE[i].sign) == (view.name, view.sign)), default=at)
        for at, view in enumerate(TABLE)
    ]
)
_AVERAGES_FAMILY = (np.arange(len(AVERAGE_SPANS)) >= STEPS).astype(int)


def evidence(channel: Any, scores: Floats) -> Floats:
    """Each view's score on the common scale: 0 at its centre and 1 at its bar."""
    views = channel["views"]
    reach = views["bar"] - views["centre"]
    found: Floats = np.maximum(scores - views["centre"], 0) / np.where(reach > 0, reach, np.inf)
    return found


def begin(channel: Any) -> None:
    episode, views, signal = channel["episode"], channel["views"], channel["signal"]
    episode["open"], episode["opened_at"], episode["spans"] = 1, signal["time"], SPANS.max()
    views["episode_peaks"], views["late_peaks"] = views["scores"], NO_SCORE
    episode["height"] = episode["reported"] = max(evidence(channel, views["scores"])[[HIGH, LOW]].max(), 1)
    episode["readings"] = episode["loud_until"] = episode["calm_readings"] = episode["calm_seconds"] = 0
    # What has lasted a day, or twice as long as all that came before it, is the new normal.
    episode["deadline"], episode["deadline_readings"] = signal["time"] + np.clip(2 * signal["age"], 3600, DAY), 50


def fired(channel: Any) -> NDArray[np.bool_]:
    """The views that have been over their bars in the episode."""
    over: NDArray[np.bool_] = channel["views"]["episode_peaks"] > channel["views"]["bar"]
    return over


def is_grave(channel: Any) -> bool:
    return bool(channel["episode"]["loud_until"] > BRIEF)


def unusual_peaks(channel: Any, which: str = "episode_peaks") -> Floats:
    """The episode's peaks in the views that it disturbed."""
    peaks = channel["views"][which]
    return np.where(peaks > channel["views"]["usual"], peaks, NO_SCORE)


def recover(channel: Any) -> None:
    """End an episode that has passed, and take its echo out of the slow averages."""
    episode = channel["episode"]
    slow = episode["spans"][_AVERAGES_FAMILY] < AVERAGE_SPANS
    channel["signal"]["averages"][slow] = episode["averages"][slow]
    _end(channel, episode["spans"][FAMILY] < SPANS)


def learn_a_little(channel: Any) -> None:
    views = channel["views"]
    ceiling = views["centre"] + LEARNED_UP_TO * (views["bar"] - views["centre"])
    views["block"] = np.maximum(views["block"], np.minimum(views["episode_peaks"], ceiling))


def learn_routine(channel: Any) -> None:
    """Stop waking people for what happens again and again: on the first day, at one time of day, or weekly."""
    episode, views, over = channel["episode"], channel["views"], fired(channel)
    days = (episode["opened_at"] - episode["past_starts"]) / DAY
    alike = views["past_fired"][:, over].any(axis=1)
    on_time = alike & (abs(days - days.round()) < ON_TIME / DAY) & (days > 0.5) & (days < 8)
    if channel["signal"]["age"] < DAY:
        repeat = (views["first_day"][over] > NO_SCORE).any()
        views["first_day"] = np.maximum(views["first_day"], unusual_peaks(channel))
        if repeat:
            peaks, centre = _with_quicker(views["first_day"]), views["centre"]
            peaks[IS_MOVEMENT & (views["scores"] == NO_SCORE)] = peaks[IS_MOVEMENT].max()  # they sat the episodes out
            accept(channel, centre + FIRST_DAY_ROOM * (peaks - centre), DAY)
    elif on_time.sum() >= 2 or (on_time & (days.round() == 7)).any():
        accept(channel, unusual_peaks(channel), ROUTINE_KEPT)
    oldest = episode["past_starts"].argmin()
    episode["past_starts"][oldest], views["past_fired"][oldest] = episode["opened_at"], over


def outlast(channel: Any) -> None:
    """Take the episode as the new normal: how it has settled, not how it began."""
    views, calibration = channel["views"], channel["calibration"]
    # A view that learns faults has no need of an accepted score: it counts the time that the episode took as history.
    blocks = min(channel["episode"]["readings"] // calibration["block_size"] + 1, calibration["blocks"] // 3)
    recent = views["peaks"][calibration["blocks"] - blocks : calibration["blocks"]]
    recent[:] = np.maximum(recent, np.where(LEARNS_FAULTS, views["late_peaks"], NO_SCORE))
    settle(channel, np.where(LEARNS_FAULTS, NO_SCORE, unusual_peaks(channel, "late_peaks")), NEW_NORMAL_KEPT)


def settle(channel: Any, peaks: Floats, seconds: float) -> None:
    """End an episode that is still going on."""
    for name in detectors_of(fired(channel) & (BY_CLOCK | BY_PARTNER)):  # what was usual in a context no longer is
        channel["detectors"][name] = 0
    accept(channel, _with_quicker(peaks), seconds)
    _end(channel, IS_TIMER)


def accept(channel: Any, peaks: Floats, seconds: float) -> None:
    """Keep the bars above these peaks for so long, and for as long after as scores come near them."""
    views, age = channel["views"], channel["signal"]["age"]
    until = views["accepted_until"]
    views["accepted"] = np.maximum(np.where(until > age, views["accepted"], NO_SCORE), peaks)
    views["accepted_until"] = np.where(peaks > NO_SCORE, np.maximum(until, age + seconds), until)


def _with_quicker(peaks: Floats) -> Floats:
    return np.where(peaks > NO_SCORE, np.maximum(peaks, peaks[_QUICKER]), peaks)


def _end(channel: Any, echoing: NDArray[np.bool_]) -> None:
    episode, views = channel["episode"], channel["views"]
    views["block"] = np.maximum(views["block"], np.where(LEARNS_FAULTS, views["episode_peaks"], NO_SCORE))
    episode["open"], episode["dismissed"], episode["since"], episode["echoing"] = 0, 0, channel["signal"]["time"], 1
    views["echoes"] = np.where(echoing | (views["scores"] == NO_SCORE), ECHOES, views["echoes"])
