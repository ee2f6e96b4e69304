"""What a device says of its fields overrules their names."""

import json

import pytest

from oddwatch.decode.settings import ChannelSettings, SensorSettings
from support.decoding import Probe

EXPOSES = [
    {
        "type": "climate",
        "features": [{"property": "local_temperature", "access": 5}, {"property": "frost", "access": 7}],
    },
    {"property": "target_distance", "access": 1},
    {"property": "energy", "access": 1},
    {"property": "noise", "access": 1, "category": "diagnostic"},
]
DEVICES = json.dumps(
    [
        {"friendly_name": "Coordinator", "definition": None},
        {"friendly_name": "hall/valve", "definition": {"exposes": EXPOSES}},
    ]
)
STATE = '{"local_temperature": 18.5, "frost": 5, "target_distance": 2.5, "energy": 71.2, "noise": 3}'


def test_zigbee2mqtt_says_which_fields_are_settings():
    probe = Probe().send("zigbee2mqtt/bridge/devices", DEVICES, retained=True)
    assert probe.send("zigbee2mqtt/hall/valve", STATE).values() == [{"local_temperature": 18.5, "target_distance": 2.5}]


def test_the_config_overrules_the_device():
    sensors = {"zigbee2mqtt/hall/valve": SensorSettings(channels={"frost": ChannelSettings(watch=True)})}
    probe = Probe(sensors).send("zigbee2mqtt/bridge/devices", DEVICES, retained=True)
    assert probe.send("zigbee2mqtt/hall/valve", STATE).values()[0]["frost"] == 5


def test_a_channel_that_a_late_description_rules_out_is_reported():
    probe = Probe().send("zigbee2mqtt/hall/valve", STATE).send("zigbee2mqtt/bridge/devices", DEVICES)
    probe.send("zigbee2mqtt/hall/valve", STATE)
    assert {channel for _, channel in probe.decoder.drain_left_out()} == {"frost", "noise"}


@pytest.mark.parametrize(
    ("component", "config"),
    [
        ("sensor", {"state_topic": "well/data", "value_template": "{{ value_json.pump.a }}", "state_class": "total"}),
        (
            "sensor",
            {"~": "well", "stat_t": "~/data", "val_tpl": "{{value_json['pump']['a']|int}}", "ent_cat": "diagnostic"},
        ),
        ("number", {"state_topic": "well/data", "value_template": "{{ value_json.pump.a }}"}),
    ],
)
def test_home_assistant_discovery_says_what_is_no_measurement(component, config):
    probe = Probe().send(f"homeassistant/{component}/well/a/config", json.dumps(config), retained=True)
    assert probe.send("well/data", '{"pump": {"a": 1, "b": 2}}').values() == [{"pump.b": 2}]


@pytest.mark.parametrize("payload", ["", "[1]", '{"a": ', "[" * 5000, b"\xff", '{"state_topic": [], "ent_cat": {}}'])
@pytest.mark.parametrize("topic", ["zigbee2mqtt/bridge/devices", "homeassistant/sensor/a/config"])
def test_a_broken_description_changes_nothing(topic, payload):
    assert Probe().send(topic, payload).send("zigbee2mqtt/a", '{"frost": 5}').values() == [{"frost": 5}]


def test_a_transmission_that_is_heard_three_times_is_one_reading():
    probe = Probe()
    for second in (0, 0, 0, 1, 1, 1):
        message = {"time": f"2026-03-14 08:00:0{second}", "model": "Nexus-TH", "id": 7, "temperature_C": 20.0}
        probe.send("rtl_433/pi/events", json.dumps(message))
    assert len(probe.rows()) == 2
