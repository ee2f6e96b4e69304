"""One sensor's trained networks: what a bundle holds of them, their self-test, and the two running together."""

from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch.detectors.cheb_ma import ChebMa, ChebMaSpec
from oddwatch.detectors.runtime import Graph
from oddwatch.detectors.signal import MODELS
from oddwatch.detectors.steps import WINDOW, Grid, Stepper, place
from oddwatch.detectors.vae4as import Vae4as, Vae4asSpec

TOLERANCE = 1e-4  # between torch's outputs and ONNX Runtime's, absolute plus relative
_CHUNK = 256  # readings; bounds the memory that one call takes


class ModelSpec(msgspec.Struct, frozen=True):
    channels: tuple[str, ...]
    grid: Grid
    vae4as: Vae4asSpec
    cheb_ma: ChebMaSpec


@dataclass(frozen=True)
class ModelFiles:
    spec: ModelSpec
    files: dict[str, bytes]  # NAME.onnx and NAME.sample for each of MODELS


class Sample(msgspec.Struct, frozen=True):
    """An input and what torch made of it, as little-endian float32."""

    shape: tuple[int, ...]
    input: bytes
    outputs: list[bytes]


class Models:
    def __init__(self, models: ModelFiles) -> None:
        spec = models.spec
        if not 0 < len(spec.channels) == len(spec.grid.scalings) == len(spec.vae4as.peaks) == len(spec.cheb_ma.peaks):
            raise OddwatchError("The models' settings disagree on the number of channels. Train the bundle again.")
        self._channels = len(spec.channels)
        self._stepper = Stepper(spec.grid)
        self._vae4as = Vae4as(spec.vae4as, _graph(models, "vae4as"))
        self._cheb_ma = ChebMa(spec.cheb_ma, _graph(models, "cheb_ma"))
        self._state = (*self._stepper.state, *self._vae4as.state, *self._cheb_ma.state)

    def score(self, readings: Readings) -> Floats:
        """[reading, channel, detector], where 1 is as high as healthy history runs and NaN is no new score.

        The readings' channels are those of the spec.
        """
        self._vae4as.track_drift(None)
        out = np.full((len(readings), self._channels, len(MODELS)), np.nan)
        for start in range(0, len(readings), _CHUNK):
            steps = self._stepper.feed(readings.times[start : start + _CHUNK], readings.values[start : start + _CHUNK])
            if len(steps.rows):
                steps.rows[:] += start
                for detector, (rows, scores) in enumerate((self._vae4as.score(steps), self._cheb_ma.score(steps))):
                    place(scores, rows, detector, out)
        return out

    def track_drift(self, healthy: NDArray[np.bool_]) -> None:
        """Say which of the readings just scored lay outside incidents."""
        self._vae4as.track_drift(healthy)

    @property
    def request(self) -> str | None:
        """What the paper would do now: "update" once the training window is replaced, "rebuild" on drift."""
        return self._vae4as.drift.request

    def snapshot(self) -> bytes:
        return b"".join(array.tobytes() for array in self._state)

    def restore(self, blob: bytes) -> None:
        """Continue from a snapshot of the same models."""
        if len(blob) != sum(array.nbytes for array in self._state):
            raise OddwatchError("The saved state is damaged, or belongs to other models.")
        offset = 0
        for array in self._state:
            array[...] = np.frombuffer(blob, array.dtype, array.size, offset).reshape(array.shape)
            offset += array.nbytes


def self_test(models: ModelFiles) -> None:
    """Check that each graph gives here what it gave in training, and that the whole runs with its settings."""
    try:
        for name in MODELS:
            _check_sample(models, name)
        running, channels = Models(models), models.spec.channels
        grid = models.spec.grid
        times = grid.period * np.arange(2 * WINDOW, dtype=np.float64)
        centres = np.tile([scaling.centre for scaling in grid.scalings], (len(times), 1))
        scores = running.score(Readings("self-test", channels, times, centres))
        running.track_drift(np.ones(len(times), bool))
    except (ValueError, IndexError, msgspec.DecodeError) as error:
        raise OddwatchError(f"The models do not fit their settings or samples ({error}). Train again.") from error
    if not np.isfinite(scores).any(0).all():
        raise OddwatchError("The models give no score for steady readings. Train the bundle again.")


def _check_sample(models: ModelFiles, name: str) -> None:
    sample = msgspec.msgpack.decode(_file(models, f"{name}.sample"), type=Sample)
    outputs = _graph(models, name)(np.frombuffer(sample.input, "<f4").reshape(sample.shape))
    for output, content in zip(outputs, sample.outputs, strict=True):
        expected = np.frombuffer(content, "<f4").reshape(output.shape)
        if not expected.size or not np.allclose(output, expected, rtol=TOLERANCE, atol=TOLERANCE):
            raise OddwatchError(
                f"The model {name} fails its self-test: its outputs here differ from those in training. "
                "Train the bundle again, or update ONNX Runtime on this device."
            )


def _graph(models: ModelFiles, name: str) -> Graph:
    return Graph(name, _file(models, f"{name}.onnx"))


def _file(models: ModelFiles, name: str) -> bytes:
    if name not in models.files:
        raise OddwatchError(f"The model file {name} is missing. Train the bundle again.")
    return models.files[name]
