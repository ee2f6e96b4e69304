"""`oddwatch learn`, and planned stops, on a real agent."""

import json
import time

import numpy as np
import openpyxl
import pytest

from oddwatch.protocol.alerts import moment
from oddwatch.tables import read_tables, write_csv
from support import node
from support.engine import noise, series
from support.processes import run

MONTH = 30 * 1440


def month():
    values = noise(MONTH)
    values[20_000:20_030] += 9  # a fault of the past
    return series(values, start=round(time.time()) - 31 * 86_400)


@pytest.mark.parametrize("running", [False, True])
def test_after_a_month_of_history_a_fault_at_the_tenth_reading_is_raised(
    tmp_path, broker, subscriber, start_agent, running
):
    write_csv(tmp_path / "export.csv", month())
    state = tmp_path / "state"

    def start():
        agent = start_agent("--broker", broker.url, "--topic", "plant/#", state=state)
        agent.wait_for_status(subscriber)
        return agent

    agent = start() if running else None
    learn = "oddwatch", "learn", tmp_path / "export.csv", "--as", "plant/tank", "--state", state
    assert "plant/tank: learned 43,200 readings over 30 days" in run(*learn).stdout
    assert "nothing new" in run(*learn).stderr
    agent = agent or start()
    node.publish(subscriber, "plant/tank", 9)
    node.publish(subscriber, "plant/tank", 1, level=22)
    (alert,) = agent.wait_until(lambda: subscriber.alerts(), "an alert")
    assert (alert["kind"], round(alert["value"])) == ("anomaly", 22)
    agent.stop()
    assert (len(node.alerts(agent)), node.recorded(agent)) == (1, MONTH + 10)


def test_a_home_assistant_export_is_matched_to_live_sensors_and_the_rest_is_named(
    tmp_path, broker, subscriber, start_agent
):
    agent = start_agent("--broker", broker.url, "--topic", "zigbee2mqtt/#")
    agent.wait_for_status(subscriber)
    for topic in ("zigbee2mqtt/Cold Room", "zigbee2mqtt/hall"):
        subscriber.publish(topic, json.dumps({"temperature": 20.0, "humidity": 50}).encode())
    node.wait_for_report(agent, lambda report: report["readings"] == 2)
    history = month()[::10]
    rows = [
        f"sensor.{entity},{value:.2f},{moment(stamp).isoformat()}\n"
        for entity in ("cold_room_temperature", "garden_temperature")
        for stamp, (value,) in zip(history.times, history.values, strict=True)
    ]
    (export := tmp_path / "history.csv").write_text("".join(["entity_id,state,last_changed\n", *rows]))
    said = run("oddwatch", "learn", export, "--state", agent.state).stderr
    assert "sensor.cold_room_temperature is taken for zigbee2mqtt/Cold Room temperature" in said
    assert "sensor.garden_temperature fits no sensor" in said
    sensors = node.report(agent)["by_name"]
    assert {name: one["readings"] for name, one in sensors.items()} == {
        "zigbee2mqtt/Cold Room": 4321,
        "zigbee2mqtt/hall": 1,
    }
    subscriber.publish("zigbee2mqtt/Cold Room", b'{"temperature": 26, "humidity": 50}')
    assert agent.wait_until(subscriber.alerts, "an alert")[0]["channels"] == ["temperature"]


def test_a_workbook_is_read_as_its_csv_would_be(tmp_path):
    history, workbook = month()[:50], openpyxl.Workbook()
    workbook.active.append(["Made by the logger"])
    sheet = workbook.create_sheet("Readings")
    sheet.append(["Time (UTC)", "level"])
    for stamp, (value,) in zip(history.times, history.values, strict=True):
        sheet.append([moment(stamp).replace(tzinfo=None), value])
    workbook.save(tmp_path / "tank.xlsx")
    (readings,) = read_tables(tmp_path / "tank.xlsx")
    np.testing.assert_allclose(readings.times, history.times, atol=0.01, rtol=0)
    np.testing.assert_allclose(readings.values, history.values)
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "tank.xlsx").read_bytes()[:900])
    assert "cannot be read as a workbook" in run("oddwatch", "inspect", tmp_path / "cut.xlsx").stderr


def test_a_stop_is_planned_for_a_pattern_on_the_node_and_never_from_the_broker(broker, subscriber, start_agent):
    agent = start_agent("--broker", broker.url, "--topic", "line1/#", "--topic", "line2/#")
    agent.wait_for_status(subscriber)
    for topic in ("line1/a", "line1/b", "line2/a"):
        node.publish(subscriber, topic, 1)
    node.wait_for_report(agent, lambda report: report["readings"] == 3)

    def snooze(length):
        said = run(
            "oddwatch", "feedback", "snooze", "--sensor", "line1/*", "--for", length, "--state", agent.state
        ).stdout
        return said, node.wait_for_report(
            agent, lambda report: bool(report["by_name"]["line1/a"]["snoozed_until"]) == (length != "0")
        )

    said, report = snooze("14d")
    assert said.startswith("2 sensors are snoozed for 14 days from")
    assert [bool(one["snoozed_until"]) for one in report["by_name"].values()] == [True, True, False]
    assert snooze("0")[0] == "2 sensors are no longer snoozed.\n"
    order = {"action": "snooze", "sensor": "line2/a", "start": "2030-01-01T00:00:00Z"}
    subscriber.publish("oddwatch/pi/feedback", json.dumps(order).encode())
    assert not agent.wait_until(lambda: subscriber.latest("oddwatch/pi/feedback/results"), "an answer")["accepted"]
