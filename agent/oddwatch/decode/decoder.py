"""Messages and serial bytes go in, and each sensor's readings come out."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from oddwatch.common.readings import Readings
from oddwatch.decode import descriptions, vendors
from oddwatch.decode.collector import collect, collect_late
from oddwatch.decode.documents import load, walk
from oddwatch.decode.formats import ParsedRecord, from_json
from oddwatch.decode.limits import LONG_NAME, MAX_BLOCK, MAX_NAME, MAX_PAYLOAD, MAX_TRACKED, Dropped
from oddwatch.decode.lines import LineParser, NotText, as_text
from oddwatch.decode.naming import BARE, destination
from oddwatch.decode.port import NOISE, Gate, Splitter
from oddwatch.decode.router import Router, Stream
from oddwatch.decode.settings import Sensors
from oddwatch.decode.shapes import usual_device
from oddwatch.decode.values import all_plain
from oddwatch.decode.vibration import FEWEST, Axes, Gatherer, SampleLines, as_axes, take_rate, take_waveforms
from oddwatch.decode.vocabulary import COUNTER

if TYPE_CHECKING:
    from oddwatch.decode.sparkplug import Sparkplug

BLOCK_TOO_LARGE = f"a message of over {MAX_BLOCK // 1024} KiB; send a waveform in shorter blocks"
TOO_LARGE = f"a message of over {MAX_PAYLOAD // 1024} KiB"
BINARY = "a message that is not text; narrow the topic filter to leave it out"
SELDOM = "seen only once or twice, as boot messages are"

_ESTABLISHED = 1000  # the readings that a sensor from an earlier run is credited with


class Decoder:
    """One for all of a node's sources, used from one thread.

    `on_drop` is called with the topic or port, and the reason, for input that cannot be used.
    With `keep_unwatched`, readings hold all channels, and `unwatched` tells which would be left out.
    """

    def __init__(
        self,
        sensors: Sensors | None = None,
        on_drop: Callable[[str, str], object] = lambda origin, reason: None,
        keep_unwatched: bool = False,
    ) -> None:
        self._router = Router(sensors or {}, on_drop, keep_unwatched)
        self._on_drop = on_drop
        self._topics: dict[str, Stream] = {}
        self._ports: dict[str, tuple[Stream, Splitter, LineParser, Gate]] = {}
        self._polled: dict[str, Stream] = {}
        self._samples: dict[str, SampleLines] = {}
        self._gatherer = Gatherer()
        self._sparkplug: Sparkplug | None = None
        self._late: list[Readings] = []
        self._deaths: list[str] = []
        self.notices = self._router.notices

    def message(self, topic: str, payload: bytes, arrival: float, retained: bool = False) -> bool:
        """True if it gave a reading."""
        try:
            stream = self._topics.get(topic) or self._new_topic(topic)
            if stream.skip or retained:
                if stream.describes:
                    self._router.describe(topic, payload)
                return False
            if stream.vendor is vendors.SPARKPLUG:
                return self._sparkplug_message(topic, payload, arrival)
            if not payload:
                return False
            if len(payload) >= 2 * FEWEST and (taken := self._long_message(stream, payload, arrival)) is not None:
                return taken
            if payload[0] != ord("{") or (ord("\n") in payload and b"\n{" in payload):
                return self._other_message(stream, payload, arrival)
            document = load(payload)
            if all_plain(document):
                return self._router.take_numbers(stream, document, arrival)
            return self._router.take_all(stream, from_json(document, arrival), arrival)
        except Dropped as error:
            self._on_drop(topic[:MAX_NAME], str(error))
        except NotText:
            self._on_drop(topic, BINARY)
        return False

    def fields(self, origin: str, fields: dict[str, Any], arrival: float) -> None:
        """A reading that needs no parsing, from an origin that was given to `expect`."""
        try:
            self._router.take(self._polled[origin], ParsedRecord(fields), arrival)
        except Dropped as error:
            self._on_drop(origin, str(error))

    def expect(self, origin: str, sample_rate: float | None = None) -> None:
        """Name an origin that is not on the broker. With a rate, it is a port whose lines are samples of vibration."""
        self._polled[origin] = Stream(origin, is_port=True, is_chosen=True)
        if sample_rate:
            self._samples[origin] = SampleLines(sample_rate, functools.partial(self._on_drop, origin))

    def connected(self) -> None:
        """Call each time that the broker is reached anew."""
        if self._sparkplug:
            self._sparkplug.forget_births()

    def opened(self, port: str, now: float) -> None:
        """Call each time a port is opened, because the first bytes may be the end of a line."""
        (self._ports.get(port) or self._new_port(port))[1].opened(now)

    def serial(self, port: str, chunk: bytes, arrival: float) -> None:
        """Lines may be split between chunks anywhere."""
        stream, splitter, parser, gate = self._ports.get(port) or self._new_port(port)
        router = self._router
        if port in self._samples:
            for fields in self._samples[port].add(splitter.split(chunk, arrival)):
                self.fields(port, fields, arrival)
            return
        for line in filter(None, splitter.split(chunk, arrival)):
            try:
                if len(line) >= 2 * FEWEST and self._long_message(stream, line, arrival) is not None:
                    continue
                records = parser.parse(line, arrival)
                if parser.kind == "structured" or not records:
                    router.take_all(stream, records, arrival)
                    continue
                gate.lines += 1
                leaves, _, stamp = record = records[0]
                if tuple(leaves) not in gate.trusted:
                    admitted = gate.admit(record, parser.kind == "columns", arrival)
                    stream.unwatched = dict.fromkeys(gate.counters, COUNTER)
                    alone = not stream.shapes  # if later lines were already taken, these cannot keep their times
                    for record, then in admitted:
                        router.take(stream, record, then if alone else arrival)
                elif stamp is None and all_plain(leaves):
                    router.take_numbers(stream, leaves, arrival)
                else:
                    router.take(stream, record, arrival)
            except Dropped as error:
                self._on_drop(port, str(error))
            except NotText:
                self._on_drop(port, NOISE)

    def drain(self) -> list[Readings]:
        """The readings since the last call: one Readings for each sensor that sent any."""
        pending = self._router.pending
        readings = collect(pending)
        self._late += [collect_late(sensor) for sensor in pending if sensor.late]
        pending.clear()
        return readings

    def drain_late(self) -> list[Readings]:
        """Call after `drain`. Readings older than ones already handed over belong in history, but are not scored."""
        late, self._late = self._late, []
        return late

    def drain_deaths(self) -> list[str]:
        """The sensors that have said that they are gone."""
        deaths, self._deaths = self._deaths, []
        return deaths

    def drain_left_out(self) -> set[tuple[str, str]]:
        """Sensors and their channels that have given readings, but that are not watched from now on."""
        left_out, self._router.left_out = self._router.left_out, set()
        return left_out

    def drain_requests(self) -> list[tuple[str, bytes]]:
        """Topics and payloads to publish, so that devices say what their messages mean."""
        if not self._sparkplug:
            return []
        requests, self._sparkplug.requests = self._sparkplug.requests, []
        return requests

    def port_of(self, sensor: str) -> str | None:
        known = self._router.sensors.get(sensor)
        if known and known.channels:
            return known.port
        ports = (*self._ports, *self._polled)
        return next((port for port in ports if destination(port, self._router.settings).sensor == sensor), None)

    def resume(self, sensor: str, channels: Iterable[str], last_time: float | None) -> None:
        """Go on from an earlier run: these channels hold numbers, and readings before this time are late."""
        known = self._router.sensor(sensor)
        known.numeric.update(channels)
        known.count = _ESTABLISHED
        known.last = known.resumed = -math.inf if last_time is None else last_time

    def forget(self, sensor: str) -> None:
        self.notices.pop(sensor, None)
        if self._router.sensors.pop(sensor, None):
            self._router.drop_plans()

    def with_own_clocks(self) -> set[str]:
        return {name for name, sensor in self._router.sensors.items() if sensor.on_own_time}

    def shift_clock(self, seconds: float) -> None:
        """Adjust for a jump of the host's clock. Sensors that use their own clock are not affected."""
        for sensor in self._router.sensors.values():
            if not sensor.on_own_time:
                sensor.last += seconds
                sensor.resumed = -math.inf
                sensor.cleaner.restart_rates()

    def release(self) -> None:
        """At the end of the input, take the serial lines that were held back until their shape recurred."""
        for stream, _, _, gate in self._ports.values():
            for lines, seldom in gate.release():
                stream.unwatched |= dict.fromkeys(seldom, SELDOM)
                for record, arrival in lines:
                    try:
                        self._router.take(stream, record, arrival)
                    except Dropped as error:
                        self._on_drop(stream.name, str(error))

    def unwatched(self, sensor: str) -> dict[str, str]:
        """The sensor's unwatched channels, each with the reason."""
        known = self._router.sensors.get(sensor)
        return {name: channel.why for name, channel in known.channels.items() if channel.why} if known else {}

    def skipped(self) -> dict[str, str]:
        """The topics seen that never carry readings, each with the reason."""
        return {topic: stream.skip for topic, stream in self._topics.items() if stream.skip}

    def _long_message(self, stream: Stream, payload: bytes, arrival: float) -> bool | None:
        """None if it holds no waveform, and is an ordinary message."""
        if len(payload) > MAX_BLOCK:
            raise Dropped(BLOCK_TOO_LARGE if b"[" in payload[:4096] else TOO_LARGE)
        if (
            b"[" in payload
            and payload.count(b",") >= FEWEST - 1
            and payload.lstrip()[:1] in b"{["
            and b"\n{" not in payload
        ):
            document = load(payload)
            if axes := as_axes(document):
                return self._take_waveforms(stream, axes, ParsedRecord({}), arrival)
            if axes := take_waveforms(document):
                return self._take_waveforms(stream, axes, ParsedRecord(walk(document)), arrival)
        if len(payload) > MAX_PAYLOAD:
            raise Dropped(TOO_LARGE)
        return None

    def _take_waveforms(self, stream: Stream, axes: Axes, rest: ParsedRecord, arrival: float) -> bool:
        leaves = rest.leaves
        rate, device = take_rate(leaves), [leaves[name] for name in usual_device(leaves, stream.id_is_device)]
        found = self._gatherer.add((stream.name, *device), axes, rate, arrival)
        return found is not None and self._router.take(stream, rest._replace(leaves=leaves | found), arrival)

    def _sparkplug_message(self, topic: str, payload: bytes, arrival: float) -> bool:
        if len(payload) > MAX_BLOCK:
            raise Dropped(BLOCK_TOO_LARGE)
        if self._sparkplug is None:
            from oddwatch.decode.sparkplug import Sparkplug  # only a node that hears one pays for protobuf

            self._sparkplug = Sparkplug()
        origin, rows, dead = self._sparkplug.take(topic, payload, arrival)
        # A group may have other members, which are alive.
        places = [destination(one, self._router.settings) for one in dead]
        self._deaths = [*self._deaths, *(place.sensor for place in places if not place.member)][-MAX_TRACKED:]
        stream, taken = self._topics.get(origin) or self._new_topic(origin), False
        for fields, time in rows:
            axes = take_waveforms(fields)
            record = ParsedRecord(walk(fields), (), time)
            taken |= (
                self._take_waveforms(stream, axes, record, arrival)
                if axes
                else self._router.take(stream, record, arrival)
            )
        return taken

    def _other_message(self, stream: Stream, payload: bytes, arrival: float) -> bool:
        payload = payload.removeprefix(b"\xef\xbb\xbf").strip(b" \t\r\n\x00")  # C code often sends its string's NUL
        if payload.startswith((b'"', b"[{", b"[\n", b"[\r", b"[ {")) or (payload[:1] == b"{" and b"\n{" not in payload):
            return self._router.take_all(stream, from_json(load(payload), arrival), arrival)
        try:
            if math.isfinite(value := float(payload)):
                return self._router.take_numbers(stream, {BARE: value}, arrival)
        except ValueError:
            pass
        if stream.vendor and (separator := stream.vendor.separator) and separator.encode() in payload:
            cells = as_text(payload).split(separator)
            return self._router.take(stream, ParsedRecord({str(i): cell for i, cell in enumerate(cells)}), arrival)
        parser = LineParser()
        records: list[ParsedRecord] = [
            record for line in payload.splitlines() for record in parser.parse(line, arrival)
        ]
        return self._router.take_all(stream, records, arrival)

    def _new_topic(self, topic: str) -> Stream:
        if len(topic) > MAX_NAME:
            raise Dropped(LONG_NAME)
        if len(self._topics) >= 4 * MAX_TRACKED:
            self._topics.clear()
        vendor = vendors.by_topic(topic)
        skip = vendors.look_up((vendor.skip if vendor else ()) + vendors.SKIP, topic)
        if skip and skip != vendors.OWN and destination(topic, self._router.settings).is_named:
            skip = None
        stream = self._topics[topic] = Stream(topic, vendor=vendor, skip=skip)
        stream.describes = skip != vendors.OWN and descriptions.TOPICS.fullmatch(topic) is not None
        return stream

    def _new_port(self, port: str) -> tuple[Stream, Splitter, LineParser, Gate]:
        where = destination(port, self._router.settings)

        def is_known(label: str) -> bool:
            channel, sensor = where.channel(label, None), self._router.sensors.get(where.sensor)
            return channel.configured or (sensor is not None and channel.name in sensor.numeric)

        drop = functools.partial(self._on_drop, port)
        self._ports[port] = Stream(port, is_port=True), Splitter(drop), LineParser(), Gate(drop, is_known)
        return self._ports[port]
