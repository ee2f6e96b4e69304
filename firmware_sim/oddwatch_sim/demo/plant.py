"""The demo's boards, and a picture of what they send."""

import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from rich.table import Table
from rich.text import Text

from oddwatch.protocol.alerts import SensorStatus
from oddwatch_sim.firmware import Board, Transport
from oddwatch_sim.links import MqttLink, SerialLink
from oddwatch_sim.machines import DAY, MACHINES
from oddwatch_sim.simulation import Simulation

HERO = "cold_room"  # the sensor that the demo follows
FAN = "sensors/fan"
FAN_DAYS = 90  # that its clock starts in the past
MOST_READINGS = 300_000  # the boards' clocks start this far back, so that they never reach the future
BARS = "▁▂▃▄▅▆▇█"
READINGS_PER_BAR = 7
WIDTH = 22


class Plant:
    def __init__(self, port: Path, broker: str) -> None:
        self.broker = broker
        self.serial = SerialLink(port)
        self.boards = {
            HERO: _board("cold_room", self.serial),
            "sensors/pump": _board("pump", MqttLink(broker, "sensors/pump")),
            "sensors/motor": _board("motor", MqttLink(broker, "sensors/motor")),
        }
        self._due = dict.fromkeys(self.boards, 0.0)
        self._recent: dict[str, deque[list[float]]] = {name: deque(maxlen=WIDTH) for name in self.boards}

    def add_fan(self) -> Board:
        start = (time.time() // DAY - FAN_DAYS) * DAY
        self.boards[FAN] = Board(Simulation("fan", start=start), MqttLink(self.broker, FAN), clock=True)
        self._due[FAN], self._recent[FAN] = 0.0, deque(maxlen=WIDTH)
        return self.boards[FAN]

    def remove_fan(self) -> None:
        self.boards.pop(FAN).link.unplug()

    def close(self) -> None:
        for board in self.boards.values():
            board.link.unplug()

    def advance(self, name: str, readings: float) -> None:
        """Send this many readings. Fractions carry over to the next call."""
        board = self.boards[name]
        self._due[name] += readings
        while board.sent < self._due[name]:
            board.tick()
            if name not in (HERO, FAN) or board.sent % READINGS_PER_BAR == 1:
                self._recent[name].append(board.simulation.values)

    def render(self, states: Mapping[str, SensorStatus]) -> Table:
        """The readings are the boards' own. The last column is what the agent has published."""
        table = Table("sensor", "channel", "now", "", "oddwatch says", box=None, pad_edge=False)
        table.columns[2].justify, table.columns[2].min_width = "right", 10
        table.columns[3].min_width = WIDTH
        for name, board in self.boards.items():
            if not (recent := self._recent[name]):
                continue
            state = states.get(name)
            alarmed = {channel for alert in state.incidents for channel in alert.channels} if state else set()
            for column, (channel, instrument) in enumerate(board.simulation.machine.channels.items()):
                table.add_row(
                    "" if column else name,
                    channel,
                    f"{board.simulation.values[column]:.{instrument.decimals}f} {instrument.unit:<4}",
                    Text(
                        _sparkline([values[column] for values in recent], least_span=30 * instrument.noise),
                        "red" if channel in alarmed else "blue",
                    ),
                    "" if column else _verdict(state),
                )
        return table


def _board(machine: str, link: Transport) -> Board:
    # Whole days back: the time of day, and so the readings, are the same in every run.
    start = (time.time() - MOST_READINGS * MACHINES[machine].period) // DAY * DAY
    return Board(Simulation(machine, start=start), link, clock=True)


def _sparkline(values: list[float], least_span: float) -> str:
    low = min(values)
    span = max(max(values) - low, least_span)
    return "".join(BARS[round((value - low) / span * (len(BARS) - 1))] for value in values)


def _verdict(state: SensorStatus | None) -> Text:
    if state and state.incidents:
        return Text("PROBLEM", "bold red")
    if state is None or state.learning < 1:
        return Text(f"learning {state.learning if state else 0:.0%}", "cyan")
    return Text("drifting", "yellow") if state.notices else Text("normal", "green")
