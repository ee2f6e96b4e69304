"""Republishes serial readings over MQTT, so that no other program needs to open the port."""

import math

import msgspec

from oddwatch.common.readings import Readings
from oddwatch.mqtt.link import Link
from oddwatch.protocol import topics
from oddwatch.protocol.alerts import moment
from oddwatch.protocol.status import Reading


def republish(link: Link, node: str, readings: Readings) -> None:
    """Live data at QoS 0: what the broker misses while it is away is not sent later."""
    topic = topics.readings(node, readings.sensor)
    for time, row in zip(readings.times.tolist(), readings.values.tolist(), strict=True):
        values = {
            channel: value if math.isfinite(value) else None
            for channel, value in zip(readings.channels, row, strict=True)
            if not math.isnan(value)
        }
        if not link.publish(topic, msgspec.json.encode(Reading(readings.sensor, moment(time), values)), qos=0):
            return
