"""What the user tells the engine about sensors. Everything else it learns."""

from msgspec import Struct

SHAFT = "shaft"  # the channel in which a vibration sensor gives the machine's speed


class Condition(Struct, frozen=True):
    """It holds while another channel of the sensor lies in this range."""

    channel: str
    least: float
    most: float
    words: str


class ChannelRules(Struct, frozen=True, kw_only=True):
    unit: str = ""
    min: float | None = None
    max: float | None = None
    delay: float = 0.0  # seconds for which a limit must be broken
    condition: Condition | None = None  # under which the limits apply
    watch: bool | None = None  # true: even if it behaves like a total or an angle


class SensorRules(Struct, frozen=True, kw_only=True):
    sensitivity: float = 1.0  # multiplies the node's
    silent_after: float | None = None  # seconds; learned if not given
    channels: dict[str, ChannelRules] = {}


class Rules(Struct, frozen=True, kw_only=True):
    sensitivity: float = 1.0
    sensors: dict[str, SensorRules] = {}
