"""Finds the live channel that each entity of a Home Assistant export stands for."""

import re
from collections.abc import Mapping, Sequence

from oddwatch.common.readings import Readings
from oddwatch.decode.naming import BARE
from oddwatch.decode.vocabulary import words

_ENTITY = re.compile(r"(?:binary_sensor|sensor|number|switch)\.(\w+)")


def is_entity(readings: Readings) -> bool:
    return readings.channels == (BARE,) and bool(_ENTITY.fullmatch(readings.sensor))


def match(entity: str, live: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """The sensors and channels that fit best. Home Assistant names an entity by its device and then its field."""
    wanted, fits = set(words(entity.partition(".")[2]).split()), {}
    for sensor, channels in live.items():
        device = set(words(sensor).split())
        for channel in channels:
            spoken = words(channel).split() if channel != BARE else []
            if set(spoken[-1:]) <= wanted <= device | set(spoken) and wanted - set(spoken):
                fits[sensor, channel] = len((device | set(spoken)) - wanted)
    return [place for place, spare in fits.items() if spare == min(fits.values())]
