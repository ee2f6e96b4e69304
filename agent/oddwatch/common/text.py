"""Numbers, durations and sensors' own text, as people read them."""

import math
import re

UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def printable(text: str) -> str:
    """Spell out control characters, so that a sensor's text cannot drive a terminal or forge a log line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else f"{seconds:.2g} s"


def seconds_in(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|min|h|d)", "0s" if text == "0" else text)
    if not found:
        raise ValueError(f"{text!r} is no length of time. Give a number with its unit, such as 90s, 30m, 2h or 1d")
    return float(found[1]) * UNITS[found[2]]


def number(value: float, width: float = 0.0) -> str:
    """With the digits that tell apart values `width` apart, or else three. Whole digits are never rounded away."""
    scale = width if 0 < width < math.inf else abs(value) / 10
    decimals = max(1 - math.floor(math.log10(scale)), 0) if 0 < scale < math.inf else 0
    return f"{round(float(value), decimals) + 0:.10g}"


def amount(value: float, unit: str, width: float = 0.0) -> str:
    return f"{number(value, width)} {unit}".rstrip()
