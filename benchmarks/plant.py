"""What Modbus units and accelerometers cost a running agent, and how fast `learn` is. It needs Mosquitto."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from live_rig import ODDWATCH, Agent, mosquitto

from oddwatch.common.readings import Readings
from oddwatch.tables import write_csv
from oddwatch_sim.accelerometer import Accelerometer
from oddwatch_sim.links import MqttLink
from oddwatch_sim.modbus import Meter, TcpGateway

SECONDS = 20
CHANCE = np.random.default_rng(0)


def share_of_a_core(agent, each_second):
    def run(seconds):
        began = time.monotonic()
        for second in range(1, seconds + 1):
            each_second()
            time.sleep(max(began + second - time.monotonic(), 0))

    run(5)
    before = agent.cpu()
    run(SECONDS)
    assert agent.status["readings"] and not agent.status["dropped"], agent.status
    return f"{(agent.cpu() - before) / SECONDS:.1%} of a core"


def modbus(folder, port):
    meters = {unit: Meter([0.0] * 20) for unit in range(1, 51)}
    registers = "".join(f'registers.r{at} = {{ input = {2 * at}, type = "float32" }}\n' for at in range(20))

    def measure():
        for meter in meters.values():
            meter.values = CHANCE.normal(230, 1, 20).tolist()

    with contextlib.closing(TcpGateway("tcp://127.0.0.1:0", meters)) as gateway:
        tables = (
            f'[[modbus]]\nname = "m{unit}"\nport = "{gateway.port}"\nunit = {unit}\n{registers}' for unit in meters
        )
        (config := folder / "meters.toml").write_text("".join(tables))
        with Agent(port, folder / "meters", "-c", config) as agent:
            return share_of_a_core(agent, measure)


def accelerometers(folder, port):
    sensors = [(Accelerometer(4000, seed), MqttLink(f"mqtt://127.0.0.1:{port}", f"bench/{seed}")) for seed in range(10)]
    with Agent(port, folder / "bearings") as agent:
        return share_of_a_core(agent, lambda: [link.send(sensor.message(4000)) for sensor, link in sensors])


def learn(folder, rows):
    times = round(time.time()) - np.arange(rows, 0, -1.0)
    write_csv(
        file := folder / "plant.csv",
        Readings("plant", tuple("abcdefgh"), times, CHANCE.normal(50, 1, (rows, 8)).round(2)),
    )
    began = time.monotonic()
    subprocess.run([*ODDWATCH, "learn", file, "--state", folder / f"learned-{rows}"], check=True, capture_output=True)
    return f"{8 * rows / (time.monotonic() - began) / 1e6:.2f} million values a second"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, mosquitto(Path(name)) as port:
        print(f"| 50 Modbus units of 20 values at 1 Hz, over TCP | {modbus(Path(name), port)} |")
        print(f"| ten three-axis accelerometers at 4 kHz | {accelerometers(Path(name), port)} |")
        for rows in (125_000, 1_250_000):
            print(f"| `learn` on {8 * rows:,} values, whole command | {learn(Path(name), rows)} |")
