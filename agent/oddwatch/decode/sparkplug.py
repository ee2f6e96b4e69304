"""Sparkplug B. A birth gives each metric's name, alias and type; data then carries only what has changed."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from oddwatch.decode.limits import MAX_DEPTH, MAX_FIELDS, MAX_NAME, MAX_TRACKED, Dropped

NOT_SPARKPLUG = "a message on a Sparkplug B topic that is no such payload"
NO_BIRTH = "Sparkplug B data before its birth; a running agent asks for one, which the ACL must allow on NCMD"
REBIRTH = "Node Control/Rebirth"
NOT_READINGS = ("bdSeq", "Node Control/", "Device Control/", "Properties/")
FIRST_WAIT, LONGEST_WAIT = 5.0, 3600.0  # seconds between requests for a birth

BOOLEAN = 11
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by data type. They travel in unsigned fields
NUMBERS = range(1, BOOLEAN + 1)
ARRAYS = dict(zip(range(22, 32), "bhiqBHIQfd", strict=True))

# The fields of the specification's schema that are read: name, number and type.
_SCHEMA = {
    "Payload": "timestamp 1 uint64, metrics 2 Metric, seq 3 uint64",
    "Template": "metrics 2 Metric, is_definition 5 bool",
    "Metric": "name 1 string, alias 2 uint64, timestamp 3 uint64, datatype 4 uint32, is_historical 5 bool, "
    "is_null 7 bool, int_value 10 uint32, long_value 11 uint64, float_value 12 float, double_value 13 double, "
    "boolean_value 14 bool, bytes_value 16 bytes, template_value 18 Template",
}


def _payload_class() -> Any:
    file, kinds = descriptor_pb2.FileDescriptorProto(name="sparkplug"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _SCHEMA.items():
        added = file.message_type.add(name=name)
        for key, number, kind in map(str.split, fields.split(", ")):
            label = kinds.LABEL_REPEATED if key == "metrics" else kinds.LABEL_OPTIONAL
            one = added.field.add(name=key, number=int(number), label=label)
            if kind in _SCHEMA:
                one.type, one.type_name = kinds.TYPE_MESSAGE, kind
            else:
                one.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()
Row = tuple[dict[str, Any], float | None]  # fields, and their time


@dataclass
class _Device:
    """An edge node, or a device behind one."""

    names: dict[int, str] = field(default_factory=dict)  # by alias
    types: dict[str, int] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    session: int | None = None  # bdSeq


class Sparkplug:
    def __init__(self) -> None:
        self.requests: list[tuple[str, bytes]] = []  # to publish
        self._devices: dict[str, _Device] = {}
        self._asked: dict[str, tuple[float, float]] = {}  # by node: when, and how long to wait from then

    def forget_births(self) -> None:
        """After a time in which births may have been missed, since an alias can change its meaning with each."""
        self._devices.clear()
        self._asked.clear()

    def take(self, topic: str, data: bytes, arrival: float) -> tuple[str, list[Row], list[str]]:
        """The origin that the message is about, its readings, and the origins that it says are dead."""
        try:
            root, group, kind, node, *device = topic.split("/")
            payload = Payload.FromString(data)
        except (ValueError, message.DecodeError):
            raise Dropped(NOT_SPARKPLUG) from None
        edge, origin = f"{root}/{group}/{node}", "/".join([root, group, node, *device])
        session = next((one.long_value or one.int_value for one in payload.metrics if one.name == "bdSeq"), None)
        if kind.endswith("DEATH"):
            known = self._devices.get(origin)
            if known and session is not None and known.session not in (None, session):
                return origin, [], []  # the late last will of an earlier connection
            return origin, [], self._bury(origin)
        if kind.endswith("BIRTH"):
            self._bury(origin)
            self._device(origin, payload.metrics).session = session
        elif origin not in self._devices:
            self._ask(edge, f"{root}/{group}/NCMD/{node}", arrival)
            if not all(one.name and one.datatype for one in payload.metrics):
                raise Dropped(NO_BIRTH)
            return origin, list(_rows(_Device(), payload)), []
        elif any(not one.name and one.alias not in self._devices[origin].names for one in payload.metrics):
            del self._devices[origin]
            self._ask(edge, f"{root}/{group}/NCMD/{node}", arrival)
            raise Dropped(NO_BIRTH)
        return origin, list(_rows(self._devices[origin], payload)), []

    def _device(self, origin: str, metrics: Any) -> _Device:
        if len(self._devices) >= MAX_TRACKED:
            del self._devices[next(iter(self._devices))]
        device = self._devices[origin] = _Device(
            {one.alias: one.name[: MAX_NAME + 1] for one in metrics if one.HasField("alias")}
        )
        return device

    def _bury(self, origin: str) -> list[str]:
        """An edge node takes its devices with it."""
        gone = [name for name in self._devices if name.startswith(f"{origin}/")] if origin.count("/") == 2 else []
        for name in (origin, *gone):
            self._devices.pop(name, None)
        return [origin, *gone]

    def _ask(self, edge: str, topic: str, now: float) -> None:
        then, wait = self._asked.get(edge, (-math.inf, FIRST_WAIT / 2))
        if 0 <= now - then < wait or len(self.requests) >= 100:
            return
        if len(self._asked) >= MAX_TRACKED:
            self._asked.clear()
        self._asked[edge] = now, FIRST_WAIT if now - then > 10 * wait else min(2 * wait, LONGEST_WAIT)
        request = Payload(timestamp=int(1000 * now))
        request.metrics.add(name=REBIRTH, datatype=BOOLEAN, boolean_value=True)
        self.requests.append((topic, request.SerializeToString()))


def _rows(device: _Device, payload: Any) -> Iterator[Row]:
    """What has not changed keeps its value. Stored values, and several of one metric, each have their own time."""
    stored: dict[int, dict[str, Any]] = {}
    fresh: dict[str, Any] = {}
    time = 0
    for name, metric in _flat(payload.metrics, device):
        if name.startswith(NOT_READINGS) or (name not in device.types and len(device.types) >= MAX_FIELDS):
            continue
        kind = device.types[name] = metric.datatype or device.types.get(name, 0)
        if kind not in NUMBERS and kind not in ARRAYS:
            continue
        if metric.is_historical:
            stored.setdefault(metric.timestamp or payload.timestamp, {})[name] = _value(metric, kind)
            continue
        if name in fresh:
            yield _held(device, fresh), time or None
            fresh, time = {}, 0
        fresh[name], time = _value(metric, kind), max(time, metric.timestamp or payload.timestamp)
    yield from ((fields, stamp) for stamp, fields in sorted(stored.items()))
    if fresh:
        yield _held(device, fresh), max(time, payload.timestamp) or None


def _held(device: _Device, fresh: dict[str, Any]) -> dict[str, Any]:
    device.values |= {name: value for name, value in fresh.items() if type(value) is not list}
    return device.values | fresh


def _flat(metrics: Any, device: _Device, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    for metric in metrics:
        name = prefix + (metric.name or device.names.get(metric.alias, ""))
        if not metric.HasField("template_value"):
            yield name, metric
        elif not metric.template_value.is_definition and depth < MAX_DEPTH:
            yield from _flat(metric.template_value.metrics, device, f"{name}/", depth + 1)


def _value(metric: Any, kind: int) -> Any:
    if metric.is_null:
        return None
    if kind in ARRAYS:
        count = len(metric.bytes_value) // struct.calcsize(f"<{ARRAYS[kind]}")
        return list(struct.unpack_from(f"<{count}{ARRAYS[kind]}", metric.bytes_value))
    if kind == BOOLEAN:
        return metric.boolean_value
    if kind in SIGNED_BITS:
        half = 1 << SIGNED_BITS[kind] - 1
        return ((metric.int_value or metric.long_value) + half) % (2 * half) - half
    value = metric.int_value or metric.long_value or metric.double_value or float(f"{metric.float_value:.7g}")
    return value if math.isfinite(value) else "nan"
