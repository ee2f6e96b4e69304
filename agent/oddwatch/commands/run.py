"""`oddwatch run`"""

import os

import click

from oddwatch.commands.options import IDENTITY, SOURCES, STATE, config_options, require_sources
from oddwatch.config.settings import Config

EXAMPLES = """\b
Examples:
  oddwatch run --serial /dev/ttyUSB0@9600
  oddwatch run --serial /dev/ttyUSB0@9600 --notify ntfys://ntfy.sh/SECRET-TOPIC
  oddwatch run --broker mqtt://localhost --topic 'sensors/#'
  oddwatch run -c /etc/oddwatch/oddwatch.toml
"""


@click.command(epilog=EXAMPLES)
@config_options(SOURCES, IDENTITY, STATE)
def command(config: Config) -> None:
    """Watch sensors and publish alerts. They always go to the log too."""
    require_sources(config)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its pool would only cost memory and start-up time

    from oddwatch.daemon.logs import start_logging

    start_logging()

    from oddwatch.daemon.loop import run

    run(config)
