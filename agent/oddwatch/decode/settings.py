"""The `[sensors]` part of the config: what to call things, what to group and what to watch."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Annotated

from msgspec import Meta, Struct, field

from oddwatch.common.rules import ChannelRules, Condition, Rules, SensorRules
from oddwatch.common.text import seconds_in

_CONDITION = re.compile(r"\s*(not +)?(.+?)(?:\s*(>=|<=|>|<|==?)\s*(\S+))?\s*")

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


class ChannelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    origin: str | None = field(default=None, name="from")  # a field, or a bare number's topic; else the table's name
    unit: str = ""
    min: Finite | None = None
    max: Finite | None = None
    delay: Annotated[float, Meta(ge=0, le=1e9)] | str = field(default=0.0, name="for")  # seconds, or as in "2m"
    condition: str | None = field(default=None, name="while")  # as in "speed > 0"
    watch: bool | None = None  # by default, limits or a rate switch it on and otherwise its name decides
    rate: bool = False  # watch the growth per hour in place of the running total

    @property
    def is_asked_for(self) -> bool:
        return bool(self.watch or (self.watch is None and (self.rate or (self.min, self.max) != (None, None))))

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}); swap them")
        if (self.delay or self.condition) and (self.min, self.max) == (None, None):
            raise ValueError("`for` and `while` belong to a limit. Give min or max too")
        self.rules()

    def rules(self) -> ChannelRules:
        delay = seconds_in(self.delay) if isinstance(self.delay, str) else self.delay
        condition = None if self.condition is None else _condition(self.condition)
        return ChannelRules(
            unit=self.unit, min=self.min, max=self.max, delay=delay, condition=condition, watch=self.watch
        )


def _condition(text: str) -> Condition:
    from oddwatch.decode.values import from_text, state_of  # loads NumPy, which `status` does without

    problem = ValueError('write the condition as in "speed > 0", "mode = 2", "running" or "not running"')
    if not (found := _CONDITION.fullmatch(text)) or (found[1] and found[3]) or set(found[2]) & set("<>=!"):
        raise problem
    negated, channel, sign, given = found.groups()
    if not sign:
        sign, given = "=" if negated else ">", "0"
    value = state_of(given) if from_text(given) is None else from_text(given)
    if value is None or not math.isfinite(value):
        raise problem
    least = {"<": -math.inf, "<=": -math.inf, ">": math.nextafter(value, math.inf)}.get(sign, value)
    most = {">": math.inf, ">=": math.inf, "<": math.nextafter(value, -math.inf)}.get(sign, value)
    return Condition(channel, least, most, text.strip())


class SensorSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # Topics, topic filters, ports or file stems, as `inspect` shows them. Several make a group.
    origins: str | tuple[str, ...] = field(default=(), name="from")
    watch: bool | None = None
    sensitivity: Positive = 1.0
    silent_after: Positive | None = None
    channels: dict[str, ChannelSettings] = {}

    @property
    def conditions(self) -> set[str]:
        """The channels that its limits depend on."""
        return {_condition(one.condition).channel for one in self.channels.values() if one.condition}


Sensors = Mapping[str, SensorSettings]


def rules(sensors: Sensors, sensitivity: float = 1.0) -> Rules:
    """The part of the settings that the engine needs."""
    return Rules(
        sensitivity=sensitivity,
        sensors={
            name: SensorRules(
                sensitivity=sensor.sensitivity,
                silent_after=sensor.silent_after,
                channels={key: channel.rules() for key, channel in sensor.channels.items()},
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
        for key in [
            *(key for key, one in sensors[name].channels.items() if one.watch is not False),
            *sensors[name].conditions,
        ]
        if name in seen and key not in seen[name]
    ]


def _some(names: Collection[str]) -> str:
    return ", ".join(list(names)[:8]) + (", ..." if len(names) > 8 else "")
