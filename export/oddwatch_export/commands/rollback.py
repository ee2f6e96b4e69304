"""`oddwatch-export rollback`"""

from pathlib import Path
from typing import Any

import click

from oddwatch_export.commands.remote import connected, each, remote_options, report


@click.command(
    epilog="""\b
Example:
  oddwatch-export rollback --broker mqtt://hub --key site.key --node cellar-pi
"""
)
@remote_options
def command(workspace: Path, **remote: Any) -> None:
    """Return nodes to the bundle that they had before, or to none."""
    from oddwatch_export.fleet.push import roll_back
    from oddwatch_export.workspace.workspace import Workspace

    kept = Workspace(workspace)

    def roll(node: str) -> str:
        active = roll_back(controller, kept, node)
        return f"The bundle {active} is active." if active else "No bundle is active; the online detectors go on."

    with connected(**remote) as (controller, nodes):
        report(each(nodes, roll))
