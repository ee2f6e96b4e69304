"""One serial port, read in bulk by a thread of its own and reopened after an unplug."""

import errno
import math
import os
import select
import termios
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import serial
from serial.tools.list_ports import comports

from oddwatch.common.worker import Worker
from oddwatch.config.settings import SerialConfig
from oddwatch.decode.decoder import Decoder
from oddwatch.decode.port import QUIET
from oddwatch.sources.source import Source

STABLE_NAMES = Path("/dev/serial/by-id")
MOST_CHUNKS = 1024  # waiting for the working loop; past that the port's own flow control holds the board back
CHUNK = 4096
BYTES_A_ROUND = 1 << 17
GATHER = 0.01
LONGEST_STALL = 3600.0
STALLED_AFTER = 60.0  # seconds, at least; a bridge that loses power does not say so


def list_ports() -> list[tuple[str, str]]:
    """Each port's description, under the name that survives replugging if it has one."""
    stable = {str(link.resolve()): str(link) for link in STABLE_NAMES.glob("*")}
    return sorted((stable.get(port.device, port.device), port.description) for port in comports())


class SerialSource(Source):
    def __init__(self, config: SerialConfig, wake: Callable[[], None]) -> None:
        self.port = config.port
        self._config = config
        self._patience = STALLED_AFTER if self.port.startswith("socket://") else math.inf
        self.problem: str | None = None
        self.opened_at: float | None = None
        self.heard = False
        self.chunks: deque[tuple[float, bytes | None]] = deque()  # None marks a fresh opening
        self.thread = Worker(f"the serial port {self.port}", self._keep_reading)
        self.threads = (self.thread,)
        self._wake = wake

    @property
    def tried(self) -> bool:
        """A line that comes just after opening is skipped as partial."""
        return bool(self.problem or (self.opened_at and self.opened_at < time.monotonic() - QUIET))

    @property
    def waiting(self) -> bool:
        return len(self.chunks) > 8

    def pump(self, decoder: Decoder, offset: float) -> None:
        size = 0
        while self.chunks and size < BYTES_A_ROUND:
            arrival, chunk = self.chunks.popleft()
            if chunk is None:
                decoder.opened(self.port, arrival + offset)
            else:
                size += len(chunk)
                decoder.serial(self.port, chunk, arrival + offset)
        if self.chunks:
            self._wake()

    def problems(self, patience: float) -> list[str]:
        if self.opened_at and self.opened_at <= time.monotonic() - patience and not self.heard:
            return [
                f"{self.port} is open but sends nothing. Check that the board prints, and its wiring and baud rate."
            ]
        return [self.problem] if self.problem else []

    def check(self, heard: set[str | None], drops: Sequence[tuple[str, str]]) -> Iterator[tuple[bool | None, str]]:
        if self.port in heard:
            yield True, f"Readings arrive on {self.port}."
        elif not self.problem:
            causes = (cause for origin, cause in drops if origin == self.port)
            cause = next(causes, "listen for longer with --for, or look at it with `oddwatch inspect`")
            yield None, f"{self.port} sends data but no readings: {cause}" * self.heard

    def _keep_reading(self) -> None:
        while self.thread.goes_on():
            try:
                with self._closed_port() as port:
                    self.chunks.append((time.monotonic(), None))
                    self.problem, self.opened_at = None, time.monotonic()
                    self._read(port)
            except (OSError, termios.error, ValueError) as error:
                self.problem, self.opened_at = self._diagnose(error), None
            self._wake()
            self.thread.pause(0.5 if self.problem else 0)

    def _closed_port(self) -> serial.Serial:
        config = self._config
        port = serial.serial_for_url(
            self.port,
            config.baud,
            config.data_bits,
            config.parity[0].upper(),
            config.stop_bits,
            timeout=0,
            exclusive=True,
            do_not_open=True,
        )
        port.dtr, port.rts = config.dtr, config.rts
        return port

    def _read(self, port: serial.Serial) -> None:
        heard_at = time.monotonic()
        while self.thread.goes_on():
            if len(self.chunks) >= MOST_CHUNKS:
                time.sleep(GATHER)
            elif not select.select([port], [], [], min(5.0, self._patience))[0]:
                if time.monotonic() - heard_at >= self._patience:
                    self._patience = min(2 * self._patience, LONGEST_STALL)  # it may only be a slow sensor
                    return
            else:
                chunk, heard_at = port.read(CHUNK), time.monotonic()
                self.heard = True
                self.chunks.append((time.monotonic(), chunk))
                self._wake()
                if len(chunk) < CHUNK // 8:
                    time.sleep(GATHER)  # waking for every few bytes would cost more than scoring them

    def _diagnose(self, error: Exception) -> str:
        if self.opened_at is not None:
            return f"{self.port} was unplugged, or another program reads it too. Waiting for it to come back."
        return why_not_open(self.port, self._config.baud, error)


def why_not_open(port: str, baud: int, error: Exception) -> str:
    code = getattr(error, "errno", None)
    if code == errno.EACCES:
        return (
            f"No permission to open {port}. Join the dialout group with `sudo usermod -aG dialout $USER`, "
            "then log in again."
        )
    if code in (errno.EBUSY, errno.EAGAIN):
        return (
            f"{port} is busy. Close the serial monitor or other program that has it open; `fuser -v {port}` names it."
        )
    if code == errno.ENOENT:
        return f"There is no {port}. Plug the board in; `oddwatch inspect` lists the ports that exist."
    cause = os.strerror(code) if code else error
    return f"Cannot open {port} at {baud} baud: {cause}. Check that it is a serial port, and the rate."
