"""What a channel does as an episode opens and ends, and above all what it may learn from one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats
from oddwatch.detectors import views
from oddwatch.detectors.motion import AVERAGE_SPANS
from oddwatch.detectors.views import DAILY, JUMP, LEVEL, NO_SCORE, NOVELTY, OESNN, SPANS, STUCK, TABLE
from oddwatch.engine.calibration import IS_TIMER
from oddwatch.engine.judge import IS_CHANGE, RECOVERY
from oddwatch.engine.state import DAY

GROSS = 1.5  # evidence; an episode that is this clear for more than
BRIEF = 5  # this many readings is a fault, and teaches nothing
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
_IS_NOVELTY = views.named("novelty")
_AVERAGES_CHANGE = np.array([0, 0, 0, 0, 0, 1, 1, 0])  # IS_CHANGE, for the moving averages


def evidence(channel: Any, scores: Floats) -> Floats:
    """Each view's score on the common scale: 0 at its centre and 1 at its bar."""
    calibration = channel["calibration"]
    reach = calibration["bar"] - calibration["centre"]
    found: Floats = np.maximum(scores - calibration["centre"], 0) / np.where(reach > 0, reach, np.inf)
    return found


def begin(channel: Any) -> None:
    episode = channel["episode"]
    episode["open"], episode["opened_at"], episode["spans"] = 1, channel["time"], SPANS.max()
    episode["peaks"], episode["late_peaks"] = channel["scores"], NO_SCORE
    episode["height"] = episode["reported"] = max(evidence(channel, channel["scores"])[LEVEL : LEVEL + 2].max(), 1)
    episode["readings"] = episode["loud_until"] = episode["calm_readings"] = episode["calm_seconds"] = 0
    # What has lasted a day, or twice as long as all that came before it, is the new normal.
    episode["deadline"], episode["deadline_readings"] = channel["time"] + np.clip(2 * channel["age"], 3600, DAY), 50


def is_stuck(channel: Any) -> bool:
    return bool(channel["scores"][STUCK] > channel["calibration"]["bar"][STUCK])


def is_grave(channel: Any) -> bool:
    episode = channel["episode"]
    return bool(episode["loud_until"] > BRIEF and evidence(channel, episode["peaks"])[~_IS_NOVELTY].max() > GROSS)


def unusual_peaks(channel: Any, which: str = "peaks") -> Floats:
    """The episode's peaks in the views that it disturbed."""
    peaks = channel["episode"][which]
    return np.where(peaks > channel["calibration"]["usual"], peaks, NO_SCORE)


def recover(channel: Any) -> None:
    """End an episode that has passed, and take its echo out of the slow averages."""
    episode = channel["episode"]
    slow = episode["spans"][_AVERAGES_CHANGE] < AVERAGE_SPANS
    channel["motion"]["averages"][slow] = episode["averages"][slow]
    _end(channel, episode["spans"][IS_CHANGE] < SPANS)


def learn_a_little(channel: Any) -> None:
    calibration = channel["calibration"]
    ceiling = calibration["centre"] + LEARNED_UP_TO * (calibration["bar"] - calibration["centre"])
    calibration["block"] = np.maximum(calibration["block"], np.minimum(channel["episode"]["peaks"], ceiling))


def learn_routine(channel: Any) -> None:
    """Stop waking people for what happens again and again: on the first day, at one time of day, or weekly."""
    episode = channel["episode"]
    fired = episode["peaks"] > channel["calibration"]["bar"]
    days = (episode["opened_at"] - episode["past_starts"]) / DAY
    alike = (episode["past_views"] & fired).any(axis=1)
    on_time = alike & (abs(days - days.round()) < ON_TIME / DAY) & (days > 0.5) & (days < 8)
    if channel["age"] < DAY:
        repeat = (episode["first_day"][fired] > NO_SCORE).any()
        episode["first_day"] = np.maximum(episode["first_day"], unusual_peaks(channel))
        if repeat:
            peaks, centre = _with_quicker(episode["first_day"]), channel["calibration"]["centre"]
            peaks[OESNN] = peaks[JUMP : JUMP + 2].max(initial=peaks[OESNN])  # it sat them out
            accept(channel, centre + FIRST_DAY_ROOM * (peaks - centre), DAY)
    elif on_time.sum() >= 2 or (on_time & (days.round() == 7)).any():
        peaks, calibration = unusual_peaks(channel), channel["calibration"]
        if calibration["bar"][DAILY] == np.inf:  # or that view would find it strange once it is ready
            peaks[DAILY : DAILY + 2] = (peaks - calibration["centre"])[LEVEL : LEVEL + 2]
        accept(channel, peaks, ROUTINE_KEPT)
    oldest = episode["past_starts"].argmin()
    episode["past_starts"][oldest], episode["past_views"][oldest] = episode["opened_at"], fired


def outlast(channel: Any) -> None:
    """Take the episode as the new normal: how it has settled, not how it began."""
    episode, calibration = channel["episode"], channel["calibration"]
    # Novelty has no need of an accepted score: it counts the time that the episode took as history.
    blocks = min(episode["readings"] // calibration["block_size"] + 1, calibration["blocks"] // 3)
    recent = calibration["peaks"][NOVELTY, calibration["blocks"] - blocks : calibration["blocks"]]
    recent[:] = np.maximum(recent, episode["late_peaks"][NOVELTY])
    settle(channel, np.where(_IS_NOVELTY, NO_SCORE, unusual_peaks(channel, "late_peaks")), NEW_NORMAL_KEPT)


def settle(channel: Any, peaks: Floats, seconds: float) -> None:
    """End an episode that is still going on."""
    fired = channel["episode"]["peaks"] > channel["calibration"]["bar"]
    for profile, name in (("daily", "daily"), ("paired", "partner")):
        if fired[views.named(name)].any():  # what was usual in each context no longer is
            channel[profile]["counts"] = 0
    accept(channel, _with_quicker(peaks), seconds)
    _end(channel, IS_TIMER)


def accept(channel: Any, peaks: Floats, seconds: float) -> None:
    """Keep the bars above these peaks for so long, and for as long after as scores come near them."""
    calibration, age = channel["calibration"], channel["age"]
    until = calibration["accepted_until"]
    calibration["accepted"] = np.maximum(np.where(until > age, calibration["accepted"], NO_SCORE), peaks)
    calibration["accepted_until"] = np.where(peaks > NO_SCORE, np.maximum(until, age + seconds), until)


def _with_quicker(peaks: Floats) -> Floats:
    return np.where(peaks > NO_SCORE, np.maximum(peaks, peaks[_QUICKER]), peaks)


def _end(channel: Any, echoing: NDArray[np.bool_]) -> None:
    episode, calibration = channel["episode"], channel["calibration"]
    calibration["block"][NOVELTY] = max(calibration["block"][NOVELTY], episode["peaks"][NOVELTY])
    episode["open"], episode["since"], episode["echoing"] = 0, channel["time"], 1
    episode["echoes"] = np.where(echoing | (np.arange(len(TABLE)) == OESNN), RECOVERY, episode["echoes"])
