"""What `oddwatch check` tries. It writes no state, and publishes nothing that a subscriber would act on."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.config.notify import targets
from oddwatch.config.settings import BrokerConfig, Config
from oddwatch.decode import settings
from oddwatch.decode.decoder import Decoder
from oddwatch.mqtt.link import Link, Message
from oddwatch.protocol import topics
from oddwatch.publish.node_status import name_taken, other_node
from oddwatch.sinks import notify
from oddwatch.sources.group import Sources
from oddwatch.store import database
from oddwatch.updates.signing import trusted_key


class CheckResult(NamedTuple):
    good: bool
    text: str


def check(config: Config, seconds: float, send: bool = False) -> Iterator[CheckResult]:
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
            config = msgspec.structs.replace(config, broker=None)
    for target in targets(config.notify):
        note = notify.Note(f"A test from {config.node}", "oddwatch can reach you here.", "success") if send else None
        good = f"{target} took a test message." if send else f"{target} is a valid URL; --send tries it."
        problem = notify.send(target, note)
        yield CheckResult(not problem, problem or good)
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
            causes = [drop for drop, _ in drops.most_common()]
            found = [result for source in sources.all for result in source.check(heard, causes)]
            settled = all(good is not None for good, _ in found) and not unmatched
            if sources.tried and (settled or time.monotonic() >= deadline):
                break
        yield from (CheckResult(False, problem) for problem in sources.problems(patience=0) + unmatched)
        yield from (CheckResult(bool(good), text) for good, text in found if text)
