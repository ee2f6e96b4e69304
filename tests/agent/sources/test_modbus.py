import asyncio
import socket
import threading

import msgspec
import pytest
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from oddwatch.config.modbus import Line, Register
from oddwatch.config.settings import Config
from oddwatch.sources.modbus import Connection, Refused, number, requests


@pytest.mark.parametrize(
    ("words", "type", "order", "value"),
    [
        ([0xFFFE], "int16", "ABCD", -2),
        ([0xFEFF], "uint16", "BADC", 0xFFFE),
        ([0x4366, 0x8000], "float32", "ABCD", 230.5),
        ([0x8000, 0x4366], "float32", "CDAB", 230.5),
        ([0x6643, 0x0080], "float32", "BADC", 230.5),
        ([0x0080, 0x6643], "float32", "DCBA", 230.5),
        ([0x3DCC, 0xCCCD], "float32", "ABCD", 0.1),
        ([0xFFFF, 0xFFFB], "int32", "ABCD", -5),
        ([0, 0, 1, 0], "uint64", "CDAB", 2**32),
    ],
)
def test_types_and_word_orders(words, type, order, value):
    assert number(words, type, order) == value


def test_only_registers_that_touch_share_a_request_and_none_is_too_long():
    registers = {f"r{at}": Register(input=4 * at, type="float64") for at in range(40)}
    registers |= {"apart": Register(input=161), "other": Register(holding=160), "bit": Register(coil=0)}
    assert [(one.table, one.address, one.count) for one in requests(registers)] == [
        *(("coil", 0, 1), ("holding", 160, 1)),
        *(("input", 0, 124), ("input", 124, 36), ("input", 161, 1)),
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"registers": {"a": {"input": 1, "holding": 1}}}, "under one of"),
        ({"registers": {"a": {"coil": 1, "scale": 2}}}, "on or off"),
        ({"registers": {"a": {"input": 65_535, "type": "int32"}}}, "past the last"),
        ({"port": "spy:///dev/ttyS0"}, "is no port"),
        ({"unit": 0}, "broadcast"),
        ({"baud": 19_200}, "differ in baud"),
        ({"name": "first"}, "its own name"),
    ],
)
def test_a_wrong_map_is_refused_with_its_cause(changes, words):
    first = {"name": "first", "port": "/dev/ttyUSB0", "registers": {"a": {"input": 0}}}
    with pytest.raises(msgspec.ValidationError, match=words):
        msgspec.convert({"modbus": [first, first | {"name": "second"} | changes]}, Config)


def test_it_reads_the_librarys_own_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve():
        device = SimDevice(3, [SimData(10, values=[230.5], datatype=DataType.FLOAT32)])
        server = ModbusTcpServer(device, address=("127.0.0.1", port))
        await server.serve_forever(background=True)
        return server

    server = asyncio.run_coroutine_threadsafe(serve(), loop).result()
    connection = Connection(Line(f"tcp://127.0.0.1:{port}", 9600, "N", 1, 5.0))
    try:
        assert number(connection.read(3, "holding", 10, 2), "float32", "ABCD") == 230.5
        with pytest.raises(Refused):
            connection.read(3, "holding", 500, 2)
    finally:
        connection.close()
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
