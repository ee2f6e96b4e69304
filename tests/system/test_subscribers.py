"""What subscribers get from a real agent. Hard limits raise the incidents, so nothing here depends on learning."""

import json
import os
import pty
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from oddwatch_sim.broker import free_port, listening
from support.docs import code_block
from support.processes import command_line, run
from support.waiting import wait_for

FREEZER = '[sensors.freezer]\nfrom = "sensors/freezer"\n[sensors.freezer.channels.value]\nmax = -10\n'
STATE = "oddwatch/pi/sensors/freezer"
DEVICE = "homeassistant/device/oddwatch-pi/freezer/config"


@pytest.fixture
def listener(broker, subscribe):
    return subscribe(broker, "oddwatch/#", "homeassistant/#")


@pytest.fixture
def start(broker, listener, start_agent, tmp_path):
    def start(settings=""):
        (tmp_path / "config.toml").write_text(settings + FREEZER)
        agent = start_agent("-c", tmp_path / "config.toml", "--broker", broker.url, "--topic", "sensors/#")
        agent.wait_for_status(listener)
        return agent

    return start


def thaw(listener):
    for value in (-18, 4, 5, 6):
        listener.publish("sensors/freezer", str(value))
    return listener.wait_for_alert(sensor="freezer", state="raised")


def test_a_late_subscriber_learns_what_is_wrong_now(start, broker, listener, subscribe):
    start()
    alert = thaw(listener)
    listener.wait_for_json(STATE, lambda state: state["incidents"])
    assert subscribe(broker).wait_for_json(STATE)["incidents"][0]["id"] == alert["id"]

    listener.publish("oddwatch/pi/feedback", {"action": "snooze", "sensor": "freezer"})
    listener.wait_for_json(STATE, lambda state: state["snoozed_until"])
    assert not listener.on("homeassistant/#")

    broker.restart()  # which loses all that was retained
    assert subscribe(broker).wait_for_json(STATE)["snoozed_until"]


def test_home_assistant_gets_devices_once_it_announces_itself_and_loses_forgotten_ones(start, broker, listener):
    agent = start()
    alert = thaw(listener)
    listener.publish("homeassistant/status", "online")
    button = listener.wait_for_json(DEVICE)["components"]["confirm"]
    listener.publish(button["command_topic"], button["payload_press"])
    assert listener.wait_for_json("oddwatch/pi/feedback/results")["accepted"], alert

    agent.stop()
    broker.restart()
    listener.wait_until_subscribed()
    listener.messages.clear()
    agent.start()
    listener.wait_for_json(DEVICE)  # with no second announcement

    assert run("oddwatch", "forget", "freezer", "--state", agent.state).returncode == 0
    wait_for(lambda: listener.on(STATE) and listener.latest(STATE) is None)
    assert [message.topic for message in listener.messages if not message.payload] == [DEVICE, STATE]


def test_what_a_sensor_left_at_the_broker_goes_at_the_next_connection(start, listener):
    others = ["oddwatch/other/sensors/freezer", "homeassistant/device/oddwatch-other/freezer/config"]
    for topic in (STATE, DEVICE, *others):
        listener.publish(topic, {"left": "over"}, retain=True)
    start("[home_assistant]\ndiscovery = true\n")
    wait_for(lambda: listener.latest(STATE) is None and listener.latest(DEVICE) is None)
    assert all(listener.latest(topic) for topic in others)


def test_prometheus_scrapes_the_node_and_its_sensors(start, listener):
    port = free_port()
    start(f"[metrics]\nport = {port}\n")
    thaw(listener)
    listener.publish('sensors/a "quoted" \\ name', "1")
    listener.wait_for_json("oddwatch/pi/sensors/+", lambda state: "quoted" in state["sensor"])

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics") as answer:
        families = list(text_string_to_metric_families(answer.read().decode()))
    samples = {(each.name, each.labels.get("sensor")): each.value for family in families for each in family.samples}
    assert samples["oddwatch_readings_total", None] == 5
    assert samples["oddwatch_sensor_open_incidents", "freezer"] == 1
    assert samples["oddwatch_sensor_open_incidents", 'sensors/a "quoted" \\ name'] == 0


def test_a_busy_metrics_port_is_reported_and_stops_nothing(start, broker, listener):
    start(f"[metrics]\nport = {broker.port}\n")
    thaw(listener)
    listener.wait_for_json("oddwatch/pi/status", lambda status: "Cannot serve metrics" in str(status["problems"]))


def test_watch_follows_a_node_in_a_terminal(start, broker, listener, cleanup):
    agent = start()
    screen, terminal = pty.openpty()
    cleanup.callback(os.close, screen)
    os.set_blocking(screen, False)
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200", "LINES": "40"}
    words = command_line("oddwatch", "watch", "--broker", broker.url)
    watch = cleanup.enter_context(subprocess.Popen(words, stdout=terminal, env=environment))
    cleanup.callback(watch.kill)
    cleanup.callback(os.close, terminal)

    def shows(text):
        with os.fdopen(screen, "rb", closefd=False) as output:
            return text.encode() in (output.read() or b"")

    wait_for(lambda: shows("online"))
    alert = thaw(listener)
    wait_for(lambda: shows(f"({alert['id']})"))
    agent.kill()
    wait_for(lambda: shows("its node is offline"))


@pytest.mark.soak
def test_a_real_home_assistant_shows_a_sensor_presses_its_buttons_and_notifies(
    start, broker, listener, spawn, tmp_path
):
    if not (hass := shutil.which("hass")):
        pytest.skip("needs `hass` on PATH: pip install homeassistant paho-mqtt aiohasupervisor, in its own environment")
    agent = start()
    odd = "sensors/kühl {{ 2 * 3 }} 冷蔵庫"
    listener.publish(odd, "1")
    listener.publish("sensors/freezer", "-18")
    (tmp_path / "automation.yaml").write_text(code_block("alerts.md", "yaml", "alias:"))
    script = Path(__file__).parents[1] / "support/home_assistant_instance.py"
    http_port = free_port()
    instance = spawn(Path(hass).with_name("python"), "-P", script, tmp_path, broker.port, http_port)
    instance.wait_until((tmp_path / "states.json").exists)
    assert listening(http_port)

    def states():
        return json.loads((tmp_path / "states.json").read_text())

    def becomes(entity, state):
        instance.wait_until(lambda: states().get(entity, {}).get("state") == state, f"{entity} = {state}")

    becomes("binary_sensor.freezer_problem", "off")
    becomes("sensor.freezer_explanation", "Learning")
    becomes("sensor.freezer_learning", str(int(100 * listener.latest(STATE)["learning"])))
    instance.wait_until(lambda: f"{odd} Explanation" in json.dumps(states(), ensure_ascii=False))

    alert = thaw(listener)
    becomes("binary_sensor.freezer_problem", "on")
    latest = states()["binary_sensor.freezer_problem"]["incidents"][0]
    assert latest["id"] == alert["id"]
    assert states()["sensor.freezer_explanation"]["state"] == latest["message"]
    assert instance.wait_until(lambda: states()["notifications"])[0]["message"] == alert["message"]

    for count, button in enumerate(["confirm_fault", "false_alarm", "accept_as_normal", "snooze_for_an_hour"], 1):
        (tmp_path / "press").write_text(f"button.freezer_{button}")
        wait_for(lambda count=count: len(listener.on("oddwatch/pi/feedback/results")) == count)
    pressed = [each["action"] for each in listener.json("oddwatch/pi/feedback")]
    assert pressed == ["confirm", "false_alarm", "new_normal", "snooze"]
    for step in range(60):
        listener.publish("sensors/freezer", str(-18 - step % 7 / 10))
    becomes("binary_sensor.freezer_problem", "off")
    becomes("sensor.freezer_explanation", "Snoozed")

    wordy = listener.latest(STATE) | {"incidents": [alert | {"message": "x" * 400}]}
    listener.publish(STATE, wordy)
    becomes("sensor.freezer_explanation", "x" * 254 + "…")

    agent.kill()
    becomes("binary_sensor.freezer_problem", "unavailable")
    assert run("oddwatch", "forget", "freezer", "--state", agent.state).returncode == 0
    agent.start()
    instance.wait_until(lambda: not any("freezer" in entity for entity in states()))
    assert not re.search(r"(WARNING|ERROR):homeassistant", instance.output)
