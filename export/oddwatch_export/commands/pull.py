"""`oddwatch-export pull`"""

from pathlib import Path
from typing import Any

import click

from oddwatch.commands.options import PATH
from oddwatch_export.commands.remote import connected, each, remote_options, report


@click.command(
    epilog="""\b
Examples:
  oddwatch-export pull --broker mqtt://hub --key site.key --all
  oddwatch-export pull --broker mqtt://hub --key site.key --node cellar-pi --csv history
"""
)
@remote_options
@click.option("--csv", "folder", type=PATH, metavar="DIR", help="Then write all that is kept of the nodes, as CSV.")
def command(workspace: Path, folder: Path | None, **remote: Any) -> None:
    """Copy nodes' new history, incidents and feedback into the workspace. If cut off, it goes on from there."""
    from oddwatch_export.fleet.pull import pull
    from oddwatch_export.workspace.workspace import Workspace

    kept = Workspace(workspace)

    def pull_from(node: str) -> str:
        pulled = pull(controller, kept, node)
        if not folder:
            return f"{pulled}."
        from oddwatch_export.workspace.export import export_csv

        return f"{pulled}. Wrote {len(export_csv(kept, node, folder / node))} files in {folder / node}."

    with connected(**remote) as (controller, nodes):
        report(each(nodes, pull_from))
