"""What the commands that give orders to nodes share."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oddwatch.commands.duration import DURATION
from oddwatch.commands.options import Decorator, broker_options
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.config.settings import BrokerConfig
from oddwatch_export.workspace.options import key_option, workspace_option

if TYPE_CHECKING:
    from oddwatch_export.fleet.conversation import Controller


def remote_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes the command `broker`, `nodes`, `everyone`, `key`, `workspace` and `wait`."""
    options: list[Decorator] = [
        broker_options,
        click.option("--node", "nodes", multiple=True, metavar="NAME", help="A node; give it again for more."),
        click.option("--all", "everyone", is_flag=True, help="Every node that is online."),
        key_option,
        workspace_option,
        click.option("--wait", type=DURATION, default="30s", show_default=True, help="How long a node may be silent."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextlib.contextmanager
def connected(
    broker: BrokerConfig, nodes: Sequence[str], everyone: bool, key: Path, wait: float
) -> Iterator[tuple["Controller", list[str]]]:
    from oddwatch.updates.signing import load_key
    from oddwatch_export.fleet.conversation import Controller, check_node
    from oddwatch_export.fleet.view import Fleet

    if bool(nodes) == everyone:
        raise click.UsageError("Give either --node NAME or --all.")
    for node in nodes:
        check_node(node)
    signing_key, names = load_key(key), list(dict.fromkeys(nodes))
    with Fleet(broker, names or ["+"]) as fleet:
        if len(names) != 1:
            fleet.settle()
        if not (names := names or [name for name, view in fleet.nodes().items() if view.online]):
            raise OddwatchError(f"No node is online at {broker}. `oddwatch-export nodes` lists those that have been.")
        yield Controller(fleet, signing_key, max(wait, 1.0)), names


def each(nodes: Iterable[str], action: Callable[[str], object]) -> Iterator[tuple[str, object]]:
    for node in nodes:
        try:
            yield node, action(node)
        except OddwatchError as error:
            yield node, error


def report(outcomes: Iterable[tuple[str, object]]) -> None:
    """Print each node's outcome as it comes, and exit with 1 at the end if any is an error."""
    failed = False
    for node, outcome in outcomes:
        error = isinstance(outcome, OddwatchError)
        click.echo(printable(f"{'Error: ' if error else ''}{node}: {outcome}"), err=error)
        failed |= error
    if failed:
        raise SystemExit(1)


def stages() -> Callable[[str, str, float], None]:
    """Progress that prints each node's stage once."""
    shown: dict[str, str] = {}

    def show(node: str, stage: str, _share: float) -> None:
        if shown.get(node) != stage:
            shown[node] = stage
            click.echo(f"{node}: {stage}", err=True)

    return show
