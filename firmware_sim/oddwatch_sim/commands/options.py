"""What the board commands share."""

import contextlib
import functools
import math
import signal
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import IO, Any

import click
import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch_sim.firmware import FORMATS, Board, Transport
from oddwatch_sim.machines import MACHINES
from oddwatch_sim.script import parse_duration
from oddwatch_sim.simulation import START, Simulation

Command = Callable[..., None]


def simulation_options(live: bool) -> Callable[[Command], Command]:
    """Call the command with `simulation` and the `count` of periods to run, then write the ground truth."""

    def decorate(command: Command) -> Command:
        @click.argument("machine", type=click.Choice(list(MACHINES)))
        @click.option(
            "--fault",
            "faults",
            multiple=True,
            metavar="NAME[:CHANNEL]@START[+LENGTH][xSIZE]",
            help="Script an event, such as door_open@20h+40m. `oddwatch-sim machines` lists them.",
        )
        @click.option("--for", "length", required=not live, metavar="DURATION", help="Simulated time, such as 2d.")
        @click.option("--period", metavar="DURATION", help="Time between readings, if not the machine's own.")
        @click.option("--start", type=click.DateTime(), help="Simulated time of the first reading, in UTC.")
        @click.option("--seed", default=0, help="The same seed and start give the same readings.")
        @click.option("--truth", type=click.File("wb", lazy=False), help="Write the events' times here, as JSON.")
        @functools.wraps(command)
        def with_simulation(
            machine: str,
            faults: tuple[str, ...],
            length: str | None,
            period: str | None,
            start: datetime | None,
            seed: int,
            truth: IO[bytes] | None,
            **others: Any,
        ) -> None:
            seconds = parse_duration(length) if length else math.inf
            step = parse_duration(period) if period else MACHINES[machine].period
            if not (seconds and step):
                raise OddwatchError("--for and --period cannot be nothing. Give a duration above zero.")
            first = START
            if start:
                first = start.replace(tzinfo=UTC).timestamp()
            elif others.get("clock"):
                first = _first_time(seconds, others["speed"])
            simulation = Simulation(machine, faults, seed=seed, period=step, start=first)
            count = math.ceil(seconds / step) if length else math.inf
            command(simulation=simulation, count=count, **others)
            if truth:
                truth.write(msgspec.json.format(msgspec.json.encode(simulation.truth())) + b"\n")

        return with_simulation

    return decorate


def _first_time(seconds: float, speed: float) -> float:
    """The agent distrusts times in the future, so a fast board starts far enough in the past to end now."""
    if speed <= 1:
        return round(time.time())
    if seconds == math.inf:
        raise OddwatchError("A fast board with --clock would run into the future. Give --for, or --start in the past.")
    return round(time.time() - seconds * (1 - 1 / speed))


speed_option = click.option(
    "--speed",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Times faster than real time; inf for no pauses.",
)


def board_options(command: Command) -> Command:
    for option in (
        click.option("--clock", is_flag=True, help="Stamp each reading with the simulated time."),
        click.option("--format", "style", type=click.Choice(list(FORMATS)), default="json", show_default=True),
        speed_option,
    ):
        command = option(command)
    return command


def play(simulation: Simulation, count: float, link: Transport, speed: float, style: str, clock: bool) -> None:
    """Run a board until its time is up or it is told to stop."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        link.wait_for_reader()
        Board(simulation, link, style, clock).play(count, speed)
        time.sleep(0.3)  # closing a port discards what its reader has yet to take
    link.unplug()
