"""`BulkClient` relies on private names of paho's. These tests fail if paho stops using one."""

import pytest
from paho.mqtt import publish
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from oddwatch.config.settings import BrokerConfig
from oddwatch.decode.limits import MAX_BLOCK
from oddwatch.mqtt.bulk_client import LONGEST_PACKET
from oddwatch.mqtt.link import Link
from oddwatch.sources.mqtt import MqttSource
from support.waiting import wait_for


@pytest.fixture
def source(broker):
    source = MqttSource(BrokerConfig(url=broker.url), ("plant/#",), lambda: None)
    source.thread.start()
    wait_for(lambda: source.read(0.0) or source.up)
    yield source
    source.thread.stop()
    source.close()


def received(source, payloads):
    with Link(source.broker) as link:
        for payload in payloads:
            link.publish("plant/pump", payload)
        wait_for(lambda: source.read(0.0) or len(source.backlog.messages) == len(payloads))
    return [payload for _, payload, _, _ in source.backlog.messages]


def test_the_socket_is_read_through_our_buffer(source):
    payloads = [b"%d" % number for number in range(100)]
    assert received(source, payloads) == payloads
    assert source.client.bytes_read > sum(map(len, payloads))


def test_a_message_s_properties_are_not_taken_for_its_payload(source):
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "x" * 300)
    message = {"topic": "plant/pump", "payload": b"21.5", "qos": 1, "properties": properties}
    publish.multiple([message], source.broker.host, source.broker.port, protocol=MQTTProtocolVersion.MQTTv5)
    wait_for(lambda: source.read(0.0) or source.backlog.messages)
    assert source.backlog.messages[0][:2] == ("plant/pump", b"21.5")


def test_only_the_start_of_a_huge_message_is_kept_and_the_next_arrives_whole(source):
    huge, following = received(source, [b"1" * 3_000_000, b"21.5"])
    assert MAX_BLOCK < len(huge) < 2 * LONGEST_PACKET
    assert following == b"21.5"
