"""Which sensors a node asks to have trained, and why."""

from collections.abc import Collection

from oddwatch.engine import Engine
from oddwatch.engine.trained import entry_for
from oddwatch.protocol.alerts import SensorStatus
from oddwatch.protocol.control import PART, Need
from oddwatch.updates.bundle import Bundle, SensorEntry

FIRST = 1000  # readings
OLD = 30 * 86_400.0  # seconds from the end of the training history to the latest reading


def requests(engine: Engine, bundle: Bundle | None, answered: Collection[str]) -> dict[str, Need]:
    """`answered` are the sensors that have had feedback since they were last trained."""
    entries = bundle.manifest.sensors if bundle else {}
    from_models = engine.requests() | dict.fromkeys(engine.model_errors(), "rebuild")
    found: dict[str, Need] = {}
    room = PART - 4000
    for status in engine.status():
        sensor = status.sensor
        entry = entries.get(entry_for(sensor, entries) or "")
        if need := _need(status, entry, from_models.get(sensor), sensor in answered):
            # All requests share one message of limited size. Those left out are sent once these are served.
            if (room := room - 2 * len(sensor.encode()) - 20) < 0:
                break
            found[sensor] = need
    return found


def _need(status: SensorStatus, entry: SensorEntry | None, from_models: str | None, answered: bool) -> Need | None:
    if from_models == "rebuild":
        return "drift"
    if status.readings < FIRST:
        return None
    if entry is None:
        return "first"
    if answered:
        return "feedback"
    if entry.models is None and entry.trained_on and status.readings >= 3 * entry.trained_on.readings:
        return "first"  # there was too little history for models, and now there is much more
    if from_models == "update":
        return "window"
    if entry.trained_on and status.last_time and status.last_time.timestamp() - entry.trained_on.end > OLD:
        return "age"
    return None
