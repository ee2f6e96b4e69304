"""`oddwatch-sim modbus`."""

import contextlib
from pathlib import Path

import click

from oddwatch_sim.commands.options import play, simulation_options, speed_option
from oddwatch_sim.modbus import Meter, RtuLine, TcpGateway
from oddwatch_sim.simulation import Simulation


@click.command()
@simulation_options(live=True)
@speed_option
@click.option("--port", required=True, help="The name to give a serial port, or tcp://127.0.0.1:5020.")
@click.option("--unit", "units", type=click.IntRange(1, 247), multiple=True, default=[1], help="Each answers alike.")
def command(simulation: Simulation, count: float, port: str, units: tuple[int, ...], speed: float) -> None:
    """Act as a Modbus meter, and print the config that reads it."""
    meters = dict.fromkeys(units, meter := Meter())
    with contextlib.closing(TcpGateway(port, meters) if "://" in port else RtuLine(Path(port), meters)) as line:
        click.echo(f'[[modbus]]\nname = "{simulation.sensor}"\nport = "{line.port}"\nunit = {units[0]}')
        for place, name in enumerate(simulation.channels):
            click.echo(f'registers.{name} = {{ input = {2 * place}, type = "float32" }}')
        play(simulation, count, meter, speed, "json", clock=False)
