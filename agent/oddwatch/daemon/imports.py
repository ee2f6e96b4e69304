"""History that `oddwatch learn` hands to the agent. It is stored like any other, and then learned from there."""

import math
from pathlib import Path

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import Config
from oddwatch.decode.settings import SensorSettings
from oddwatch.engine import Engine
from oddwatch.store.store import Store

EARLIER = "imported"  # the note that lists the stretches of chunks that are older than those before them


class Extent(msgspec.Struct):
    channels: tuple[str, ...]
    first: float = math.inf
    last: float = -math.inf


class Known(msgspec.Struct):
    """What the command must know of the node."""

    extents: dict[str, Extent]
    sensors: dict[str, SensorSettings]
    disk_mb: int


class Staged(msgspec.Struct):
    extents: dict[str, Extent]
    earlier: list[bytes]  # chunks from before all that the node has of their sensors,
    later: list[bytes]  # and from after it


def extents(engine: Engine, config: Config) -> bytes:
    found = {}
    for status in engine.status():
        if status.last_time:
            found[status.sensor] = Extent(
                status.channels, engine.first_time(status.sensor), status.last_time.timestamp()
            )
    return msgspec.msgpack.encode(Known(found, config.sensors, config.disk_mb))


def read_staged(path: Path) -> Staged:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=Staged)
    except (OSError, ValueError) as error:
        raise OddwatchError(f"The history did not reach the agent ({error}). Try again.") from error


def store_history(store: Store, staged: Staged) -> None:
    after = store.last_id["history"]
    for chunk in staged.earlier:
        store.append("history", chunk)
    store.put(EARLIER, msgspec.json.encode([(after, store.last_id["history"]), *_imported(store)]))
    for chunk in staged.later:
        store.append("history", chunk)


def in_order_of_time(store: Store) -> list[tuple[int, float]]:
    """All history as stretches of chunks, each after one id and up to another: the latest import comes first."""
    imported = _imported(store)
    edges = [0, *(edge for stretch in sorted(imported) for edge in stretch)]
    return [*imported, *zip(edges[::2], [*edges[1::2], math.inf], strict=True)]


def _imported(store: Store) -> list[tuple[int, int]]:
    return store.get_json(EARLIER, list[tuple[int, int]]) or []
