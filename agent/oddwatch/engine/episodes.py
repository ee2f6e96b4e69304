"""What a channel does as an episode opens and ends, and above all what it may learn from one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.detectors.signal import AVERAGE_SPANS, DAY, STEPS
from oddwatch.engine.judge import FAMILY, GROSS
from oddwatch.engine.layout import OPENED
from oddwatch.engine.views import (
    BY_CLOCK,
    BY_PARTNER,
    ECHOES,
    HIGH,
    IS_LEVEL,
    IS_MOVEMENT,
    IS_SHAPE,
    IS_TIMER,
    IS_VALUE,
    IS_WEAR,
    KEYS,
    LEARNS_FAULTS,
    LOW,
    PATIENCE,
    SPANS,
    TABLE,
    detectors_of,
)

BRIEF = 5  # readings; an episode that a quick view sees for longer is a fault, and teaches nothing
LEARNED_UP_TO = 2.4  # evidence; lesser ones raise the bars by steps as they recur, but none deafens a channel
FIRST_DAY_ROOM = 5.0  # times what two episodes have shown of a pattern that is still new
FROM_THE_START = 8 * DAY  # the latest age at which a gross pattern can first be seen and still become routine
LIKE = 4.0  # times the height of an earlier episode, at most
AGAIN = 3 * DAY
GROWING = 1.05  # times the height before the last deadline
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


def recover(channel: Any) -> None:
    """End an episode that has passed, and take its echo out of the slow averages."""
    episode = channel["episode"]
    if (fired(channel) & IS_WEAR).any():  # a repair
        start_again(channel)
    slow = episode["spans"][_AVERAGES_FAMILY] < AVERAGE_SPANS
    channel["signal"]["averages"][slow] = episode["averages"][slow]
    _end(channel, (episode["spans"][FAMILY] < SPANS) | IS_TIMER)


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
    peaks = _with_quicker(np.maximum(earlier, unusual_peaks(channel)))
    peaks[LEARNS_FAULTS & (channel["signal"]["age"] > DAY)] = NO_SCORE
    if first_seen < DAY:
        accept(channel, centre + FIRST_DAY_ROOM * (peaks - centre), max(DAY, 2 * every))
    else:
        accept(channel, peaks, ROUTINE_KEPT)
    if channel["episode"]["height"] >= GROSS:  # a view that learns by itself needs a few more to get used to these
        accept(channel, np.where(LEARNS_FAULTS, unusual_peaks(channel), NO_SCORE), 1.5 * every)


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
    accept(channel, _with_quicker(peaks), seconds)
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


def _with_quicker(peaks: Floats) -> Floats:
    return np.where(peaks > NO_SCORE, np.maximum(peaks, peaks[_QUICKER]), peaks)


def _end(channel: Any, echoing: NDArray[np.bool_]) -> None:
    episode, views = channel["episode"], channel["views"]
    views["block"] = np.maximum(views["block"], np.where(LEARNS_FAULTS | IS_SHAPE, views["episode_peaks"], NO_SCORE))
    episode["open"], episode["dismissed"], episode["since"], episode["echoing"] = 0, 0, channel["signal"]["time"], 1
    views["echoes"] = np.where(echoing | (views["scores"] == NO_SCORE), ECHOES, views["echoes"])
