"""Feeds all of a node's sources into one decoder."""

import contextlib
import select
import socket
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from oddwatch.config.settings import Config
from oddwatch.decode.decoder import Decoder
from oddwatch.sources.mqtt import MqttSource
from oddwatch.sources.serial import SerialSource
from oddwatch.sources.source import Source


class Sources:
    """Call `wait` and `pump` in turn, from one thread."""

    def __init__(
        self,
        config: Config,
        decoder: Decoder,
        on_flood: Callable[[str, str, int], object] = lambda *_: None,
        session: str = "",
    ) -> None:
        self.decoder = decoder
        self.all: list[Source] = [SerialSource(port, self.wake) for port in config.serial]
        self.mqtt = None
        if (broker := config.readings_broker or config.broker) and config.topics:
            self.mqtt = MqttSource(broker, config.topics, self.wake, on_flood, session)
            self.all.append(self.mqtt)
        if config.modbus:
            from oddwatch.sources.modbus import lines  # pymodbus takes 14 MB

            self.all += lines(config.modbus, self.wake)
        for port in config.serial:
            decoder.expect(port.port, port.sample_rate)
        for unit in config.modbus:
            decoder.expect(unit.name)
        self.threads = [thread for source in self.all for thread in source.threads]
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._awake = False

    def __enter__(self) -> Self:
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._waker.close()
        self._woken.close()

    def stop(self) -> None:
        """Stop receiving. What is `waiting` can still be pumped."""
        for thread in self.threads:
            thread.stop()
        for source in self.all:
            source.close()

    @property
    def tried(self) -> bool:
        return all(source.tried for source in self.all)

    @property
    def waiting(self) -> bool:
        return any(source.waiting for source in self.all)

    def wake(self) -> None:
        """End the `wait`, from any thread or a signal handler."""
        if not self._awake:
            self._awake = True
            with contextlib.suppress(OSError):
                self._waker.send(b"!")

    def wait(self, seconds: float, others: Iterable[socket.socket] = ()) -> list[Any]:
        """Until something arrives, here or on the other sockets. Returns the sockets that are ready."""
        sockets = [self._woken, *others, *(one for source in self.all for one in source.sockets())]
        ready = select.select(sockets, [], [], 0 if self.waiting else max(0, seconds))[0]
        if self._woken in ready:
            self._woken.recv(4096)
            self._awake = False
        return ready

    def pump(self, offset: float | None = None) -> None:
        """Decode a bounded share of what has arrived. `offset` turns time.monotonic() into the time of day."""
        offset = time.time() - time.monotonic() if offset is None else offset
        for source in self.all:
            source.pump(self.decoder, offset)

    def problems(self, patience: float = 60.0) -> list[str]:
        return [problem for source in self.all for problem in source.problems(patience)]

    def cannot_hear(self, sensors: Iterable[str]) -> list[str]:
        return [sensor for source in self.all for sensor in source.cannot_hear(sensors, self.decoder)]
