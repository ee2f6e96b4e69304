"""Says in plain words what the evidence shows."""

import math
from typing import Any, NamedTuple

import numpy as np

from oddwatch.common.text import duration
from oddwatch.detectors import views
from oddwatch.detectors.motion import DISAGREEMENT
from oddwatch.detectors.views import LEVEL, SPANS, TABLE
from oddwatch.engine import episodes

# When several views fire, the one that is easiest to act on speaks.
_ORDER = (
    "stuck",
    "level",
    "partner",
    "daily",
    "stays_high",
    "stays_low",
    "jump",
    "cycling",
    "rough",
    "shift",
    "noise",
)
_RANKS = np.array([_ORDER.index(view.name) if view.name in _ORDER else len(_ORDER) for view in TABLE]) * 1000 + SPANS
_SHARED = views.named("partner")


class Finding(NamedTuple):
    words: str  # follows the sensor's and the channel's name
    value: float | None
    expected: tuple[float | None, float | None] | None
    since: float


def number(value: float, width: float = 0.0) -> str:
    """With the digits that tell apart values `width` apart, or else three."""
    rounded = round(value, 1 - math.floor(math.log10(width))) if 0 < width < math.inf else float(f"{value:.3g}")
    return f"{rounded + 0:.10g}"


def amount(value: float, unit: str, width: float = 0.0) -> str:
    return f"{number(value, width)} {unit}".rstrip()


def usual_range(channel: Any, view: int = LEVEL) -> tuple[float, float]:
    usual = channel["calibration"]["usual"]
    return -float(usual[view + 1]), float(usual[view])


def _beyond_usual(channel: Any, view: int) -> bool:
    return bool(channel["scores"][view] > channel["calibration"]["edge"][view])


def anomaly(channel: Any, unit: str, partner: str) -> Finding:
    """Describe a channel in which some view is over its bar."""
    strength = episodes.evidence(channel, channel["scores"])
    plain = 1000 * len(_ORDER) > _RANKS
    near = plain & (strength > 0.7) & (channel["scores"] > channel["calibration"]["usual"])
    if (plain & (strength >= 1)).any():
        index = int(np.where(strength >= 1, _RANKS, np.inf).argmin())
    else:  # a learned detector has fired, which cannot say what is wrong; a plain view that nearly fired can
        index = int((strength * near if near.any() else strength).argmax())
    if TABLE[index].name == "daily" and _beyond_usual(channel, level := LEVEL + index - views.DAILY):
        index = level  # it would be unusual at any hour
    view, motion, time = TABLE[index], channel["motion"], float(channel["time"])
    score, usual = float(channel["scores"][index]), float(channel["calibration"]["usual"][index])
    value, since = float(motion["averages"][0]), time
    if channel["episode"]["since"] < time - 2 * channel["period"]:
        since = float(channel["episode"]["since"])
    ranged = view.name in ("level", "daily", "partner")
    low, high = usual_range(channel, index - (view.sign < 0) if ranged else LEVEL)
    if view.name in ("daily", "partner"):  # their range is of the departures from a profile
        profile = channel["daily" if view.name == "daily" else "paired"]
        low, high = low + float(profile["low"]), high + float(profile["high"])
    width = max(high - low, float(motion["resolution"]), abs(value - high) / 10)
    lately = duration(view.span * float(channel["period"]))

    def show(quantity: float) -> str:
        return amount(quantity, unit, width)

    band = show(low) if show(low) == show(high) else f"{number(low, width)} to {show(high)}"
    side, lean = ("above", "high") if view.sign > 0 else ("below", "low")
    rose = "rose" if view.sign > 0 else "fell"
    match view.name:
        case "stuck":
            since = float(channel["changed_at"])
            words = f"has not changed for {duration(time - since)}: it stays at {show(value)}"
        case "level" if view.span == 1:
            words = f"is {show(value)}, {side} its usual {band}"
        case "level":
            value = score * view.sign
            words = f"has averaged {show(value)} lately, {side} its usual average of {band}"
        case "partner" if view.span == 1:
            words = f"is {lean} for this {partner}: {show(value)}, where about {band} is usual"
        case "partner":
            off = amount(abs(float(motion["averages"][DISAGREEMENT])), unit)
            words = f"is {lean} for this {partner}: it runs {off} {side} what is usual, at {show(value)}"
        case "daily":
            words = f"is {lean} for this time of day: {show(value)}, where about {band} is usual"
        case "stays_high" | "stays_low":
            way, mark = ("come down to", "low_mark") if view.name == "stays_high" else ("risen to", "high_mark")
            since = time - score
            words = (
                f"has not {way} {show(motion[mark])} for {duration(score)}; it usually does within {duration(usual)}"
            )
        case "jump":
            words = f"{rose} by {amount(score, unit)} at once, to {show(value)}; it seldom moves {amount(usual, unit)}"
        case "shift":
            words = f"{rose} unusually fast, to {show(value)}: {amount(score, unit)} {side} its average of {lately}"
        case "cycling":
            words = f"cycles every {duration(1 / score)}, where it seldom takes under {duration(1 / max(usual, 1e-9))}"
        case "rough":
            words = f"is unusually restless: it moves {amount(score, unit)} a reading, seldom {amount(usual, unit)}"
        case "noise":
            words = (
                f"varies much {'more' if view.sign > 0 else 'less'} than usual, around {show(motion['averages'][3])}"
            )
        case "vae4as":
            words = f"at {show(value)} does not fit the pattern that this sensor was trained on"
        case _:
            words = f"is moving in a way that it has not before, now at {show(value)}"
    outside = ranged and not low <= value <= high
    return Finding(words, value, (low, high) if outside else None, since)


def limit(channel: Any, unit: str) -> Finding:
    value, least, most = float(channel["motion"]["averages"][0]), float(channel["min"]), float(channel["max"])
    side, bound = ("above", most) if value > most else ("below", least)
    words = f"is {amount(value, unit, abs(value - bound))}, {side} its limit of {bound:.12g} {unit}".rstrip()
    expected = (least if math.isfinite(least) else None, most if math.isfinite(most) else None)
    return Finding(words, value, expected, float(channel["time"]))


def failed_reads(channel: Any) -> Finding:
    words = f"cannot be read: the last {channel['failed_reads']} reads failed; check the probe and its wiring"
    return Finding(words, None, None, float(channel["failed_since"]))


def silence(since: float, now: float, period: float) -> Finding:
    habit = f"; it usually reports every {duration(period)}" if period else ""
    return Finding(f"has sent nothing for {duration(now - since)}{habit}", None, None, since)


def detectors(channels: Any, running: tuple[str, ...], over_episode: bool = False) -> dict[str, float]:
    """The strongest evidence that each running detector has in any of the channels: now, or at its peak."""
    scores = [channel["episode"]["peaks"] if over_episode else channel["scores"] for channel in channels]
    strengths = np.max(list(map(episodes.evidence, channels, scores)), axis=0)
    strongest = np.zeros(len(views.DETECTORS))
    np.maximum.at(strongest, views.DETECTOR_OF, np.minimum(strengths, 1e6))
    return {name: round(float(strongest[views.DETECTORS.index(name)]), 2) for name in running}


def blame(channel: Any) -> float:
    """Of channels that fire together, the highest speaks for the sensor.

    A partner's disagreement shows on both sides, so what a channel shows on its own counts first.
    """
    strength = episodes.evidence(channel, channel["scores"])
    return float(strength[~_SHARED].max() + min(strength.max(), 1))
