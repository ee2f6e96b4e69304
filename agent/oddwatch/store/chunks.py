"""History's format: several sensors' readings as one compressed chunk."""

import zlib
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings

LARGEST = 1 << 19  # bytes before compression


class _Block(msgspec.Struct, array_like=True):
    sensor: str
    channels: tuple[str, ...]
    times: bytes
    values: bytes  # little-endian doubles, channel after channel: like values side by side compress best


def pack(batches: Iterable[Readings]) -> Iterator[bytes]:
    blocks: list[_Block] = []
    size = 0
    for readings in batches:
        step = max(1, LARGEST // 2 // (8 * len(readings.channels) + 8))
        names = 4 * sum(len(name) + 8 for name in (readings.sensor, *readings.channels))
        for start in range(0, len(readings), step):
            part = readings[start : start + step]
            times, values = part.times.astype("<f8").tobytes(), part.values.astype("<f8").tobytes("F")
            if blocks and size + names + len(times) + len(values) > LARGEST:
                yield _compress(blocks)
                blocks, size = [], 0
            blocks.append(_Block(part.sensor, part.channels, times, values))
            size += names + len(times) + len(values)
    if blocks:
        yield _compress(blocks)


def _compress(blocks: list[_Block]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(blocks), 1)


def unpack(chunk: bytes) -> list[Readings]:
    """Safe on any bytes, since chunks also reach the workstation through the broker."""
    try:
        stream = zlib.decompressobj()
        raw = stream.decompress(chunk, 2 * LARGEST)
        if not stream.eof:
            raise ValueError("it is cut short or too large")
        return [_readings(block) for block in msgspec.msgpack.decode(raw, type=list[_Block])]
    except (zlib.error, ValueError, msgspec.DecodeError) as error:
        raise OddwatchError(f"A chunk of history is damaged ({error}). Its readings are skipped.") from error


def _readings(block: _Block) -> Readings:
    times = np.frombuffer(block.times, "<f8").copy()
    values = np.frombuffer(block.values, "<f8").reshape(len(block.channels), len(times)).T.copy()
    if not np.isfinite(times).all():
        raise ValueError("a time is not a number")
    return Readings(block.sensor, block.channels, times, values)
