"""How an episode ends: it recovers, it stands, or it is taken as the new normal."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import AVERAGE_SPANS, DAY, STEPS
from oddwatch.engine.judge import GROSS
from oddwatch.engine.layout import OPENED
from oddwatch.engine.recovery import FAMILY
from oddwatch.engine.views import (
    BY_CLOCK,
    BY_PARTNER,
    ECHOES,
    HIGH,
    IS_LEVEL,
    IS_MOVEMENT,
    IS_SHAPE,
    IS_TIMER,
    IS_WEAR,
    KEYS,
    LEARNS_FAULTS,
    LOW,
    PATIENCE,
    SPANS,
    TABLE,
    detectors_of,
)

WORSE = 3.0  # times the depth that was last told
DISMISSED_READINGS = 50  # what follows a dismissal this closely is the rest of the same pattern
GROWING = 1.05  # times the height before the last deadline

# How long accepted scores stand when nothing comes near them.
NEW_NORMAL_KEPT = 8 * DAY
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


def fired(channel: Any) -> NDArray[np.bool_]:
    """The views that have been over their bars in the episode."""
    over: NDArray[np.bool_] = channel["views"]["episode_peaks"] > channel["views"]["bar"]
    return over


def unusual_peaks(channel: Any, which: str = "episode_peaks") -> Floats:
    """The episode's peaks in the views that it disturbed."""
    peaks = channel["views"][which]
    return np.where(peaks > channel["views"]["usual"], peaks, NO_SCORE)


def by_key(peaks: Floats) -> dict[str, float]:
    return {key: peak for key, peak in zip(KEYS, peaks.tolist(), strict=True) if peak > NO_SCORE}


def is_elsewhere(channel: Any) -> bool:
    """Whether it has stayed far outside its usual range, as after a change of unit."""
    late = evidence(channel, channel["views"]["late_peaks"])
    never_back = channel["episode"]["wrong_readings"] >= channel["episode"]["readings"]
    return bool(never_back and max(late[HIGH], late[LOW]) >= GROSS)


def has_moved(channel: Any) -> bool:
    """Whether a calm episode is so only because views of movement have got used to where the channel now is."""
    signal, episode, moving = channel["signal"], channel["episode"], fired(channel) & IS_MOVEMENT & (SPANS > 8)
    shift = abs(signal["averages"][2] - episode["averages"][2])
    least = max(channel["views"]["bar"][moving].min(initial=np.inf), (signal["high"] - signal["low"]) / 4)
    return bool(episode["spans"][0] > 16 and shift > least and not fired(channel)[IS_WEAR].any())


def cancel(channel: Any) -> None:
    """Take back an episode that has only just opened."""
    channel["episode"]["open"] = 0
    channel["events"] &= ~OPENED


def dismiss(channel: Any) -> None:
    """Say no more of the open episode, unless it turns into something else."""
    episode = channel["episode"]
    episode["dismissed"], channel["views"]["dismissed"] = 1, unusual_peaks(channel)
    episode["deadline"], episode["deadline_readings"] = -np.inf, episode["readings"] + DISMISSED_READINGS
    episode["worse_at"], episode["deeper_at"] = np.inf, WORSE * max(episode["depth"], GROSS)


def recover(channel: Any) -> None:
    """End an episode that has passed, and take its echo out of the slow averages."""
    episode = channel["episode"]
    if fired(channel)[IS_WEAR].any():  # a repair
        start_again(channel)
    slow = episode["spans"][_AVERAGES_FAMILY] < AVERAGE_SPANS
    channel["signal"]["averages"][slow] = episode["averages"][slow]
    _end(channel, (episode["spans"][FAMILY] < SPANS) | IS_TIMER)


def patience(channel: Any) -> float:
    """How long the episode must have stopped growing to be the new normal: at least twice as long as it crept up."""
    views, episode = channel["views"], channel["episode"]
    wait = PATIENCE[views["late_peaks"] > views["edge"]].max(initial=DAY)
    return float(max(wait, 2 * (episode["opened_at"] - episode["since"])))


def is_first_day(channel: Any) -> bool:
    """Whether the episode began while the machine was still showing its states for the first time."""
    return bool(channel["signal"]["age"] - (channel["signal"]["time"] - channel["episode"]["opened_at"]) < DAY)


def has_settled(channel: Any) -> bool:
    """Whether, at a deadline, it is faint and has stopped growing."""
    episode, wait = channel["episode"], patience(channel)
    lasted = channel["signal"]["time"] - episode["opened_at"]
    if episode["came_back"] and is_first_day(channel):
        return bool(episode["early_height"] >= 0 and wait < np.inf)
    # One that is calm has a further day in which to be seen healthy.
    if (wait > DAY and lasted < wait) or (episode["calm_readings"] and lasted < 1.5 * DAY):
        return False
    is_faint = episode["height"] < GROSS or 0 < episode["late_height"] < min(episode["height"] / 3, GROSS)
    return bool(is_faint and episode["late_height"] <= GROWING * episode["early_height"])


def stand(channel: Any) -> None:
    """Go on to the next deadline."""
    episode, now = channel["episode"], channel["signal"]["time"]
    wait = patience(channel)
    if not episode["dismissed"]:
        episode["deadline"] = now + (wait / 2 if DAY < wait < np.inf else min(now - episode["opened_at"], DAY / 2))
    episode["deadline_readings"] = episode["readings"] + min(episode["readings"], 25)
    episode["early_height"], episode["late_height"] = episode["late_height"], 0.0
    channel["views"]["late_peaks"] = NO_SCORE


def outlast(channel: Any) -> None:
    """Take the episode as the new normal: how it has settled, not how it began."""
    views, calibration = channel["views"], channel["calibration"]
    comes_and_goes = channel["episode"]["came_back"] and is_first_day(channel)
    whole_day = (IS_LEVEL & (channel["episode"]["height"] < GROSS)) | comes_and_goes
    peaks = np.where(whole_day, unusual_peaks(channel), unusual_peaks(channel, "late_peaks"))
    # The time that it took counts as history, so that it stays accepted.
    blocks = min(channel["episode"]["readings"] // calibration["block_size"] + 2, calibration["blocks"] // 3)
    recent = views["peaks"][calibration["blocks"] - blocks : calibration["blocks"]]
    recent[:] = np.maximum(recent, np.where(BY_CLOCK | BY_PARTNER, NO_SCORE, peaks))
    settle(channel, np.where(LEARNS_FAULTS, NO_SCORE, peaks), NEW_NORMAL_KEPT)


def settle(channel: Any, peaks: Floats, seconds: float) -> None:
    """End an episode that is still going on."""
    start_again(channel)
    channel["signal"]["excused"] = 1
    accept(channel, with_quicker(peaks), seconds)
    _end(channel, IS_TIMER | (IS_SHAPE & fired(channel)))


def start_again(channel: Any) -> None:
    """What was usual in a context, or in health, no longer is."""
    moved = (channel["views"]["episode_peaks"] > channel["views"]["edge"]) | (channel["episode"]["height"] >= GROSS)
    suspected = IS_WEAR & moved
    for name in detectors_of(fired(channel) & (BY_CLOCK | BY_PARTNER) | suspected):
        channel["detectors"][name] = 0


def accept(channel: Any, peaks: Floats, seconds: float) -> None:
    """Keep the bars above these peaks for so long, and for as long after as scores come near them."""
    views, age = channel["views"], channel["signal"]["age"]
    until, peaks = views["accepted_until"], np.where(IS_SHAPE, NO_SCORE, peaks)  # a shape is remembered instead
    views["accepted"] = np.maximum(np.where(until > age, views["accepted"], NO_SCORE), peaks)
    views["accepted_until"] = np.where(peaks > NO_SCORE, np.maximum(until, age + seconds), until)


def with_quicker(peaks: Floats) -> Floats:
    return np.where(peaks > NO_SCORE, np.maximum(peaks, peaks[_QUICKER]), peaks)


def _end(channel: Any, echoing: NDArray[np.bool_]) -> None:
    episode, views = channel["episode"], channel["views"]
    views["block"] = np.maximum(views["block"], np.where(LEARNS_FAULTS | IS_SHAPE, views["episode_peaks"], NO_SCORE))
    episode["open"], episode["dismissed"], episode["since"], episode["echoing"] = 0, 0, channel["signal"]["time"], 1
    views["echoes"] = np.where(echoing | (views["scores"] == NO_SCORE), ECHOES, views["echoes"])
