"""Draws the state of the nodes on a broker, for `oddwatch watch`."""

import threading
import time
from collections import deque
from datetime import datetime

import msgspec
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from oddwatch.common.text import printable
from oddwatch.mqtt.link import Link, Message
from oddwatch.protocol import topics
from oddwatch.protocol.alerts import Alert, SensorStatus
from oddwatch.protocol.status import Status

MOST_TOPICS = 20_000
LARGEST_MESSAGE = 65_536
LONGEST_TEXT = 300
RECENT_ALERTS = 5


def plain(text: object, style: str = "") -> Text:
    """Safe to display: Rich reads no markup in a Text, and `printable` escapes terminal codes."""
    return Text(printable(str(text)[:LONGEST_TEXT]), style)


class Overview:
    """`take` runs in the link's thread."""

    def __init__(self, node: str = "+") -> None:
        self.filters = (topics.status(node), topics.sensor_states(node), topics.alerts(node))
        self.last_replay = time.monotonic()
        self.skipped = 0
        self._retained: dict[str, Status | SensorStatus] = {}
        self._alerts: deque[Alert] = deque(maxlen=RECENT_ALERTS)
        self._lock = threading.Lock()

    def reset(self) -> None:
        """Forget the retained messages. The broker sends the current ones again on reconnecting."""
        with self._lock:
            self._retained.clear()

    def take(self, message: Message) -> None:
        if not any(topics.matches(wanted, message.topic) for wanted in self.filters):
            return  # amqtt also replays what other clients subscribed to
        with self._lock:
            if message.retained:
                self.last_replay = time.monotonic()
            try:
                self._store(message.topic, message.payload)
            except (ValueError, RecursionError):
                self.skipped += 1

    def _store(self, topic: str, payload: bytes) -> None:
        node = topics.node_of(topic)
        if not payload:
            self._retained.pop(topic, None)
        elif len(payload) > LARGEST_MESSAGE or (len(self._retained) >= MOST_TOPICS and topic not in self._retained):
            self.skipped += 1
        elif topic == topics.status(node):
            self._retained[topic] = msgspec.json.decode(payload, type=Status)
        elif topic != topics.alerts(node):
            self._retained[topic] = msgspec.json.decode(payload, type=SensorStatus)
        elif (alert := msgspec.json.decode(payload, type=Alert)) not in self._alerts:
            self._alerts.append(alert)

    def render(self, link: Link, rows: int | None = None) -> RenderableType:
        """Problems come first, so that they fit on the screen however many sensors there are."""
        with self._lock:
            known = [(topics.node_of(topic), body) for topic, body in self._retained.items()]
            alerts = list(self._alerts)
        nodes = {node: body for node, body in known if isinstance(body, Status)}
        sensors = [(node, body) for node, body in known if isinstance(body, SensorStatus)]
        sensors.sort(key=lambda pair: (not pair[1].incidents, pair[0], pair[1].sensor))

        warnings = [link.problem, *list(link.denied.values())]
        if self.skipped:
            warnings.append(f"Skipped {self.skipped} messages that were unreadable or past the limits.")
        if not known and not link.problem:
            warnings.append(f"No node has reported to {link.broker}. Start one with `oddwatch run --broker`.")
        parts: list[RenderableType] = [plain(warning, "yellow") for warning in warnings if warning]
        if nodes:
            parts += [_nodes(nodes), ""]
        if alerts:
            parts += [_alerts(alerts), ""]
        if sensors:
            parts.append(_sensors(sensors[:rows], nodes))
        return Group(*parts)


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def _clock(moment: datetime | None) -> str:
    if moment is None:
        return "-"
    try:
        local = moment.astimezone()
    except (ValueError, OverflowError):  # a date out of range
        return "?"
    return f"{local:%H:%M:%S}" if local.date() == datetime.now().date() else f"{local:%Y-%m-%d %H:%M}"


def _nodes(nodes: dict[str, Status]) -> Table:
    table = _table("node", "state", "sensors", "incidents", "readings", "dropped", "bundle")
    for node, status in sorted(nodes.items(), key=lambda pair: (pair[1].online, pair[0])):
        if not status.online:
            table.add_row(plain(node), plain("offline", "bold red"))
            continue
        notes = [*status.problems, *([f"rolled back: {status.rolled_back}"] if status.rolled_back else [])]
        state = Text("\n").join([plain("online", "green"), *(plain(note, "yellow") for note in notes)])
        counts = (status.sensors, status.incidents, status.readings, status.dropped)
        table.add_row(plain(node), state, *(plain(f"{count:,}") for count in counts), plain(status.bundle or "none"))
    return table


def _alerts(alerts: list[Alert]) -> Table:
    table = _table("time", "node", "alert", "")
    for alert in alerts:
        state = plain(alert.state, "green" if alert.state == "cleared" else "red")
        table.add_row(_clock(alert.time), plain(alert.node), state, plain(alert.message))
    return table


def _sensors(sensors: list[tuple[str, SensorStatus]], nodes: dict[str, Status]) -> Table:
    table = _table("node", "sensor", "as of", "state")
    for node, sensor in sensors:
        lines = [plain(f"{alert.message} ({alert.id})", "bold red") for alert in sensor.incidents]
        if node not in nodes or not nodes[node].online:
            lines.append(plain("not watched: its node is offline", "yellow"))
        elif sensor.snoozed_until:
            lines.append(plain(f"snoozed until {_clock(sensor.snoozed_until)}", "yellow"))
        elif sensor.learning < 1:
            lines.append(plain(f"learning, {sensor.learning:.0%}", "cyan"))
        elif not lines:
            lines.append(plain("normal", "green"))
        lines += [plain(notice, "yellow") for notice in sensor.notices]
        table.add_row(plain(node), plain(sensor.sensor), _clock(sensor.last_time), Text("\n").join(lines))
    return table
