"""A sensor's trained networks as the engine runs them: if they fail they are set aside, and the rest goes on."""

import hashlib

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.readings import Floats, Readings
from oddwatch.detectors.models import ModelFiles, Models
from oddwatch.detectors.signal import MODEL_SCORES
from oddwatch.engine.learning import NO_MODEL_SCORES


class Networks:
    def __init__(self, files: ModelFiles | None) -> None:
        self.key, self.error = fingerprint(files), ""
        self.models: Models | None = None
        self._channels, self._names = (files.spec.channels, files.spec.networks) if files else ((), ())
        try:
            self.models = Models(files) if files else None
        except Exception as error:  # ONNX Runtime's errors share no base class
            self._set_aside(error)

    @property
    def running(self) -> tuple[str, ...]:
        return self._names if self.models else ()

    def score(self, readings: Readings) -> Floats:
        """[reading, channel, view] for the readings' channels."""
        if self.models is None:  # a failed one's last score must not stand
            return np.full((*readings.values.shape, MODEL_SCORES), -np.inf) if self.error else NO_MODEL_SCORES
        try:
            scores = self.models.score(readings.with_channels(self._channels))
        except Exception as error:
            self._set_aside(error)
            return self.score(readings)
        if readings.channels == self._channels:
            return scores
        placed = np.full((*readings.values.shape, MODEL_SCORES), np.nan)
        for column, name in enumerate(self._channels):
            if name in readings.channels:
                placed[:, readings.channels.index(name)] = scores[:, column]
        return placed

    def track_drift(self, healthy: NDArray[np.bool_]) -> None:
        try:
            if self.models:
                self.models.track_drift(healthy)
        except Exception as error:
            self._set_aside(error)

    def _set_aside(self, error: Exception) -> None:
        self.models, self.error = None, str(error) or type(error).__name__


def fingerprint(files: ModelFiles | None) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(files, order="sorted")).hexdigest() if files else ""
