"""What a channel's name says about it, whoever made the device.

The patterns are matched against `words(name)`, so that `freeHeap`, `free_heap` and `Free Heap` are one name.
"""

import re
from collections.abc import Mapping

DIAGNOSTIC = "a diagnostic of the device itself"
IDENTIFIER = "an id or a code"
SETTING = "a setting"
TOTAL = "a running total"
CLOCK = "a clock"
POSITION = "a position"
COUNTER = "only ever counts up"
SWITCH = "on or off; give it a limit, or use it in one"
REPEAT = "repeats another channel in other units"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_TIME_UNIT = r"( (s|secs?|seconds|ms|millis|milliseconds|us|ns|min|minutes|h|hours|utc|gmt|local|unix|epoch|iso))*"

TIME = re.compile(
    r"(time ?stamp|date ?time|time|date|ts|tst|epoch|unix ?(time(stamp)?)?|utc|last (seen|changed|updated|reported)"
    r"|(created|received|measured|recorded|observed|published) at|zeit(stempel|punkt)?|datum( uhrzeit| zeit)?|uhrzeit"
    rf"|fecha|hora|heure|temps|horodatage|tijd|tid|czas){_TIME_UNIT}"
)
ELAPSED = re.compile(rf"(millis|micros|elapsed( time)?|uptime|seconds|t (s|ms)|x value){_TIME_UNIT}")

MAY_COUNT = ("0", "t", "T", "n", "i", "sample", "step")  # often a count of rows or ticks, which only its values show

# Names of instantaneous quantities: "total power" is not a running total.
QUANTITY = re.compile(
    r"\b(temp|temperature|t [cf]|hum|humidity|dew ?point|pressure|a?power|a?current|volts?|voltage|frequency|factor"
    r"|flow|speed|rpm|rate|per|level|distance|weight|moisture|illuminance|lux|co|t?voc|volatile|dissolved|ph|pm"
    r"|particles?|people|vibration)\b"
)
_BATTERY_VOLTAGE = re.compile(r"\b(bat|batt|battery) (v|m v|mv|volts?|voltage)$|^(v ?batt?|vcc|vdd|batv)$")
_FAHRENHEIT = re.compile(r"(F|temp(erature)?_?f)$")
_SUM = re.compile(r"\b(k ?wh|wh|k w h)$")

# No one wants alerts on these, even from a column that they chose to export.
_HOUSEKEEPING = (
    (
        DIAGNOSTIC,
        r"\b(rssi|snr|lqi|link ?quality|wi ?fi (signal|strength|quality)|signal (strength|quality|db))\b",
    ),
    (DIAGNOSTIC, r"\b(tx ?power|up ?time|heap|version|firmware|(free (mem|memory|ram|psram))|(ram|fs) (free|size))\b"),
    (IDENTIFIER, r"\b(id|uid|uuid|eui|mac|imei|seq|seqno|crc|checksum)$|^(index|idx|row|unnamed \d+)$"),
    (IDENTIFIER, r"^(serial|row|record|sample|line|site|station) (no|nr|num|number)$|^(sequence|record|no|nr)$"),
    (IDENTIFIER, r"\bseq(uence)? (no|nr|num|number)$"),
    (CLOCK, rf"^({TIME.pattern}|{ELAPSED.pattern})$|\b(ts|gwts|timestamp|epoch|last (seen|update))$"),
)
_OTHERS = (
    (DIAGNOSTIC, r"\b(bat|batt|battery)( (ok|low|level|state|status|percent|percentage|pct))?$"),
    (DIAGNOSTIC, r"\b(loop time|reset reason|boots?|reboots|restarts|reconnects|retries|outage count)\b|^(fw|build)$"),
    (IDENTIFIER, r"\b(addr|address|type|code|flags|format|protocol|f ?port|err)$"),
    (CLOCK, r"^(ms|ticks?|year|month|day|hour|minute|second)$"),
    (
        SETTING,
        r"\b(set ?point|target|calibration|correction|threshold|timeout|sensitivity|(?<!high )precision|hysteresis)\b",
    ),
    (SETTING, r"\b(interval|offset|limit|mode|delay|baud|countdown|colou?r temp(erature)?)\b"),
    (POSITION, r"\b(lat|latitude|lon|lng|longitude)$"),
)
_TOTALS = re.compile(
    r"\b(totals?|totali[sz]er|a?energy|counter|count|f?cnt|pulses|today|yesterday|daily|weekly|monthly|yearly|lifetime"
    r"|cumulative|odometer|consumption|consumed|yield|run ?time|hours|starts|meter reading|rain (mm|in))\b"
)
_GROUPS = {  # everything nested under one of these keys
    **dict.fromkeys(
        ("wifi", "wifi_sta", "network", "update", "firmware", "diagnostics", "meta", "metadata"), DIAGNOSTIC
    ),
    **dict.fromkeys(("config", "settings", "options"), SETTING),
    **dict.fromkeys(("counter", "counters", "totals"), TOTAL),
    "tags": IDENTIFIER,
}
_IDS_UNLESS_NUMBERED = {"channel", "port", "pin", "serial", "sn", "node", "model", "qos"}  # unlike adc/channel/1
_SAYS_NOTHING = {"value", "val", "state", "v"}


def words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def subject(name: str) -> str:
    """The words of the last part of a dotted name or a topic that says what is measured."""
    parts = re.split(r"[./]", name)
    return words(next((p for p in reversed(parts) if not p.isdigit() and p.lower() not in _SAYS_NOTHING), parts[-1]))


def is_total(name: str) -> bool:
    text = subject(name)
    return bool(_SUM.search(text) or (_TOTALS.search(text) and not QUANTITY.search(text)))


def housekeeping(name: str) -> str | None:
    return _first_match(_HOUSEKEEPING, subject(name))


def why_unwatched(name: str, fields: Mapping[str, float]) -> str | None:
    """Why a device's field is not watched by default, or None if it is. `fields` is the reading that it came in."""
    text = subject(name)
    if why := _first_match(_HOUSEKEEPING + _OTHERS, text):
        return why
    if text in _IDS_UNLESS_NUMBERED and not name[-1].isdigit():
        return IDENTIFIER
    if is_total(name):
        return TOTAL
    if why := next((_GROUPS[group] for group in name.lower().split(".")[:-1] if group in _GROUPS), None):
        return why
    if _FAHRENHEIT.search(name) and (name[:-1] + "C" in fields or name[:-1] + "c" in fields):
        return REPEAT
    # One cell, in V or mV, powers the device. A 12 V bank is something that its owner wants watched.
    volts, millivolts = 0 <= fields[name] < 5, 1000 <= fields[name] < 5000
    on_battery = name in ("voltage", "volt") and (
        "battery" in fields or "batt" in fields or (millivolts and "linkquality" in fields)
    )
    if (volts or millivolts) and (on_battery or _BATTERY_VOLTAGE.search(text)):
        return DIAGNOSTIC
    return None


def _first_match(rules: tuple[tuple[str, str], ...], text: str) -> str | None:
    return next((why for why, pattern in rules if re.search(pattern, text)), None)
