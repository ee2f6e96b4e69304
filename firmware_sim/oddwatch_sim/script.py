"""What happens to a machine and when, and the ground truth that follows from it."""

import math
import re
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from oddwatch.common.errors import OddwatchError
from oddwatch_sim.machines import Effect

SENSOR_EFFECTS = {
    "stuck": Effect("a channel repeats its last value"),
    "offset": Effect("a channel reads too high, by 100 times its noise"),
    "failed_read": Effect("a channel cannot be read"),
    "silent": Effect("the board hangs and sends nothing"),
}
LINK_EFFECTS = {
    "unplug": Effect("the board is unplugged, and boots when it is back"),
    "reboot": Effect("the board resets in mid-line and prints its boot noise", is_fault=False),
    "cut_lines": Effect("one message in five loses its end", is_fault=False),
    "babble": Effect("random bytes come between the messages", is_fault=False),
}

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_NUMBER = r"\d+(?:\.\d+)?"
_EVENT = re.compile(rf"(\w+)(?::(\w+))?@([^+x]+)(?:\+([^x]+))?(?:x({_NUMBER}))?")


@dataclass(frozen=True)
class Event:
    """One line of a script. Times are simulated seconds from the first reading."""

    name: str
    start: float
    length: float = math.inf
    channel: str | None = None  # for SENSOR_EFFECTS; the machine's first if not given
    size: float = 1.0

    def level(self, elapsed: float) -> float:
        """Drift builds up over its length and then stays. All else is simply on or off."""
        if elapsed < self.start:
            return 0.0
        if self.name == "drift":
            return self.size * min(1.0, (elapsed - self.start) / self.length)
        return self.size if elapsed < self.start + self.length else 0.0


class Truth(Struct, frozen=True):
    """When an event's cause was present. A machine may take longer to recover."""

    sensor: str
    event: str
    is_fault: bool
    channels: tuple[str, ...]
    start: datetime
    end: datetime


def parse_duration(text: str) -> float:
    if not (match := re.fullmatch(rf"({_NUMBER})([smhd]?)", text)):
        raise OddwatchError(f"{text!r} is not a duration. Write it like 90s, 20m, 6h or 2d.")
    return float(match[1]) * _UNITS[match[2]]


def parse_event(text: str) -> Event:
    if not (match := _EVENT.fullmatch(text)):
        raise OddwatchError(f"{text!r} is not NAME[:CHANNEL]@START[+LENGTH][xSIZE]. An example: door_open@12h+40m")
    name, channel, start, length, size = match.groups()
    return Event(name, parse_duration(start), parse_duration(length) if length else math.inf, channel, float(size or 1))
