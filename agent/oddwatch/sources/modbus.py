"""Modbus RTU and TCP, reading only. A thread for each line asks its units in turn."""

import logging
import math
import struct
import termios
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import serial
from pymodbus import FramerType, ModbusException
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.pdu import PDUexception

from oddwatch.common.readings import FAILED
from oddwatch.common.worker import Worker
from oddwatch.config.modbus import BITS, CODES, Line, ModbusConfig, Order, Register, Table, Type
from oddwatch.decode.decoder import Decoder
from oddwatch.sources.serial import why_not_open
from oddwatch.sources.source import Source

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log each request to a dead unit

MOST_REGISTERS = 124  # in one request
LONGEST_WAIT = 30.0  # seconds between requests to a dead unit
MOST_WAITING = 10_000  # readings
NO_SUCH_REGISTER = (1, 2, 3)  # exception codes: function, address and count
GATEWAY_ONLY = (10, 11)


class Silent(Exception):
    """The text says why."""


class Refused(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class Connection:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._client: ModbusTcpClient | ModbusSerialClient
        if "://" in line.port:
            url = urlsplit(line.port)
            framer = FramerType.SOCKET if url.scheme == "tcp" else FramerType.RTU
            host, port = url.hostname or "", url.port or 502
            self._client = ModbusTcpClient(host, port=port, framer=framer, timeout=line.timeout, retries=0)
        else:
            self._client = ModbusSerialClient(
                line.port,
                baudrate=line.baud,
                parity=line.parity,
                stopbits=line.stop_bits,
                timeout=line.timeout,
                retries=0,
            )
        client = self._client
        self._functions = {
            "input": client.read_input_registers,
            "holding": client.read_holding_registers,
            "coil": client.read_coils,
            "discrete": client.read_discrete_inputs,
        }

    def read(self, unit: int, table: Table, address: int, count: int) -> Sequence[int]:
        if not self._client.connect():
            raise Silent(self._why_not_open())
        try:
            answer = self._functions[table](address, count=count, device_id=unit)
        except (ModbusException, OSError, termios.error, struct.error) as error:
            if not isinstance(error, ModbusException):
                self.close()
            raise Silent(self._why_silent(unit)) from error
        if isinstance(answer, PDUexception):
            raise (
                Silent(self._why_silent(unit))
                if answer.exception_code in GATEWAY_ONLY
                else Refused(answer.exception_code)
            )
        words = answer.bits[:count] if table in BITS else answer.registers
        if len(words) != count:
            raise Silent(
                f"Unit {unit} on {self._line.port} gives answers of the wrong length. Do two units share its id?"
            )
        return words

    def close(self) -> None:
        self._client.close()

    def _why_silent(self, unit: int) -> str:
        also = "" if self._line.port.startswith("tcp://") else ", the wiring, baud and parity"
        return f"Unit {unit} on {self._line.port} gives no valid answer. Check its power and its unit id{also}."

    def _why_not_open(self) -> str:
        line = self._line
        if "://" not in line.port:
            try:  # pymodbus does not pass the cause on
                serial.Serial(line.port, line.baud, parity=line.parity, exclusive=True).close()
            except (OSError, termios.error, ValueError) as error:
                return why_not_open(line.port, line.baud, error)
        return f"Cannot connect to {line.port}. Check the address, and that Modbus is switched on there."


def number(words: Sequence[int], type: Type, order: Order) -> float:
    ordered = words if order in ("ABCD", "BADC") else words[::-1]
    data = struct.pack(f"{'>' if order in ('ABCD', 'CDAB') else '<'}{len(words)}H", *ordered)
    value = struct.unpack(f">{CODES[type]}", data)[0]
    return float(f"{value:.7g}") if type == "float32" else float(value)


@dataclass
class Request:
    table: Table
    address: int
    count: int
    registers: dict[str, Register]


def requests(registers: dict[str, Register]) -> list[Request]:
    """Only registers that touch go together, since many units refuse a read across a gap."""
    found: list[Request] = []
    for name, register in sorted(registers.items(), key=lambda item: (item[1].table, item[1].address)):
        last, end = found[-1] if found else None, register.address + register.width
        touches = last and last.table == register.table and register.address <= last.address + last.count
        if last and touches and end - last.address <= MOST_REGISTERS:
            last.count, last.registers[name] = max(last.count, end - last.address), register
        else:
            found.append(Request(register.table, register.address, register.width, {name: register}))
    return found


@dataclass
class Unit:
    config: ModbusConfig
    requests: list[Request]
    due: float = 0.0
    misses: int = 0  # in a row
    problems: list[str] = field(default_factory=list)


class ModbusSource(Source):
    def __init__(self, units: Sequence[ModbusConfig], wake: Callable[[], None]) -> None:
        self._line, self._wake = units[0].line, wake
        self._units = [Unit(config, requests(config.registers)) for config in units]
        self._readings: deque[tuple[str, dict[str, float], float]] = deque(maxlen=MOST_WAITING)
        self.threads = (Worker(f"the Modbus line {self._line.port}", self._keep_asking),)

    @property
    def tried(self) -> bool:
        return all(unit.due for unit in self._units)

    def pump(self, decoder: Decoder, offset: float) -> None:
        for _ in range(len(self._readings)):
            name, fields, arrival = self._readings.popleft()
            decoder.fields(name, fields, arrival + offset)

    def problems(self, patience: float) -> list[str]:
        """One lost answer is ordinary on a long line."""
        lasting = (unit for unit in self._units if unit.misses != 1 or not 0 < patience < math.inf)
        return list(dict.fromkeys(problem for unit in lasting for problem in unit.problems))

    def check(self, heard: set[str | None], drops: Sequence[tuple[str, str]]) -> Iterator[tuple[bool | None, str]]:
        for unit in self._units:
            if not unit.problems:
                name = unit.config.name
                yield (True, f"{name} answers on {self._line.port}.") if name in heard else (None, "")

    def _keep_asking(self) -> None:
        thread, connection = self.threads[0], Connection(self._line)
        while thread.goes_on():
            now = time.monotonic()
            due = [unit for unit in self._units if unit.due <= now]
            # A dead unit holds the line for its whole timeout, so only one is tried in a turn, and last.
            dead = sorted((unit for unit in due if unit.misses), key=lambda unit: unit.due)
            for units in ([unit for unit in due if not unit.misses], dead[:1]):
                for unit in units:
                    if thread.goes_on():
                        self._ask(connection, unit, now)
                    if self._readings and time.monotonic() - self._readings[0][2] > 0.05:
                        self._wake()
                if self._readings:
                    self._wake()
            thread.pause(min(min(unit.due for unit in self._units) - time.monotonic(), LONGEST_WAIT))
        connection.close()

    def _ask(self, connection: Connection, unit: Unit, now: float) -> None:
        config, problems = unit.config, list[str]()
        fields: dict[str, float] = dict.fromkeys(config.registers, FAILED)
        try:
            for request in [*unit.requests]:
                fields |= self._read(connection, unit, request, problems)
        except Silent as error:
            unit.misses, unit.problems = unit.misses + 1, [str(error)]
            wait = self._line.timeout * 4 ** min(unit.misses - 1, 10)
            unit.due = time.monotonic() + max(min(wait, LONGEST_WAIT), config.every)
            return
        self._readings.append((config.name, fields, time.monotonic()))
        unit.misses, unit.problems = 0, problems
        unit.due = (now // config.every + 1) * config.every  # units of one pace are asked together

    def _read(self, connection: Connection, unit: Unit, request: Request, problems: list[str]) -> dict[str, float]:
        try:
            words = connection.read(unit.config.unit, request.table, request.address, request.count)
        except Refused as refusal:
            if refusal.code in NO_SUCH_REGISTER and len(request.registers) > 1:  # one must not cost the others theirs
                singles = [one for name, its in request.registers.items() for one in requests({name: its})]
                unit.requests = [*(other for other in unit.requests if other is not request), *singles]
                return {
                    name: value
                    for one in singles
                    for name, value in self._read(connection, unit, one, problems).items()
                }
            problems.append(_refusal(unit.config.name, request, refusal.code))
            return {}
        values: dict[str, float] = {}
        for name, register in request.registers.items():
            own = words[register.address - request.address :][: register.width]
            if request.table in BITS:
                values[name] = bool(own[0])
            else:
                value = (
                    number(own, register.type, register.order or unit.config.order) * register.scale + register.offset
                )
                values[name] = value if math.isfinite(value) else FAILED
        return values


def _refusal(sensor: str, request: Request, code: int) -> str:
    what = f"{sensor} refuses {', '.join(request.registers)} ({request.table} {request.address}) with exception {code}."
    if code not in NO_SUCH_REGISTER:
        return f"{what} The unit is busy or has a fault of its own."
    return f"{what} Addresses count from 0, so a manual's 30001 is input 0 and its 40001 is holding 0."


def lines(units: Sequence[ModbusConfig], wake: Callable[[], None]) -> list[ModbusSource]:
    ports = dict.fromkeys(unit.port for unit in units)
    return [ModbusSource([unit for unit in units if unit.port == port], wake) for port in ports]
