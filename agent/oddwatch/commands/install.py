"""`oddwatch install`"""

import json
import secrets
import time
from pathlib import Path

import click

from oddwatch.commands.options import PATH, STATE, config_options
from oddwatch.common.errors import OddwatchError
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
    ticket = f"incoming-{secrets.token_hex(4)}"
    active = _install(config, bundle, ticket) if bundle else _wait_for(config, "rollback", ticket)
    click.echo(f"The bundle {active} is active." if active else "No bundle is active; the online detectors go on.")
    if ask(config.state, "status") is None:
        click.echo(
            f"No agent runs on {config.state} now. If yours uses another folder, name it with --state.", err=True
        )


def _install(config: Config, bundle: Path, ticket: str) -> str | None:
    from oddwatch.updates.bundle import read_bytes, unpack

    content = read_bytes(bundle)
    unpack(content, str(bundle))
    # The service cannot see users' folders, so it gets a copy in its own.
    staged = config.state / ticket
    try:
        config.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            staged.write_bytes(content)
            staged.chmod(0o644)
            return _wait_for(config, "install", ticket)
        finally:
            staged.unlink(missing_ok=True)
    except OSError as error:
        raise OddwatchError(
            f"Cannot write to {config.state}: {error.strerror}. Use sudo, or name the agent's folder with --state."
        ) from error


def _wait_for(config: Config, action: str, ticket: str) -> str | None:
    while not (answer := call(config, action, ticket.encode())):
        time.sleep(0.1)
    active: str | None = json.loads(answer)
    return active
