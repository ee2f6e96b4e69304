"""The options that say where the workspace and the key are."""

import os
from pathlib import Path

import click


def default_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "oddwatch" / "workspace"


workspace_option = click.option(
    "--workspace",
    type=click.Path(path_type=Path, readable=False),
    default=default_folder,
    show_default=False,
    envvar="ODDWATCH_WORKSPACE",
    metavar="DIR",
    help="Where history, marks and bundles are kept.  [default: ~/.local/share/oddwatch/workspace]",
)

key_option = click.option(
    "--key",
    type=click.Path(path_type=Path, readable=False),
    required=True,
    metavar="KEYFILE",
    help="The private key that `keygen` wrote.",
)
