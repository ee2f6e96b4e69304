"""`oddwatch check`"""

import click

from oddwatch.commands.options import IDENTITY, SOURCES, STATE, config_options, require_sources
from oddwatch.common.text import printable
from oddwatch.config.settings import Config

EXAMPLES = """\b
Examples:
  sudo -u oddwatch oddwatch check -c /etc/oddwatch/oddwatch.toml
  oddwatch check --serial /dev/ttyUSB0@9600
  oddwatch check --broker mqtts://broker.lan --topic 'sensors/#' --for 60
"""


@click.command(epilog=EXAMPLES)
@config_options(SOURCES, IDENTITY, STATE)
@click.option(
    "--for",
    "seconds",
    type=click.FloatRange(0, 86_400),
    default=10,
    metavar="SECONDS",
    help="Wait this long at most for readings; 10 unless given.",
)
@click.option("--send", is_flag=True, help="Send a test message to each notify target.")
def command(config: Config, seconds: float, send: bool) -> None:
    """Test a config and its connections without starting. Exits with 1 if something needs fixing."""
    require_sources(config)

    from oddwatch.daemon.checks import check

    failed = False
    for result in check(config, seconds, send):
        click.echo(f"{'ok' if result.good else 'PROBLEM':<8}{printable(result.text)}")
        failed |= not result.good
    if failed:
        raise SystemExit(1)
