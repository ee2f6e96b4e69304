"""Applies the config to what arrives: which sensor and channel a field belongs to, and whether it is watched."""

from dataclasses import dataclass

from oddwatch.decode.settings import ChannelSettings, Sensors, SensorSettings
from oddwatch.protocol.topics import matches

BARE = "value"  # the field of a bare number
SWITCHED_OFF = "switched off in the config"


@dataclass(frozen=True, slots=True)
class Channel:
    name: str
    why: str | None = None  # why it is not watched
    rate: bool = False
    configured: bool = False


@dataclass(frozen=True, slots=True)
class Destination:
    """Where the fields of one origin go. An origin is a topic, a device on a topic, a port or a file's series."""

    origin: str
    sensor: str
    settings: SensorSettings
    member: str = ""  # what tells this origin from the others of its group
    is_named: bool = False  # the config has it by its exact name

    def channel(self, field: str, why: str | None) -> Channel:
        """`why` is the reason not to watch the field unless the config says so."""
        name = field if not self.member else self.member if field == BARE else f"{self.member}.{field}"
        spellings = (name, f"{self.origin}.{field}", self.origin if field == BARE else name)
        for key, channel in self.settings.channels.items():
            if (channel.origin or key) in spellings:
                return Channel(key, self._why(key, channel, why), channel.rate, configured=True)
        return Channel(name, self._why(name, ChannelSettings(), why))

    def _why(self, name: str, channel: ChannelSettings, default: str | None) -> str | None:
        if channel.is_asked_for or name in self.settings.conditions:
            return None
        return SWITCHED_OFF if False in (channel.watch, self.settings.watch) else default


def destination(origin: str, sensors: Sensors) -> Destination:
    """An exact name wins over a filter, and an earlier filter over a later one."""
    patterns = {name: [s.origins] if isinstance(s.origins, str) else list(s.origins) for name, s in sensors.items()}
    exact = [name for name, group in patterns.items() if origin in (group or [name])]
    wild = (name for name, group in patterns.items() if any(matches(pattern, origin) for pattern in group))
    name = exact[0] if exact else next(wild, None)
    if name is None:
        return Destination(origin, origin, sensors.get(origin, SensorSettings()))
    return Destination(origin, name, sensors[name], _member(origin, patterns[name]), is_named=bool(exact))


def _member(origin: str, group: list[str]) -> str:
    """The origin without the first and last levels that its whole group shares."""
    if not group or group == [origin]:
        return ""
    levels, patterns = origin.split("/"), [pattern.split("/") for pattern in group]
    for end in (0, -1):
        while len(levels) > 1 and all(pattern and pattern[end] == levels[end] for pattern in patterns):
            for path in (levels, *patterns):
                del path[end]
    return "/".join(levels)
