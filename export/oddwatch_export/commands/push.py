"""`oddwatch-export push`"""

import itertools
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oddwatch.commands.duration import DURATION
from oddwatch.commands.options import PATH
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch_export.commands.remote import connected, each, remote_options, report, stages

if TYPE_CHECKING:
    from oddwatch.updates.bundle import Bundle
    from oddwatch_export.fleet.conversation import Controller
    from oddwatch_export.workspace.workspace import Workspace


@click.command(
    epilog="""\b
Examples:
  oddwatch-export push site.bundle --broker mqtt://hub --key site.key --node cellar-pi
  oddwatch-export push site.bundle --broker mqtt://hub --key site.key --all
"""
)
@click.argument("file", metavar="BUNDLE", type=PATH)
@remote_options
@click.option("--watch", type=DURATION, default="2m", show_default=True, help="How long the first few must keep it.")
@click.option("--force", is_flag=True, help="Do not compare it with what is deployed.")
def command(file: Path, workspace: Path, watch: float, force: bool, **remote: Any) -> None:
    """Sign BUNDLE and send it to nodes. Exits 0 only once each reports it active.

    Where the workspace has a node's history, a bundle that does worse on it than the deployed one is not sent.
    Of many nodes a few get it first, and if one of them rolls it back the rest do not.
    """
    from oddwatch.updates.bundle import read_bytes, unpack
    from oddwatch_export.fleet.push import Parcel, roll_out
    from oddwatch_export.workspace.workspace import Workspace

    content = read_bytes(file)
    bundle, kept, cancel = unpack(content, str(file)), Workspace(workspace), threading.Event()
    kept.add_bundle(content)
    with connected(**remote) as (controller, nodes):
        gated = dict(each(nodes, lambda node: "" if force else _gate(controller, kept, node, bundle)))
        held = [(node, outcome) for node, outcome in gated.items() if isinstance(outcome, OddwatchError)]
        parcels = {node: Parcel(content, note=note) for node, note in gated.items() if isinstance(note, str)}
        try:
            report(itertools.chain(held, roll_out(controller, kept, parcels, watch, stages(), cancel)))
        finally:
            cancel.set()  # after Ctrl-C, other nodes' transfers are still running


def _gate(controller: "Controller", workspace: "Workspace", node: str, bundle: "Bundle") -> str:
    """The gate's verdicts as text. Raises if one is against the bundle."""
    if not workspace.sensors(node):
        return ""
    from oddwatch_export.fleet.candidates import gate_bundle
    from oddwatch_export.fleet.pull import pull

    pull(controller, workspace, node)
    if (active := workspace.active(node)) and not workspace.bundle_content(active):
        click.echo(printable(f"{node}: Not compared, since the workspace lacks the deployed {active}."), err=True)
        return ""
    verdicts = gate_bundle(workspace, node, bundle)
    lines = [
        f"{sensor}: {'Not compared. ' if isinstance(verdict, OddwatchError) else ''}{verdict}"
        for sensor, verdict in verdicts.items()
    ]
    for line in lines:
        click.echo(printable(f"{node}: {line}"), err=True)
    if any(not isinstance(verdict, OddwatchError) and verdict.worse for verdict in verdicts.values()):
        workspace.record(node, "not better", bundle.id, "\n".join(lines))
        raise OddwatchError("Not sent, since it does worse than what is deployed. Train again, or add --force.")
    return "\n".join(lines)
