"""Alerts, what operators answer to them, and where each sensor stands."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

State = Literal["raised", "escalated", "cleared"]
Kind = Literal["anomaly", "stuck", "limit", "silent", "fault"]
Severity = Literal["warning", "critical"]
Reason = Literal["recovered", "new_normal", "operator"]
Action = Literal["confirm", "false_alarm", "new_normal", "snooze"]

LONGEST_SNOOZE = 86_400.0
LONGEST_STOP = 366 * 86_400.0


class Alert(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A message about an incident. `id`, `state` and `time` together identify it."""

    id: str
    node: str
    sensor: str
    channels: tuple[str, ...]
    state: State
    kind: Kind
    severity: Severity
    time: datetime
    since: datetime
    message: str
    value: float | None
    expected: tuple[float | None, float | None] | None
    evidence: dict[str, float]
    reason: Reason | None = None
    peak: float | None = None  # the reading that has been furthest out so far
    sensors: tuple[str, ...] = ()  # all that went silent together, if there are several


class Feedback(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """An operator's verdict on an incident. With no `id` it is about the sensor's latest one."""

    action: Action
    sensor: str | None = None
    id: str | None = None
    seconds: float = 3600.0  # how long a snooze lasts; 0 ends one
    start: Annotated[datetime, Meta(tz=True)] | None = None  # makes a snooze a planned stop; not taken over MQTT


class SensorStatus(Struct, frozen=True, kw_only=True):
    """Where one sensor stands now."""

    sensor: str
    channels: tuple[str, ...]
    readings: int
    last_time: datetime | None
    learning: float  # from 0 to 1, when the warm-up is over; hard limits work before that
    detectors: tuple[str, ...]
    incidents: tuple[Alert, ...]  # the latest alert of each open incident
    snoozed_until: datetime | None
    notices: tuple[str, ...]  # worth knowing, not worth waking for: drift, a model set aside


def with_stop(stops: list[tuple[float, float]], start: float, seconds: float) -> list[tuple[float, float]]:
    """Planned stops with one more. One of no length ends the stop that is under way then, and drops later ones."""
    if seconds:
        return [*stops, (start, start + seconds)]
    return [(first, min(last, start)) for first, last in stops if first < start]


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)
