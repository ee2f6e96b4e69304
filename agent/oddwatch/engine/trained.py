"""What a bundle gives the engine for one sensor."""

import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct

from oddwatch.detectors.models import ModelFiles


class Pattern(Struct, frozen=True):
    """An episode that a person has called normal."""

    channel: str
    opened_by: tuple[str, ...]  # the views that first saw it
    peaks: dict[str, float]  # by view
    readings: Annotated[int, Meta(ge=1, le=2**62)]  # for which it may be wrong
    lasting: bool = False  # it went on after that, as the channel's new state


class Tuning(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # A detector's own sensitivity, by its name in DETECTORS: 1 if absent, and 0 turns it off.
    gains: dict[str, Annotated[float, Meta(ge=0, le=100)]] = {}
    excused: tuple[Pattern, ...] = ()


@dataclass(frozen=True)
class Trained:
    tuning: Tuning = field(default_factory=Tuning)
    models: ModelFiles | None = None


UNTRAINED = Trained()


def entry_for(sensor: str, entries: Mapping[str, object]) -> str | None:
    """The sensor's own entry in a bundle or else the first that it matches, where * stands for any characters."""
    if sensor in entries:
        return sensor
    shared = (entry for entry in entries if "*" in entry)
    return next((entry for entry in shared if is_named(sensor, entry)), None)


def is_named(sensor: str, entry: str) -> bool:
    return fnmatch.fnmatchcase(sensor, entry.replace("[", "[[]").replace("?", "[?]"))


def trained_for(sensor: str, trained: Mapping[str, Trained]) -> Trained:
    return UNTRAINED if (entry := entry_for(sensor, trained)) is None else trained[entry]
