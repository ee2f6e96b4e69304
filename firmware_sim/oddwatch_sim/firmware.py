"""A board's firmware: prints a simulation's readings onto a link, with the trouble that real links have."""

import json
import math
import random
import time
from collections.abc import Callable
from typing import Protocol

from oddwatch_sim.simulation import Simulation

Fields = dict[str, float]


def _json(fields: Fields) -> str:
    return json.dumps({name: None if value == math.inf else value for name, value in fields.items()})


def _printed(value: float) -> str:
    return "nan" if value == math.inf else str(value)


FORMATS: dict[str, Callable[[Fields], str]] = {
    "json": _json,
    "labels": lambda fields: " ".join(f"{name}:{_printed(value)}" for name, value in fields.items()),
    "columns": lambda fields: ",".join(map(_printed, fields.values())),
}

# An ESP's boot loader talks at another baud rate, so its banner follows a burst of noise.
BOOT_BANNER = (b"rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)", b"Starting sensors...")


class Transport(Protocol):
    def plug(self) -> None: ...
    def unplug(self) -> None: ...
    def wait_for_reader(self) -> None: ...
    def send(self, message: bytes) -> None: ...
    def send_noise(self, noise: bytes) -> None:
        """Bytes that are no whole message: on a serial line, they run into whatever comes next."""


class Board:
    """With `clock` it stamps each reading with the simulated time. Most small boards have no clock."""

    def __init__(self, simulation: Simulation, link: Transport, style: str = "json", clock: bool = False) -> None:
        self.simulation = simulation
        self.link = link
        self.format = FORMATS[style]
        self.clock = clock
        self.sent = 0
        self._chance = random.Random(0)  # a separate generator, so that link faults never change the readings

    def play(self, count: float, speed: float = math.inf) -> None:
        """Run for `count` periods, `speed` times faster than real time."""
        began, done = time.monotonic(), 0
        while done < count:
            self.tick()
            done += 1
            if (early := began + done * self.simulation.period / speed - time.monotonic()) > 0:
                time.sleep(early)

    def tick(self) -> None:
        before = self.simulation.level
        now, values = self.simulation.read()
        level = self.simulation.level
        if level["unplug"] and not before["unplug"]:
            self.link.unplug()
        elif before["unplug"] and not level["unplug"]:
            self.link.plug()
            self._boot()
        if values is None:
            return

        fields: Fields = {"time": round(now, 3)} if self.clock else {}
        fields.update(zip(self.simulation.channels, values, strict=True))
        message = self.format(fields).encode()
        if level["babble"]:
            self.link.send(self._chance.randbytes(60))
        if level["reboot"] and not before["reboot"]:
            self.link.send_noise(message[: len(message) // 2])
            self._boot()
        elif level["cut_lines"] and self._chance.random() < 0.2:
            self.link.send_noise(message[: self._chance.randrange(1, len(message))])
        else:
            self.link.send(message)
            self.sent += 1

    def _boot(self) -> None:
        self.link.send(self._chance.randbytes(40))
        for line in BOOT_BANNER:
            self.link.send(line)
