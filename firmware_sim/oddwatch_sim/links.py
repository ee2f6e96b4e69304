"""The wires between a simulated board and the agent: a pseudo-terminal, or a broker."""

import os
import select
import time
import tty
from pathlib import Path

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from oddwatch.errors import OddwatchError

BOOT_TIME = 0.3  # seconds; a reader empties the port's buffer just after opening it


class SerialLink:
    """A pseudo-terminal behind a stable name, as in /dev/serial/by-id. What is sent while no one listens is lost."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._master: int | None = None
        self.plug()

    def plug(self) -> None:
        if self.path.is_symlink() and not self.path.exists():
            self.path.unlink()  # left by a board that was killed
        master, port = os.openpty()
        tty.setraw(port)
        name = os.ttyname(port)
        os.close(port)
        try:
            self.path.symlink_to(name)
        except OSError as error:
            os.close(master)
            raise OddwatchError(f"Cannot create the port {self.path}: {error.strerror}. Choose another.") from error
        os.set_blocking(master, False)
        self._master = master
        self._events = select.poll()
        self._events.register(master, select.POLLOUT)

    def unplug(self) -> None:
        if self._master is not None:
            self.path.unlink(missing_ok=True)
            os.close(self._master)
            self._master = None

    @property
    def is_open(self) -> bool:
        """Whether a program has the port open."""
        return self._master is not None and not any(event & select.POLLHUP for _, event in self._events.poll(0))

    def wait_for_reader(self) -> None:
        """Like an Arduino, start when the port is opened."""
        while not self.is_open:
            time.sleep(0.02)
        time.sleep(BOOT_TIME)

    def send(self, message: bytes) -> None:
        self.send_noise(message + b"\r\n")

    def send_noise(self, noise: bytes) -> None:
        while noise and self._master is not None and self.is_open:
            try:
                noise = noise[os.write(self._master, noise) :]
            except BlockingIOError:
                self._events.poll(100)  # a slow reader holds the board back, as USB does


class MqttLink:
    """Publishes at QoS 0, as small boards do. What is sent while the broker is away is lost."""

    def __init__(self, host: str, port: int, topic: str) -> None:
        self.topic = topic
        self._client = mqtt.Client(CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(1, 1)
        try:
            self._client.connect(host, port)
        except OSError as error:
            raise OddwatchError(f"Cannot reach the broker at {host}:{port}: {error}. Is it running?") from error
        self._client.loop_start()

    def plug(self) -> None:
        self._client.connect_async(self._client.host, self._client.port)
        self._client.loop_start()

    def unplug(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def send(self, message: bytes) -> None:
        self._client.publish(self.topic, message)

    send_noise = send
