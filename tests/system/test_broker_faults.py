"""Brokers that are away, and brokers that deliver too much."""

import resource
import subprocess
import sys
import time

import psutil
import pytest

from support import node
from support.programs import needs

DAY = 86_400
ROOMS = ("room/1", "room/2", "room/3")


def test_a_week_without_the_broker_is_one_incident_and_loses_no_alert(
    tmp_path, make_broker, subscribe, start_rigged, port
):
    broker = make_broker(persistent=True)
    subscriber = subscribe(broker)
    broker.stop()
    config = node.write_config(tmp_path, "tank", settings=f'from = "{port.path}"\nsilent_after = 1e8')
    config.write_text(config.read_text() + "".join(f'[sensors."{room}"]\nsilent_after = 600\n' for room in ROOMS))
    agent = start_rigged(
        *("--serial", port.path, "--broker", broker.url, "--topic", "room/#", "-c", config),
        constants={"daemon.outage.GRACE": 30, "daemon.loop.TICK": 0.05},
    )
    node.wait_for_problem(agent, "Nothing listens")
    broker.start()
    node.wait_for_report(agent, lambda report: not report["problems"])
    subscriber.wait_until_subscribed()
    for room in ROOMS:
        node.publish(subscriber, room, 20)
    node.wait_for_report(agent, lambda report: report["sensors"] == 3)

    broker.stop()
    node.wait_for_problem(agent, "Nothing listens")
    port.wait_for_reader()
    for day in range(7):
        node.write(port, 5, level=150)
        node.wait_for_report(agent, lambda report: report["by_name"].get("tank", {}).get("incidents"))
        agent.do(f"ahead['both'] += {DAY}")
        node.write(port, node.RECOVERY)
        agent.wait_until(lambda day=day: agent.output.count("CLEARED") > day)
    agent.wait_for_output("cannot hear its MQTT sensors")
    broker.start()

    subscriber.wait_for_alert(sensor="$broker", state="cleared")
    alerts = node.distinct(subscriber.alerts())
    assert [alert["state"] for alert in alerts if alert["sensor"] == "tank"] == ["raised", "cleared"] * 7
    assert [alert["sensor"] for alert in alerts if alert["kind"] == "silent"] == ["$broker"] * 2
    assert node.alerts(agent) == alerts
    node.publish(subscriber, ROOMS[0], 5)
    node.wait_for_report(agent, lambda report: report["by_name"][ROOMS[0]]["readings"] > 20)


@pytest.mark.parametrize(
    ("silent_after", "constants"),
    [
        (
            "silent_after = 2",
            {
                "sources.mqtt.PROBE_AFTER": 0.1,
                "sources.mqtt.FROZEN_AFTER": 0.2,
                "daemon.outage.GRACE": 2.5,
                "daemon.loop.TICK": 0.05,
            },
        ),
        pytest.param("", {}, marks=pytest.mark.soak),
    ],
    ids=["hurried", "as shipped"],
)
def test_a_frozen_broker_is_one_incident_but_a_sensor_that_stays_away_is_its_own(
    tmp_path, make_broker, subscribe, start_rigged, silent_after, constants
):
    broker = make_broker(persistent=True)
    subscriber = subscribe(broker)
    config = node.write_config(tmp_path, *ROOMS, settings=silent_after)
    agent = start_rigged("--broker", broker.url, "--topic", "room/#", "-c", config, constants=constants)
    agent.wait_for_status(subscriber)
    for _ in range(300):
        for room in ROOMS:
            subscriber.publish(room, node.reading())
    broker.freeze()
    agent.wait_for_output("cannot hear its MQTT sensors", timeout=150)
    broker.thaw()
    subscriber.wait_for_alert(sensor="$broker", state="cleared")
    assert {alert["sensor"] for alert in subscriber.alerts(kind="silent")} == {"$broker"}
    subscriber.wait_for_alert(sensor=ROOMS[0], kind="silent", timeout=900)


def test_input_past_the_limits_is_counted_under_a_memory_cap_and_costs_others_nothing(
    tmp_path, make_broker, subscribe, start_agent
):
    broker = make_broker(config="max_queued_messages 0")
    subscriber = subscribe(broker)
    config = node.write_config(tmp_path, "tank", top="max_sensors = 20\n")
    agent = start_agent("--broker", broker.url, "--topic", "#", "-c", config)
    agent.wait_for_status(subscriber)
    node.publish(subscriber, "tank", 110)
    node.publish(subscriber, "boiler", 110)
    before = node.wait_for_report(agent, lambda report: report["readings"] >= 216)
    process = psutil.Process(agent.pid)
    process.rlimit(resource.RLIMIT_AS, (process.memory_info().vms + 40_000_000,) * 2)

    (tmp_path / "huge").write_bytes(b"1" * 60_000_000)
    for topic in ("camera", "oddwatch/pi/feedback"):
        command = [needs("mosquitto_pub"), "-h", broker.host, "-p", str(broker.port), "-t", topic]
        subprocess.run([*command, "-f", tmp_path / "huge"], check=True)
    subscriber.publish("deep", b'{"a":' * 10_000 + b"1" + b"}" * 10_000)
    node.wait_for_report(agent, lambda report: report["dropped"] == 2)
    for number in range(5000):
        subscriber.publish(f"car/{number // 4}", node.reading(), qos=0, wait=number % 500 == 0)
    node.publish(subscriber, "boiler", 10)
    node.publish(subscriber, "tank", 5, level=150)

    subscriber.wait_for_alert(sensor="tank", state="raised")
    after = node.report(agent)
    assert after["by_name"]["boiler"]["readings"] == before["by_name"]["boiler"]["readings"] + 10
    assert after["sensors"] == 20
    assert after["dropped"] > 1000
    assert len(agent.output.splitlines()) < 20


FLOODER = """
import socket, sys
connection = socket.create_connection((sys.argv[1], int(sys.argv[2])))
connection.sendall(b"\\x10\\x0c\\x00\\x04MQTT\\x04\\x02\\x00\\x00\\x00\\x00")
body = b"\\x00\\x04loud" + b"{" + b",".join(b'"%c":%d.5' % (97 + n, n) for n in range(8)) + b"}"
while True:
    connection.sendall((b"\\x30" + bytes([len(body)]) + body) * 1000)
"""


@pytest.mark.soak
def test_in_a_flood_memory_is_bounded_drops_are_counted_and_a_quiet_sensor_is_heard(
    tmp_path, make_broker, subscribe, start_rigged, spawn
):
    """One broker on this machine cannot send ten times what the agent scores, so the scoring is slowed instead."""
    broker = make_broker(config="")
    subscriber = subscribe(broker)
    agent = start_rigged("--broker", broker.url, "--topic", "#", "-c", node.write_config(tmp_path, "tank"))
    agent.wait_for_status(subscriber)
    node.publish(subscriber, "tank", 50)
    agent.do("oddwatch.sources.mqtt.MESSAGES_A_ROUND = 1500")
    agent.do(
        "sources = oddwatch.sources.group.Sources; wait = sources.wait\n"
        "sources.wait = lambda *given: time.sleep(0.3) or wait(*given)"
    )
    calm = psutil.Process(agent.pid).memory_info().rss
    spawn(sys.executable, "-c", FLOODER, broker.host, broker.port)
    peak, began = 0, time.monotonic()
    for state, level in (("raised", 150), ("cleared", 20)) * 2:
        count = len(subscriber.alerts(sensor="tank", state=state))
        while len(subscriber.alerts(sensor="tank", state=state)) == count:
            subscriber.publish("tank", node.reading(level))
            peak = max(peak, psutil.Process(agent.pid).memory_info().rss)
            time.sleep(0.1)
            assert time.monotonic() - began < 300
    report = node.report(agent)
    print(f"scored {report['readings']}, dropped {report['dropped']}, grew by {(peak - calm) / 1e6:.0f} MB")
    assert report["dropped"] > 8 * report["readings"]
    assert peak - calm < 100e6
