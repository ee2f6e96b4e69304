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
LEARNED_UP_TO = 1.0  # evidence; what recurs often raises the bar by steps, but no one episode deafens a channel
ROUTINE = 3  # episodes on consecutive days at the same hour; one a week later, or on the first day, counts twice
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
    episode["worst"] = episode["reported"] = evidence(channel, channel["scores"]).max()
    episode["readings"] = episode["calm_readings"] = episode["calm_seconds"] = 0
    episode["span"] = SPANS.max()
    episode["deadline"] = channel["time"] + min(NEW_NORMAL_AFTER * DAY, max(2 * channel["age"], 3600))
    episode["deadline_readings"] = 50


def is_stuck(channel: Any) -> bool:
    return bool(channel["scores"][STUCK] > channel["calibration"]["bar"][STUCK])


def unusual_peaks(channel: Any) -> Floats:
    """The episode's peaks in the views that it disturbed."""
    peaks = channel["episode"]["peaks"]
    return np.where(peaks > channel["calibration"]["usual"], peaks, views.NO_SCORE)


def recover(channel: Any, may_learn: bool) -> None:
    """End an episode that has passed, and take its echo out of the slow averages."""
    episode, calibration = channel["episode"], channel["calibration"]
    slow = episode["span"] < AVERAGE_SPANS
    channel["motion"]["averages"][slow] = episode["averages"][slow]
    _end(channel, episode["span"] < SPANS)
    if may_learn:
        if _is_routine(channel):
            accept(channel, unusual_peaks(channel), ROUTINE_KEPT)
        ceiling = calibration["centre"] + LEARNED_UP_TO * (calibration["bar"] - calibration["centre"])
        calibration["block"] = np.maximum(calibration["block"], np.minimum(episode["peaks"], ceiling))


def take_as_normal(channel: Any, peaks: Floats, seconds: float) -> None:
    """End an episode that is still going on."""
    accept(channel, np.where(peaks > views.NO_SCORE, np.maximum(peaks, peaks[_QUICKER]), peaks), seconds)
    _end(channel, IS_TIMER)


def accept(channel: Any, peaks: Floats, seconds: float) -> None:
    """Keep the bars above these peaks for so long, and for as long after as scores come near them."""
    calibration, age = channel["calibration"], channel["age"]
    standing = np.where(calibration["accepted_until"] > age, calibration["accepted"], views.NO_SCORE)
    calibration["accepted"] = np.maximum(standing, peaks)
    until = calibration["accepted_until"]
    calibration["accepted_until"] = np.where(peaks > views.NO_SCORE, np.maximum(until, age + seconds), until)


def _end(channel: Any, echoing: NDArray[np.bool_]) -> None:
    episode = channel["episode"]
    episode["open"], episode["since"], episode["echoing"] = 0, channel["time"], 1
    episode["echoes"] |= echoing & (channel["scores"] > channel["calibration"]["edge"])


def _is_routine(channel: Any) -> bool:
    episode = channel["episode"]
    fired = episode["peaks"] > channel["calibration"]["bar"]
    days = (episode["opened_at"] - episode["streak_at"]) / DAY
    counts = np.select([channel["age"] < DAY, abs(days - 7) < 0.05, abs(days - 1) < 0.05], [2, 2, 1], 0)
    streak = np.where((counts > 0) & (episode["streak"] > 0), episode["streak"] + counts, 1)
    episode["streak"][fired], episode["streak_at"][fired] = streak[fired], episode["opened_at"]
    return bool(streak[fired].max(initial=0) >= ROUTINE)
