"""What the three programs' command lines share."""

import importlib
from typing import Any

import click

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable


class Commands(click.Group):
    """Imports `package.NAME.command` only when NAME is run, so that no command pays for another's imports."""

    def __init__(self, package: str, summaries: dict[str, str], **settings: Any) -> None:
        super().__init__(context_settings={"help_option_names": ["-h", "--help"]}, **settings)
        self.package = package
        self.summaries = summaries

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.summaries:
            return None
        command: click.Command = importlib.import_module(f"{self.package}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self.summaries.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OddwatchError as error:
            raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from error
