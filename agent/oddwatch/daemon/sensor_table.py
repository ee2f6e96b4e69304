"""Keeps the engine within `max_sensors` and `max_channels`. An established sensor is never evicted for a new one."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.decode import naming, settings

ESTABLISHED = 100  # readings, after which a sensor cannot be evicted
ALL_CHANNELS_BY = 20  # readings, by which a sensor is expected to have shown all its channels
FIRST_READING = 3600.0  # seconds that a sensor in the config has for it, unless `silent_after` is set
MOST_REFUSED = 20_000  # sensors without room whose readings are counted


@dataclass(slots=True)
class TrackedSensor:
    channels: tuple[str, ...] = ()
    readings: int = 0
    heard: float = 0.0  # the table's `age` at the sensor's latest reading


class SensorTable:
    def __init__(self, config: Config, evict: Callable[[str], object]) -> None:
        """`evict` must call `remove`."""
        self.sensors: dict[str, TrackedSensor] = {}
        self.channels = 0
        self.age = 0.0  # seconds spent listening; the time of day could jump and make every sensor look gone
        self._config = config
        # A unit that is asked has answered within a few tries, or will not.
        self._polled = {
            naming.destination(unit.name, config.sensors).sensor: 30 + 5 * unit.every for unit in config.modbus
        }
        self._named = {
            *config.sensors,
            *self._polled,
            *(naming.destination(serial.port, config.sensors).sensor for serial in config.serial),
        }
        self._evict = evict
        self._refused_readings: Counter[str] = Counter()

    def add(self, sensor: str, tracked: TrackedSensor) -> None:
        self.sensors[sensor] = tracked
        self.channels += len(tracked.channels)

    def remove(self, sensor: str) -> None:
        if tracked := self.sensors.pop(sensor, None):
            self.channels -= len(tracked.channels)

    def admit(self, readings: Readings) -> Readings | None:
        """Drop the channels that there is no room for. None if there is no room for the sensor."""
        tracked = self.sensors.get(readings.sensor)
        if tracked is None or tracked.channels != readings.channels:
            new = tuple(name for name in readings.channels if tracked is None or name not in tracked.channels)
            if not new or self._make_room(readings, tracked, len(new)):
                tracked = self.sensors.setdefault(readings.sensor, TrackedSensor())
                tracked.channels += new
                self.channels += len(new)
            elif tracked is None:
                return None
            else:
                readings = readings.with_channels(tracked.channels)
        tracked.readings += len(readings.times)
        tracked.heard = self.age
        return readings

    def excuse(self, sensors: Iterable[str], seconds: float) -> None:
        for sensor in sensors:
            self.sensors[sensor].heard = min(self.age, self.sensors[sensor].heard + seconds)

    def gone(self) -> list[str]:
        """Sensors silent for `forget_after_days`, except those that the config names."""
        long_ago = self.age - 86_400 * self._config.forget_after_days
        return [name for name, tracked in self.sensors.items() if tracked.heard < long_ago and name not in self._named]

    def never_heard(self, listened: float) -> dict[str, float]:
        """The config's sensors that have had their time for a first reading, each with that time."""
        wanted = ((name, one) for name, one in self._config.sensors.items() if one.watch is not False)
        allowed = self._polled | {
            name: one.silent_after or self._polled.get(name, FIRST_READING) for name, one in wanted
        }
        return {name: seconds for name, seconds in allowed.items() if listened > seconds and name not in self.sensors}

    def has_room(self, sensor: str, channels: tuple[str, ...]) -> bool:
        fits = (
            len(self.sensors) < self._config.max_sensors and self.channels + len(channels) <= self._config.max_channels
        )
        return fits or sensor in self.sensors

    def unwatched(self, last_run: settings.Sensors) -> list[str]:
        """Sensors that the config has switched off, or whose readings it now gives to another name."""
        sensors = self._config.sensors

        def is_off(name: str) -> bool:
            if name not in sensors:
                was_named = name in last_run and last_run[name].origins not in ((), name)
                return was_named or naming.destination(name, sensors).sensor != name
            channels = sensors[name].channels.values()
            return sensors[name].watch is False and not any(one.is_asked_for for one in channels)

        return [name for name in self.sensors if is_off(name)]

    def unmatched_settings(self) -> list[str]:
        """Problems for channels that the config names but the sensor has not sent."""
        named = ((name, self.sensors.get(name)) for name in self._config.sensors)
        seen = {name: tracked.channels for name, tracked in named if tracked and tracked.readings >= ALL_CHANNELS_BY}
        return settings.unmatched(self._config.sensors, seen)

    def _make_room(self, readings: Readings, tracked: TrackedSensor | None, channels: int) -> bool:
        """Evict only sensors with under half the newcomer's readings, so that equals do not evict each other."""
        sensor, config = readings.sensor, self._config

        def full() -> bool:
            no_slot = tracked is None and len(self.sensors) >= config.max_sensors
            return no_slot or self.channels + channels > config.max_channels

        if not full():
            return True
        if len(self._refused_readings) >= MOST_REFUSED:
            self._refused_readings = Counter(dict(self._refused_readings.most_common(MOST_REFUSED // 10)))
        self._refused_readings[sensor] += len(readings)
        claim = (
            2 * ESTABLISHED
            if sensor in self._named
            else self._refused_readings[sensor] + (tracked.readings if tracked else 0)
        )
        evict_below = min(ESTABLISHED, claim / 2)
        while full() and evict_below > 1:
            evictable = [
                (other.readings, other.heard, name)
                for name, other in self.sensors.items()
                if other.readings < evict_below and name != sensor and name not in self._named
            ]
            if not evictable:
                break
            self._evict(min(evictable)[2])
        if full():
            return False
        del self._refused_readings[sensor]
        return True
