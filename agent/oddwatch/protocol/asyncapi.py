"""The MQTT interface as an AsyncAPI document. `python -m oddwatch.protocol.asyncapi` prints it."""

import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

import msgspec

from oddwatch.protocol import control, topics
from oddwatch.protocol.alerts import Alert, Feedback, SensorStatus
from oddwatch.protocol.status import Reading, Status


class Topic(NamedTuple):
    address: Callable[[str], str]  # from the node's name
    action: Literal["send", "receive"]  # as the node sees it
    body: Any  # the type of its JSON, or `bytes`
    description: str
    qos: int = 1
    retain: bool = False


PART = "8 bytes that name the whole, the offset as 4 big-endian bytes, then the data."

TOPICS = {
    "alerts": Topic(topics.alerts, "send", Alert, "An incident was raised, escalated or cleared."),
    "status": Topic(topics.status, "send", Status, "The node; also its last will.", retain=True),
    "sensorState": Topic(
        lambda node: topics.sensor_state(node, "{sensor}"),
        "send",
        SensorStatus,
        "What is wrong with a sensor now. An empty message deletes it.",
        retain=True,
    ),
    "readings": Topic(
        lambda node: topics.readings(node, "{sensor}"),
        "send",
        Reading,
        "A reading from a serial port that is set to republish.",
        qos=0,
    ),
    "feedback": Topic(topics.feedback, "receive", Feedback, "An operator's verdict. It needs no signature."),
    "feedbackResults": Topic(control.feedback_results, "send", control.FeedbackResult, "What came of feedback.", qos=0),
    "updates": Topic(control.updates, "send", control.Updates, "The node's bundle and its requests.", retain=True),
    "orders": Topic(control.orders, "receive", bytes, "A 64-byte Ed25519 signature, then an Order as JSON.", qos=0),
    "replies": Topic(control.replies, "send", control.Reply, "The answer to an order.", qos=0),
    "bundleParts": Topic(control.bundle_parts, "receive", bytes, f"A part of a bundle: {PART}", qos=0),
    "historyParts": Topic(control.history_parts, "send", bytes, f"A part of a page of history: {PART}", qos=0),
}

PARAMETERS = {
    "node": "The node's name.",
    "sensor": "The sensor's name, with / + # % $, spaces and control characters percent-encoded.",
}


def document() -> dict[str, Any]:
    bodies = [topic.body for topic in TOPICS.values()]
    payloads, schemas = msgspec.json.schema_components(
        [*bodies, control.Order], ref_template="#/components/schemas/{name}"
    )
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "oddwatch", "version": version("oddwatch"), "description": "What a node sends and receives."},
        "defaultContentType": "application/json",
        "channels": {name: _channel(name, payload) for name, payload in zip(TOPICS, payloads, strict=False)},
        "operations": {
            name: {
                "action": topic.action,
                "channel": {"$ref": f"#/channels/{name}"},
                "bindings": {"mqtt": {"qos": topic.qos, "retain": topic.retain, "bindingVersion": "0.2.0"}},
            }
            for name, topic in TOPICS.items()
        },
        "components": {"schemas": _draft_7(schemas)},
    }


def _channel(name: str, payload: dict[str, Any]) -> dict[str, Any]:
    topic = TOPICS[name]
    address = topic.address("{node}")
    binary = {"contentType": "application/octet-stream", "payload": {"type": "string", "format": "binary"}}
    return {
        "address": address,
        "description": topic.description,
        "parameters": {key: {"description": text} for key, text in PARAMETERS.items() if f"{{{key}}}" in address},
        "messages": {name: binary if topic.body is bytes else {"payload": payload}},
    }


def _draft_7(schema: Any) -> Any:
    """msgspec writes JSON Schema 2020-12 with OpenAPI's discriminator. AsyncAPI builds on draft 7."""
    if isinstance(schema, list):
        return [_draft_7(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _draft_7(value) for key, value in schema.items() if key != "discriminator"}
    if "prefixItems" in schema:
        schema["items"] = schema.pop("prefixItems")
    return schema


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document())) + b"\n")
