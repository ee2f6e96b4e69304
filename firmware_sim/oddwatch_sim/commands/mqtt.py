"""`oddwatch-sim mqtt`."""

from typing import Any

import click

from oddwatch.commands.options import broker_options
from oddwatch.config.settings import BrokerConfig
from oddwatch_sim.commands.options import board_options, play, simulation_options
from oddwatch_sim.links import MqttLink
from oddwatch_sim.simulation import Simulation


@click.command()
@simulation_options(live=True)
@board_options
@broker_options
@click.option("--topic", help="sensors/MACHINE if not given.")
def command(simulation: Simulation, count: float, broker: BrokerConfig, topic: str | None, **board: Any) -> None:
    """Act as a board that publishes to a broker."""
    simulation.sensor = topic or f"sensors/{simulation.sensor}"
    link = MqttLink(broker, simulation.sensor)
    click.echo(f"Publishing on {link.topic}.", err=True)
    play(simulation, count, link, **board)
