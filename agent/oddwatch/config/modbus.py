"""The `[[modbus]]` tables of the config."""

import struct
from typing import Annotated, Literal, NamedTuple, get_args
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from oddwatch.decode.limits import MAX_CHANNELS
from oddwatch.decode.settings import Finite

Table = Literal["input", "holding", "coil", "discrete"]
Type = Literal["uint16", "int16", "uint32", "int32", "float32", "uint64", "int64", "float64"]
Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]  # of a value's bytes, where A is the highest
Address = Annotated[int, Meta(ge=0, le=65_535)]

CODES: dict[Type, str] = dict(zip(get_args(Type), "HhIifQqd", strict=True))
BITS = ("coil", "discrete")


class Register(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    input: Address | None = None
    holding: Address | None = None
    coil: Address | None = None
    discrete: Address | None = None
    type: Type = "uint16"
    order: Order | None = None  # the unit's, if not given
    scale: Finite = 1.0
    offset: Finite = 0.0

    def __post_init__(self) -> None:
        if sum(getattr(self, table) is not None for table in get_args(Table)) != 1:
            raise ValueError("give its address under one of input, holding, coil and discrete, counted from 0")
        if self.table in BITS and (self.type, self.order, self.scale, self.offset) != ("uint16", None, 1, 0):
            raise ValueError(f"a {self.table} is on or off. Give it no type, order, scale or offset")
        if self.address + self.width > 65_536:
            raise ValueError("it ends past the last register, 65535")

    @property
    def table(self) -> Table:
        table: Table = next(table for table in get_args(Table) if getattr(self, table) is not None)
        return table

    @property
    def address(self) -> int:
        return int(getattr(self, self.table))

    @property
    def width(self) -> int:
        return struct.calcsize(f">{CODES[self.type]}") // 2


class Line(NamedTuple):
    """What the units on one port must agree on."""

    port: str
    baud: int
    parity: str
    stop_bits: int
    timeout: float


class ModbusConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=256)]
    port: Annotated[str, Meta(min_length=1)]
    registers: Annotated[dict[str, Register], Meta(min_length=1, max_length=MAX_CHANNELS)]
    unit: Annotated[int, Meta(ge=0, le=255)] = 1
    every: Annotated[float, Meta(ge=0.01, le=86_400)] = 1.0
    order: Order = "ABCD"
    baud: Annotated[int, Meta(gt=0, le=100_000_000)] = 9600
    parity: Literal["none", "even", "odd", "N", "E", "O"] = "none"
    stop_bits: Literal[1, 2] = 1
    timeout: Annotated[float, Meta(ge=0.01, le=30)] = 0.5

    def __post_init__(self) -> None:
        if "://" in self.port:
            try:
                parts = urlsplit(self.port)
                valid = parts.hostname and parts.port != 0 and parts.hostname.encode("idna")
            except ValueError:
                valid = None
            if not valid or parts.scheme not in ("tcp", "socket"):
                raise ValueError(f"{self.port} is no port. Give a device, tcp://HOST[:PORT] or socket://HOST:PORT")
        if self.unit == 0 and not self.port.startswith("tcp://"):
            raise ValueError("unit 0 is the broadcast address of a serial line, which nothing answers. Give 1 to 247")

    @property
    def line(self) -> Line:
        return Line(self.port, self.baud, self.parity[0].upper(), self.stop_bits, self.timeout)


def check_lines(units: tuple[ModbusConfig, ...]) -> None:
    lines: dict[str, Line] = {}
    for unit in units:
        if lines.setdefault(unit.port, unit.line) != unit.line:
            raise ValueError(f"the units on {unit.port} differ in baud, parity, stop_bits or timeout. Make them alike")
    names = [unit.name for unit in units]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two [[modbus]] tables are named {twice[0]}. Give each its own name")
