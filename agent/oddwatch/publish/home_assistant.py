"""Home Assistant discovery: a device for each sensor, whose entities read the sensor's retained state."""

import hashlib
import random
import re
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from oddwatch.common.text import printable
from oddwatch.mqtt.link import Message
from oddwatch.protocol import topics
from oddwatch.protocol.alerts import Action, Feedback
from oddwatch.publish.per_sensor import PerSensor
from oddwatch.services.interface import Host

SEEN = "home assistant seen"  # a key in the store, since Home Assistant announces itself only as it connects

BUTTONS: dict[Action, tuple[str, str]] = {
    "confirm": ("Confirm fault", "mdi:check"),
    "false_alarm": ("False alarm", "mdi:close"),
    "new_normal": ("Accept as normal", "mdi:swap-vertical"),
    "snooze": ("Snooze for an hour", "mdi:bell-sleep"),
}

# Home Assistant refuses a state of more than 255 characters.
EXPLANATION = (
    "{{ (value_json.incidents | map(attribute='message') | join('; ')"
    " or ('Snoozed' if value_json.snoozed_until else 'Learning' if value_json.learning < 1 else 'Normal'))"
    " | truncate(255, true, '…', 0) }}"
)

# Sensors' own text is never part of a template: it reaches them only as data.
ENTITIES: dict[str, dict[str, Any]] = {
    "problem": {
        "platform": "binary_sensor",
        "device_class": "problem",
        "value_template": "{{ 'ON' if value_json.incidents else 'OFF' }}",
        "json_attributes_template": "{{ {'incidents': value_json.incidents, 'notices': value_json.notices} | tojson }}",
    },
    "explanation": {"platform": "sensor", "name": "Explanation", "icon": "mdi:text", "value_template": EXPLANATION},
    "learning": {
        "platform": "sensor",
        "name": "Learning",
        "icon": "mdi:school",
        "entity_category": "diagnostic",
        "unit_of_measurement": "%",
        "value_template": "{{ (100 * value_json.learning) | int }}",
    },
}


def identifier(name: str) -> str:
    """The name in the characters that Home Assistant allows. A hash keeps different names different."""
    if re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) and "--" not in name:
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{re.sub('[^a-zA-Z0-9]+', '_', name)[:40]}--{digest}"


def discovery(node: str, sensor: str) -> dict[str, Any]:
    device = f"oddwatch/{identifier(node)}/{identifier(sensor)}"
    state_topic = topics.sensor_state(node, sensor)
    components = {key: entity | {"state_topic": state_topic} for key, entity in ENTITIES.items()}
    components["problem"]["json_attributes_topic"] = state_topic
    for action, (name, icon) in BUTTONS.items():
        components[action] = {
            "platform": "button",
            "name": name,
            "icon": icon,
            "command_topic": topics.feedback(node),
            "payload_press": msgspec.json.encode(Feedback(action=action, sensor=sensor)).decode(),
        }
    return {
        "device": {"identifiers": [device], "name": printable(sensor), "manufacturer": "oddwatch", "model": node},
        "origin": {"name": "oddwatch"},
        "availability_topic": topics.status(node),
        "availability_template": "{{ 'online' if value_json.online else 'offline' }}",
        "qos": 1,
        "components": {key: entity | {"unique_id": f"{device}/{key}"} for key, entity in components.items()},
    }


class HomeAssistant(PerSensor):
    """With `discovery` unset, it starts when Home Assistant first announces itself."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.setting = host.config.home_assistant.discovery
        self._birth_topic = f"{host.config.home_assistant.prefix}/status"
        self._devices = f"{host.config.home_assistant.prefix}/device/oddwatch-{identifier(host.config.node)}"
        self._quiet_until = 0.0

    @property
    def active(self) -> bool:
        return self.host.store.get(SEEN) is not None if self.setting is None else self.setting

    def filters(self) -> Iterable[str]:
        return [] if self.setting is False else [self._birth_topic, f"{self._devices}/+/config"]

    def topic(self, sensor: str) -> str:
        return f"{self._devices}/{identifier(sensor)}/config"

    def payload(self, sensor: str) -> bytes:
        return msgspec.json.encode(discovery(self.host.config.node, sensor))

    def on_message(self, message: Message) -> None:
        if message.topic != self._birth_topic:
            super().on_message(message)
        elif message.payload == b"online":
            self.host.store.put(SEEN, b"yes")
            self.sent.clear()
            self._quiet_until = time.monotonic() + random.uniform(0, 2)  # spread the replies of all devices over time

    def on_forget(self, sensor: str) -> None:
        if self.active:
            super().on_forget(sensor)
            self.delete_left_overs()  # remove the entities before the state topic that they read

    def poll(self) -> None:
        if self.active and time.monotonic() >= self._quiet_until:
            super().poll()
