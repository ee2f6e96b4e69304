"""`oddwatch-sim sparkplug`."""

import click

from oddwatch.commands.options import broker_options
from oddwatch.config.settings import BrokerConfig
from oddwatch_sim.commands.options import play, simulation_options, speed_option
from oddwatch_sim.simulation import Simulation
from oddwatch_sim.sparkplug import SparkplugLink


@click.command()
@simulation_options(live=True)
@speed_option
@broker_options
def command(simulation: Simulation, count: float, broker: BrokerConfig, speed: float) -> None:
    """Act as a Sparkplug B edge node, with the machine as its device."""
    link = SparkplugLink(broker, "plant", "edge1", simulation.sensor)
    simulation.sensor = link.sensor
    click.echo(f"Publishing as {link.sensor}. Read it with --topic 'spBv1.0/#'", err=True)
    play(simulation, count, link, speed, "json", clock=False)
