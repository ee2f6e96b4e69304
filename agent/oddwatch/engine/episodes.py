"""What a channel does as an episode opens and ends, and above all what it may learn from one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.detect import views
from oddwatch.detect.motion import AVERAGE_SPANS
from oddwatch.detect.views import SPANS, STUCK, TABLE
from oddwatch.engine.calibration import DAY, IS_TIMER
from oddwatch.readings import Floats

NEW_NORMAL_AFTER = 1.0  # days; sooner on a sensor that is younger than the episode
LEARNED_UP_TO = 2.0  # evidence; what recurs often raises the bar by steps, but no one episode deafens a channel
SPREAD = 0.0
GROSS = 1.5
BRIEF = 5.0
MANY = 1.0
FORCE = 0.0
ON_TIME = 1800.0  # seconds
ROUTINE_KEPT = 30 * DAY
NEW_NORMAL_KEPT = 8.0  # days
DISMISSED_KEPT = 400 * DAY

# For each view, the next quicker one of its kind: a slow average that is still climbing will stop under its peak.
_QUICKER = np.array(
    [
        max((i for i in range(at) if (TABLE[i].name, TABLE[i].sign) == (view.name, view.sign)), default=at)
        for at, view in enumerate(TABLE)
    ]
)


def evidence(channel: Any, scores: Floats) -> Floats:
    """Each view's score on the common scale: 0 at its centre and 1 at its bar."""
    calibration = channel["calibration"]
    reach = calibration["bar"] - calibration["centre"]
    found: Floats = np.maximum(scores - calibration["centre"], 0) / np.where(reach > 0, reach, np.inf)
    return found


def open_episode(channel: Any) -> None:
    episode = channel["episode"]
    episode["open"], episode["opened_at"], episode["peaks"] = 1, channel["time"], channel["scores"]
    episode["worst"] = episode["reported"] = max(
        np.delete(evidence(channel, channel["scores"]), views.NOVELTY).max(), 1
    )
    episode["loud"] = episode["changed"] = episode["readings"] = episode["calm_readings"] = episode["calm_seconds"] = 0
    episode["span"], episode["late_peaks"] = SPANS.max(), views.NO_SCORE
    episode["height"] = episode["reported"] = max(evidence(channel, channel["scores"])[views.named("level")].max(), 1)
    episode["deadline"] = channel["time"] + min(NEW_NORMAL_AFTER * DAY, max(2 * channel["age"], 3600))
    episode["deadline_readings"] = 50


def is_grave(channel: Any) -> bool:
    return bool(channel["episode"]["worst"] > GROSS and channel["episode"]["loud"] > BRIEF)


def is_stuck(channel: Any) -> bool:
    return bool(channel["scores"][STUCK] > channel["calibration"]["bar"][STUCK])


def unusual_peaks(channel: Any, which: str = "peaks") -> Floats:
    """The episode's peaks in the views that it disturbed."""
    peaks = channel["episode"][which]
    return np.where(peaks > channel["calibration"]["usual"], peaks, views.NO_SCORE)


def recover(channel: Any, may_learn: bool, grave: bool) -> None:
    """End an episode that has passed, and take its echo out of the slow averages."""
    episode, calibration = channel["episode"], channel["calibration"]
    slow = episode["span"] < AVERAGE_SPANS
    channel["motion"]["averages"][slow] = episode["averages"][slow]
    _end(channel, episode["span"] < SPANS)
    if may_learn:
        _learn_routine(channel)
        ceiling = calibration["centre"] + LEARNED_UP_TO * (calibration["bar"] - calibration["centre"])
        learned = np.minimum(episode["peaks"], ceiling)
        if grave:
            learned[:] = views.NO_SCORE
        calibration["block"] = np.maximum(calibration["block"], learned)
        calibration["filled"] += int(FORCE * calibration["block_size"])


def take_as_normal(channel: Any, peaks: Floats, seconds: float) -> None:
    """End an episode that is still going on."""
    accept(channel, np.where(peaks > views.NO_SCORE, np.maximum(peaks, peaks[_QUICKER]), peaks), seconds)
    _end(channel, IS_TIMER)


def accept(channel: Any, peaks: Floats, seconds: float, novel: bool = False) -> None:
    """Keep the bars above these peaks for so long, and for as long after as scores come near them."""
    calibration, age = channel["calibration"], channel["age"]
    if seconds < DISMISSED_KEPT and not novel:  # novelty has learned it already
        peaks = np.where(views.named("novelty"), views.NO_SCORE, peaks)
    standing = np.where(calibration["accepted_until"] > age, calibration["accepted"], views.NO_SCORE)
    calibration["accepted"] = np.maximum(standing, peaks)
    until = calibration["accepted_until"]
    calibration["accepted_until"] = np.where(peaks > views.NO_SCORE, np.maximum(until, age + seconds), until)


def _end(channel: Any, echoing: NDArray[np.bool_]) -> None:
    episode = channel["episode"]
    calibration = channel["calibration"]
    blocks = min(int(SPREAD * episode["readings"] / calibration["block_size"]), 3)
    recent = calibration["peaks"][views.NOVELTY, calibration["blocks"] - blocks : calibration["blocks"]]
    recent[:] = np.maximum(recent, episode["peaks"][views.NOVELTY] / 2)
    calibration["block"][views.NOVELTY] = max(calibration["block"][views.NOVELTY], episode["peaks"][views.NOVELTY])
    episode["open"], episode["since"], episode["echoing"] = 0, channel["time"], 1
    episode["echoes"] |= echoing & (channel["scores"] > channel["calibration"]["edge"])
    episode["echoes"][views.OESNN] = 200


def _learn_routine(channel: Any) -> None:
    """Stop waking people for what happens again and again: on the first day, at one hour of the day, or weekly."""
    episode, young = channel["episode"], channel["age"] < DAY
    fired = episode["peaks"] > channel["calibration"]["bar"]
    days = (episode["opened_at"] - episode["past_starts"]) / DAY
    alike = (episode["past_views"] & fired).any(axis=1)
    on_time = alike & (abs(days - days.round()) < ON_TIME / DAY) & (days > 0.5) & (days < 8)
    if young:
        episode["first_day"] = np.maximum(episode["first_day"], unusual_peaks(channel))
        if alike.any():
            accept(channel, episode["first_day"], DISMISSED_KEPT / 400, True)
    elif on_time.sum() >= 2 or (on_time & (days.round() == 7)).any():
        accept(channel, unusual_peaks(channel), ROUTINE_KEPT, True)
    oldest = episode["past_starts"].argmin()
    episode["past_starts"][oldest], episode["past_views"][oldest] = episode["opened_at"], fired
