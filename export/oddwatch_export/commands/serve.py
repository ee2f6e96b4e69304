"""`oddwatch-export serve`"""

import contextlib
import logging
import signal
from pathlib import Path

import click

from oddwatch.commands.duration import DURATION
from oddwatch.commands.options import broker_options
from oddwatch.config.settings import BrokerConfig
from oddwatch_export.workspace.options import key_option, workspace_option

log = logging.getLogger(__name__)


@click.command(
    epilog="""\b
Examples:
  oddwatch-export serve --broker mqtt://hub --key site.key
  oddwatch-export serve --broker mqtt://hub --key site.key --once
""",
    context_settings={"show_default": True},
)
@broker_options
@key_option
@workspace_option
@click.option("--node", "nodes", multiple=True, metavar="NAME", help="Serve only this node; give it again for more.")
@click.option("--every", type=DURATION, default="6h", help="Retrain a sensor at most this often.")
@click.option("--least-history", type=DURATION, default="1d", help="Wait for this much of a sensor's history.")
@click.option("--watch", type=DURATION, default="2m", help="How long the first few nodes must keep their bundles.")
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Sensors to train at once.  [default: cores]")
@click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")
@click.option("--once", is_flag=True, help="Answer the requests that are due now, then exit.")
def command(
    broker: BrokerConfig,
    key: Path,
    workspace: Path,
    nodes: tuple[str, ...],
    every: float,
    least_history: float,
    watch: float,
    jobs: int | None,
    scheduler: str | None,
    once: bool,
) -> None:
    """Answer nodes' retraining requests: pull, train, and push what proves better than what is deployed.

    Requests wait on the broker, so it may be off for weeks.
    """
    from oddwatch.daemon.logs import start_logging
    from oddwatch.updates.signing import load_key
    from oddwatch_export.executor import Executor
    from oddwatch_export.fleet.conversation import Controller, check_node
    from oddwatch_export.fleet.serve import Server
    from oddwatch_export.fleet.view import Fleet
    from oddwatch_export.training import require_trainer
    from oddwatch_export.workspace.workspace import Workspace

    if not scheduler:
        require_trainer()
    for node in nodes:
        check_node(node)
    start_logging()
    logging.getLogger("oddwatch_export").setLevel(logging.INFO)
    fleet, executor = Fleet(broker, nodes or ["+"]), Executor(scheduler, jobs)
    server = Server(Controller(fleet, load_key(key)), Workspace(workspace), executor, every, least_history, watch)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop.set())
    log.info("Serving the nodes at %s; the workspace is %s.", broker, workspace)
    if once:
        with fleet:
            fleet.settle()
            raise SystemExit(0 if server.serve_round() else 1)
    with contextlib.closing(fleet):
        fleet.start()
        fleet.settle()
        server.run()
