"""The options that `detect` and `Watcher` share, checked and loaded."""

import functools
import os
from collections.abc import Collection, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import msgspec

from oddwatch.api.notes import bundle_notes
from oddwatch.common.errors import OddwatchError
from oddwatch.config.file import load_config
from oddwatch.config.settings import Config
from oddwatch.decode.naming import destination
from oddwatch.decode.settings import Sensors, rules, unmatched
from oddwatch.engine import Engine, Trained, warm_up
from oddwatch.tables.reader import time_zone
from oddwatch.updates.bundle import read_bundle

FilePath = str | os.PathLike[str]
ConfigSource = FilePath | Mapping[str, Any]

_UNNAMED = "sensor"
_warm_up_once = functools.cache(warm_up)


class Options:
    def __init__(
        self,
        sensitivity: float | None,
        bundle: FilePath | None,
        config: ConfigSource | None,
        name: str | None,
        timezone: str | None,
    ) -> None:
        if sensitivity is not None and not (isinstance(sensitivity, Real) and 0 < sensitivity <= 1000):
            raise OddwatchError(f"sensitivity is {sensitivity!r}. Give a number above 0 and up to 1000, such as 2.")
        if name is not None and not (isinstance(name, str) and name):
            raise OddwatchError(f"name is {name!r}. Give the sensor's name as text.")
        try:
            self.zone = time_zone(timezone)
        except (OddwatchError, TypeError):
            raise OddwatchError(f"timezone {timezone!r} is not known. Give a name such as 'Europe/Berlin'.") from None
        settings = _config(config)
        self._bundle = bundle
        self._trained = {} if bundle is None else read_bundle(_path("bundle", bundle)).trained
        self._node = settings.node
        self._rules = rules(settings.sensors, float(sensitivity or settings.sensitivity))
        self.sensors = settings.sensors
        self.origin = name or _only_origin(self.sensors, self._trained)  # what a file's stem is to `replay`
        self.sensor = destination(self.origin, self.sensors).sensor

    def new_engine(self) -> Engine:
        _warm_up_once()
        return Engine(self._node, self._rules, self._trained)

    def misfits(self, channels: Collection[str]) -> list[str]:
        """Notes on what the config and the bundle expect, and these channels lack."""
        seen = {self.sensor: channels}
        return unmatched(self.sensors, seen) + (bundle_notes(self._bundle, self._trained, seen) if self._bundle else [])


def _path(option: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise OddwatchError(f"{option} is of type {type(value).__name__}. Give the path of a file.")
    return Path(value)


def _config(source: ConfigSource | None) -> Config:
    if not isinstance(source, Mapping):
        return load_config(None if source is None else _path("config", source))
    try:
        return msgspec.convert(source, Config)
    except msgspec.ValidationError as error:
        raise OddwatchError(f"config: {error}. Give it the keys and types of the TOML file.") from None


def _only_origin(sensors: Sensors, trained: Mapping[str, Trained]) -> str:
    """The origin of the one sensor that the config and the bundle can both mean."""
    configured = [name for name, sensor in sensors.items() if sensor.watch is not False or sensor.channels]
    if not (configured or trained):
        return _UNNAMED
    candidates = [name for name in configured or trained if name in (trained or configured)]
    if len(candidates) != 1:
        lists = (("config", configured), ("bundle", trained))
        known = " and ".join(f"the {option} is for {', '.join(names)}" for option, names in lists if names)
        raise OddwatchError(f"It is not clear which sensor this is: {known}. Say which with name=.")
    (name,) = candidates
    origins = sensors[name].origins if name in sensors else None
    return origins if origins and isinstance(origins, str) else name
