"""`oddwatch-sim serial`."""

from pathlib import Path
from typing import Any

import click

from oddwatch_sim.commands.options import board_options, play, simulation_options
from oddwatch_sim.links import SerialLink
from oddwatch_sim.simulation import Simulation


@click.command()
@simulation_options(live=True)
@board_options
@click.option("--port", required=True, type=click.Path(path_type=Path), help="The name to give the port.")
def command(simulation: Simulation, count: float, port: Path, **board: Any) -> None:
    """Act as a board on a pseudo-terminal. It starts when the port is opened."""
    link = SerialLink(port)
    click.echo(f"{simulation.sensor} is on {port}. Try: oddwatch run --serial {port}", err=True)
    play(simulation, count, link, **board)
