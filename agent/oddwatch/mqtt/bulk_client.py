"""A client that takes in many messages at little cost.

Paho makes four system calls and several objects a message, and holds a message of any size in memory. Its public API
can change none of that, so this uses three private names, and pyproject.toml allows only the tested minor version.
"""

import contextlib
import io
import socket
import time
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.properties import VariableByteIntegers

from oddwatch.decode.limits import MAX_BLOCK

LONGEST_PACKET = MAX_BLOCK + (1 << 16) + 8  # any topic, plus enough payload to show that it is too large
READ_SIZE = 1 << 16

_length: Callable[[bytearray], tuple[int, int]] = VariableByteIntegers.decode  # and the bytes that say it


class BulkClient(Client):
    """Reads the socket in blocks, keeps only the start of an oversized packet, and gathers messages in `arrived`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.manual_ack_set(True)
        self.arrived: list[tuple[str, bytes, float, bool]] = []  # topic, payload, arrival, retained
        self.arrival = time.monotonic()
        self.bytes_read = 0
        self.drained = False
        self._buffer = io.BytesIO()
        self._has_properties = self.protocol == MQTTProtocolVersion.MQTTv5

    def leave(self, patience: float) -> None:
        """Wait for the broker to hang up. Closing on unread data would cut off the last acknowledgements."""
        if not (connection := self.socket()):
            return
        with contextlib.suppress(OSError), socket.socket(fileno=socket.dup(connection.fileno())) as held:
            self.disconnect()
            deadline = time.monotonic() + patience
            held.settimeout(patience)
            while held.recv(READ_SIZE) and time.monotonic() < deadline:
                pass

    def _sock_recv(self, bufsize: int) -> bytes:
        data = self._buffer.read(bufsize)
        if not data:
            self.drained = True  # stays True if the next line raises BlockingIOError
            block = super()._sock_recv(READ_SIZE)
            self.drained = False
            self.bytes_read += len(block)
            self._buffer = io.BytesIO(block)
            data = self._buffer.read(bufsize)
        if bufsize > 1:
            del self._in_packet["packet"][LONGEST_PACKET:]
        return data

    def _handle_publish(self) -> MQTTErrorCode:
        flags, packet = self._in_packet["command"], self._in_packet["packet"]
        qos = flags >> 1 & 3
        topic_end = 2 + (packet[0] << 8 | packet[1])
        start = topic_end + 2 * bool(qos)
        if self._has_properties:
            start += sum(_length(packet[start : start + 4])) if packet[start] else 1
        topic = packet[2:topic_end].decode(errors="replace")
        self.arrived.append((topic, bytes(packet[start:]), self.arrival, bool(flags & 1)))
        if qos:
            return self.ack(int.from_bytes(packet[topic_end : topic_end + 2]), qos)
        return MQTTErrorCode.MQTT_ERR_SUCCESS
