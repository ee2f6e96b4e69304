"""docs/asyncapi.json against the message types, and against all that a real node says and hears."""

import json
import re

import jsonschema
import pytest

from oddwatch.protocol import asyncapi
from oddwatch_sim.firmware import Board
from oddwatch_sim.links import SerialLink
from oddwatch_sim.simulation import Simulation
from support.docs import DOCS, code_block
from support.fleet import tuned
from support.processes import run
from support.waiting import wait_for

DOCUMENT = json.loads((DOCS / "asyncapi.json").read_text())


def channel_of(topic):
    (name,) = [
        name
        for name, channel in DOCUMENT["channels"].items()
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", channel["address"]), topic)
    ]
    return name


def validate(schema, body):
    jsonschema.Draft7Validator({"allOf": [schema], "components": DOCUMENT["components"]}).validate(body)


def payload_schema(name):
    return DOCUMENT["channels"][name]["messages"][name]["payload"]


def test_the_document_is_up_to_date():
    assert json.loads(json.dumps(asyncapi.document())) == DOCUMENT, (
        "run: python -m oddwatch.protocol.asyncapi > docs/asyncapi.json"
    )


@pytest.mark.parametrize("change", [{"state": "odd"}, {"expected": [1, "2"]}, {"channels": None}])
def test_the_document_accepts_the_manuals_alert_and_refuses_a_wrong_one(change):
    alert = json.loads(code_block("alerts.md", "json"))
    validate(payload_schema("alerts"), alert)
    with pytest.raises(jsonschema.ValidationError):
        validate(payload_schema("alerts"), alert | change)


def test_real_traffic_uses_every_channel_and_matches_it(tmp_path, make_broker, subscribe, start_agent, cleanup):
    broker = make_broker("")  # Mosquitto, which keeps the QoS of each message
    subscriber = subscribe(broker)
    link, key = SerialLink(tmp_path / "tty"), tmp_path / "site.key"
    cleanup.callback(link.unplug)
    (tmp_path / "config.toml").write_text(
        f'[[serial]]\nport = "{link.path}"\nrepublish = true\n'
        f'[sensors."pump #1"]\nfrom = "{link.path}"\n[sensors."pump #1".channels.flow]\nmin = 15\n'
    )
    public = run("oddwatch-export", "keygen", key).stdout.strip()
    agent = start_agent("-c", tmp_path / "config.toml", "--broker", broker.url, "--trust", public)
    agent.wait_for_status(subscriber)
    link.wait_for_reader()
    Board(Simulation("pump", ["failed_read:current@50s+5s", "blockage@100s+30s"]), link).play(50)
    alert = subscriber.wait_for_alert(state="raised")
    subscriber.publish("oddwatch/pi/feedback", {"action": "confirm", "id": alert["id"]})
    subscriber.wait_for_alert(state="cleared")

    (tmp_path / "tuned.bundle").write_bytes(tuned())
    remote = "--broker", broker.url, "--node", "pi", "--key", key, "--workspace", tmp_path / "workspace"
    for words in (["push", tmp_path / "tuned.bundle"], ["pull"], ["rollback"]):
        result = run("oddwatch-export", *words, *remote)
        assert result.returncode == 0, result.stderr
    agent.kill()
    wait_for(lambda: not subscriber.latest(agent.status_topic)["online"])

    assert {channel_of(message.topic) for message in subscriber.messages} == DOCUMENT["channels"].keys()
    for message in subscriber.messages:
        name = channel_of(message.topic)
        assert message.qos == DOCUMENT["operations"][name]["bindings"]["mqtt"]["qos"], name
        if name == "orders":
            validate({"$ref": "#/components/schemas/Order"}, json.loads(message.payload[64:]))
        elif payload_schema(name).get("format") != "binary":
            validate(payload_schema(name), json.loads(message.payload))

    late = subscribe(broker)
    late.publish("oddwatch/pi/alerts", alert)  # it comes after all that was retained
    late.wait_for_alert()
    retained = {name for name, each in DOCUMENT["operations"].items() if each["bindings"]["mqtt"]["retain"]}
    assert {channel_of(message.topic) for message in late.messages if message.retain} == retained
