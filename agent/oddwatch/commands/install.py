"""`oddwatch install`"""

import json
import time
from pathlib import Path

import click

from oddwatch.commands.options import PATH, STATE, config_options
from oddwatch.commands.staging import new_ticket, staged
from oddwatch.config.settings import Config
from oddwatch.daemon.local import ask, call


@click.command(
    epilog="""\b
Examples:
  oddwatch install site.bundle
  oddwatch install --rollback
"""
)
@click.argument("bundle", type=PATH, required=False)
@click.option("--rollback", is_flag=True, help="Return to the previous bundle instead.")
@config_options(STATE)
def command(bundle: Path | None, rollback: bool, config: Config) -> None:
    """Install BUNDLE on this device, with the same checks and probation as a push.

    It needs no broker and no restart. It needs no key either: whoever may write the state folder is trusted.
    """
    if rollback == bool(bundle):
        raise click.UsageError("Give either a bundle or --rollback.")
    active = _install(config, bundle) if bundle else _wait_for(config, "rollback", new_ticket())
    click.echo(f"The bundle {active} is active." if active else "No bundle is active; the online detectors go on.")
    if ask(config.state, "status") is None:
        click.echo(
            f"No agent runs on {config.state} now. If yours uses another folder, name it with --state.", err=True
        )


def _install(config: Config, bundle: Path) -> str | None:
    from oddwatch.updates.bundle import read_bytes, unpack

    content = read_bytes(bundle)
    unpack(content, str(bundle))
    with staged(config.state, content) as ticket:
        return _wait_for(config, "install", ticket)


def _wait_for(config: Config, action: str, ticket: str) -> str | None:
    while not (answer := call(config, action, ticket.encode())):
        time.sleep(0.1)
    active: str | None = json.loads(answer)
    return active
