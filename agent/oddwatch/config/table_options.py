"""The options that settle an ambiguous file, for every command that reads files."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import click

DATE_ORDERS = ("day-first", "month-first", "year-first")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """What is left as None is worked out from the file."""

    dates: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    timezone: str | None = None
    time_column: str | None = None


_OPTIONS = (
    click.option("--dates", type=click.Choice(DATE_ORDERS), help="How to read a date such as 03/04/26."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="How to read a number such as 1,234."),
    click.option("--separator", metavar="CHAR", help="What separates columns: a character, 'tab' or 'space'."),
    click.option("--encoding", metavar="NAME", help="The files' encoding, such as cp1251."),
    click.option("--timezone", metavar="ZONE", help="Zone of times without an offset.  [default: this machine's]"),
    click.option("--time-column", metavar="NAME", help="The column that holds the time."),
)


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a click command, which gets them as one argument, `table`."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **given: Any) -> None:
        table = TableOptions(**{field.name: given.pop(field.name) for field in fields(TableOptions)})
        command(*arguments, table=table, **given)

    wrapped: Callable[..., None] = gathered
    for option in reversed(_OPTIONS):
        wrapped = option(wrapped)
    return wrapped
