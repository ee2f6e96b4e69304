"""A simulated machine as a Modbus meter, on a pseudo-terminal or on TCP.

Each channel is a float32, high word first, in the input and the holding registers alike: the first at 0, the next at 2.
Each coil and discrete input says whether the channel of that number is above 0.
"""

import contextlib
import json
import math
import socket
import socketserver
import struct
import threading
from pathlib import Path
from urllib.parse import urlsplit

from oddwatch.common.errors import OddwatchError
from oddwatch_sim.links import SerialLink

ILLEGAL_FUNCTION, ILLEGAL_ADDRESS = 1, 2


class Meter:
    """A board's link. The board's readings land in the registers, where they wait to be asked for."""

    def __init__(self, values: list[float] | None = None) -> None:
        self.values = values or []
        self.alive = True
        self.asked = 0

    def answer(self, request: bytes) -> bytes | None:
        self.asked += 1
        if not (self.alive and self.values):
            return None
        function, values = request[0], self.values
        if function not in (1, 2, 3, 4) or len(request) != 5:
            return bytes([function | 0x80, ILLEGAL_FUNCTION])
        first, count = struct.unpack(">HH", request[1:])
        if first + count > len(values) * (1 if function < 3 else 2):
            return bytes([function | 0x80, ILLEGAL_ADDRESS])
        if function < 3:
            bits = sum((value > 0) << at for at, value in enumerate(values[first : first + count]))
            data = bits.to_bytes((count + 7) // 8, "little")
        else:
            data = struct.pack(f">{len(values)}f", *values)[2 * first : 2 * (first + count)]
        return bytes([function, len(data)]) + data

    def plug(self) -> None:
        self.alive = True

    def unplug(self) -> None:
        self.alive = False

    def wait_for_reader(self) -> None:
        """A meter measures whether or not it is asked."""

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ValueError):  # a boot message
            self.values = [math.nan if value is None else value for value in json.loads(message).values()]

    def send_noise(self, noise: bytes) -> None:
        """It speaks only when asked."""


def crc(frame: bytes) -> bytes:
    value = 0xFFFF
    for byte in frame:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0xA001 if value & 1 else 0)
    return value.to_bytes(2, "little")


class RtuLine:
    """Units on one pseudo-terminal. Those in `garbled` answer with a wrong checksum."""

    def __init__(self, path: Path, units: dict[int, Meter]) -> None:
        self.port, self.units, self.garbled = str(path), units, set[int]()
        self._link, self._closing = SerialLink(path), threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._link.unplug()

    def _serve(self) -> None:
        while not self._closing.is_set():
            frame = self._link.receive(0.05)
            meter = self.units.get(frame[0]) if len(frame) > 3 and crc(frame[:-2]) == frame[-2:] else None
            if meter and (answer := meter.answer(frame[1:-2])):
                answer = frame[:1] + answer
                self._link.send_noise(answer + crc(answer + b"!" * (frame[0] in self.garbled)))


class TcpGateway(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, url: str, units: dict[int, Meter]) -> None:
        self.units = units
        try:
            parts = urlsplit(url)
            super().__init__((parts.hostname or "", 502 if parts.port is None else parts.port), _Session)
        except (OSError, ValueError) as error:
            raise OddwatchError(f"Cannot listen on {url}: {error}. Try tcp://127.0.0.1:5020") from error
        self.port = f"tcp://{parts.hostname}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Session(socketserver.StreamRequestHandler):
    server: TcpGateway

    def handle(self) -> None:
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while len(header := self.rfile.read(7)) == 7:
                transaction, _, length, unit = struct.unpack(">HHHB", header)
                request, meter = self.rfile.read(max(length - 1, 0)), self.server.units.get(unit)
                if meter and request and (answer := meter.answer(request)):
                    self.wfile.write(struct.pack(">HHHB", transaction, 0, len(answer) + 1, unit) + answer)
