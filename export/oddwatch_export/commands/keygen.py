"""`oddwatch-export keygen`"""

from pathlib import Path

import click

from oddwatch.updates.signing import create_key, load_key, public_key


@click.command(
    epilog="""\b
Example:
  oddwatch-export keygen site.key
"""
)
@click.argument("keyfile", type=click.Path(path_type=Path, readable=False))
@click.option("--show", is_flag=True, help="Print the public key of a KEYFILE that exists.")
def command(keyfile: Path, show: bool) -> None:
    """Write a new private key to KEYFILE, and print its public key.

    Start each node with `--trust PUBLIC_KEY`. Whoever has KEYFILE can then replace its models and read its history.
    """
    click.echo(public_key(load_key(keyfile) if show else create_key(keyfile)))
