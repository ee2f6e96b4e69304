"""`oddwatch-export nodes`"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from oddwatch.commands.options import broker_options
from oddwatch.common.text import printable
from oddwatch.config.settings import BrokerConfig
from oddwatch.protocol.control import NEEDS
from oddwatch_export.workspace.options import workspace_option

if TYPE_CHECKING:
    from oddwatch_export.fleet.view import NodeView


@click.command(
    epilog="""\b
Example:
  oddwatch-export nodes --broker mqtt://hub --versions
"""
)
@broker_options
@click.option("--json", "as_json", is_flag=True, help="One line of JSON for each node.")
@click.option("--versions", is_flag=True, help="Add what became of each node's bundles, from the workspace.")
@workspace_option
def command(broker: BrokerConfig, as_json: bool, versions: bool, workspace: Path) -> None:
    """List the nodes: who is online, sensors, bundle, open incidents and retraining requests."""
    from oddwatch_export.fleet.view import Fleet

    with Fleet(broker) as fleet:
        fleet.settle()
        views, problem = fleet.nodes().values(), fleet.problem
    if problem or not views:
        click.echo(problem or f"No node has reported to {broker}. Start one with `oddwatch run --broker`.", err=True)
    for view in views:
        if as_json:
            click.echo(msgspec.json.encode(view))
            continue
        for line in (*_describe(view), *(_versions(workspace, view) if versions else ())):
            click.echo(printable(line))


def _describe(view: "NodeView") -> Iterator[str]:
    updates = view.updates
    bundle = f"bundle {updates.bundle}" if updates and updates.bundle else "no bundle"
    probation = ", on probation" if updates and updates.probation else ""
    yield f"{view.name}: {'online' if view.online else 'offline'}, {bundle}{probation}"
    yield from (f"  Problem: {problem}" for problem in (view.status.problems if view.status else ()))
    if updates and not updates.trusts_a_key:
        yield "  It trusts no key, so it takes no orders. Start it with --trust."
    if updates and updates.rolled_back:
        yield f"  Rolled back {updates.rolled_back.bundle}: {updates.rolled_back.reason}"
    if updates and updates.refused:
        yield f"  Refused an order: {updates.refused}"
    for name, sensor in sorted(view.sensors.items()):
        learning = f", learning ({sensor.learning:.0%})" if sensor.learning < 1 else ""
        need = updates.requests.get(name) if updates else None
        yield f"  {name}: {sensor.readings:,} readings{learning}{f'; asks for training: {NEEDS[need]}' if need else ''}"
        yield from (f"    Open incident {alert.id}: {alert.message}" for alert in sensor.incidents)


def _versions(folder: Path, view: "NodeView") -> Iterator[str]:
    from oddwatch_export.workspace.workspace import Workspace

    workspace = Workspace(folder)
    if view.updates:
        workspace.catch_up(view.name, view.updates)
    for version in workspace.versions(view.name):
        yield f"  {datetime.fromtimestamp(version.time):%Y-%m-%d %H:%M}  {version.bundle or '-':12}  {version.event}"
        yield from (f"    {line}" for line in version.note.splitlines())
