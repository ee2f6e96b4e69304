"""A broker, simulated sensors and real processes for live.py. Linux only: it reads the kernel's counters."""

import contextlib
import json
import os
import select
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.config.settings import BrokerConfig
from oddwatch.mqtt.link import Link
from oddwatch_sim.broker import free_port, listening

ODDWATCH = [str(Path(sys.executable).with_name("oddwatch"))]
CHANNELS = ("temperature", "humidity", "pressure", "flow", "current", "vibration", "speed", "level")


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the benchmark is stuck")
        time.sleep(0.01)


class Process(subprocess.Popen):
    def __exit__(self, *_):
        self.terminate()
        self.wait()

    def cpu(self):
        """Seconds in all its threads, user and system, from the process's CPU clock."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def resident(self):
        return self._counter("status", "VmRSS:") * 1024

    def written(self):
        return self._counter("io", "write_bytes:")

    def _counter(self, file, name):
        words = Path(f"/proc/{self.pid}/{file}").read_text().split()
        return int(words[words.index(name) + 1])


@contextlib.contextmanager
def mosquitto(folder):
    port = free_port()
    config = folder / "mosquitto.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n")
    with Process(["mosquitto", "-c", config], stderr=subprocess.DEVNULL):
        wait_for(lambda: listening(port))
        yield port


class Agent(Process):
    """`oddwatch run`, ready, with a subscriber that keeps its latest status and when each alert came."""

    def __init__(self, port, state, *arguments, program=ODDWATCH):
        self.status, self.alerts = {}, []
        url, node = f"mqtt://127.0.0.1:{port}", state.name
        self.link = Link(
            BrokerConfig(url=url), [f"oddwatch/{node}/{last}" for last in ("status", "alerts")], self._hear
        )
        self.link.__enter__()
        options = ["--broker", url, "--topic", "bench/#", "--node", node, "--state", state, *arguments]
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, state.with_suffix(".log").open("a") as log:
            systemd.bind("")
            environment = os.environ | {"NOTIFY_SOCKET": f"@{systemd.getsockname()[1:].decode()}"}
            began = time.monotonic()
            super().__init__([*program, "run", *options], env=environment, stderr=log)
            while not select.select([systemd], [], [], 1)[0]:
                assert self.poll() is None, Path(log.name).read_text()
            self.start_time = time.monotonic() - began

    def __exit__(self, *_):
        super().__exit__()
        self.link.close()

    def wait_until_scored(self, count):
        wait_for(lambda: self.status.get("readings", 0) >= count or self.status.get("dropped"))
        assert not self.status.get("dropped"), self.status

    def _hear(self, message):
        if message.topic.endswith("alerts"):
            self.alerts.append((time.monotonic(), json.loads(message.payload)))
        elif not message.retained:
            self.status = json.loads(message.payload)


class Fleet:
    """Healthy sensors. Each reading bears its own time, a second after the last, so that a flood is scored as 1 Hz
    data is: the trained models run on a time grid, and would skip most readings that came within a second."""

    def __init__(self, port, sensors, channels=8):
        self.names = [f"bench/{number}" for number in range(sensors)]
        self.channels = CHANNELS[:channels]
        self.sent = 0
        self._time = int(time.time()) - 10 * 86_400
        self._noise = np.random.default_rng(0)
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Bare MQTT, so that the sender leaves the processor to what is measured. This is CONNECT, with no keep-alive.
        self._socket.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")

    def readings(self, seconds, sensor=""):
        times = self._time + np.arange(seconds, dtype=float)
        phases = np.arange(len(self.channels))
        values = 20 + 7 * phases + np.sin(times[:, None] / 15 + phases)
        return Readings(sensor, self.channels, times, (values + self._noise.normal(0, 0.2, values.shape)).round(2))

    def messages(self, seconds):
        """The next seconds' packets, in order of time."""
        columns = [
            [
                packet(name, dict(zip(("time", *self.channels), (self._time + second, *row), strict=True)))
                for second, row in enumerate(self.readings(seconds).values.tolist())
            ]
            for name in self.names
        ]
        self._time += seconds
        return [message for second in zip(*columns, strict=True) for message in second]

    def send(self, messages):
        self._socket.sendall(b"".join(messages))
        self.sent += len(messages)

    def pace(self, messages, per_second, between=lambda: None):
        """Evenly spread, which is the dearest way for them to arrive."""
        began = time.monotonic()
        for number, message in enumerate(messages):
            time.sleep(max(0, began + number / per_second - time.monotonic()))
            self.send([message])
            between()


def packet(topic, document):
    body = len(topic).to_bytes(2) + topic.encode() + json.dumps(document, separators=(",", ":")).encode()
    length = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes([0x30, *length]) + body
