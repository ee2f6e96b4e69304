"""The `[sensors]` part of the config: what to call things, what to group and what to watch."""

from collections.abc import Collection, Mapping
from typing import Annotated

from msgspec import Meta, Struct, field

from oddwatch.common.rules import ChannelRules, Rules, SensorRules

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


class ChannelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    origin: str | None = field(default=None, name="from")  # a field, or a bare number's topic; else the table's name
    unit: str = ""
    min: Finite | None = None
    max: Finite | None = None
    watch: bool | None = None  # by default, limits or a rate switch it on and otherwise its name decides
    rate: bool = False  # watch the growth per hour in place of the running total

    @property
    def is_asked_for(self) -> bool:
        return bool(self.watch or (self.watch is None and (self.rate or (self.min, self.max) != (None, None))))

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}); swap them")


class SensorSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # Topics, topic filters, ports or file stems, as `inspect` shows them. Several make a group.
    origins: str | tuple[str, ...] = field(default=(), name="from")
    watch: bool | None = None
    sensitivity: Positive = 1.0
    silent_after: Positive | None = None
    channels: dict[str, ChannelSettings] = {}


Sensors = Mapping[str, SensorSettings]


def rules(sensors: Sensors, sensitivity: float = 1.0) -> Rules:
    """The part of the settings that the engine needs."""
    return Rules(
        sensitivity=sensitivity,
        sensors={
            name: SensorRules(
                sensitivity=sensor.sensitivity,
                silent_after=sensor.silent_after,
                channels={
                    key: ChannelRules(unit=c.unit, min=c.min, max=c.max, watch=c.watch)
                    for key, c in sensor.channels.items()
                },
            )
            for name, sensor in sensors.items()
        },
    )


def unmatched(sensors: Sensors, seen: Mapping[str, Collection[str]]) -> list[str]:
    """Report settings that match nothing, or a hard limit under a misspelt name would silently never alert.

    `seen` has the channels of each sensor. Some sensors may well be absent, as when one file of many is replayed.
    """
    wanted = [name for name, sensor in sensors.items() if sensor.watch is not False or sensor.channels]
    if wanted and seen and not sensors.keys() & seen.keys():
        return [f"none of the config's sensors ({_some(wanted)}) is among these: {_some(seen)}. Check their `from`."]
    return [
        f"the config's channel {key} is not among those of {name}: {_some(seen[name])}. Check its name or `from`."
        for name in wanted
        for key, channel in sensors[name].channels.items()
        if name in seen and key not in seen[name] and channel.watch is not False
    ]


def _some(names: Collection[str]) -> str:
    return ", ".join(list(names)[:8]) + (", ..." if len(names) > 8 else "")
