"""What `oddwatch check` tries. It writes no state, and publishes nothing that a subscriber would act on."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import BrokerConfig, Config
from oddwatch.decode import settings
from oddwatch.decode.decoder import Decoder
from oddwatch.mqtt.link import Link, Message
from oddwatch.protocol import topics
from oddwatch.publish.node_status import name_taken, other_node
from oddwatch.sources.group import Sources
from oddwatch.store import database
from oddwatch.updates.signing import trusted_key


class CheckResult(NamedTuple):
    good: bool
    text: str


def check(config: Config, seconds: float) -> Iterator[CheckResult]:
    yield CheckResult(True, f"The settings are valid. This node is called {config.node}.")
    instance = None
    try:
        for key in config.trust:
            trusted_key(key)
        instance = _check_state(config)
        yield CheckResult(True, f"The state can be kept in {config.state}.")
    except OddwatchError as error:
        yield CheckResult(False, str(error))
    if config.broker:
        try:
            yield from _check_broker(config.broker, config.node, instance)
        except OddwatchError as error:
            yield CheckResult(False, str(error))
            config = msgspec.structs.replace(config, broker=None, topics=())
    yield from _check_sources(config, seconds)


def _check_state(config: Config) -> str | None:
    """The id of the store that is there, if any."""
    folder = config.state.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise OddwatchError(f"Cannot write to {nearest}. Run as its owner, or name another folder with --state.")
    found = database.peek(folder, "id") if (folder / database.FILE).exists() else None
    return found.hex() if found else None


def _check_broker(broker: BrokerConfig, node: str, instance: str | None) -> Iterator[CheckResult]:
    statuses: list[Message] = []
    with Link(broker, [topics.status(node)], statuses.append) as link:
        yield CheckResult(True, f"Logged in to {broker}.")
        # Not on the alerts topic, where a subscriber would take the test message for an alert.
        link.publish(topics.under(node, "check"), b"")
        link.flush()
        yield from (CheckResult(False, problem) for problem in link.denied.values())
        if not link.denied:
            yield CheckResult(True, f"The broker accepted a message under {topics.under(node)}/.")
    if any(other_node(message, instance) for message in statuses):
        yield CheckResult(False, name_taken(node))


def _check_sources(config: Config, seconds: float) -> Iterator[CheckResult]:
    drops: Counter[tuple[str, str]] = Counter()
    decoder = Decoder(config.sensors, on_drop=lambda origin, cause: drops.update([(origin, cause)]))
    heard: set[str | None] = set()
    channels: dict[str, tuple[str, ...]] = {}
    deadline = time.monotonic() + seconds
    with Sources(config, decoder) as sources:
        while True:
            sources.wait(0.1)
            sources.pump()
            for readings in decoder.drain():
                heard.add(decoder.port_of(readings.sensor))
                if readings.sensor in config.sensors:
                    channels[readings.sensor] = readings.channels
            unmatched = settings.unmatched(config.sensors, channels)
            settled = all(port.port in heard or port.problem for port in sources.serial) and not sources.unmatched
            if sources.tried and ((settled and not unmatched) or time.monotonic() >= deadline):
                break
        yield from (CheckResult(False, problem) for problem in sources.problems(patience=0) + unmatched)
        for port in sources.serial:
            if port.port in heard:
                yield CheckResult(True, f"Readings arrive on {port.port}.")
            elif port.heard and not port.problem:
                causes = [cause for (origin, cause), _ in drops.most_common() if origin == port.port]
                cause = causes[0] if causes else "listen for longer with --for, or look at it with `oddwatch inspect`"
                yield CheckResult(False, f"{port.port} sends data but no readings: {cause}")
        if sources.mqtt:
            arriving = [each for each in sources.mqtt.filters if each not in sources.unmatched]
            yield from (CheckResult(True, f"Messages arrive on {each}.") for each in arriving)
