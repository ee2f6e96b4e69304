"""Runs a decoder over a few messages or lines, and shows what came out."""

import math
from datetime import UTC, datetime

from oddwatch.decode.decoder import Decoder

NOW = datetime(2026, 3, 14, 9, 20, 30, tzinfo=UTC).timestamp()
PORT = "/dev/ttyUSB0"


class Probe:
    def __init__(self, sensors=None, **options):
        self.drops = []
        self.decoder = Decoder(sensors, lambda origin, reason: self.drops.append(reason), **options)

    def send(self, topic, payload, arrival=NOW, retained=False):
        self.decoder.message(topic, payload.encode() if isinstance(payload, str) else payload, arrival, retained)
        return self

    def print(self, *lines, arrival=NOW):
        for line in lines:
            self.decoder.serial(PORT, line.encode() + b"\r\n" if isinstance(line, str) else line, arrival)
        return self

    def rows(self):
        """(sensor, time, {channel: value}) for each reading, without absent values."""
        return [
            (readings.sensor, time, {c: v for c, v in zip(readings.channels, row, strict=True) if not math.isnan(v)})
            for readings in self.decoder.drain()
            for time, row in zip(readings.times.tolist(), readings.values.tolist(), strict=True)
        ]

    def values(self):
        return [values for _, _, values in self.rows()]
