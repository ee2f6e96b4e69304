"""Brokers with limits, WebSockets, a second broker, sessions, and devices that must be asked."""

import json
import socket
import ssl
import subprocess
import threading
import time

import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import BrokerConfig, ReadingsBrokerConfig
from oddwatch.mqtt.link import Link
from oddwatch_sim.broker import free_port
from support import node
from support.programs import needs
from support.waiting import wait_for


def break_limit(subscriber, topic):
    subscriber.publish(topic, node.reading(150), qos=0)


def test_twenty_restarts_under_a_steady_stream_lose_no_reading_and_count_none_twice(
    make_broker, subscribe, start_agent
):
    broker = make_broker("")
    sender, done, sent = subscribe(broker), threading.Event(), []
    agent = start_agent("--broker", broker.url, "--topic", "room/#")
    agent.wait_for_output("is watching")

    def stream():
        while not done.wait(0.01):
            sent.append(len(sent))
            sender.publish("room/1", json.dumps({"level": sent[-1]}))

    (thread := threading.Thread(target=stream)).start()
    try:
        for _ in range(20):
            agent.restart().wait_for_output("is watching")
    finally:
        done.set()
        thread.join()
    node.wait_for_report(agent, lambda report: report["by_name"].get("room/1", {}).get("readings", 0) >= len(sent))
    agent.stop()
    assert [value for readings in node.history(agent) for value in readings.values[:, 0]] == sent


@pytest.mark.parametrize("limit", ["max_qos 0", "retain_available false", "max_packet_size 1024"])
def test_the_limits_that_a_broker_announces_are_kept(tmp_path, make_broker, subscribe, start_agent, limit):
    broker = make_broker(limit)
    subscriber = subscribe(broker)
    rooms = [f"room/{'far-' * 10}{number}" for number in range(30)]
    config = node.write_config(tmp_path, *rooms, settings="silent_after = 2")
    agent = start_agent("--broker", broker.url, "--topic", "room/#", "-c", config)
    agent.wait_for_status(subscriber)
    break_limit(subscriber, rooms[0])
    subscriber.wait_for_alert(kind="limit")
    subscriber.wait_for_alert(kind="silent")  # it names all that went silent together, which takes over 1024 bytes
    node.wait_for_report(agent, lambda report: report["outbox"] == 0)
    assert "was lost" not in agent.output


def test_readings_and_alerts_go_through_websockets(tmp_path, make_broker, subscribe, start_agent):
    port = free_port()
    subscriber = subscribe(make_broker(f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"))
    config = node.write_config(tmp_path, "room/1")
    start_agent("--broker", f"ws://127.0.0.1:{port}/mqtt", "--topic", "room/#", "-c", config).wait_for_status(
        subscriber
    )
    node.publish(subscriber, "room/1", 300)
    break_limit(subscriber, "room/1")
    assert subscriber.wait_for_alert(kind="limit")["sensor"] == "room/1"


def test_readings_come_from_one_broker_on_many_filters_and_alerts_go_to_another(
    tmp_path, make_broker, subscribe, start_agent
):
    home, far = make_broker(), make_broker()
    at_home, at_far = subscribe(home), subscribe(far)
    top = f'topics = {json.dumps([f"room/{n}" for n in range(20)])}\n[readings_broker]\nurl = "{far.url}"\n'
    start_agent("--broker", home.url, "-c", node.write_config(tmp_path, "room/19", top=top)).wait_for_status(at_home)
    break_limit(at_far, "room/19")
    at_home.wait_for_alert(kind="limit")
    assert at_far.messages == []


def test_the_second_broker_never_gets_the_first_one_s_password(monkeypatch):
    monkeypatch.setenv("ODDWATCH_PASSWORD", "hunter2")
    assert ReadingsBrokerConfig(url="mqtt://me@127.0.0.1").login() == ("me", None)


def test_a_victron_device_is_kept_publishing(broker, subscribe, start_rigged):
    device = subscribe(broker, "R/#")
    device.publish("N/c0619ab12345/system/0/Serial", '{"value": "c0619ab12345"}', retain=True)
    start_rigged("--broker", broker.url, "--topic", "N/#", constants={"sources.victron.EVERY": 0.5})
    wait_for(lambda: len(device.on("R/c0619ab12345/keepalive")) >= 2)
    first, second = device.on("R/c0619ab12345/keepalive")[:2]
    assert (first.payload, json.loads(second.payload)) == (b"", {"keepalive-options": ["suppress-republish"]})


def test_a_channel_that_its_device_calls_a_setting_is_let_go_with_its_incident(broker, subscriber, start_agent):
    agent = start_agent("--broker", broker.url, "--topic", "zigbee2mqtt/#")
    agent.wait_for_status(subscriber)
    for number in range(330):
        subscriber.publish("zigbee2mqtt/tank", node.reading(20 if number < 300 else 90, depth=number % 3))
    raised = subscriber.wait_for_alert(state="raised")
    tank = {"friendly_name": "tank", "definition": {"exposes": [{"property": "level", "access": 3}]}}
    subscriber.publish("zigbee2mqtt/bridge/devices", [tank])
    subscriber.publish("zigbee2mqtt/tank", node.reading(90, depth=1))
    assert "no longer watched" in subscriber.wait_for_alert(id=raised["id"], state="cleared")["message"]


def test_a_home_made_authority_passes_where_checking_is_strict_by_default(tmp_path, make_broker, monkeypatch):
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for words in (
        f"req -x509 {new_key} -subj /CN=home -keyout ca.key -out ca.crt",
        f"req -x509 {new_key} -subj /CN=other -keyout other.key -out other.crt",
        f"req {new_key} -subj /CN=localhost -keyout broker.key -out broker.csr",
        "x509 -req -in broker.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out broker.crt",
    ):
        subprocess.run([needs("openssl"), *words.split()], cwd=tmp_path, check=True, capture_output=True)
    broker = make_broker(f"certfile {tmp_path}/broker.crt\nkeyfile {tmp_path}/broker.key")
    lenient = ssl.create_default_context

    def as_python_3_13(**options):
        context = lenient(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def log_in(host, authority):
        with Link(BrokerConfig(url=f"mqtts://{host}:{broker.port}", ca_file=tmp_path / authority)) as link:
            return link.connected

    monkeypatch.setattr(ssl, "create_default_context", as_python_3_13)
    assert log_in("localhost", "ca.crt")
    for wrong in (("127.0.0.1", "ca.crt"), ("localhost", "other.crt")):
        with pytest.raises(OddwatchError, match="not accepted"):
            log_in(*wrong)


def test_a_serial_bridge_that_stalls_is_opened_again(start_rigged):
    with socket.create_server(("127.0.0.1", 0)) as bridge:
        bridge.settimeout(60)
        url = f"socket://127.0.0.1:{bridge.getsockname()[1]}"
        agent = start_rigged("--serial", url, constants={"sources.serial.STALLED_AFTER": 1.5})
        with bridge.accept()[0], bridge.accept()[0] as second:
            time.sleep(0.2)
            second.sendall(b"\n" + node.reading() + b"\n")
            node.wait_for_report(agent, lambda report: report["readings"] == 1)
