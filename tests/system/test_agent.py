"""The agent's main job, with real processes."""

import json
import socket
import time
from pathlib import Path

from oddwatch_sim.firmware import Board
from oddwatch_sim.links import MqttLink
from oddwatch_sim.simulation import Simulation
from support import node
from support.processes import run
from support.programs import needs

UNIT = Path(__file__).parents[2] / "systemd/oddwatch.service"


def test_a_fault_on_a_port_and_one_on_the_broker_are_each_raised_and_cleared_once(
    broker, subscriber, start_agent, port, cleanup
):
    agent = start_agent("--serial", port.path, "--broker", broker.url, "--topic", "#")
    agent.wait_for_status(subscriber)
    port.wait_for_reader()
    wire = MqttLink(broker.url, "plant/pump")
    cleanup.callback(wire.unplug)
    for link, style in ((port, "labels"), (wire, "json")):
        board = Board(Simulation("pump", start=time.time() - 86_400), link, style, clock=True)
        board.play(600)
        board.simulation.begin("blockage")
        board.play(40)
        board.simulation.end("blockage")
        board.play(300)

    agent.wait_for_status(subscriber, lambda status: status["readings"] >= 1870 and not status["outbox"])
    assert agent.stop() == 0
    sensors = {alert["sensor"] for alert in subscriber.alerts()}
    assert len(sensors) == 2
    for sensor in sensors:
        raised, cleared = (alert for alert in subscriber.alerts(sensor=sensor) if alert["state"] != "escalated")
        assert (raised["state"], cleared["state"], cleared["reason"]) == ("raised", "cleared", "recovered")
        assert raised["id"] == cleared["id"]
    subscriber.wait_for_json(agent.status_topic, lambda status: not status["online"] and status["dropped"] == 0)


def test_an_alert_outlasts_a_stopped_broker_and_a_killed_agent(make_broker, subscribe, start_agent, port):
    broker = make_broker(persistent=True)
    subscriber = subscribe(broker)
    agent = start_agent("--serial", port.path, "--broker", broker.url)
    agent.wait_for_status(subscriber)
    port.wait_for_reader()
    node.write(port, 500)
    broker.stop()
    node.write(port, 30, level=60)
    before = node.wait_for_report(agent, lambda report: report["outbox"] and report["readings"] >= 528)
    agent.wait_until(lambda: node.recorded(agent) == before["readings"])
    agent.kill()

    broker.start()
    agent.start()
    raised = subscriber.wait_for_alert(state="raised", kind="anomaly")
    (sensor,) = node.wait_for_report(agent)["by_name"].values()
    assert (sensor["learning"], sensor["readings"]) == (1, before["readings"])
    port.wait_for_reader()
    node.write(port, 300)
    assert subscriber.wait_for_alert(state="cleared")["id"] == raised["id"]
    assert len(node.distinct(subscriber.alerts(state="raised"))) == 1


def test_with_no_broker_alerts_go_to_the_log_and_the_commands_reach_the_agent(tmp_path, start_agent, port):
    config = node.write_config(tmp_path, "tank", settings=f'from = "{port.path}"')
    agent = start_agent("--serial", port.path, "-c", config, state=tmp_path / ("deep" * 30))
    agent.wait_for_output("is watching")
    port.wait_for_reader()
    node.write(port, 50)
    node.write(port, 10, level=150)
    agent.wait_for_output("RAISED")

    shown = run("oddwatch", "status", "--state", agent.state).stdout
    assert "has been running" in shown
    assert "INCIDENT" in shown
    second = run("oddwatch", "run", "--serial", "/dev/null", "--state", agent.state)
    assert (second.returncode, "Another oddwatch is using" in second.stderr) == (1, True)
    assert "There is no sensor 'tonk'" in run("oddwatch", "forget", "tonk", "--state", agent.state).stderr

    scored = node.report(agent)["readings"]
    assert agent.stop() == 0
    assert node.recorded(agent) == scored >= 58
    shown = run("oddwatch", "status", "--state", agent.state).stdout
    assert "is not running" in shown
    assert "INCIDENT" in shown
    assert run("oddwatch", "forget", "tank", "--state", agent.state).returncode == 0
    assert json.loads(run("oddwatch", "status", "--json", "--state", agent.state).stdout)["sensors"] == []
    cleared = node.alerts(agent)[-1]
    assert (cleared["node"], cleared["state"]) == ("pi", "cleared")


def test_serial_readings_are_republished_and_not_read_back(tmp_path, broker, subscriber, start_agent, port):
    top = f'[[serial]]\nport = "{port.path}"\nrepublish = true\n'
    config = node.write_config(tmp_path, "a/tank", settings=f'from = "{port.path}"', top=top)
    agent = start_agent("-c", config, "--broker", broker.url, "--topic", "#")
    agent.wait_for_status(subscriber)  # and from that moment not even the first line is lost
    for line in [b"level:1 flow:2"] * 5 + [b"level:1.5 flow:nan"]:
        port.send(line)
    wanted = {"level": 1.5, "flow": None}
    subscriber.wait_for_json("oddwatch/pi/readings/a%2Ftank", lambda reading: reading["values"] == wanted)
    assert {name: sensor["readings"] for name, sensor in node.report(agent)["by_name"].items()} == {"a/tank": 6}


def test_systemd_hears_of_the_start_the_loop_and_the_stop(tmp_path, start_agent, port):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(90)
        environment = {"NOTIFY_SOCKET": f"@{systemd.getsockname()[1:].decode()}", "WATCHDOG_USEC": "1000000"}
        agent = start_agent("--serial", port.path, env=environment)
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
        assert agent.stop() == 0
        while (message := systemd.recv(99)) == b"WATCHDOG=1":
            pass
        assert message == b"STOPPING=1"


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/oddwatch/bin/oddwatch", needs("true")))
    result = run(needs("systemd-analyze"), "verify", "--recursive-errors=no", unit)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_status_needs_no_heavy_import_and_explains_a_missing_folder(tmp_path):
    result = run("oddwatch", "status", "--state", tmp_path / "none", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Name its folder with --state" in result.stderr
    assert not [heavy for heavy in ("numpy", "paho", "rich") if f" {heavy}\n" in result.stderr]
