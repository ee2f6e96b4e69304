"""What a node says about itself."""

from datetime import datetime

from msgspec import Struct

from oddwatch.protocol.alerts import SensorStatus


class Status(Struct, kw_only=True):
    """Retained. It stays small however many sensors there are: each has a retained state of its own."""

    node: str
    online: bool
    instance: str = ""  # names the state folder, to tell apart two nodes that share a name
    version: str = ""
    time: datetime | None = None  # null in the last will
    started: datetime | None = None
    readings: int = 0  # scored since the start
    dropped: int = 0
    dropped_by: dict[str, int] = {}  # by cause
    bundle: str | None = None
    rolled_back: str | None = None  # the bundle that was last given up, and why, until another comes
    sensors: int = 0
    channels: int = 0
    incidents: int = 0  # open now
    outbox: int = 0  # alerts that the broker has yet to acknowledge
    recording: bool = True  # false while the state folder cannot be written
    stored_bytes: int = 0
    problems: list[str] = []  # each names the thing, the cause and the next step


class Report(Struct, kw_only=True):
    """What `oddwatch status` shows."""

    status: Status
    sensors: list[SensorStatus]
    relearning: bool = False  # stored history is being learned


class Reading(Struct):
    """A serial reading, republished."""

    sensor: str
    time: datetime
    values: dict[str, float | None]  # null where the read failed
