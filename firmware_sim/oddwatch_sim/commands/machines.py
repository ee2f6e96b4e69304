"""`oddwatch-sim machines`."""

import click

from oddwatch_sim.machines import MACHINES, Effect
from oddwatch_sim.script import LINK_EFFECTS, SENSOR_EFFECTS


@click.command()
def command() -> None:
    """List the machines and what can happen to them."""
    for name, machine in MACHINES.items():
        channels = ", ".join(f"{channel} ({instrument.unit})" for channel, instrument in machine.channels.items())
        _show(f"{name}, every {machine.period:g} s: {channels}", machine.effects)
    _show("any sensor", SENSOR_EFFECTS)
    _show("any link", LINK_EFFECTS)


def _show(title: str, effects: dict[str, Effect]) -> None:
    click.secho(title, bold=True)
    for name, effect in effects.items():
        click.echo(f"  {name:<20}{effect.description}{'' if effect.is_fault else ' (not a fault)'}")
