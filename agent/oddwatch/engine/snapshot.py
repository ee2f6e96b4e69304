"""What is stored of a sensor: its facts, and apart from them its learning, by channel, detector and version."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from oddwatch import detectors
from oddwatch.engine import layout, views
from oddwatch.engine.incidents import Incidents
from oddwatch.engine.learning import Learning

FACTS_VERSION = 1
EVERYTHING = frozenset(views.DETECTORS)

_COMMON_SIZE = np.dtype(layout.COMMON, align=True).itemsize


class Snapshot(NamedTuple):
    facts: bytes
    learning: bytes


class Facts(msgspec.Struct):
    """What happened, which cannot be learned again. New fields take defaults, so that older records still open."""

    version: int
    channels: tuple[str, ...]
    first_time: float  # history from before this belongs to a sensor that was forgotten
    incidents: Incidents
    is_retired: bool = False


class Part(msgspec.Struct):
    """What one detector has learned. Each list has an entry for each channel, and then for each copy."""

    version: int
    own: list[bytes]
    views: list[bytes]


class Learned(msgspec.Struct):
    version: int
    channels: tuple[str, ...]
    sensor: bytes
    products: bytes
    common: list[bytes]
    parts: dict[str, Part]
    lacking: list[str]  # detectors that are still to be learned again from history
    models_key: str
    models: bytes


def save(learning: Learning, lacking: frozenset[str], models_key: str, models: bytes) -> Learned:
    parts = {
        detector.name: Part(
            detector.version,
            _rows(learning.own_state(detector.name)),
            _rows(learning.view_state(detector.name)),
        )
        for detector in detectors.ALL
    }
    sensor, products = learning.sensor_bytes.tobytes(), learning.products.tobytes()
    common = _rows(learning.channel_bytes[:, :_COMMON_SIZE])
    return Learned(layout.VERSION, learning.names, sensor, products, common, parts, sorted(lacking), models_key, models)


def load(learned: Learned, learning: Learning) -> frozenset[str]:
    """Fill new learning with what fits, and give the detectors that did not. A ValueError means that nothing fits."""
    if learned.version != layout.VERSION:
        raise ValueError(f"it is of version {learned.version}")
    learning.add_channels(list(learned.channels))
    learning.add_copies([0] * (len(learned.common) - len(learned.channels)))
    _fill(learning.sensor_bytes, [learned.sensor])
    _fill(learning.products, [learned.products])
    _fill(learning.channel_bytes[:, :_COMMON_SIZE], learned.common)
    lacking = set(learned.lacking) & EVERYTHING
    for detector in detectors.ALL:
        part = learned.parts.get(detector.name)
        if part and part.version == detector.version:
            _fill(learning.own_state(detector.name), part.own)
            _fill(learning.view_state(detector.name), part.views)
        else:
            lacking.add(detector.name)
    learning.apply_settings()
    return frozenset(lacking)


def _rows(array: Any) -> list[bytes]:
    return [row.tobytes() for row in array]


def _fill(array: Any, rows: list[bytes]) -> None:
    array[...] = np.frombuffer(b"".join(rows), array.dtype).reshape(array.shape)
