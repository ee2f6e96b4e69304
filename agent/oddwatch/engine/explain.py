"""Says in plain words what the evidence shows."""

import math
from typing import Any, NamedTuple

import numpy as np

from oddwatch import detectors
from oddwatch.common.rules import ChannelRules
from oddwatch.common.text import amount, duration
from oddwatch.detectors.detector import Sighting
from oddwatch.engine import episodes
from oddwatch.engine.judge import GROSS
from oddwatch.engine.screen import ANGLE, SWITCH, TOTAL
from oddwatch.engine.views import (
    BY_CLOCK,
    BY_PARTNER,
    DETECTOR_OF,
    DETECTORS,
    HIGH,
    IS_WEAR,
    LOW,
    OTHER_SIDE,
    SPANS,
    TABLE,
)
from oddwatch.protocol.alerts import Kind

_NO_MEASUREMENT = {TOTAL: "only counts up, like a running total", ANGLE: "wraps round, like an angle"}
_CLARITY = np.array([view.clarity for view in TABLE])
_RANKS = _CLARITY + 1 / (SPANS + 1)  # of equally clear views, the quickest speaks


class Finding(NamedTuple):
    kind: Kind
    words: str  # follows the sensor's and the channel's name
    value: float | None
    expected: tuple[float | None, float | None] | None
    since: float
    critical: bool = False
    peak: float | None = None
    evidence: dict[str, float] = {}  # noqa: RUF012


def anomaly(channel: Any, unit: str, partner: str, sudden: bool = False) -> Finding:
    """Describe a channel in which some view is over its bar. What is `sudden` is not put down to wear."""
    index, views, signal = _speaker(channel, sudden), channel["views"], channel["signal"]
    view, detector, time = TABLE[index], detectors.ALL[DETECTOR_OF[index]], float(signal["time"])
    upper = OTHER_SIDE[index] if view.sign < 0 else index
    usual = -float(views["usual"][OTHER_SIDE[upper]]) if view.sign else 0.0, float(views["usual"][upper])
    own = channel["detectors"][detector.name]
    limits = float(channel["checks"]["min"]), float(channel["checks"]["max"])
    words = detector.say(Sighting(view, float(views["scores"][index]), usual, own, signal, unit, partner, limits))
    value, since = float(signal["value"]) if words.value is None else words.value, float(channel["episode"]["since"])
    if words.lasted is not None:
        since = time - words.lasted
    elif since >= time - 2 * signal["period"]:
        since = time
    expected = words.expected if words.expected and not words.expected[0] <= value <= words.expected[1] else None
    kind: Kind = "stuck" if words.stuck else "anomaly"
    gross = bool(channel["episode"]["height"] >= GROSS)
    return Finding(kind, words.text, value, expected, since, gross, float(channel["episode"]["peak"]))


def _speaker(channel: Any, sudden: bool) -> int:
    """Of the views that fire, the clearest. If none of them can say what is wrong, a clear one that nearly fires."""
    views = channel["views"]
    strength, clear = episodes.evidence(channel, views["scores"]), _CLARITY > 0
    if sudden:
        strength[IS_WEAR] = 0
    if not (clear & (strength >= 1)).any():
        near = clear & ~IS_WEAR & (strength > 0.7) & (views["scores"] > views["usual"])
        return int((strength * near if near.any() else strength).argmax())
    index = int((_RANKS * (strength >= 1)).argmax())
    level = HIGH if TABLE[index].sign > 0 else LOW
    at_any_hour = BY_CLOCK[index] and views["scores"][level] > views["edge"][level]
    return level if at_any_hour else index


def limit(channel: Any, rules: ChannelRules) -> Finding:
    value, checks, unit = float(channel["limit"]["value"]), channel["checks"], rules.unit
    least, most = float(checks["min"]), float(checks["max"])
    side, bound = ("above", most) if value > most else ("below", least)
    words = f"is {amount(value, unit, abs(value - bound))}, {side} its limit of {bound:.12g} {unit}".rstrip()
    if channel["screen"]["kind"] == SWITCH:
        words = "is on" if value else "is off"
    words += f", and has been for {duration(rules.delay)}" if rules.delay else ""
    words += f", while {rules.condition.words}" if rules.condition else ""
    expected = (least if math.isfinite(least) else None, most if math.isfinite(most) else None)
    return Finding("limit", words, value, expected, float(channel["limit"]["since"]), True, value)


def failed_reads(channel: Any) -> Finding:
    checks = channel["checks"]
    how = f"gave {checks['code']:.10g}, which is no measurement" if math.isfinite(checks["code"]) else "failed"
    words = f"cannot be read: the last {checks['failed_reads']} reads {how}; check the probe and its wiring"
    return Finding("fault", words, None, None, float(checks["failed_since"]))


def glitch(channel: Any, unit: str) -> Finding:
    checks, signal = channel["checks"], channel["signal"]
    around = amount(signal["value"], unit, signal["high"] - signal["low"])
    words = (
        f"glitches: it gave {checks['code']:.10g} between readings of about {around}; check the probe and its wiring"
    )
    return Finding("fault", words, float(checks["code"]), None, float(checks["failed_since"]))


def missing(channel: Any, now: float) -> Finding:
    since = float(channel["presence"]["time"])
    words = f"has been missing for {duration(now - since)}, while the sensor's other channels go on"
    return Finding("silent", words, None, None, since)


def silence(since: float, now: float, period: float) -> Finding:
    habit = f"; it usually reports every {duration(period)}" if period else ""
    return Finding("silent", f"has sent nothing for {duration(now - since)}{habit}", None, None, since)


def never_heard(since: float, now: float) -> Finding:
    words = f"is in the config, but has not been heard in {duration(now - since)}; check the device and its `from`"
    return Finding("silent", words, None, None, since)


def notice(channel: Any) -> str | None:
    """What is worth knowing about a channel, and not worth waking for."""
    checks = channel["checks"]
    if checks["failed_reads"] and not channel["signal"]["count"]:
        return "has only ever reported failed reads"
    if channel["signal"]["age"] < checks["glitches_until"]:
        return f"glitches: {checks['glitches']} so far, which were left out"
    if channel["signal"]["history"] and channel["screen"]["kind"] in _NO_MEASUREMENT:
        return f"{_NO_MEASUREMENT[channel['screen']['kind']]}, so only its limits are checked"
    return None


def by_detector(channels: Any, running: tuple[str, ...], which: str = "scores") -> dict[str, float]:
    """The strongest evidence that each running detector has in any of the channels: now, or at its peak."""
    strengths = np.max([episodes.evidence(channel, channel["views"][which]) for channel in channels], axis=0)
    strongest = np.zeros(len(DETECTORS))
    np.maximum.at(strongest, DETECTOR_OF, np.minimum(strengths, 1e6))
    return {name: round(float(strongest[DETECTORS.index(name)]), 2) for name in running}


def blame(channel: Any) -> float:
    """Of channels that fire together, the highest speaks for the sensor. What it shows on its own counts first."""
    strength = episodes.evidence(channel, channel["views"]["scores"])
    return float(channel["episode"]["present"] + strength[~BY_PARTNER].max())
