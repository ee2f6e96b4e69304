"""A machine, its instruments and a script, as a seeded stream of readings."""

import math
import random
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import FAILED, Readings
from oddwatch.protocol.alerts import moment
from oddwatch_sim.machines import MACHINES
from oddwatch_sim.script import LINK_EFFECTS, SENSOR_EFFECTS, Event, Truth, parse_event

START = 1_767_571_200.0  # Monday 5 January 2026, 00:00 UTC


class Simulation:
    def __init__(
        self,
        machine: str,
        events: Iterable[Event | str] = (),
        *,
        seed: int = 0,
        period: float | None = None,
        start: float = START,
        sensor: str | None = None,
    ) -> None:
        self.chance = random.Random(f"{machine} {seed}")
        self.machine = MACHINES[machine](self.chance)
        self.effects = self.machine.effects | SENSOR_EFFECTS | LINK_EFFECTS
        self.sensor = sensor or machine
        self.channels = tuple(self.machine.channels)
        self.period = period or self.machine.period
        self.start = start
        self.count = 0
        self.level = dict.fromkeys(self.effects, 0.0)  # of each effect, at the latest reading
        self.values: list[float] = []  # the latest reading
        self.events: list[Event] = []
        for event in events:
            self.add(parse_event(event) if isinstance(event, str) else event)

    @property
    def elapsed(self) -> float:
        """Simulated seconds from the first reading to the next one."""
        return self.count * self.period

    def add(self, event: Event) -> None:
        if event.name not in self.effects:
            raise OddwatchError(f"{self.sensor} has no fault {event.name!r}. Choose from {', '.join(self.effects)}.")
        if event.channel not in (None, *self.channels):
            raise OddwatchError(f"{self.sensor} has no channel {event.channel!r}. It has {', '.join(self.channels)}.")
        if event.name == "drift" and not 0 < event.length < math.inf:
            raise OddwatchError("Drift needs the time over which it builds up, as in drift@1d+2d.")
        self.events.append(event)

    def begin(self, name: str, length: float = math.inf, channel: str | None = None, size: float = 1.0) -> None:
        """Start an event with the next reading."""
        self.add(Event(name, self.elapsed, length, channel, size))

    def end(self, name: str) -> None:
        self.events = [
            replace(event, length=min(event.length, self.elapsed - event.start))
            if event.name == name and event.start <= self.elapsed
            else event
            for event in self.events
        ]

    def read(self) -> tuple[float, list[float] | None]:
        """Advance one period. Returns the time and the values, or None for these if the board sends nothing."""
        time = self.start + self.elapsed
        active = [(event, level) for event in self.events if (level := event.level(self.elapsed))]
        self.level = dict.fromkeys(self.effects, 0.0)
        for event, level in active:
            self.level[event.name] += level

        steps = math.ceil(self.period / self.machine.period)
        for _ in range(steps):
            exact = self.machine.step(time, self.period / steps, self.level)
        instruments = list(self.machine.channels.values())
        values = [self.chance.gauss(value, each.noise) for value, each in zip(exact, instruments, strict=True)]
        for event, level in active:
            column = self.channels.index(event.channel) if event.channel else 0
            if event.name == "offset":
                values[column] += 100 * level * instruments[column].noise
            elif event.name == "failed_read":
                values[column] = FAILED
            elif event.name == "stuck" and self.values:
                values[column] = self.values[column]
        self.values = [round(value, each.decimals) for value, each in zip(values, instruments, strict=True)]
        self.count += 1
        return time, None if self.level["silent"] or self.level["unplug"] else self.values

    def record(self, count: int) -> Readings:
        """The readings of the next `count` periods."""
        rows = [(time, *values) for time, values in (self.read() for _ in range(count)) if values]
        table = np.array(rows, dtype=np.float64).reshape(-1, 1 + len(self.channels))
        return Readings(self.sensor, self.channels, table[:, 0].copy(), table[:, 1:].copy())

    def truth(self) -> list[Truth]:
        """The events that have begun, in order."""
        return [
            Truth(
                self.sensor,
                event.name,
                self.effects[event.name].is_fault,
                self._shows_in(event),
                moment(self.start + event.start),
                moment(self.start + min(event.start + event.length, self.elapsed)),
            )
            for event in sorted(self.events, key=lambda event: event.start)
            if event.start < self.elapsed
        ]

    def _shows_in(self, event: Event) -> tuple[str, ...]:
        if event.name in ("stuck", "offset", "failed_read"):
            return (event.channel or self.channels[0],)
        return self.effects[event.name].channels


def simulate(
    machine: str,
    count: int,
    events: Iterable[Event | str] = (),
    *,
    seed: int = 0,
    period: float | None = None,
    start: float = START,
    sensor: str | None = None,
) -> tuple[Readings, list[Truth]]:
    """For example `simulate("cold_room", 2000, ["door_open@20h+40m"], seed=3)`."""
    simulation = Simulation(machine, events, seed=seed, period=period, start=start, sensor=sensor)
    return simulation.record(count), simulation.truth()
