"""A real agent reading simulated meters."""

import contextlib
import json
import time

import numpy as np
import pytest

from oddwatch_sim.modbus import Meter, RtuLine, TcpGateway
from support import node
from support.notifications import SECRET
from support.processes import run
from support.rigged import RiggedAgent


class NoisyMeter(Meter):
    def __init__(self):
        super().__init__([0.0, 0.0])
        self.power, self._chance = 500.0, np.random.default_rng(0)

    def answer(self, request):
        self.values = [self.power + self._chance.normal(0, 2), 230 + self._chance.normal(0, 0.5)]
        return super().answer(request)


def unit(name, port, number, more=""):
    return f"""
[[modbus]]
name = "{name}"
port = "{port}"
unit = {number}
every = 0.02
timeout = 0.3
registers.power = {{ input = 0, type = "float32" }}
registers.volts = {{ input = 2, type = "float32" }}
{more}
"""


@pytest.fixture
def line(tmp_path, cleanup):
    return cleanup.enter_context(contextlib.closing(RtuLine(tmp_path / "rs485", {1: NoisyMeter(), 2: NoisyMeter()})))


@pytest.fixture
def gateway(cleanup):
    return cleanup.enter_context(contextlib.closing(TcpGateway("tcp://127.0.0.1:0", {7: NoisyMeter()})))


def test_a_fault_reaches_a_phone_once_though_that_was_down_and_the_agent_was_killed(
    tmp_path, line, gateway, new_phone, new_log, supervised
):
    phone, config = new_phone(), tmp_path / "plant.toml"
    units = [unit(f"meter{number}", line.port, number) for number in (1, 2, 3)]
    config.write_text("".join([*units, unit("far", gateway.port, 7)]))
    options = {"node": "pi", "state": tmp_path / "state"}
    agent = supervised(RiggedAgent(new_log("agent"), "-c", config, "--notify", phone.url, **options))

    def readings(report):
        return [report["by_name"].get(name, {"readings": 0})["readings"] for name in ("meter1", "meter2", "far")]

    node.wait_for_report(agent, lambda report: min(readings(report)) > 400)
    node.wait_for_problem(agent, f"Unit 3 on {line.port} gives no valid answer")
    assert line.units[1].asked > 400
    line.units[2].power = 900
    agent.wait_for_output("meter2 power is")
    node.wait_for_problem(agent, "Notify target 1 (json) did not take the message")
    agent.kill()
    phone.start()
    agent.start()
    agent.wait_until(lambda: phone.messages, "a message")
    agent.wait_until(lambda: any("meter3" in one["message"] for one in phone.messages), "the dead unit's silence")
    assert agent.stop() == 0
    about = [one for one in phone.messages if "meter2 power" in one["message"]]
    assert [(one["title"], one["type"]) for one in about] == [("Critical: meter2", "failure")]
    assert [alert["kind"] for alert in node.alerts(agent) if alert["sensor"] == "meter3"] == ["silent"]
    stored = b"".join(path.read_bytes() for path in agent.state.iterdir() if path.is_file())
    assert SECRET.encode() not in stored + agent.log.read_bytes()


def test_a_wrong_register_and_a_garbled_unit_are_explained_and_cost_nothing_else(tmp_path, line, start_agent):
    line.garbled.add(2)
    (config := tmp_path / "plant.toml").write_text(
        unit("good", line.port, 1, "registers.extra = { input = 4 }\nregisters.running = { coil = 0 }")
        + unit("garbled", line.port, 2)
        + "[sensors.good.channels.running]\nmax = 0"
    )
    agent = start_agent("-c", config)
    node.wait_for_problem(agent, "good refuses extra (input 4) with exception 2. Addresses count from 0")
    node.wait_for_problem(agent, "Unit 2 on")
    agent.wait_for_output("good running is on")
    node.wait_for_report(agent, lambda report: report["by_name"]["good"]["readings"] > 50)
    agent.stop()
    (history, *_) = node.history(agent)
    assert history.with_channels(("power", "volts")).values[0] == pytest.approx([500, 230], abs=10)
    assert {readings.sensor for readings in node.history(agent)} == {"good"}


def test_inspect_shows_a_range_in_each_type_and_check_tries_each_unit(tmp_path, gateway):
    gateway.units[7] = Meter([230.5, -1.25])
    shown = run("oddwatch", "inspect", "--modbus", gateway.port, "--unit", 7, "--input", "0-40", "--json")
    rows = [json.loads(row) for row in shown.stdout.splitlines()]
    assert [(row["input"], row["float32"]) for row in rows[::2]] == [(0, 230.5), (2, -1.25)]
    assert (len(rows), rows[2]["int16"], rows[2]["uint16"]) == (4, -16480, 49056)
    assert "230.5" in run("oddwatch", "inspect", "--modbus", gateway.port, "--unit", 7).stdout

    (config := tmp_path / "plant.toml").write_text(unit("here", gateway.port, 7) + unit("gone", gateway.port, 8))
    checked = run("oddwatch", "check", "-c", config, "--state", tmp_path / "state")
    assert (checked.returncode, "here answers on" in checked.stdout, "Unit 8 on" in checked.stdout) == (1, True, True)


def test_the_simulators_meter_prints_the_config_that_reads_it(tmp_path, spawn):
    meter = spawn("oddwatch-sim", "modbus", "pump", "--port", tmp_path / "rs485")
    meter.wait_for_output("registers.current")
    time.sleep(0.3)
    (config := tmp_path / "plant.toml").write_text(meter.output)
    shown = run("oddwatch", "inspect", "-c", config, "--for", 1.5, "--json").stdout.splitlines()
    assert {json.loads(row)["channel"] for row in shown} == {"flow", "pressure", "current"}
