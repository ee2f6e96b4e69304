"""`oddwatch-sim vibration`."""

import contextlib
import itertools
import math
import signal
import time
from pathlib import Path

import click

from oddwatch.commands.duration import DURATION
from oddwatch_sim.accelerometer import Accelerometer
from oddwatch_sim.commands.options import speed_option
from oddwatch_sim.links import MqttLink, SerialLink


@click.command()
@click.option("--port", type=click.Path(path_type=Path), help="Print a line a sample on a port of this name.")
@click.option("--broker", metavar="URL", help="Or publish a block a second on sensors/bearing.")
@click.option("--rate", type=click.IntRange(256, 16_000), default=2000, show_default=True, help="Samples a second.")
@click.option("--damage-at", type=DURATION, help="When the bearing gets a pit, such as 10m.")
@click.option("--faster-at", type=DURATION, help="When the machine speeds up by a fifth.")
@click.option("--for", "length", type=DURATION, help="Simulated time.")
@speed_option
def command(
    port: Path | None,
    broker: str | None,
    rate: int,
    damage_at: float | None,
    faster_at: float | None,
    length: float | None,
    speed: float,
) -> None:
    """Act as a three-axis accelerometer on a bearing."""
    if bool(port) == bool(broker):
        raise click.UsageError("Give either --port or --broker.")
    link, sensor = SerialLink(port) if port else MqttLink(broker or "", "sensors/bearing"), Accelerometer(rate)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        link.wait_for_reader()
        began, usual = time.monotonic(), sensor.speed
        for second in itertools.takewhile(lambda second: second < (length or math.inf), itertools.count()):
            sensor.damage = float(damage_at is not None and second >= damage_at)
            sensor.speed = usual * (1.2 if faster_at is not None and second >= faster_at else 1)
            link.send_noise(sensor.lines(rate) if port else sensor.message(rate))
            time.sleep(max(began + (second + 1) / speed - time.monotonic(), 0))
        time.sleep(0.3)  # closing a port discards what its reader has yet to take
    link.unplug()
