"""An MQTT broker on loopback, for machines that have none. `python -m oddwatch_sim.broker PORT` runs it."""

import asyncio
import random
import socket
import sys
from typing import Any

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    """Below the range that the kernel hands to clients, so it stays free while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _refuse_mqtt_5_at_once() -> None:
    """amqtt reads an MQTT 5 login as 3.1.1 before it checks the version, and so waits for bytes that never come."""
    from amqtt.mqtt.connect import ConnectPayload  # type: ignore[import-untyped]

    read = ConnectPayload.from_stream

    async def read_if_understood(reader: Any, fixed: Any, header: Any) -> ConnectPayload:
        return await read(reader, fixed, header) if header.proto_level == 4 else ConnectPayload("refused")

    ConnectPayload.from_stream = read_if_understood


async def serve(port: int) -> None:
    from amqtt.broker import Broker  # type: ignore[import-untyped]

    _refuse_mqtt_5_at_once()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    await Broker(config).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
