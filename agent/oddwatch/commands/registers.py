"""`oddwatch inspect --modbus`: a range of registers in each type, so that a user can find the right ones."""

import contextlib
import re
from collections.abc import Callable
from typing import Any, get_args

import click
import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.config.modbus import BITS, ModbusConfig, Order, Table, Type

MOST = 500  # registers
COLUMNS: tuple[tuple[Type, Order, int], ...] = (
    ("uint16", "ABCD", 1),
    ("int16", "ABCD", 1),
    ("uint32", "ABCD", 2),
    ("int32", "ABCD", 2),
    ("float32", "ABCD", 2),
    ("int32", "CDAB", 2),
    ("float32", "CDAB", 2),
    ("float64", "ABCD", 4),
)


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    for table in reversed(get_args(Table)):
        command = click.option(f"--{table}", metavar="FIRST-LAST", help=f"The {table} addresses to show, from 0.")(
            command
        )
    command = click.option("--parity", type=click.Choice(["none", "even", "odd"]), default="none")(command)
    command = click.option("--unit", type=int, default=1, help="The Modbus unit's id.  [default: 1]")(command)
    words = "Show registers of a unit at tcp://HOST[:PORT], or on a serial port, at 9600 baud unless given."
    return click.option("--modbus", metavar="PORT[@BAUD]", help=words)(command)


def show(as_json: bool, modbus: str, unit: int, parity: str, **ranges: str | None) -> None:
    from oddwatch.sources.modbus import Connection, Refused, Silent, number

    port, _, baud = modbus.partition("@")
    given = {"name": "unit", "port": port, "baud": baud or 9600, "unit": unit, "parity": parity}
    try:
        config = msgspec.convert(given | {"registers": {"first": {"input": 0}}}, ModbusConfig, strict=False)
    except msgspec.ValidationError as error:
        raise click.UsageError(f"--modbus {modbus}: {error}.") from error
    wanted = {table: _addresses(table, text) for table in get_args(Table) if (text := ranges[table])}

    def read(table: Table, addresses: range) -> dict[int, int]:
        """Halve a range that is refused, down to what the unit has."""
        try:
            if len(addresses) <= 120:
                return dict(zip(addresses, connection.read(unit, table, addresses[0], len(addresses)), strict=True))
        except Refused:
            if len(addresses) <= 2:  # some units give a pair of registers only whole
                return {} if len(addresses) == 1 else read(table, addresses[:1]) | read(table, addresses[1:])
        except Silent as error:
            raise OddwatchError(str(error)) from None
        half = (len(addresses) + 2) // 4 * 2
        return read(table, addresses[:half]) | read(table, addresses[half:])

    with contextlib.closing(Connection(config.line)) as connection:
        for table, addresses in (wanted or {"input": range(20), "holding": range(20)}).items():
            words, columns = read(table, addresses), COLUMNS[:1] if table in BITS else COLUMNS
            names = [type + f" {order}" * (order != "ABCD") for type, order, _ in columns]
            if not as_json:
                click.echo(
                    f"{table:>8}" + "".join(f"{name:>14}" for name in names if words) + "  none of these" * (not words)
                )
            for address in words:
                spans = [[words.get(address + i) for i in range(width)] for _, _, width in columns]
                row = [
                    None if None in span else number([int(word or 0) for word in span], type, order)
                    for span, (type, order, _) in zip(spans, columns, strict=True)
                ]
                cells = "".join(f"{_short(value):>14}" for value in row)
                record = {table: address} | dict(zip(names, row, strict=True))
                click.echo(msgspec.json.encode(record) if as_json else f"{address:8}{cells}".rstrip())


def _short(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if abs(value) < 2**32 and value.is_integer() else f"{value:.6g}"


def _addresses(table: str, text: str) -> range:
    found = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text)
    addresses = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
    if not 0 < len(addresses) <= MOST or addresses[-1] > 65_535:
        raise click.BadParameter(f"give up to {MOST} addresses under 65536, as in 0-40.", param_hint=f"--{table}")
    return addresses
