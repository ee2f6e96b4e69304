"""The recipes of docs/alerts.md, as printed. Only the broker's host, port and folder are replaced."""

import getpass
import json
import os
import sys
from types import SimpleNamespace

from oddwatch_sim.broker import LOOPBACK, free_port, listening
from support.docs import code_block
from support.processes import SCRIPTS, run
from support.programs import needs

ALERT = json.loads(code_block("alerts.md", "json"))


def test_the_python_subscriber_prints_each_alert_once_and_survives_nonsense(broker, subscriber, spawn):
    printer = spawn(sys.executable, "-c", code_block("alerts.md", "python").replace("1883", str(broker.port)))

    def heard(alert):
        subscriber.publish("oddwatch/pi/alerts", alert)
        return alert["state"] in printer.output

    printer.wait_until(lambda: heard(ALERT))
    subscriber.publish("oddwatch/pi/alerts", "not JSON")
    subscriber.publish("oddwatch/pi/alerts", ALERT)
    printer.wait_until(lambda: heard(ALERT | {"state": "cleared"}))
    assert printer.output.count(f"raised '{ALERT['message']}'") == 1


def test_mosquitto_sub_prints_alerts(broker, subscriber, spawn):
    needs("mosquitto_sub")
    subscriber.publish("oddwatch/pi/alerts", ALERT, retain=True)
    line = code_block("alerts.md", "sh", "mosquitto_sub").strip()
    assert ALERT["id"] in run("sh", "-c", f"{line} -p {broker.port} -C 1").stdout


def test_the_tls_and_acl_recipe_lets_each_user_do_its_part_and_no_more(tmp_path, spawn, subscribe):
    mosquitto, port = needs("mosquitto"), free_port()
    needs("openssl")
    needs("mosquitto_passwd")

    def recipe(language, containing=""):
        text = code_block("alerts.md", language, containing).replace("broker.example", "localhost")
        text = text.replace("listener 8883", f"listener 8883 {LOOPBACK}").replace("8883", str(port))
        return text.replace("/etc/mosquitto", str(tmp_path))

    made = run("sh", "-ec", recipe("sh", "openssl"), cwd=tmp_path)
    assert made.returncode == 0, made.stderr
    (tmp_path / "acl").write_text(recipe("acl"))
    (tmp_path / "oddwatch.conf").write_text(f"user {getpass.getuser()}\n" + recipe("conf"))
    spawn(mosquitto, "-c", tmp_path / "oddwatch.conf").wait_until(lambda: listening(port))

    def log_in(user, *filters):
        password, tls = (tmp_path / f"{user}.password").read_text().strip(), {"ca_certs": tmp_path / "ca.crt"}
        return subscribe(
            SimpleNamespace(host="localhost", port=port), *filters, username=user, password=password, tls=tls
        )

    dashboard, boards, workstation = log_in("dashboard", "#"), log_in("boards", "#"), log_in("workstation", "#")
    environment = {"PATH": f"{SCRIPTS}:{os.environ['PATH']}"}
    spawn("sh", "-c", f"exec {recipe('sh', 'oddwatch run').strip()} --state state", cwd=tmp_path, env=environment)
    dashboard.wait_for_json("oddwatch/cellar-pi/status", lambda status: status["online"])

    boards.publish("sensors/freezer", "-18")
    dashboard.wait_for_json("oddwatch/cellar-pi/sensors/+")
    dashboard.publish("homeassistant/status", "online")
    dashboard.wait_for_json("homeassistant/device/#")

    boards.publish("oddwatch/cellar-pi/feedback", {"action": "confirm", "sensor": "sensors/freezer"})
    dashboard.publish("oddwatch/cellar-pi/alerts", ALERT)
    dashboard.publish("oddwatch/cellar-pi/feedback", {"action": "snooze", "sensor": "sensors/freezer"})
    workstation.wait_for_json("oddwatch/cellar-pi/sensors/+", lambda state: state["snoozed_until"])
    assert [each["action"] for each in workstation.json("oddwatch/+/feedback")] == ["snooze"]
    assert not workstation.alerts()
    assert not boards.messages
    assert not dashboard.on("sensors/#")
    assert not any(status["problems"] for status in workstation.json("oddwatch/+/status"))

    stranger = run("oddwatch", "watch", "--broker", f"mqtts://localhost:{port}", "--ca-file", tmp_path / "ca.crt")
    assert "wants a login" in stranger.stderr
