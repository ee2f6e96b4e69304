"""An accelerometer on a machine's bearing, in g."""

import json

import numpy as np

from oddwatch.common.readings import Floats

HARMONICS = (1.0, 0.35, 0.15)  # of the shaft's tone
AXES = {"x": 1.0, "y": 0.8, "z": 0.5}
NOISE = 0.05
IMPACTS = 3.57  # a turn: balls passing a pit in the outer race
RINGING = 0.31  # the housing's resonance, as a share of the sample rate
DECAY = 8  # samples


class Accelerometer:
    def __init__(self, rate: int = 2000, seed: int = 0) -> None:
        self.rate = rate
        self.speed = 24.7  # turns a second
        self.damage = 0.0  # at 1, the band in which the housing rings is half as high again
        self._turns, self._chance = 0.0, np.random.default_rng(seed)
        ticks = np.arange(8 * DECAY)
        self._ring = np.exp(-ticks / DECAY) * np.sin(2 * np.pi * RINGING * ticks)

    def block(self, count: int) -> dict[str, Floats]:
        turns = self._turns + np.arange(1, count + 1) * self.speed * self._chance.normal(1, 0.001) / self.rate
        hits = np.diff(np.floor(IMPACTS * turns), prepend=np.floor(IMPACTS * self._turns))
        self._turns = turns[-1]
        tone = 0.3 * (self.speed / 25) ** 2 * np.sin(2 * np.pi * np.outer(turns, [1, 2, 3])) @ HARMONICS
        # A band holds a quarter of the noise's power, and is to hold 1.5 squared times that.
        size = NOISE * np.sqrt(1.25 / 4 * self.rate / (IMPACTS * self.speed) / (self._ring @ self._ring))
        impacts = self.damage * size * np.convolve(hits, self._ring)[:count]
        return {axis: share * tone + impacts + self._chance.normal(0, NOISE, count) for axis, share in AXES.items()}

    def message(self, count: int, **fields: float) -> bytes:
        axes = {axis: samples.round(4).tolist() for axis, samples in self.block(count).items()}
        return json.dumps({**fields, "rate": self.rate, **axes}, separators=(",", ":")).encode()

    def lines(self, count: int) -> bytes:
        rows = zip(*(samples.tolist() for samples in self.block(count).values()), strict=True)
        return "".join(f"{x:.4f},{y:.4f},{z:.4f}\r\n" for x, y, z in rows).encode()
