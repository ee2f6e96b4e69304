"""Which sensors and channels have a place in the engine. Passing strangers never take an established one's."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.decode import naming, settings

ESTABLISHED = 100  # readings
SHOWN_ALL = 20  # readings, by which a sensor is expected to have shown all its channels
MOST_KNOCKING = 20_000


@dataclass(slots=True)
class Place:
    channels: tuple[str, ...] = ()
    readings: int = 0
    heard: float = 0.0  # by `Roster.age`


class Roster:
    def __init__(self, config: Config, evict: Callable[[str], object]) -> None:
        """`evict` must end in a call of `remove`."""
        self.places: dict[str, Place] = {}
        self.channels = 0
        self.age = 0.0  # seconds spent listening. Unlike the time of day it cannot jump, and so forget everyone.
        self._config = config
        self._named = {*config.sensors, *(naming.place(serial.port, config.sensors).sensor for serial in config.serial)}
        self._evict = evict
        self._knocks: Counter[str] = Counter()

    def seat(self, sensor: str, place: Place) -> None:
        self.places[sensor] = place
        self.channels += len(place.channels)

    def remove(self, sensor: str) -> None:
        if place := self.places.pop(sensor, None):
            self.channels -= len(place.channels)

    def admit(self, readings: Readings) -> Readings | None:
        """The readings, less any channel that there is no room for; None if there is none for the sensor."""
        place = self.places.get(readings.sensor)
        if place is None or place.channels != readings.channels:
            new = tuple(name for name in readings.channels if place is None or name not in place.channels)
            if not new or self._make_room(readings, place, len(new)):
                place = self.places.setdefault(readings.sensor, Place())
                place.channels += new
                self.channels += len(new)
            elif place is None:
                return None
            else:
                readings = readings.with_channels(place.channels)
        place.readings += len(readings.times)
        place.heard = self.age
        return readings

    def excuse(self, sensors: Iterable[str], seconds: float) -> None:
        for sensor in sensors:
            self.places[sensor].heard = min(self.age, self.places[sensor].heard + seconds)

    def gone(self) -> list[str]:
        """Sensors unheard for `forget_after_days`. One that the config names is expected back."""
        long_ago = self.age - 86_400 * self._config.forget_after_days
        return [name for name, place in self.places.items() if place.heard < long_ago and name not in self._named]

    def unmatched_settings(self) -> list[str]:
        """Channels that the config names, but that a sensor has still not had."""
        named = ((name, self.places.get(name)) for name in self._config.sensors)
        seen = {name: place.channels for name, place in named if place and place.readings >= SHOWN_ALL}
        return settings.unmatched(self._config.sensors, seen)

    def _make_room(self, readings: Readings, place: Place | None, channels: int) -> bool:
        """A newcomer displaces a stranger once it has sent twice as many readings, so equals do not take turns."""
        sensor, config = readings.sensor, self._config

        def full() -> bool:
            no_seat = place is None and len(self.places) >= config.max_sensors
            return no_seat or self.channels + channels > config.max_channels

        if not full():
            return True
        if len(self._knocks) >= MOST_KNOCKING:
            self._knocks = Counter(dict(self._knocks.most_common(MOST_KNOCKING // 10)))
        self._knocks[sensor] += len(readings)
        claim = 2 * ESTABLISHED if sensor in self._named else self._knocks[sensor] + (place.readings if place else 0)
        bar = min(ESTABLISHED, claim / 2)
        while full() and bar > 1:
            strangers = [
                (other.readings, other.heard, name)
                for name, other in self.places.items()
                if other.readings < bar and name != sensor and name not in self._named
            ]
            if not strangers:
                break
            self._evict(min(strangers)[2])
        if full():
            return False
        del self._knocks[sensor]
        return True
