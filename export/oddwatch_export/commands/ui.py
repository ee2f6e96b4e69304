"""`oddwatch-export ui`"""

from importlib.util import find_spec
from pathlib import Path

import click

from oddwatch.commands.options import BROKER, PATH, config_options
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.config.settings import Config
from oddwatch.config.table_options import TableOptions, table_options
from oddwatch_export.workspace.options import workspace_option


@click.command(
    epilog="""\b
Examples:
  oddwatch-export ui cold_room.csv
  oddwatch-export ui --broker mqtt://localhost --key site.key
"""
)
@click.argument("files", nargs=-1, type=PATH, metavar="[FILE]...")
@click.option("--port", type=click.IntRange(0, 65_535), default=0, metavar="N", help="[default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--key", type=PATH, metavar="KEYFILE", help="The private key; it takes one to pull and to push.")
@workspace_option
@click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")
@config_options(BROKER)
@table_options
def command(
    files: tuple[Path, ...],
    port: int,
    no_browser: bool,
    key: Path | None,
    workspace: Path,
    scheduler: str | None,
    config: Config,
    table: TableOptions,
) -> None:
    """Open the workbench: see the data, mark it, train, compare and push. Each FILE is added to the workspace."""
    if not find_spec("nicegui"):
        raise OddwatchError("The workbench needs NiceGUI. In a clone of oddwatch, run: pip install '.[export]'")
    from oddwatch_export.executor import Executor
    from oddwatch_export.workbench.server import listen, serve
    from oddwatch_export.workbench.workbench import Workbench

    with listen(port) as listener:
        workbench = Workbench(workspace, config, key, Executor(scheduler))
        sensors, notes = workbench.import_files(files, table) if files else ([], [])
        for note in notes:
            click.echo(printable(f"Note: {note}"), err=True)
        workbench.start()
        serve(workbench, listener, sensors, not no_browser)
