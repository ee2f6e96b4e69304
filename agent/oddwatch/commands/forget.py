"""`oddwatch forget`"""

import os

import click

from oddwatch.commands.options import STATE, config_options
from oddwatch.common.text import printable
from oddwatch.config.settings import Config
from oddwatch.daemon import local
from oddwatch.store import database

EXAMPLES = """\b
Example:
  oddwatch forget zigbee2mqtt/old_freezer
"""


@click.command(epilog=EXAMPLES)
@click.argument("sensors", nargs=-1, required=True, metavar="SENSOR...")
@config_options(STATE)
def command(config: Config, sensors: tuple[str, ...]) -> None:
    """Drop what was learned about a sensor and clear its incidents. If it reports again, it starts afresh."""
    database.require(config.state)
    for sensor in sensors:
        local.call(config, "forget", os.fsencode(sensor))
        click.echo(f"Forgot {printable(sensor)}.")
