"""What a bundle gives the engine for one sensor."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct

from oddwatch.detectors.models import ModelFiles


class Tuning(Struct, frozen=True, kw_only=True):
    # A detector's own sensitivity, by its name in DETECTORS: 1 if absent, and 0 turns it off.
    gains: dict[str, Annotated[float, Meta(ge=0, le=100)]] = {}


@dataclass(frozen=True)
class Trained:
    tuning: Tuning = field(default_factory=Tuning)
    models: ModelFiles | None = None
