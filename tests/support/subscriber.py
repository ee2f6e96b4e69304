"""An MQTT client that keeps all it hears, and can publish."""

import json
import threading
import time
import uuid
from typing import NamedTuple

import paho.mqtt.client as mqtt

from support.waiting import PATIENCE, wait_for


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool
    qos: int
    arrived: float  # time.monotonic()


class Subscriber:
    """Subscribed once it is constructed. Its session is persistent, and it reconnects after a broker restart."""

    def __init__(self, broker, *filters, username=None, password=None, tls=None):
        self.filters = filters or ("oddwatch/#",)
        self.messages = []
        self._subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, uuid.uuid4().hex[:20], clean_session=False)
        self.client.on_connect = lambda client, *_: client.subscribe([(each, 1) for each in self.filters])
        self.client.on_subscribe = lambda *_: self._subscribed.set()
        self.client.on_disconnect = lambda *_: self._subscribed.clear()
        self.client.on_message = self._keep
        self.client.reconnect_delay_set(0.05, 0.2)
        if username:
            self.client.username_pw_set(username, password)
        if tls:
            self.client.tls_set(**tls)
        self.client.connect(broker.host, broker.port)
        self.client.loop_start()
        self.wait_until_subscribed()

    def _keep(self, client, userdata, message):
        self.messages.append(Message(message.topic, message.payload, message.retain, message.qos, time.monotonic()))

    def wait_until_subscribed(self):
        wait_for(self._subscribed.is_set, "the subscription")

    def publish(self, topic, payload, qos=1, retain=False, wait=True):
        """A dict or list is sent as JSON. Pass `wait=False` when sending many."""
        body = json.dumps(payload) if isinstance(payload, dict | list) else payload
        sent = self.client.publish(topic, body, qos, retain)
        if wait:
            sent.wait_for_publish(PATIENCE)

    def on(self, topic_filter):
        return [message for message in list(self.messages) if mqtt.topic_matches_sub(topic_filter, message.topic)]

    def json(self, topic_filter):
        return [json.loads(message.payload) for message in self.on(topic_filter) if message.payload]

    def latest(self, topic_filter):
        """The last message as JSON; None if there is none or it was deleted."""
        messages = self.on(topic_filter)
        return json.loads(messages[-1].payload) if messages and messages[-1].payload else None

    def alerts(self, **fields):
        """The alerts so far that have these values, duplicates included."""
        return [alert for alert in self.json("oddwatch/+/alerts") if fields.items() <= alert.items()]

    def wait_for_alert(self, timeout=PATIENCE, **fields):
        return wait_for(lambda: self.alerts(**fields), lambda: f"an alert with {fields}: {self.alerts()}", timeout)[0]

    def wait_for_json(self, topic_filter, where=lambda body: True, timeout=PATIENCE):
        """The first message, past or to come, that satisfies `where`."""
        return wait_for(
            lambda: [body for body in self.json(topic_filter) if where(body)],
            lambda: f"a fitting message on {topic_filter}; the last was {self.latest(topic_filter)}",
            timeout,
        )[0]

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
