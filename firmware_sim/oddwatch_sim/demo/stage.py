"""Runs the boards, listens to the broker and draws the screen, for as long as the story says."""

import time
from collections.abc import Callable
from queue import SimpleQueue

import msgspec
from rich.console import Group
from rich.live import Live
from rich.text import Text

from oddwatch.errors import OddwatchError
from oddwatch.overview import plain
from oddwatch.protocol import control, topics
from oddwatch.protocol.alerts import Alert, SensorStatus
from oddwatch.protocol.status import Status
from oddwatch.publish.link import Message
from oddwatch_sim.demo.plant import Plant
from oddwatch_sim.demo.programs import Programs

NODE = "demo"
FILTERS = (topics.alerts(NODE), topics.status(NODE), topics.sensor_states(NODE), control.updates(NODE))
FRAME = 0.1  # seconds
PATIENCE = 300.0  # seconds; enough for a Raspberry Pi to compile the kernels or to train


class Stage:
    """All that it knows of the agent came through the broker, as for any subscriber."""

    def __init__(self, programs: Programs, plant: Plant, inbox: SimpleQueue[Message], live: Live) -> None:
        self.programs = programs
        self.plant = plant
        self.status = Status(node=NODE, online=False)
        self.updates = control.Updates()
        self.states: dict[str, SensorStatus] = {}
        self.alerts: list[Alert] = []
        self._inbox = inbox
        self._live = live
        self._began = time.monotonic()

    def say(self, text: str, style: str = "") -> None:
        self._live.console.print(Text.assemble((f"{time.monotonic() - self._began:3.0f} s  ", "dim"), (text, style)))

    def run_until(self, done: Callable[[], object], what: str, rate: float) -> None:
        """Each board sends `rate` readings a second meanwhile."""
        deadline = time.monotonic() + PATIENCE
        while not done():
            frame_end = time.monotonic() + FRAME
            if frame_end > deadline:
                raise OddwatchError(f"The demo gave up on {what}. The agent's log:\n{self.programs.output('agent')}")
            self.programs.check()
            for _ in range(round(rate * FRAME)):
                self.plant.tick()
            while not self._inbox.empty():
                self._take(self._inbox.get())
            self._live.update(Group("", self.plant.render(self.states), Text(f"{what}...", "dim")), refresh=True)
            time.sleep(max(0.0, frame_end - time.monotonic()))

    def run_for(self, readings: int, what: str, rate: float) -> None:
        goal = self.plant.count + readings
        self.run_until(lambda: self.plant.count >= goal, what, rate)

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
        self.alerts.append(alert)
        console = self._live.console
        if alert.state == "raised" and not console.is_terminal:  # a log has no live picture
            console.print(self.plant.render(self.states))
        self.say(f"{topics.alerts(NODE)}: {alert.state.upper()}", "green" if alert.state == "cleared" else "bold red")
        console.print(Text(" " * 7) + plain(alert.message))
        if alert.state == "raised":
            evidence = ", ".join(f"{detector} {score:.1f}" for detector, score in alert.evidence.items())
            console.print(Text(f"{' ' * 7}evidence (1 is the bar): {evidence}", "dim"))
