"""A machine vibrates differently at each speed, so what its sensor shows at a new one is learned and not told."""

from typing import Any

import numpy as np

from oddwatch.common.jit import step
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.engine import episodes, layout
from oddwatch.engine.views import LEARNS_FAULTS

APART = 0.03  # two speeds that differ by this share are told apart
FAMILIAR = 3  # changes to a speed, after which the detectors know both it and the way there
LEARNING = 256  # readings after each of those; the slowest view needs as many


@step
def note(sensor: Any, speed: float) -> None:
    """A speed of 0 is no tone at all, as at rest."""
    if speed > 0 and abs(speed - sensor.speed) > APART * speed:
        band = int(min(max(np.log(speed) / APART, 0), layout.SPEEDS - 1))
        if sensor.speeds[band] < FAMILIAR:
            sensor.speeds[band] += 1
            sensor.new_speed = LEARNING
        sensor.speed = speed
    if sensor.new_speed:
        sensor.new_speed -= 1
        sensor.events |= 0 if sensor.new_speed else layout.SPEED_KNOWN


def accept(channel: Any) -> None:
    """Take what the channel has shown at the new speed as normal."""
    views = channel["views"]
    if channel["episode"]["open"]:
        episodes.settle(channel, episodes.unusual_peaks(channel), episodes.DISMISSED_KEPT)
    else:
        unusual = (views["scores"] > views["usual"]) & ~LEARNS_FAULTS
        peaks = episodes.with_quicker(np.where(unusual, views["scores"], NO_SCORE))
        episodes.accept(channel, peaks, episodes.NEW_NORMAL_KEPT)
