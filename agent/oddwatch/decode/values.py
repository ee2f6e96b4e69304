"""One field's value as a number, a failed read or neither."""

import re
from typing import Any

from oddwatch.common.readings import FAILED
from oddwatch.decode.limits import LARGEST

# Either a failed read or a field that never holds a number, as in "error": null.
BLANK = -FAILED

NUMBER = r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
UNIT = (
    r"(?:(?:[°º*]|deg(?:rees?)?) ?[CF]?|[CFK%]|% ?(?:RH|rH)|RH|[kmMµμun]?(?:V|A|W|Wh|Ah|VA|Hz|g|m|s|l|L|T|S|[Oo]hms?|Ω)"
    r"|[hkM]?Pa|m?bar|psi|cm|in|ft|lx|lux|pp[mb]|rpm|RPM|dB[mA]?|bpm|mph|[Vv]olts?|Celsius|Fahrenheit|NTU"
    r"|[a-zA-Zµμ°]{1,3}[23³]?/[a-zA-Z]{1,3}(?:\^?[23²³])?)"
)

_WORDS = {
    **dict.fromkeys(("nan", "-nan", "inf", "+inf", "-inf", "infinity", "-infinity", "ovf"), FAILED),
    **dict.fromkeys(("", "null", "none", "unavailable", "unknown", "undefined", "n/a", "na"), BLANK),
    **dict.fromkeys(("-", "--", "---", "err", "error", "fail", "failed"), BLANK),
}
STATES = {
    **dict.fromkeys(("true", "on", "yes", "open", "opened", "wet", "running", "active", "detected"), 1.0),
    **dict.fromkeys(("false", "off", "no", "closed", "dry", "stopped", "inactive", "clear"), 0.0),
}
_QUANTITY = re.compile(rf"({NUMBER}) ?{UNIT}?")
_PLAIN = frozenset((int, float))


def from_text(text: str) -> float | None:
    text = text.strip()
    if match := _QUANTITY.fullmatch(text):
        value = float(match[1])
        return value if abs(value) <= LARGEST else FAILED
    return _WORDS.get(text.lower())


def state_of(value: Any) -> float | None:
    """1 or 0, for a boolean or a word for on or off."""
    if type(value) is str:
        return STATES.get(value.strip().lower())
    return float(value) if type(value) is bool else None


def all_plain(leaves: dict[str, Any]) -> bool:
    return _PLAIN.issuperset(map(type, leaves.values()))


def numbers_of(leaves: dict[str, Any]) -> dict[str, float]:
    """The fields that are numbers, including numbers in quotes, or states. Other text is left out."""
    numbers = {}
    for name, value in leaves.items():
        kind = type(value)
        if kind is float or kind is int:
            numbers[name] = value
        elif value is None:
            numbers[name] = BLANK
        elif kind is str and (number := from_text(value)) is not None:
            numbers[name] = number
        elif (state := state_of(value)) is not None:
            numbers[name] = state
    return numbers
