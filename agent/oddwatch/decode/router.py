"""Routes one reading's fields to its sensor's buffer, by a plan that is made once for each shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from oddwatch.decode import batteries, descriptions, vocabulary
from oddwatch.decode.collector import Plan, SensorBuffer
from oddwatch.decode.formats import ParsedRecord
from oddwatch.decode.limits import LONG_NAME, MAX_CHANNELS, MAX_NAME, MAX_TRACKED, Dropped
from oddwatch.decode.naming import BARE, Channel, destination
from oddwatch.decode.settings import Sensors
from oddwatch.decode.shapes import Shape, find_shape, why_unwatched
from oddwatch.decode.timing import own_time
from oddwatch.decode.values import BLANK, all_plain, numbers_of, state_of
from oddwatch.decode.vendors import Vendor

TOO_MANY_CHANNELS = f"channels past a sensor's first {MAX_CHANNELS}; switch others off in the config"
NO_NUMBER = "has given no number yet"

_MOST_PLANNED = 100_000  # fields in all plans; a flood of new topics or keys must not grow them without limit
_MOST_IDS = 64


@dataclass(slots=True, eq=False)
class Stream:
    """A topic or a serial port."""

    name: str
    is_port: bool = False
    is_chosen: bool = False  # a person listed its fields, so their names rule none out
    vendor: Vendor | None = None
    skip: str | None = None  # why it holds no readings
    shapes: dict[tuple[str | None, ...], Shape] = field(default_factory=dict)
    unwatched: dict[str, str] = field(default_factory=dict)  # fields whose values show that they are not measurements
    describes: bool = False  # other topics' fields
    ids: set[Any] | None = field(default_factory=set)  # values of a plain "id", until one comes twice
    id_is_device: bool = True
    latest: dict[str, Any] | None = None  # of a make that repeats itself


class Router:
    def __init__(self, settings: Sensors, on_drop: Callable[[str, str], object], keep_unwatched: bool) -> None:
        self.settings = settings
        self.sensors: dict[str, SensorBuffer] = {}
        self.pending: list[SensorBuffer] = []
        self.notices: dict[str, str] = {}  # by sensor
        self.left_out: set[tuple[str, str]] = set()  # sensors and channels that were watched, and are no longer
        self._described: dict[tuple[str, str], str] = {}
        self._on_drop = on_drop
        self._keep_unwatched = keep_unwatched
        self._planned = 0
        self._streams: set[Stream] = set()
        self._with_blanks: list[Shape] = []  # what a blank means changes once its channel has given a number

    def describe(self, topic: str, payload: bytes) -> None:
        for origin, name, kind in descriptions.read(topic, payload):
            known = self._described.get((origin, name))
            fits = len(self._described) < _MOST_PLANNED and len(origin) + len(name) <= MAX_NAME
            # Zigbee2MQTT describes a field in both ways. A reason not to watch it stands.
            if fits and known != kind and known in (None, descriptions.MEASURED):
                self._described[origin, name] = kind
                self.drop_plans()

    def take_numbers(self, stream: Stream, numbers: dict[str, float], arrival: float) -> bool:
        """The common case of `take`: all fields are numbers, their shape is known and they name no device."""
        shape = stream.shapes.get(tuple(numbers))
        if shape is None or (plan := shape.plans.get(())) is None or not plan.complete or shape.is_special:
            return self.take(stream, ParsedRecord(numbers), arrival)
        plan.add(numbers.values(), own_time(numbers[shape.time]) if shape.time else None, arrival)
        return True

    def take(self, stream: Stream, record: ParsedRecord, arrival: float) -> bool:
        """True if it gave a reading."""
        leaves, device, stamp = record
        if vendor := stream.vendor:
            if vendor.repeats and "time" in leaves:
                if leaves == stream.latest:
                    return False
                stream.latest = leaves
            leaves = vendor.mend(leaves) if vendor.mend else leaves
        numbers = leaves if all_plain(leaves) else numbers_of(leaves)
        if not numbers:
            return False
        blanks = [name for name, value in numbers.items() if value == BLANK] if BLANK in numbers.values() else ()
        key = tuple(leaves) if numbers is leaves else (*leaves, None, *numbers, None, *blanks)
        shape = self._shape(stream, leaves, key if device is None else (None, *key), arrival)
        if device is None:
            device = self._device(stream, shape, leaves) if shape.device else ()
            stamp = stamp or (leaves[shape.time] if shape.time else None)
        if device not in shape.plans:
            shape.plans[device] = self._plan(stream, shape, device, numbers, leaves)
            if blanks:
                self._with_blanks.append(shape)
        if (plan := shape.plans[device]) is None:
            return False
        if not plan.complete:
            self._on_drop(stream.name, TOO_MANY_CHANNELS)
        if shape.battery and (charge := numbers.get(shape.battery[0])) is not None:
            if batteries.is_low(shape.battery[1], charge):
                self.notices[plan.sensor.name] = batteries.NOTICE
            else:
                self.notices.pop(plan.sensor.name, None)
        plan.add(numbers.values(), own_time(stamp), arrival)
        return True

    def take_all(self, stream: Stream, records: list[ParsedRecord], arrival: float) -> bool:
        """Sorts by time first, since a batch may come newest first."""
        if len(records) > 1:
            records = sorted(records, key=lambda record: self._time(stream, record, arrival) or math.inf)
        return sum(self.take(stream, record, arrival) for record in records) > 0

    def sensor(self, name: str) -> SensorBuffer:
        if name not in self.sensors:
            if len(self.sensors) >= MAX_TRACKED:
                ranked = sorted(self.sensors.values(), key=lambda known: -known.count - len(known.times))
                self.sensors = {known.name: known for known in ranked[: MAX_TRACKED * 3 // 4]}
                self.drop_plans()
                self.notices.clear()
            self.sensors[name] = SensorBuffer(name)
        return self.sensors[name]

    def drop_plans(self) -> None:
        for stream in self._streams:
            stream.shapes.clear()
        self._streams.clear()
        self._with_blanks.clear()
        self._planned = 0

    def _time(self, stream: Stream, record: ParsedRecord, arrival: float) -> float | None:
        if record.device is not None:
            return own_time(record.time)
        shape = self._shape(stream, record.leaves, (*record.leaves, None), arrival)
        return own_time(record.leaves[shape.time]) if shape.time else None

    def _shape(self, stream: Stream, leaves: dict[str, Any], key: tuple[str | None, ...], arrival: float) -> Shape:
        shape = stream.shapes.get(key)
        if shape is None:
            self._spend(key)
            shape = stream.shapes[key] = find_shape(leaves, stream.vendor, stream.id_is_device, arrival)
            if stream.is_chosen:
                shape.time, shape.device = None, ()
            self._streams.add(stream)
        return shape

    def _spend(self, names: Any) -> None:
        self._planned += 10 + sum(1 + len(name or "") // 32 for name in names)
        if self._planned > _MOST_PLANNED:
            self.drop_plans()

    def _device(self, stream: Stream, shape: Shape, leaves: dict[str, Any]) -> tuple[Any, ...]:
        device = tuple([leaves[name] for name in shape.device])
        if stream.ids is not None and len(device) == 1 and shape.device[0].lower() == "id":
            if hash(device) in stream.ids:
                stream.ids = None
            elif len(stream.ids) < _MOST_IDS:
                stream.ids.add(hash(device))
            else:  # an id that never repeats is a message number, not a device
                stream.ids, stream.id_is_device = None, False
                stream.shapes.clear()
        return device

    def _plan(
        self, stream: Stream, shape: Shape, device: tuple[Any, ...], numbers: dict[str, float], leaves: dict[str, Any]
    ) -> Plan | None:
        origin = _origin(stream.name, device)
        where = destination(origin, self.settings)
        known = self.sensors.get(where.sensor)
        channels: list[Channel | None] = []
        numeric = []
        for name, value in numbers.items():
            why = None if stream.is_chosen else self._why_unwatched(stream, shape, origin, name, numbers)
            is_state = state_of(leaves[name]) is not None
            channel = where.channel(name, vocabulary.SWITCH if is_state else why)
            if channel.why and known and channel.name in known.numeric:
                self.left_out.add((where.sensor, channel.name))
            if value != BLANK:
                numeric.append(channel.name)
            elif shape.vendor.null_fails == "never":
                channels.append(None)
                continue
            elif not (channel.configured or (known and channel.name in known.numeric) or _must_be_number(shape, name)):
                channel = replace(channel, why=channel.why or NO_NUMBER)
            channels.append(channel if channel.why is None or self._keep_unwatched else None)
        if not any(channels):
            self._spend(())
            return None
        sensor = self.sensor(where.sensor)
        sensor.port = stream.name if stream.is_port else None
        plan = Plan(sensor, origin, channels, self.pending)
        if first_numbers := (sensor.channels.keys() & numeric) - sensor.numeric:
            sensor.numeric |= first_numbers
            while self._with_blanks:
                self._with_blanks.pop().plans.clear()
        self._spend(sensor.channels)
        return plan

    def _why_unwatched(
        self, stream: Stream, shape: Shape, origin: str, name: str, numbers: dict[str, float]
    ) -> str | None:
        said = self._described.get((stream.name, name))
        if said not in (None, descriptions.MEASURED):
            return said
        spoken = origin if (name == BARE and not stream.is_port) or shape.vendor.named_by_topic else name
        guess = stream.unwatched.get(name) or why_unwatched(shape, spoken, name, numbers)
        return None if said and guess == vocabulary.SETTING else guess


def _must_be_number(shape: Shape, name: str) -> bool:
    return shape.vendor.null_fails == "at once" and vocabulary.QUANTITY.search(vocabulary.subject(name)) is not None


def _origin(stream: str, device: tuple[Any, ...]) -> str:
    """The topic, followed by the parts of the device's id that are not in the topic already."""
    levels = stream.lower().split("/")
    parts = [
        str(int(part) if type(part) is float and part.is_integer() else part) for part in device if part is not None
    ]
    said = [part.lower() in levels or part.lower().replace(":", "") in levels for part in parts]
    # Drop only leading parts, or a "1" in the topic would make channel 1, id 2 the same as channel 2, id 1.
    origin = "/".join([stream, *parts[said.index(False) if False in said else len(parts) :]])
    if len(origin) > 2 * MAX_NAME:
        raise Dropped(LONG_NAME)
    return origin
