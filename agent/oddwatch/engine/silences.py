"""Notices live sensors that have stopped. Those that stop together make one incident, which the first carries."""

from collections.abc import Collection, Mapping

from oddwatch.engine import explain
from oddwatch.engine.incidents import Incident
from oddwatch.engine.sensor import Sensor
from oddwatch.protocol.alerts import Alert

MOST_NAMED = 8  # in a message; the alert's `sensors` has them all


def tick(sensors: Mapping[str, Sensor], now: float) -> list[Alert]:
    for name, sensor in sensors.items():
        if sensor.is_overdue(now) and not sensor.incidents.of("silent"):
            _begin(name, sensors, now)
    for sensor in sensors.values():
        for incident in sensor.incidents.open:
            if incident.part_of and not _is_covered(incident, sensors):
                _outlive(sensor, incident, now)
    lapsed = [alert for sensor in sensors.values() for alert in sensor.lapse(now)]
    return lapsed + [
        alert for sensor in sensors.values() if sensor.incidents.open for alert in sensor.incidents.announce(now)
    ]


def _begin(name: str, sensors: Mapping[str, Sensor], now: float) -> None:
    sensor = sensors[name]
    incident = sensor.begin_silence(now)
    told_by = (
        other for other in sensors.values() if any(name in one.alert.sensors for one in other.incidents.of("silent"))
    )
    if first := next(told_by, None):  # before a restart
        incident.part_of = first.incidents.sensor
    if first or sensor.incidents.snoozed_until > now:
        return
    others = [
        other for other in sensors.values() if not other.incidents.of("silent") and _stopped_with(other, sensor, now)
    ]
    for other in others:
        other.begin_silence(now).part_of = name
    if others:
        names = (name, *(other.incidents.sensor for other in others))
        finding = explain.silence(incident.alert.since.timestamp(), now, 0.0)
        incident.change(sensors=names, message=f"{name} {finding.words}, and neither {_listed(names[1:])}")


def _stopped_with(other: Sensor, sensor: Sensor, now: float) -> bool:
    """Whether the other has missed a report too, and its last one came at about the same time."""
    if other.heard_at is None or sensor.heard_at is None:
        return False
    if not other.learning.sensor["readings"]:
        return other.is_overdue(now) and not sensor.learning.sensor["readings"]
    gaps = [float(one.learning.sensor["longest_gap"]) + 2 for one in (other, sensor)]  # ticks come a second apart
    has_missed = other.is_expected(now) and now - other.heard_at > 2 * gaps[0]
    return has_missed and abs(other.heard_at - sensor.heard_at) <= sum(gaps)


def _is_covered(incident: Incident, sensors: Mapping[str, Sensor]) -> bool:
    first = sensors.get(incident.part_of or "")
    told = [*first.incidents.of("silent"), *(one for one in first.incidents.past if one.dismissed)] if first else []
    return any(incident.alert.sensor in one.alert.sensors and one.alert.time >= incident.alert.since for one in told)


def _outlive(sensor: Sensor, incident: Incident, now: float) -> None:
    """The first is back. This one gets its usual time to follow, and is then a silence of its own."""
    sensor.incidents.open.remove(incident)
    sensor.excuse(now)


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return f"{'have' if len(names) > 1 else 'has'} {', '.join(list(names)[:MOST_NAMED])}{more}"
