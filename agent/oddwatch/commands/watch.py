"""`oddwatch watch`."""

import contextlib
import time

import click

from oddwatch.commands.options import broker_options
from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import BrokerConfig
from oddwatch.protocol import topics

SETTLED = 1.0  # seconds without a retained message, after which the broker is taken to have sent them all

EXAMPLES = """\b
Examples:
  oddwatch watch --broker mqtt://cellar-pi
  oddwatch watch --broker mqtt://cellar-pi --node cellar-pi --once
"""


@click.command(epilog=EXAMPLES)
@broker_options
@click.option("--node", metavar="NAME", help="Only this node.")
@click.option("--once", is_flag=True, help="Print all of it and exit, as when the output is no terminal.")
def command(broker: BrokerConfig, node: str | None, once: bool) -> None:
    """Follow nodes, sensors and incidents live, from any machine that reaches the broker."""
    from rich.console import Console
    from rich.live import Live

    from oddwatch.commands.overview import Overview
    from oddwatch.mqtt.link import Link

    if node is not None:
        try:
            topics.check_node(node)
        except ValueError as error:
            raise OddwatchError(f"{error}.") from error
    overview, console = Overview(node or "+"), Console()
    with Link(broker, overview.filters, overview.take) as link:
        if once or not console.is_terminal:
            time.sleep(SETTLED)
            while time.monotonic() - overview.last_replay < SETTLED:
                time.sleep(0.05)
            console.print(overview.render(link))
            return
        with contextlib.suppress(KeyboardInterrupt), Live(console=console, auto_refresh=False) as live:
            while True:
                time.sleep(0.5)
                if not link.connected:
                    overview.reset()
                live.update(overview.render(link, rows=console.height), refresh=True)
