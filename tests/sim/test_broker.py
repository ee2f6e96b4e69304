import pytest
from paho.mqtt.client import Client, MQTTv311

from oddwatch.config.settings import BrokerConfig
from oddwatch.mqtt.connect import connect
from support.programs import needs_module
from support.waiting import wait_for


@pytest.fixture
def embedded(make_broker, monkeypatch):
    needs_module("amqtt")
    monkeypatch.setenv("PATH", "")
    return make_broker()


def test_the_embedded_broker_retains_and_comes_back_on_its_port(embedded, subscribe):
    early = subscribe(embedded, "a/#")
    early.publish("a/kept", {"n": 1}, retain=True)
    assert subscribe(embedded, "a/#").wait_for_json("a/kept") == {"n": 1}

    embedded.stop()
    wait_for(lambda: not early.client.is_connected())
    embedded.start()
    early.wait_until_subscribed()
    early.publish("a/new", {"n": 2})
    assert early.wait_for_json("a/new") == {"n": 2}


def test_the_embedded_broker_turns_mqtt_5_away_rather_than_ignoring_it(embedded):
    client, _ = connect(BrokerConfig(url=embedded.url), Client)
    assert client.protocol == MQTTv311
    client.disconnect()
