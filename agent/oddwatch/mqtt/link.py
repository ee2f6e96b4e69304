"""A connection to the broker that runs in its own thread and reconnects by itself."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from oddwatch.common.errors import OddwatchError
from oddwatch.common.worker import Worker
from oddwatch.config.settings import BrokerConfig
from oddwatch.mqtt.connect import LARGEST_PACKET, LONGEST_PAUSE, PATIENCE, Limits, Will, connect, subscribe

log = logging.getLogger(__name__)

MOST_UNSENT = 10_000
SHORT_LIVED = 10.0
PACKET_HEADER = 10  # bytes at most, beside the topic and the payload


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


class Link:
    """The callbacks run in the link's thread. Nothing is queued while it is down: resend from `on_connect`.

    `with Link(...) as link:` connects or raises OddwatchError. `start()` keeps trying for ever.
    """

    def __init__(
        self,
        broker: BrokerConfig,
        filters: Iterable[str] = (),
        on_message: Callable[[Message], object] = lambda message: None,
        on_connect: Callable[[], object] = lambda: None,
        *,
        client_id: str = "",
        will: Will | None = None,
    ) -> None:
        self.broker = broker
        self.filters = tuple(filters)
        self.connected = False  # and subscribed
        self.connections = 0
        self.limits = Limits()
        self.problem: str | None = None  # why it is not connected
        self.denied: dict[str, str] = {}  # topic or filter -> the broker's refusal and the next step
        self.thread = Worker("the broker link", self._keep_up)
        self._on_message = on_message
        self._on_connect = on_connect
        self._identity = client_id, will
        self._client: Client | None = None
        self._unanswered: dict[int, tuple[str, Callable[[bool], object] | None]] = {}
        self._early: dict[int, ReasonCode] = {}
        self._lock = threading.Lock()
        self._tried = threading.Event()

    def start(self) -> None:
        self.thread.start()

    def __enter__(self) -> Self:
        self.start()
        self._tried.wait(6 * PATIENCE)
        if not self.connected:
            self.close()
            raise OddwatchError(self.problem or f"{self.broker} does not answer. Check the broker.")
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def unsent(self) -> int:
        return len(self._unanswered)

    def fits(self, topic: str, payload: bytes) -> bool:
        return PACKET_HEADER + len(topic.encode()) + len(payload) <= self.limits.packet

    def publish(
        self,
        topic: str,
        payload: bytes,
        *,
        qos: int = 1,
        retain: bool = False,
        done: Callable[[bool], object] | None = None,
    ) -> bool:
        """False if it cannot be sent now. `done` gets whether the broker accepted it, unless the link drops first."""
        client, unanswered, early = self._client, self._unanswered, self._early
        if client is None or not self.connected or len(unanswered) >= MOST_UNSENT:
            return False
        if not self.fits(topic, payload):
            self._deny(
                topic,
                f"A message on {topic} is over the {self.limits.packet} bytes that {self.broker} takes. Raise that.",
            )
            return False
        sent = client.publish(topic, payload, min(qos, self.limits.qos), retain and self.limits.retain)
        # The answer can come before this line. Holding the lock around publish() would deadlock with paho's own.
        with self._lock:
            reason = early.pop(sent.mid, None)
            if reason is None:
                unanswered[sent.mid] = topic, done
        if reason is not None:
            self._settle(topic, done, reason)
        return not sent.rc

    def flush(self, seconds: float = PATIENCE) -> bool:
        """Wait until the broker has answered all that was published."""
        deadline = time.monotonic() + seconds
        while self.connected and self._unanswered and time.monotonic() < deadline:
            time.sleep(0.005)
        return self.connected and not self._unanswered

    def close(self) -> None:
        self.flush(2.0)
        self.thread.stop()
        if client := self._client:
            client.disconnect()  # wakes the thread
            self.thread.join(2.0)

    def _keep_up(self) -> None:
        pause, short_lives = 0.1, 0
        while self.thread.goes_on():
            try:
                client, self.limits = connect(self.broker, Client, *self._identity, MaximumPacketSize=LARGEST_PACKET)
            except OddwatchError as error:
                self.problem = str(error)
            else:
                began = time.monotonic()
                self._serve(client)
                short_lives = short_lives + 1 if time.monotonic() - began < SHORT_LIVED else 0
                pause = pause if short_lives else 0.1
                self.problem = f"The connection to {self.broker} was lost. Trying again."
                if short_lives >= 3:
                    self.problem = (
                        f"{self.broker} keeps dropping the connection. A copy of this node may be running (give it "
                        "another --node name), or the broker's message size limit is too low. Its log says which."
                    )
            self._tried.set()
            self.thread.pause(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _serve(self, client: Client) -> None:
        """Each connection has a new client, so that paho never resends what the caller resends too."""
        unanswered = self._unanswered = {}
        early = self._early = {}

        def on_publish(_client: Client, _data: Any, mid: int, reason: ReasonCode, _properties: Any) -> None:
            with self._lock:
                waiting = unanswered.get(mid)
                if waiting is None:
                    early[mid] = reason
            if waiting:
                self._settle(*waiting, reason)
                del unanswered[mid]

        def on_message(_client: Client, _data: Any, message: MQTTMessage) -> None:
            self._on_message(Message(message.topic, bytes(message.payload), message.retain))

        def on_subscribe(_client: Client, _data: Any, mid: int, reasons: list[ReasonCode], _properties: Any) -> None:
            for topic_filter, reason in zip(asked.pop(mid, ()), reasons, strict=False):
                self._note("Reading", topic_filter, reason)
            if not asked:
                self._ready()

        client.on_publish, client.on_message, client.on_subscribe = on_publish, on_message, on_subscribe
        self._client = client
        asked = subscribe(client, self.filters, 1)
        # We run the network loop instead of loop_start(), so that we notice when it ends, whatever the cause.
        client.on_socket_register_write = lambda *_: None  # keeps other threads from writing to the socket
        try:
            client.loop(0)
            if not self.filters:
                self._ready()
            while self.thread.goes_on() and not client.loop(5.0):
                pass
        except Exception:
            log.exception("The connection to %s failed; starting a new one.", self.broker)
        self.connected = False
        client.disconnect()
        client.loop_write()
        self._client = None

    def _ready(self) -> None:
        self.connections += 1
        self.connected, self.problem = True, None
        self._on_connect()
        self._tried.set()

    def _settle(self, topic: str, done: Callable[[bool], object] | None, reason: ReasonCode) -> None:
        self._note("Publishing to", topic, reason)
        if done:
            done(not reason.is_failure)

    def _note(self, action: str, topic: str, reason: ReasonCode) -> None:
        if not reason.is_failure:
            self.denied.pop(topic, None)
        else:
            self._deny(topic, f"{action} {topic} is denied by {self.broker} ({reason}). Allow it in the broker's ACL.")

    def _deny(self, topic: str, problem: str) -> None:
        if len(self.denied) < 100:
            self.denied[topic] = problem
