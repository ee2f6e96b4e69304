"""Runs the boards, listens to the broker and draws the screen, for as long as the story says."""

import re
import shlex
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue

import msgspec
from rich.console import Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.mqtt.link import Message
from oddwatch.protocol import control, topics
from oddwatch.protocol.alerts import Alert, SensorStatus
from oddwatch.protocol.status import Status
from oddwatch_sim.demo.plant import HERO, Plant
from oddwatch_sim.demo.programs import Programs

NODE = "demo"
FILTERS = (topics.alerts(NODE), topics.status(NODE), topics.sensor_states(NODE), control.updates(NODE))
SIDE_RATE = 20  # readings a second; the other boards never gather the day of history that training waits for
FRAME = 0.1  # seconds
PATIENCE = 300.0  # seconds; enough for a Raspberry Pi to compile the kernels or to train


class Stage:
    """Sees the agent only through the broker, like any subscriber."""

    def __init__(self, programs: Programs, plant: Plant, inbox: SimpleQueue[Message], live: Live) -> None:
        self.programs = programs
        self.plant = plant
        self.status = Status(node=NODE, online=False)
        self.updates = control.Updates()
        self.states: dict[str, SensorStatus] = {}
        self.verdicts: list[str] = []  # the gate's, from the workstation's log
        self._latest: dict[str, Alert] = {}  # by incident
        self._inbox = inbox
        self._live = live
        self._began = time.monotonic()

    def say(self, text: str, style: str = "") -> None:
        line = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        line.add_row(Text(f"{time.monotonic() - self._began:3.0f} s", "dim"), Text(printable(text), style))
        self._live.console.print(line)

    def start(self, name: str, program: str, *arguments: str) -> None:
        self.say(shlex.join([program, *arguments]), "cyan")
        self.programs.start(name, Path(sysconfig.get_path("scripts")) / program, *arguments)

    def run_until(self, done: Callable[[], object], what: str, rate: float, star: str = HERO) -> None:
        """Run until `done`, with the `star` sending `rate` readings a second."""
        deadline = time.monotonic() + PATIENCE
        while not done():
            frame_end = time.monotonic() + FRAME
            if frame_end > deadline:
                raise OddwatchError(f"The demo gave up on {what}. The agent's log:\n{self.programs.output('agent')}")
            self.programs.check()
            for name in self.plant.boards:
                self.plant.advance(name, FRAME * (rate if name == star else min(rate, SIDE_RATE)))
            self._relay_the_workstation()
            while not self._inbox.empty():
                self._take(self._inbox.get())
            self._live.update(Group("", self.plant.render(self.states), Text(f"{what}...", "dim")), refresh=True)
            time.sleep(max(0.0, frame_end - time.monotonic()))

    def run_for(self, readings: int, what: str, rate: float) -> None:
        board = self.plant.boards[HERO]
        goal = board.sent + readings
        self.run_until(lambda: board.sent >= goal, what, rate)

    def open_incidents(self, sensor: str) -> list[Alert]:
        return [alert for alert in self._latest.values() if alert.sensor == sensor and alert.state != "cleared"]

    def _relay_the_workstation(self) -> None:
        verdicts = re.findall(rf" {NODE}: {HERO}: (.*deployed.*)\n", self.programs.output("workstation"))
        for verdict in verdicts[len(self.verdicts) :]:
            self.say(f"The workstation's verdict on its new models: {verdict}", "dim")
        self.verdicts = verdicts

    def _take(self, message: Message) -> None:
        if message.topic == topics.alerts(NODE):
            self._announce(msgspec.json.decode(message.payload, type=Alert))
        elif message.topic == topics.status(NODE):
            self.status = msgspec.json.decode(message.payload, type=Status)
        elif message.topic == control.updates(NODE):
            self.updates = msgspec.json.decode(message.payload, type=control.Updates)
        else:
            state = msgspec.json.decode(message.payload, type=SensorStatus)
            self.states[state.sensor] = state

    def _announce(self, alert: Alert) -> None:
        self._latest[alert.id] = alert
        console = self._live.console
        if alert.state == "raised" and not console.is_terminal:  # a log has no live picture
            console.print(self.plant.render(self.states))
        style = "green" if alert.state == "cleared" else "bold red"
        self.say(f"{alert.state.upper()} on {topics.alerts(NODE)}: {alert.message}", style)
        if alert.state == "raised" and self.updates.bundle:
            evidence = ", ".join(f"{detector} {score:.1f}" for detector, score in alert.evidence.items())
            self.say(f"Its evidence, where 1 is the bar: {evidence}", "dim")
