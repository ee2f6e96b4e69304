"""Decides whether a new bundle raises false alerts in its first day. It reads no clock and does no I/O."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from oddwatch.engine import ONLINE
from oddwatch.protocol.alerts import Alert, SensorStatus

LENGTH = 86_400.0  # seconds of running
FLOOD = 5  # incidents on one sensor that fail the bundle; across sensors, this many more than there are sensors
AT_ONCE = 200  # readings; an incident this soon after the swap is probably caused by the bundle
LASTING = 300  # readings for which such an early incident must stay open to fail the bundle


class Probation(Struct):
    began: dict[str, int]  # the sensors that the bundle changed, and how many readings each had by then
    seconds_left: float = LENGTH
    blamed: dict[str, str] = {}  # incident id -> sensor
    early: dict[str, int] = {}  # id of an open incident that came at once -> the sensor's readings by then

    def observe(self, alert: Alert, gains: Mapping[str, float], readings: int) -> None:
        """`gains` are the bundle's for this sensor, and `readings` is how many the sensor has had."""
        if alert.sensor not in self.began:
            return
        if alert.kind != "anomaly" or _seen_online(alert, gains):
            self.excuse(alert.id)
        elif alert.state == "raised":
            self.blamed[alert.id] = alert.sensor
            if readings - self.began[alert.sensor] <= AT_ONCE:
                self.early[alert.id] = readings
        if alert.state == "cleared":
            self.early.pop(alert.id, None)

    def excuse(self, incident: str) -> None:
        """Stop counting an incident against the bundle, because it was real."""
        self.blamed.pop(incident, None)
        self.early.pop(incident, None)

    def failure(self, model_errors: Mapping[str, str], status: Callable[[str], SensorStatus]) -> str | None:
        for sensor, error in model_errors.items():
            if sensor in self.began:
                return f"Its models for {sensor} failed: {error}"
        sensors = list(self.blamed.values())
        for sensor in set(sensors):
            if sensors.count(sensor) >= FLOOD:
                return f"It raised {sensors.count(sensor)} incidents on {sensor} that the online detectors did not see."
        if len(sensors) >= FLOOD + len(self.began):
            return f"It raised {len(sensors)} incidents that the online detectors did not see."
        for incident, readings in self.early.items():
            if status(self.blamed[incident]).readings - readings >= LASTING:
                return (
                    f"Its alert on {self.blamed[incident]} came at once and lasted; the online detectors saw nothing."
                )
        return None

    def forget(self, sensor: str) -> None:
        for incident in [incident for incident, its in self.blamed.items() if its == sensor]:
            self.excuse(incident)


def _seen_online(alert: Alert, gains: Mapping[str, float]) -> bool:
    """Whether an online detector would have alerted without the bundle's gains, which can cause false alerts too."""
    return any(alert.evidence.get(name, 0) >= max(gains.get(name, 1), 1) for name in ONLINE)
