"""The wires between a simulated board and the agent: a pseudo-terminal, or a broker."""

import contextlib
import os
import select
import time
import tty
from pathlib import Path

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import BrokerConfig
from oddwatch.mqtt.link import Link

BOOT_TIME = 0.3  # seconds; a reader empties the port's buffer just after opening it
MOST_UNSENT = 500  # messages, past which a fast board waits for the broker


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

    def receive(self, seconds: float) -> bytes:
        """What the program at the other end has written, if anything comes in this time."""
        if self._master is None or not self.is_open:
            time.sleep(seconds)
        elif select.select([self._master], [], [], seconds)[0]:
            with contextlib.suppress(OSError):  # it has just closed the port
                return os.read(self._master, 4096)
        return b""

    def send(self, message: bytes) -> None:
        self.send_noise(message + b"\r\n")

    def send_noise(self, noise: bytes) -> None:
        while noise and self._master is not None and self.is_open:
            try:
                noise = noise[os.write(self._master, noise) :]
            except BlockingIOError:
                self._events.poll(100)  # a slow reader holds the board back, as USB does


class MqttLink:
    """What is sent while the broker is away is lost, as with most small boards."""

    def __init__(self, broker: BrokerConfig | str, topic: str) -> None:
        if not topic or not topic.isprintable() or {"+", "#"} & set(topic):
            raise OddwatchError(f"A board cannot publish on {topic!r}. Give one topic, with no wildcard.")
        self.broker = BrokerConfig(url=broker) if isinstance(broker, str) else broker
        self.topic = topic
        self._link = Link(self.broker).__enter__()

    def plug(self) -> None:
        self._link = Link(self.broker)
        self._link.start()

    def unplug(self) -> None:
        self._link.close()

    def wait_for_reader(self) -> None:
        """Returns at once, since the broker is already connected."""

    def send(self, message: bytes) -> None:
        if self._link.unsent >= MOST_UNSENT:
            self._link.flush()
        self._link.publish(self.topic, message, qos=0)

    send_noise = send
